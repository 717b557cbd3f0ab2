"""The faults that users of other filters report, and what else a belief promises."""

import copy
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chi2, multivariate_normal

import bayesfilter as bf

both = pytest.mark.parametrize("kind", [bf.Gaussian, bf.Unscented])


def identity(x):
    return x


@pytest.mark.parametrize("z", [2, [2], [[2]], np.float32([2]), np.array([2.0, 9.0])[::2]])
def test_a_reading_may_have_any_shape_that_fits(z):
    belief = bf.Gaussian(0, 1).innovate(bf.LinearSensor(1, 1)(z))
    assert_allclose([belief.mean[0], belief.cov[0, 0]], [1, 0.5])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bf.LinearSensor(1, 1)([2, 3]), r"z .*\(1,\).*\(2,\)"),
        (lambda: bf.LinearSensor(1, 1)(np.array([-np.inf])), "z must be finite"),
        (lambda: bf.LinearSensor(np.eye(2), 1)(np.array([np.nan, np.inf])), "z must be finite"),
        (lambda: bf.Gaussian(0, 1).predict(bf.LinearMotion(np.eye(2), 1)()), r"\(2, 2\).*\(1,\)"),
        (lambda: bf.Gaussian([0, 0], 1).innovate(bf.LinearSensor(1, 1)(0)), r"\(1, 1\).*\(2,\)"),
        (lambda: bf.Unscented(0, 1).innovate(bf.Compass(1)(0)), "component 2"),
        (lambda: bf.LinearMotion(1, 1)(2), "u cannot be used"),
        (lambda: bf.LinearMotion(1, 1, control=1)(np.nan), "u must be finite"),
        (lambda: bf.LinearMotion([[1, 2]], 1), "F must"),
        (lambda: bf.Gaussian([0, np.nan], 1), "mean must be finite"),
        (lambda: bf.Gaussian([0, 0], 1, angles=[2]), "angles"),
        (lambda: bf.Gaussian(np.zeros(10**6), 1), "size of cov"),
        (lambda: bf.Gaussian([0, 0], [1, 0]).log_density([[0, 0]]), "singular"),
        (lambda: bf.Gaussian(0, 1e300).predict(bf.LinearMotion(1e10, 1)()).mean, "finite"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@both
@pytest.mark.parametrize(
    ("declared", "sensor"),
    [
        ([0], bf.LinearSensor(1, 0.01)),
        ([], bf.Compass(0.1, axis=0)),
        ([0], bf.Sensor(identity, 0.01, angles=[0])),
    ],
)
def test_angles_fuse_the_short_way_round(kind, declared, sensor):
    prior, reading = kind(np.radians(179), 0.01, declared), sensor(np.radians(-179))
    belief = prior.innovate(reading)
    assert_allclose([abs(belief.mean[0]), belief.cov[0, 0]], [np.pi, 0.005])
    assert belief.angles == (0,)
    assert bf.gate(prior, reading)
    assert_allclose(bf.innovation(prior, reading)[0], np.radians([2]))


@pytest.mark.parametrize("degrees", [100, 200, 1000])
@pytest.mark.parametrize("n", [1, 3])
def test_a_wide_angle_prior_keeps_its_mean_and_its_width(degrees, n):
    variance = np.radians(degrees) ** 2
    belief = bf.Unscented(np.zeros(n), variance).predict(bf.Motion(identity, 0, angles=[0])())
    assert_allclose(belief.mean, 0, atol=1e-12)
    assert_allclose(belief.cov, variance * np.eye(n), atol=1e-12)


@both
@pytest.mark.parametrize("sensor", [bf.LinearSensor(1, 0), bf.Sensor(identity, 0)])
def test_a_perfect_sensor(kind, sensor):
    belief = kind(0, 1).innovate(sensor(3))
    assert_allclose([belief.mean[0], belief.cov[0, 0]], [3, 0])
    assert_allclose(belief.predict(bf.Motion(identity, 2)()).cov, [[2]])
    with pytest.raises(bf.ImpossibleReading):
        belief.innovate(sensor(4))
    assert not bf.gate(belief, sensor(4), probability=1)
    assert_allclose(belief.innovate(sensor(3)).mean, [3])


def test_what_is_known_stays_known_through_a_move_without_noise():
    belief = bf.Gaussian([0, 0], [[2, 0.3], [0.3, 1]]).innovate(bf.LinearSensor([[1, 0.7]], 0)(1))
    belief = belief.predict(bf.LinearMotion([[1, 0.7], [0, 1]], 0)())
    first = bf.LinearSensor([[1, 0]], 0)
    assert_allclose(belief.innovate(first(1)).cov, belief.cov)
    with pytest.raises(bf.ImpossibleReading):
        belief.innovate(first(1.1))


@both
@pytest.mark.parametrize("z", [[2, np.nan], [2, None], np.ma.array([2.0, 7.0], mask=[0, 1])])
@pytest.mark.parametrize("sensor", [bf.LinearSensor(np.eye(2), 1), bf.Sensor(identity, 1)])
def test_partly_missing(kind, z, sensor):
    belief = kind([0, 0], 1).innovate(sensor(z))
    assert_allclose(belief.mean, [1, 0], atol=1e-9)
    assert_allclose(belief.cov, np.diag([0.5, 1]), atol=1e-9)
    assert_array_equal(belief.innovate(sensor([np.nan, np.nan])).mean, belief.mean)


def test_unscented_has_the_exact_moments_of_a_square():
    belief = bf.Unscented(3, 4).predict(bf.Motion(np.square, 0)())
    assert_allclose([belief.mean[0], belief.cov[0, 0]], [9 + 4, 4 * 9 * 4 + 2 * 16])


def test_unscented_is_the_textbook_transform(problem):
    p, n = problem(1, 5, 1), 5
    rows = np.sqrt(3) * np.linalg.cholesky(p.P).T
    images = np.sin(p.x + np.vstack([np.zeros(n), rows, -rows]))
    weights = np.r_[1 - n / 3, np.full(2 * n, 1 / 6)]
    mean = weights @ images
    weights[0] += 1 - 3 / n + 2
    belief = bf.Unscented(p.x, p.P).predict(bf.Motion(np.sin, p.Q)())
    assert_allclose(belief.mean, mean)
    assert_allclose(belief.cov, weights * (images - mean).T @ (images - mean) + p.Q)


def test_scores_densities_and_samples(problem):
    p = problem(2, 4, 3)
    z, truth = np.array([1.0, np.nan, -2.0]), np.ones(4)
    residual, S = z - p.H @ p.x - p.d, p.H @ p.P @ p.H.T + p.R
    for got, wanted in zip(bf.innovation(p.prior, p.sensor(z)), (residual, S), strict=True):
        assert_allclose(got, wanted)
    score = residual[::2] @ np.linalg.solve(S[::2, ::2], residual[::2])
    assert bf.nis(p.prior, p.sensor(z)) == pytest.approx(score)
    assert bf.gate(p.prior, p.sensor(z), chi2.cdf(score * 1.01, 2))
    assert not bf.gate(p.prior, p.sensor(z), chi2.cdf(score * 0.99, 2))
    error = truth - p.x
    assert bf.nees(p.prior, truth) == pytest.approx(error @ np.linalg.solve(p.P, error))

    states = p.prior.sample(50_000, p.rng)
    assert_allclose(np.cov(states.T), p.P, atol=0.03 * p.P.max())
    assert_allclose(p.prior.log_density(states), multivariate_normal(p.x, p.P).logpdf(states))
    assert bf.nees(bf.Particles(states), truth) == pytest.approx(bf.nees(p.prior, truth), rel=0.05)


def test_nees_with_an_angle_and_with_a_known_component():
    belief = bf.Gaussian([3.1, 5], [0.01, 0], angles=[0])
    assert bf.nees(belief, [3.3 - 2 * np.pi, 5]) == pytest.approx(4)
    assert bf.nees(belief, [3.1, 6]) == np.inf


@both
def test_nothing_that_is_handed_in_or_out_can_change_a_belief(kind):
    z = np.array([2.0])
    reading = bf.LinearSensor(1, 1)(z)
    z[0] = 100
    belief = kind(0, 1).innovate(reading)
    twin = copy.copy(belief)
    for array in (belief.mean, belief.mean, belief.cov):
        array += 5
    assert_allclose([belief.mean[0], twin.mean[0], belief.cov[0, 0]], [1, 1, 0.5])


@both
def test_pickles_and_threads(problem, kind):
    p = problem(3, 9, 4)

    def run(belief, motion, sensor):
        for _ in range(100):
            belief = belief.innovate(sensor(p.zs[0])).predict(motion(p.us[0]))
        return type(belief), belief.mean.tolist(), belief.cov.tolist(), belief.log_evidence

    shared = kind(p.x, p.P).predict(p.motion()), p.motion, p.sensor
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: run(*shared), range(8)))
    assert results == [run(*pickle.loads(pickle.dumps(shared)))] * 8
    assert results[0][0] is kind


def test_a_million_steps_stay_finite_in_constant_memory():
    # The second component decays with no noise, until its variance underflows.
    move = bf.LinearMotion([[1, 0], [0, 0.5]], [1, 0])()
    reading, belief = bf.LinearSensor([[1, 1]], 2)(7), bf.Gaussian([0, 0], 1)
    for _ in range(1_000_000):
        belief = belief.predict(move).innovate(reading)
    assert_allclose(belief.mean, [7, 0], atol=1e-9)
    assert_allclose(belief.cov, [[1, 0], [0, 0]], atol=1e-9)

    tracemalloc.start()
    for _ in range(20_000):
        belief = belief.predict(move)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 20_000
    assert belief.cov[0, 0] == pytest.approx(20_001)
