import math

import numpy as np
import pytest
from scipy import integrate, linalg, stats

import bayesfilter as bf
from bayesfilter.models.noisy import Noisy

POINTS = np.array([[4.0, 0.0], [0.0, 3.0], [-2.0, -2.0]])
MOUNT = (0.3, -0.1, 0.4)
MODELS = {
    "arc": bf.Unicycle(0.1, 0.1)(1.5, -0.8, 0.7),
    "straight": bf.Unicycle(0.1, 0.1)(1.5, 0.0, 0.7),
    "acceleration": bf.ConstantAcceleration(1.0)(0.3),
    "fix": bf.PositionFix(0.1, axes=(2, 0))([0, 0]),
    "compass": bf.Compass(0.1)(0),
    "range": bf.RangeOnly(POINTS, 0.1)([1, 2, 3]),
    "mounted range": bf.RangeOnly(POINTS, 0.1, MOUNT)([1, 2, 3]),
    "range and bearing": bf.RangeBearing(POINTS, 0.1, 0.1, MOUNT)(np.ones((3, 2))),
}


@pytest.mark.parametrize("name", MODELS)
def test_jacobians_match_central_differences(name):
    model = MODELS[name]
    for state in np.random.default_rng(0).uniform(-3, 3, (20, 3)):
        np.testing.assert_allclose(model.jacobian(state), Noisy.jacobian(model, state), atol=1e-7)


@pytest.mark.parametrize("kind", [bf.Gaussian, bf.Unscented])
def test_uneven_time(kind):
    motion = bf.ConstantVelocity(1.0)
    belief = kind([0, 2], np.zeros((2, 2))).predict(motion(0.3)).predict(motion(0.7))
    np.testing.assert_allclose(belief.mean, [2, 2])
    np.testing.assert_allclose(belief.cov, [[1 / 3, 1 / 2], [1 / 2, 1]])


@pytest.mark.parametrize("dt", [0, 1e-4, 0.3, 7])
@pytest.mark.parametrize(
    ("model", "size"), [(bf.ConstantVelocity, 4), (bf.ConstantAcceleration, 6)]
)
def test_kinematics_match_van_loans_method(model, size, dt):
    drift, noise = np.eye(size, k=2), np.diag([0] * (size - 2) + [0.5, 2.0])
    both = linalg.expm(dt * np.block([[-drift, noise], [0 * drift, drift.T]]))
    matrix = both[size:, size:].T
    move, state = model([0.5, 2.0], dimensions=2)(dt), np.zeros(size)
    root = move.noise_root(state)
    np.testing.assert_allclose(move.jacobian(state), matrix, atol=1e-11)
    np.testing.assert_allclose(root @ root.T, matrix @ both[:size, size:], rtol=1e-9, atol=1e-18)


def test_time_steps_as_the_controls_of_a_sequence():
    prior, motion, gps = bf.Gaussian([0, 1], 1), bf.ConstantVelocity(0.5), bf.PositionFix(1, [0])
    steps, zs, belief = [0.1, 0.5, 0.5, 2.0], [[0.2], [0.5], [1.4], [3.0]], prior
    for dt, z in zip(steps, zs, strict=True):
        belief = belief.predict(motion(dt)).innovate(gps(z))
    result = bf.filter_sequence(prior, motion, gps, zs, controls=steps)
    np.testing.assert_allclose(result.means[-1], belief.mean)


@pytest.mark.parametrize("turn_rate", [0.0, 1e-9, 0.4, -5.0])
def test_unicycle_solves_its_differential_equations(turn_rate):
    speed, stds, start = 1.5, np.array([0.1, 0.05, 0.2]), np.array([1.0, 2.0, 3.0])

    def slopes(time, packed):
        cos, sin, cov = math.cos(packed[2]), math.sin(packed[2]), packed[3:].reshape(3, 3)
        drift = np.array([[0, 0, -speed * sin], [0, 0, speed * cos], [0, 0, 0]])
        root = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) * stds
        growth = drift @ cov + cov @ drift.T + root @ root.T
        return [speed * cos, speed * sin, turn_rate, *growth.ravel()]

    end = integrate.solve_ivp(slopes, (0, 2), [*start, *[0] * 9], rtol=1e-11, atol=1e-12).y[:, -1]
    end[2] = math.remainder(end[2], math.tau)
    unicycle = bf.Unicycle(0.1, 0.2, 0.05, dt=1.4)
    whole = bf.Gaussian(start, 0).predict(unicycle(speed, turn_rate, 2.0))
    split = bf.Gaussian(start, 0).predict(unicycle(speed, turn_rate, dt=0.6))
    split = split.predict(unicycle([speed, turn_rate]))
    drawn = bf.Particles(np.tile(start, (200_000, 1))).predict(unicycle(speed, turn_rate, 2.0))
    for belief, tolerance in (whole, 1e-6), (split, 1e-6), (drawn, 0.004):
        assert belief.angles == (2,)
        np.testing.assert_allclose(belief.mean, end[:3], atol=tolerance)
        np.testing.assert_allclose(belief.cov.ravel(), end[3:], atol=tolerance)


def test_a_mounted_sensor_sees_from_where_it_sits():
    # The robot faces north, so the sensor is at (1, 2.5) and faces west.
    pose, mount, rng = (
        np.array([[1, 2, math.pi / 2]]),
        (0.5, 0, math.pi / 2),
        np.random.default_rng(0),
    )
    points = [[-2, 2.5], [1, 0.5], [2, 3.5]]
    seen = bf.RangeBearing(points, 0, 0, mount).sample(pose, rng)
    np.testing.assert_allclose(seen, [[3, 0, 2, math.pi / 2, 2**0.5, -0.75 * math.pi]], atol=1e-12)
    np.testing.assert_allclose(bf.RangeOnly(points, 0, mount).sample(pose, rng), seen[:, ::2])


def test_unseen_landmarks_are_left_out():
    states = np.random.default_rng(0).uniform(-3, 3, (600, 3))
    sensor = bf.RangeBearing(POINTS, [0.1, 0.2, 0.3], 0.05)
    reading = sensor([[np.nan, np.nan], [np.nan, 3.0], [2.5, np.nan]])
    bearing = np.arctan2(3 - states[:, 1], -states[:, 0]) - states[:, 2]
    expected = stats.norm.logpdf(np.angle(np.exp(1j * (3.0 - bearing))), 0, 0.05)
    expected += stats.norm.logpdf(2.5, np.hypot(*(states[:, :2] + 2).T), 0.3)
    np.testing.assert_allclose(reading.log_likelihood(states), expected, rtol=1e-9)
    assert not sensor(np.full(6, np.nan)).log_likelihood(states).any()


@pytest.mark.parametrize("kind", ["gaussian", "unscented", "particles"])
def test_headings_fuse_across_the_seam_with_no_angles_declared(kind):
    std = math.radians(2)
    belief = (bf.Unscented if kind == "unscented" else bf.Gaussian)([math.radians(179)], std**2)
    if kind == "particles":
        belief = bf.Particles.from_belief(belief, 100_000)
    belief = belief.innovate(bf.Compass(std, axis=0)(math.radians(-179)))
    assert abs(belief.mean[0]) == pytest.approx(math.pi, abs=5e-4)
    assert belief.cov.item() == pytest.approx(std**2 / 2, rel=0.02)


@pytest.mark.parametrize("kind", ["gaussian", "unscented", "particles"])
def test_a_robot_driving_in_circles_is_tracked_with_honest_errors(kind):
    rng, truth = np.random.default_rng(0), np.array([[0.0, -1.0, 0.0]])
    move = bf.Unicycle(0.05, 0.05, 0.02)(1.0, 1.0, 0.2)
    sensor = bf.RangeBearing(POINTS, 0.1, 0.05, MOUNT)
    belief = (bf.Unscented if kind == "unscented" else bf.Gaussian)(truth[0], 0.01)
    if kind == "particles":
        belief = bf.Particles.from_belief(belief, 2_000)
    squares = []
    for step in range(400):
        truth = move.sample(truth, rng)
        z = sensor.sample(truth, rng).reshape(3, 2)
        z[step % 3] = np.nan
        belief = belief.predict(move).innovate(sensor(z))
        error = belief.mean - truth[0]
        error[2] = math.remainder(error[2], math.tau)
        squares.append(error @ np.linalg.solve(belief.cov, error))
    assert 2.3 < np.mean(squares) < 3.8
    assert np.sqrt(belief.cov.diagonal()).max() < 0.1


def test_standing_on_a_beacon():
    belief = bf.Gaussian([4, 0], 1).innovate(bf.RangeOnly(POINTS, 0.1)([0.1, 5, np.nan]))
    np.testing.assert_allclose(belief.mean, [4, 0])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bf.ConstantVelocity(-1), "noise"),
        (lambda: bf.ConstantVelocity([1, 2]), "noise"),
        (lambda: bf.ConstantVelocity(1)(), "dt"),
        (lambda: bf.ConstantVelocity(1)(-0.1), "dt"),
        (lambda: bf.ConstantAcceleration(1)(math.nan), "dt"),
        (lambda: bf.Unicycle(math.inf, 1), "speed_noise"),
        (lambda: bf.Unicycle(1, 1)(1, 0), "dt"),
        (lambda: bf.Unicycle(1, 1)(1), "u must"),
        (lambda: bf.Unicycle(1, 1)(math.nan, 0, 1), "speed"),
        (lambda: bf.PositionFix(-1), "std"),
        (lambda: bf.PositionFix(1, axes=()), "axes"),
        (lambda: bf.Compass(1, axis=-1), "axis"),
        (lambda: bf.RangeOnly([[1, 2, 3]], 1), "beacons"),
        (lambda: bf.RangeOnly(POINTS, 1)([1, 2]), r"z must have shape \(3,\)"),
        (lambda: bf.RangeBearing(POINTS, 1, math.nan), "bearing_std"),
        (lambda: bf.RangeBearing(POINTS, 1, 1)(np.ones((2, 3))), r"z must have shape \(3, 2\)"),
        (lambda: bf.Gaussian([0, 0], 1).innovate(MODELS["mounted range"]), "heading|component 2"),
        (lambda: bf.Gaussian([0] * 4, 1).predict(MODELS["arc"]), "heading"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_long_unicycle_step_curls_as_its_heading_strays():
    ends = bf.Unicycle(0.0, 1.0)(1.0, 0.0, 2.0).sample(np.zeros((20_000, 3)), 0)
    # The mean speed along x is exp(-t / 2), and no path is longer than 2 m.
    assert ends[:, 0].mean() == pytest.approx(2 * (1 - np.exp(-1)), abs=0.03)
    assert np.hypot(ends[:, 0], ends[:, 1]).max() < 2.05


def driven(speed, turn_rate, dt, ahead, turn, slip):
    """The ends of 40,000 paths from the origin, by small steps of the differential equation."""
    rng, h = np.random.default_rng(0), dt / 100
    position, heading = np.zeros(40_000, complex), np.zeros(40_000)
    for _ in range(100):
        noise = h**0.5 * rng.standard_normal((3, len(heading)))
        turned = turn_rate * h + turn * noise[0]
        step = speed * h + ahead * noise[1] + 1j * slip * noise[2]
        position += np.exp(1j * (heading + turned / 2)) * step
        heading += turned
    return np.c_[position.real, position.imag, heading]


@pytest.mark.parametrize(
    ("u", "noise"),
    [((1, 0, 2), (0, 1, 0)), ((-2, 0.7, 1), (0.3, 0.5, 0.1)), ((0, 1, 1), (1, 1, 0))],
)
def test_a_long_unicycle_step_gives_kalman_filters_its_true_moments(u, noise):
    ends = driven(*u, *noise)
    for kind in bf.Gaussian, bf.Unscented:
        belief = kind([0, 0, 0], 0).predict(bf.Unicycle(*noise)(*u))
        assert np.allclose(belief.mean, ends.mean(axis=0), atol=0.02)
        assert np.allclose(belief.cov, np.cov(ends.T), atol=0.02)


def test_a_long_unicycle_step_curls_on_a_grid():
    box = bf.Box([-3, -3, 0], [3, 3, math.tau * 23 / 24], [25, 25, 24], wrap=[2])
    start = bf.Grid(box, np.arange(box.size) == box.index(np.zeros((1, 3))))
    belief = start.predict(bf.Unicycle(0, 1)(1, 0, 2))
    ends = driven(1, 0, 2, 0, 1, 0)
    exact = np.bincount(box.index(ends), minlength=box.size).reshape(box.shape) / len(ends)
    assert np.allclose(belief.mean[:2], ends.mean(axis=0)[:2], atol=0.02)
    # One Gaussian with the right moments would misplace over half of the probability.
    assert np.abs((belief.probabilities - exact).sum(axis=2)).sum() / 2 < 0.25


STEP = [[1, 0.1], [0, 1]]


@pytest.mark.parametrize("kind", [bf.Gaussian, bf.Unscented, bf.Particles])
@pytest.mark.parametrize(
    ("matrix", "sensor", "z"),
    [
        (np.kron(STEP, np.eye(2)), bf.Compass(0.1), 0),
        (np.kron(STEP, np.eye(2)), bf.RangeBearing([[3, 4]], 0.1, 0.1), [5, 1]),
        (np.kron(np.eye(2), STEP), bf.RangeBearing([[3, 4]], 0.1, 0.1), [5, 1]),
        (np.kron(np.eye(2), STEP), bf.RangeOnly([[3, 4]], 0.1), 5),
    ],
)
def test_a_velocity_in_a_matrix_of_ones_own_is_no_heading_or_position(kind, matrix, sensor, z):
    prior = bf.Particles(np.zeros((10, 4))) if kind is bf.Particles else kind(np.zeros(4), 1)
    with pytest.raises(ValueError, match="is a velocity"):
        prior.predict(bf.LinearMotion(matrix, 0.1)()).innovate(sensor(z))


@pytest.mark.parametrize("kind", [bf.Gaussian, bf.Unscented, bf.Particles])
def test_a_velocity_in_a_function_or_in_refitted_noise_is_no_position(kind):
    prior = bf.Particles(np.ones((10, 4))) if kind is bf.Particles else kind(np.ones(4), 1)
    ranged = bf.RangeOnly([[3, 4]], 1)(3.6)
    in_pairs = bf.Motion(lambda x, dt: [x[0] + dt * x[1], x[1], x[2] + dt * x[3], x[3]], 0.1)
    refitted = bf.LinearMotion(np.kron(np.eye(2), STEP), 0.1).with_cov(0.2)
    for belief in prior.predict(in_pairs(0.0)).predict(in_pairs(0.1)), prior.predict(refitted()):
        with pytest.raises(ValueError, match="component 1 of the state is a velocity"):
            belief.innovate(ranged)
        with pytest.raises(ValueError, match="the `axes` of the positions"):
            belief.innovate(bf.PositionFix(1)([0, 0]))
        assert belief.innovate(bf.PositionFix(1, axes=(0, 1))([0, 0])).log_evidence < 0
    positions_first = bf.Motion(lambda x: [x[0] + x[2], x[1] + x[3], x[2], x[3]], 0)
    assert prior.predict(positions_first()).innovate(ranged).log_evidence < 0


def test_a_matrix_of_ones_own_may_hold_a_heading():
    move = bf.LinearMotion(np.kron(STEP, np.eye(3)), 0)()
    belief = bf.Gaussian(np.zeros(6), [1, 1, 1, 0, 0, 0]).predict(move).innovate(bf.Compass(1)(1))
    assert belief.mean[2] == pytest.approx(0.5)
