import contextlib
import math

import numpy as np
import pytest
from scipy import stats

import bayesfilter as bf

F = np.array([[1.0, 0.5, 0.0], [0.0, 1.0, 0.2], [0.3, 0.0, 0.9]])
POINTS = np.array([[4.0, 0.0], [0.0, 3.0], [-2.0, -2.0]])


def changes_its_argument(x):
    before = x[1]
    x[1] += 2
    x[:2] *= 3
    x[2] = before
    return x


def fills_a_like(x):
    result = np.zeros_like(x)
    result[0] = x[1]
    return result


def fills_floats(x):
    result = np.zeros(2)
    result[0] = x[1]
    return result


SHARED = np.zeros(2)


def reuses_its_result(x):
    SHARED[:] = x[:2]
    return SHARED


def hides_errors(x):
    with contextlib.suppress(Exception):
        return math.exp(x[0])
    return 0.0


def rotates(x):
    cos, sin = np.cos(x[2]), np.sin(x[2])
    return np.array([[cos, -sin], [sin, cos]]) @ x[:2]


def unpacks(x):
    east, north, heading = x
    return east + np.cos(heading), 1.0, -(north**2) % 2


VECTORIZED = {
    "matrix": lambda x: F @ x,
    "matrix on the right": lambda x: x @ F,
    "offset": lambda x: x + F[0],
    "hypot": lambda x: np.hypot(x[0], x[1]),
    "norm": lambda x: np.linalg.norm(x),
    "direction": lambda x: x / np.linalg.norm(x),
    "centred": lambda x: x - x.mean(),
    "reversed": lambda x: x[::-1],
    "running sum": lambda x: np.cumsum(x),
    "norm by axis": lambda x: np.linalg.norm(POINTS - x[:2], axis=1),
    "bearings": lambda x: np.arctan2(POINTS[:, 1] - x[1], POINTS[:, 0] - x[0]) - x[2],
    "elementwise": lambda x: np.sin(x) * abs(x) / len(x),
    "where": lambda x: np.where((x[0] > 0) & (x[1] <= 1), x[1], 2),
    "clip": lambda x: np.maximum(np.clip(x[0], 0, 1), x[1]),
    "stack": lambda x: np.stack([x[..., 0], 2 ** x[..., 1]], axis=-1),
    "hstack": lambda x: np.hstack([x[0], x[1:]]),
    "column": lambda x: F @ x.reshape(3, 1),
    "constant": lambda x: [1.0, 2.0],
    **{f.__name__: f for f in (changes_its_argument, fills_a_like, rotates, unpacks)},
}
LOOPED = {
    "math": lambda x: [math.hypot(x[0], x[1]), math.atan2(x[1], x[0])],
    "rare branch": lambda x: x * 0 if x[0] > 2 else x,
    "rare any": lambda x: x * 0 if np.any(x > 2) else x,
    "rare limit": lambda x: x * min(1.0, 3 / np.linalg.norm(x)),
    "largest": lambda x: x.max(),
    "solve": lambda x: np.linalg.solve(F, x),
    "sorted": lambda x: np.sort(x),
    "rare count": lambda x: np.sum([x[0] > 1, x[1] > 1]),
    "as floats": lambda x: np.asarray(x, dtype=float),
    **{f.__name__: f for f in (fills_floats, reuses_its_result, hides_errors)},
}
FUNCTIONS = VECTORIZED | LOOPED


def through_sensor(function, states):
    size = np.size(function(states[0].copy()))
    return bf.Sensor(function, 1.0)(np.zeros(size)).mean(states)


@pytest.mark.parametrize("count", [1, 2, 3, 500])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_of_one_state_gives_each_state_its_own_answer(name, count):
    states = np.random.default_rng(0).normal(size=(count, 3))
    states.flags.writeable = False
    expected = [np.array(FUNCTIONS[name](state.copy())).ravel() for state in states]
    np.testing.assert_allclose(through_sensor(FUNCTIONS[name], states), expected, atol=1e-14)


def test_as_many_states_as_components():
    states, matrix = np.random.default_rng(0).normal(size=(2, 40, 40))
    means = bf.Motion(lambda x: matrix @ x + matrix[0], 1.0)().mean(states)
    np.testing.assert_allclose(means, states @ matrix.T + matrix[0], atol=1e-12)


@pytest.mark.parametrize("name", VECTORIZED)
def test_numpy_functions_are_not_called_once_per_particle(name):
    calls = []

    def counted(x):
        calls.append(np.shape(x))
        return VECTORIZED[name](x)

    states = np.random.default_rng(0).normal(size=(100_001, 3))
    means = through_sensor(counted, states)
    assert calls == [(3,)] * 3
    expected = [np.ravel(VECTORIZED[name](state.copy())) for state in states[::5_000]]
    np.testing.assert_allclose(means[::5_000], expected, atol=1e-14)


@pytest.mark.parametrize("kind", ["gaussian", "unscented", "grid", "particles"])
def test_every_belief_agrees_with_the_kalman_equations(kind):
    matrix, noise = np.array([[1, 0.5], [0, 1]]), np.array([[0.2, 0.05], [0.05, 0.1]])
    prior = bf.Gaussian([0, 0], np.eye(2))
    belief = {
        "gaussian": lambda: prior,
        "unscented": lambda: bf.Unscented(prior.mean, prior.cov),
        "grid": lambda: bf.Grid.from_belief(prior, bf.Box([-7, -6], [7, 6], [71, 61])),
        "particles": lambda: bf.Particles.from_belief(prior, 200_000),
    }[kind]()
    motion = bf.Motion(lambda x, push: matrix @ x + [0, push], noise)
    sensor = bf.Sensor(lambda x, wall: wall - x[0], 0.25)
    belief = belief.predict(motion(0.3)).innovate(sensor(3.9, 5.0))

    exact = bf.textbook.KalmanFilter(prior.mean, prior.cov)
    exact = exact.predict(bf.LinearMotion(matrix, noise, offset=[0, 0.3])())
    exact = exact.innovate(bf.LinearSensor([[-1, 0]], 0.25, offset=[5.0])(3.9))
    tolerance = 0.01 if kind == "particles" else 1e-5
    np.testing.assert_allclose(belief.mean, exact.mean, atol=tolerance)
    np.testing.assert_allclose(belief.cov, exact.cov, atol=tolerance)
    assert belief.log_evidence == pytest.approx(exact.log_evidence, abs=tolerance)


def test_a_given_jacobian_is_used_with_the_control():
    motion = bf.Motion(lambda x, u: x, 0.0, jacobian=lambda x, u: [[u]])
    assert bf.Gaussian([0], 1).predict(motion(3.0)).cov.item() == pytest.approx(9)


@pytest.mark.parametrize("form", [list, np.array])
@pytest.mark.parametrize("rows", [[[np.nan, 0]], [[np.inf, 0]], [[1, 0, 0]], [[1], [0]]])
def test_a_bad_jacobian_is_refused(form, rows):
    sensor = bf.Sensor(lambda x: x[0], 1.0, jacobian=lambda x: form(rows))
    with pytest.raises(ValueError, match=r"finite|jacobian"):
        bf.Gaussian([0, 0], 1).innovate(sensor(1.0))


def test_numeric_jacobian_across_the_seam():
    reading = bf.Sensor(lambda x: math.atan2(x[1], x[0]), 0.01, angles=[0])(3.0)
    np.testing.assert_allclose(reading.jacobian(np.array([-2.0, 0.0])), [[0, -0.5]], atol=1e-9)


def test_likelihood_with_correlated_noise_a_gap_and_an_angle():
    cov = F @ F.T
    states = np.random.default_rng(0).normal(size=(700, 3)) * 0.3 + [0, 0, -3]
    reading = bf.Sensor(lambda x: x, cov, angles=[2])([0.5, np.nan, 3.0])
    expected = stats.multivariate_normal([0.5, 3 - math.tau], cov[::2, ::2]).logpdf(states[:, ::2])
    np.testing.assert_allclose(reading.log_likelihood(states), expected, rtol=1e-12)


@pytest.mark.parametrize("cov", [0.0, [[1, 1], [1, 1]], [[0.1, 0.3], [0.3, 0.9]]])
def test_singular_noise_has_no_density(cov):
    with pytest.raises(ValueError, match="singular"):
        bf.Sensor(lambda x: x, cov)([0, 0]).log_likelihood(np.zeros((1, 2)))


def test_drawn_noise_is_normal_into_the_tails():
    cov = F @ F.T
    drawn = bf.Sensor(lambda x: x, cov).sample(np.zeros((1_000_000, 3)), np.random.default_rng(0))
    np.testing.assert_allclose(np.cov(drawn.T), cov, atol=0.006)
    white = (drawn @ np.linalg.inv(F).T).ravel()
    assert abs(np.corrcoef(white[3:], white[:-3])[0, 1]) < 0.002
    single = bf.Sensor(lambda x: x, 1).sample(np.zeros((4_000_000, 1)), np.random.default_rng(0))
    edges = np.array([-np.inf, *np.linspace(-4.4, 4.4, 89), np.inf])
    expected = len(single) * np.diff(stats.norm.cdf(edges))
    assert stats.chisquare(np.histogram(single, edges)[0], expected).pvalue > 0.001


@pytest.mark.parametrize(
    "make", [bf.Gaussian, bf.Unscented, lambda *_: bf.Particles(np.eye(50, 2))]
)
@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda b: b.predict(bf.Motion(lambda x: x[0], 1)()), r"must return shape \(2,\)"),
        (lambda b: b.predict(bf.Motion(lambda x: None, 1)()), "returned None"),
        (lambda b: b.predict(bf.Motion(lambda x: x, np.eye(3))()), "cov has shape"),
        (lambda b: b.predict(bf.Motion(lambda x: x, 1, angles=[2])()), "component 2"),
        (lambda b: b.predict(bf.Motion(lambda x: x * np.nan, 1)()), "finite|NaN"),
        (lambda b: b.innovate(bf.Sensor(lambda x: x * np.nan, 1)([1, 2])), "finite|NaN"),
        (lambda b: b.innovate(bf.Sensor(lambda x: x, 1)(1.0)), r"\(1,\).*\(2,\)"),
        (lambda b: b.innovate(bf.Sensor(lambda x: x, [1, 1])(1.0)), r"z must have shape \(2,\)"),
        (lambda b: b.innovate(bf.Sensor(lambda x: x, 1)([1, np.inf])), "z must be finite"),
    ],
)
def test_mistakes_are_named(make, step, message):
    with pytest.raises(ValueError, match=message):
        step(make([0, 0], 1))


@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (5e6, 1), (5e6, 0.01), (0, 1e-9), (0, 1e9)])
def test_differences_hold_far_from_the_origin_and_in_any_unit(origin, unit):
    beacon = origin + unit * np.array([3.0, 4.0])
    sensor = bf.Sensor(lambda x: np.hypot(*(x - beacon)), unit**2)
    belief = bf.Gaussian([origin, origin], unit**2).innovate(sensor(4 * unit))
    np.testing.assert_allclose((belief.mean - origin) / unit, [0.3, 0.4], atol=1e-4)


def test_slopes_keep_their_digits_beside_a_large_value():
    """A northing of 5,000 km, moved for a millisecond by a velocity of less than 1 m/s."""
    F = np.array([[1, 1e-3], [0, 1]])
    moved = bf.Gaussian([5e6, 0.3], 1).predict(bf.Motion(F.dot, 1e-9)())
    assert moved.cov[0, 1] == pytest.approx(1e-3, rel=1e-3)


CHART = np.arange(20.0).reshape(4, 5)


def looks_up(x):
    try:
        return CHART[int(x[1]), int(x[0])]
    except Exception:
        return -1.0


def checks_first(x):
    """numpy refuses this array of stand-ins without touching any of them."""
    with contextlib.suppress(BaseException):
        if np.isfinite(x).all() and x[0] < 5:
            return x[0]
    return -1.0


@pytest.mark.parametrize("function", [looks_up, checks_first, lambda x: 2 * looks_up(x)])
def test_a_handler_that_also_answers_for_the_last_cell_does_not_answer_for_all(function):
    box, sensor = bf.Box([0, 0], [5, 4], [6, 5]), bf.Sensor(function, 4.0)
    likelihood = stats.norm.pdf(3, [function(state) for state in box.states], 2)
    for _ in range(2):
        belief = bf.Grid.uniform(box).innovate(sensor(3))
        np.testing.assert_allclose(belief.probabilities.ravel(), likelihood / likelihood.sum())


def test_a_handler_is_found_when_later_arguments_lead_to_it():
    motion = bf.Motion(lambda x, rough: [looks_up(x) if rough else 0.0, x[1]], 1.0)
    states = bf.Box([0, 0], [5, 4], [6, 5]).states
    assert not motion(False).mean(states)[:, 0].any()
    assert motion(True).mean(states)[:, 0].tolist() == list(map(looks_up, states))


@pytest.mark.parametrize("kind", [bf.Gaussian, bf.Unscented])
def test_a_heading_of_zero_at_unit_speed_is_not_taken_for_a_velocity(kind):
    def drive(state):
        heading, speed, x, y = state
        return [heading, speed, x + speed * np.cos(heading), y + speed * np.sin(heading)]

    belief = kind([0, 1, 0, 0], 1e-6).predict(bf.Motion(drive, 0, angles=[0])())
    assert belief.mean == pytest.approx([0, 1, 1, 0], abs=1e-5)
