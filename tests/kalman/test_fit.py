"""Fitting noise, against closed forms and against the noise that made the data."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar

import bayesfilter as bf

R = np.array([[4.0, 1.2, 0.0], [1.2, 1.0, -0.1], [0.0, -0.1, 0.25]])
NOISE = np.random.default_rng(0).multivariate_normal(np.zeros(3), R, 400)
MOMENTS = NOISE.T @ NOISE / len(NOISE)


def fit_known_state(start, hold):
    """With the state known, the likeliest covariance is the readings' second moment."""
    sensor = bf.LinearSensor(np.eye(3), start)
    fit = bf.fit_noise(bf.Gaussian(np.zeros(3), 0), None, sensor, NOISE, hold_sensor=hold)
    assert fit.converged
    return fit.sensor_cov


def simulate(motion, sensor, size, steps):
    rng, state, zs = np.random.default_rng(1), np.zeros((1, size)), []
    for _ in range(steps):
        state = motion().sample(state, rng)
        zs.append(sensor.sample(state, rng)[0])
    return zs


@pytest.mark.parametrize("start", [1, 1e-9, 1e9, [1e-6, 1, 1e6]])
def test_any_start_finds_the_closed_form(start):
    assert_allclose(fit_known_state(start, "nothing"), MOMENTS, atol=1e-4)
    assert_allclose(fit_known_state(start, None), np.diag(MOMENTS.diagonal()), atol=1e-4)


def test_held_entries_stay_and_the_rest_are_likeliest():
    assert_allclose(fit_known_state(R, "all"), R)
    assert_allclose(fit_known_state(R, "shape"), R * np.trace(MOMENTS @ np.linalg.inv(R)) / 3, 1e-5)
    wanted = np.diag([MOMENTS[0, 0], 7, MOMENTS[2, 2]])
    assert_allclose(fit_known_state(7, [False, True, False]), wanted, atol=1e-4)


@pytest.mark.parametrize(
    ("i", "j", "low", "high"), [(0, 1, 0, 1.9), (1, 1, 0.5, 3), (0, 2, -0.5, 0.4)]
)
def test_one_free_entry_among_held_ones(i, j, low, high):
    held = np.ones((3, 3), dtype=bool)
    held[i, j] = held[j, i] = False

    def cost(entry):
        cov = np.where(held, R, entry)
        return np.linalg.slogdet(cov)[1] + np.trace(np.linalg.solve(cov, MOMENTS))

    best = minimize_scalar(cost, bounds=(low, high)).x
    assert_allclose(fit_known_state(R, held), np.where(held, R, best), atol=1e-4)


@pytest.mark.parametrize("start", [1e-8, 1e4])
def test_a_ready_model_is_scaled(start):
    true = bf.ConstantVelocity(0.3, dt=0.5)
    zs = simulate(true, bf.PositionFix(0.5, [0]), 2, 4000)
    prior, guess = bf.Gaussian([0, 0], 1), bf.ConstantVelocity(start, dt=0.5)
    fit = bf.fit_noise(prior, guess, bf.PositionFix(3, [0]), zs)
    assert_allclose(fit.motion_cov, bf.Gaussian([0, 0], 0).predict(true()).cov, rtol=0.1)
    assert_allclose(fit.sensor_cov, 0.25, rtol=0.1)
    assert bf.filter_sequence(prior, fit.motion, fit.sensor, zs).log_evidence == fit.log_evidence


def test_functions_get_the_same_fit_as_matrices():
    motion, sensor = bf.LinearMotion(0.9, 1), bf.LinearSensor(1, 2)
    prior, zs = bf.Unscented(0, 1), simulate(motion, sensor, 1, 40)
    wanted = bf.fit_noise(prior, motion, sensor, zs)
    got = bf.fit_noise(prior, bf.Motion(lambda x: 0.9 * x, 1), bf.Sensor(lambda x: x, 2), zs)
    assert_allclose([got.motion_cov, got.sensor_cov], [wanted.motion_cov, wanted.sensor_cov], 1e-4)


def test_a_nonlinear_ready_sensor_is_scaled():
    prior, zs = bf.Gaussian([3, 4], 0), [5.2, 4.9, 5.1, 4.6]
    fit = bf.fit_noise(prior, None, bf.RangeOnly([[0, 0]], 1), zs)
    assert_allclose(fit.sensor_cov, np.mean(np.square(np.subtract(zs, 5))), rtol=1e-5)


@pytest.mark.parametrize(
    ("start", "hold", "message"),
    [
        (1, "diag", "hold_sensor must be"),
        (1, [0, 1, 2], "booleans"),
        ([1, 1, 0], "nothing", "is 0"),
    ],
)
def test_bad_input_is_refused_by_name(start, hold, message):
    with pytest.raises(ValueError, match=message):
        bf.fit_noise(
            bf.Gaussian(np.zeros(3), 1),
            bf.LinearMotion(np.eye(3), 1),
            bf.LinearSensor(np.eye(3), start),
            NOISE,
            hold_sensor=hold,
        )


@pytest.mark.parametrize("plain", [False, True])
def test_a_fitted_ready_model_drives_particles_as_one_built_with_that_noise(plain):
    rng, factors = np.random.default_rng(0), np.array([0.05, 0.03])
    drive, camera = bf.Unicycle(*factors, dt=0.5), bf.RangeBearing([[3, 4]], *factors)
    states = [np.zeros((1, 3))]
    for _ in range(20):
        states.append(drive(1, 0.3).sample(states[-1], rng))
    zs, prior = camera.sample(np.concatenate(states[1:]), rng), bf.Gaussian([0, 0, 0], 0.01)

    def bare():
        move = drive(1, 0.3)
        names = "angles", "state_angles", "mean", "jacobian", "noise_root"
        return SimpleNamespace(**{name: getattr(move, name) for name in names})

    fit = bf.fit_noise(prior, bare if plain else lambda: drive(1, 0.3), camera, zs)
    twin = bf.RangeBearing([[3, 4]], *np.sqrt(fit.sensor_cov.diagonal()))
    cloud = np.zeros((20_000, 3))
    for model, cov in (fit.motion(), fit.motion_cov), (fit.sensor, fit.sensor_cov):
        units = np.sqrt(np.outer(*[cov.diagonal()] * 2))
        assert_allclose(np.cov(model.sample(cloud, rng).T) / units, cov / units, atol=0.04)
    particles = bf.Particles.from_belief(prior, 500).predict(fit.motion())
    got, wanted = (particles.innovate(sensor(zs[0])).weights for sensor in (fit.sensor, twin))
    assert_allclose(got, wanted)


def test_a_first_step_to_no_noise_does_not_end_the_search():
    """With a known state, the likeliest variance is the mean square of the readings."""
    for seed in range(30):
        zs = np.random.default_rng(seed).normal(0, 3, 17)
        start = bf.LinearSensor(1, 1 + seed / 7)
        fit = bf.fit_noise(bf.Gaussian([0], 0), None, start, zs, hold_sensor="shape")
        assert fit.sensor_cov.item() == pytest.approx(np.mean(zs**2), rel=1e-3)
