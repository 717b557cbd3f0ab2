"""Forward, forward-backward and Viterbi, against enumeration of every path."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

import bayesfilter as bf
from grid import oracle

WEATHER = bf.Grid(bf.Labels(["rain", "dry"]), [0.5, 0.5])
DAYS = bf.Transition([[0.7, 0.3], [0.3, 0.7]])
UMBRELLA = bf.TableSensor({"umbrella": [0.9, 0.2], "none": [0.1, 0.8]})


def matrix_of(space, move):
    """[from, to], found by predicting from one cell at a time."""
    rows = np.zeros((space.size, space.size))
    for cell in space.open_cells():
        belief = bf.Grid(space, np.arange(space.size) == cell).predict(move)
        rows[cell] = belief.probabilities.ravel() * np.exp(belief.log_evidence)
    return rows


def models(kind, rng):
    walk = bf.Shift({-1: 0.2, 0: 0.5, 1: 0.3})
    if kind in ("dense", "sparse"):
        weights = rng.random((9, 9)) * (np.triu(np.ones((9, 9))) if kind == "sparse" else 1)
        return bf.Labels(range(9)), bf.Transition(weights / weights.sum(axis=1)[:, None]), None
    if kind == "floor":
        return bf.Floor([[1, 1, 1], [1, 0, 1], [1, 1, 1]]), walk, rng.uniform(-1, 1, (4, 2))
    if kind == "ring":
        return bf.Ring(9), walk, rng.uniform(-9, 9, 4)
    if kind == "gaussian":
        return bf.Box([0, 0], [2, 2], 3), bf.LinearMotion([[1, 0.4], [0, 1]], [0.7, 0.3]), None
    return bf.Box([0, 0], [2, 2], 3, kind), walk, rng.uniform(-1, 1, (4, 2))


@pytest.mark.parametrize("scale", [1, 700])
@pytest.mark.parametrize("kind", ["dense", "sparse", "ring", "clamp", "drop", "floor", "gaussian"])
def test_the_recursions_equal_enumeration_of_the_joint(kind, scale):
    rng = np.random.default_rng(scale)
    space, motion, controls = models(kind, rng)
    prior, zs = bf.Grid(space, rng.random(space.shape)), rng.normal(0, scale, (4, 9))
    zs[1, 3], zs[2] = -np.inf, np.nan
    moves = [motion()] * 4 if controls is None else [motion(u) for u in controls]
    given = prior.log_probabilities.ravel(), [matrix_of(space, move) for move in moves]
    rows = np.where(np.isnan(zs), 0, zs)
    joint = oracle.every_path(*given, rows)

    arguments = prior, motion, bf.LogLikelihood, zs
    filtered = bf.filter_sequence(*arguments, controls=controls)
    smoothed = bf.smooth_sequence(*arguments, controls=controls)
    for t in range(4):
        so_far = oracle.every_path(given[0], given[1][: t + 1], rows[: t + 1])
        assert_allclose(filtered.log_probabilities[t].ravel(), oracle.marginal(so_far, t), 0, 1e-9)
        assert_allclose(smoothed.log_probabilities[t].ravel(), oracle.marginal(joint, t), 0, 1e-9)
    assert_allclose([filtered.log_evidence, smoothed.log_evidence], logsumexp(joint))
    path = bf.most_likely_path(*arguments, controls=controls)
    assert_allclose([path.log_probability, joint[tuple(path.cells)]], joint.max())


@pytest.mark.parametrize("states", [1, 2, 8, 23, 45])
def test_a_long_sequence_matches_the_recursions_in_logarithms(states):
    rng = np.random.default_rng(states)
    moves, table = rng.dirichlet(np.ones(states), states), rng.dirichlet(np.ones(5), states)
    zs, steps = rng.integers(5, size=300), np.log(moves)
    rows = np.log(table.T)[zs]
    forward, backward = [np.log(moves.mean(axis=0)) + rows[0]], [np.zeros(states)]
    best = forward[0]
    for row, later in zip(rows[1:], rows[::-1], strict=False):
        forward.append(np.logaddexp.reduce(forward[-1][:, None] + steps) + row)
        backward.insert(0, np.logaddexp.reduce(steps + later + backward[0], axis=1))
        best = (best[:, None] + steps).max(axis=0) + row
    given = bf.Grid.uniform(bf.Ring(states)), bf.Transition(moves), bf.TableSensor(table), zs
    result, path = bf.smooth_sequence(*given), bf.most_likely_path(*given)
    assert result.log_evidence == pytest.approx(logsumexp(forward[-1]))
    assert_allclose(result.probabilities, np.exp(np.add(forward, backward) - result.log_evidence))
    cells = path.cells
    score = (
        forward[0][cells[0]] + (steps[cells[:-1], cells[1:]] + rows[range(1, 300), cells[1:]]).sum()
    )
    assert_allclose([path.log_probability, score], best.max())


def test_a_state_left_for_dead_is_revived_by_later_readings():
    sensor = bf.TableSensor([[0.999, 0.001], [0.001, 0.999]])
    given = WEATHER, bf.Transition(np.eye(2)), sensor, [0] * 200 + [1] * 201
    assert_allclose(bf.smooth_sequence(*given).probabilities, [[0.001, 0.999]] * 401)
    assert bf.most_likely_path(*given).labels == ["dry"] * 401


def test_rows_of_likelihoods_with_one_missing():
    rows = np.array([[0.9, 0.2], [np.nan, np.nan], [0.0, 0.8]])
    result = bf.filter_sequence(WEATHER, DAYS, bf.Likelihood, rows)
    assert result.log_evidence == pytest.approx(np.log((0.45 * 0.42 + 0.1 * 0.58) * 0.8))
    for bad in (-0.1, np.nan, np.inf):
        rows[2, 0] = bad
        with pytest.raises(ValueError, match="likelihood must be finite"):
            bf.filter_sequence(WEATHER, DAYS, bf.Likelihood, rows)


def test_each_track_can_have_its_own_prior():
    priors = [bf.Grid(WEATHER.space, weights) for weights in ([1, 0], [0, 1])]
    paths = bf.most_likely_path(priors, DAYS, UMBRELLA, [[[None]], [[None]]])
    assert paths.labels == [["rain"], ["dry"]]


@pytest.mark.parametrize("edge", ["clamp", "drop"])
@pytest.mark.parametrize("shape", [(70,), (21, 37), (9, 13, 17)])
def test_smoothing_carries_a_reading_back_over_every_edge(shape, edge):
    rng = np.random.default_rng(0)
    space = bf.Box(np.zeros(len(shape)), shape, shape, edge, wrap=[1] if len(shape) == 3 else [])
    slips, command = {-1: 0.2, 0: 0.5, 1: 0.3}, rng.uniform(-4, 4, len(shape))
    prior, move = bf.Grid.uniform(space), bf.Shift(slips)(command)
    later = rng.normal(size=shape)
    zs = [np.zeros(space.size), later.ravel()]
    for axis, size in enumerate(shape):
        matrix = oracle.axis_matrix(
            size, slips, command[axis], "wrap" if axis in space.wrap else edge
        )
        later = oracle.along(later, axis, matrix.T)
    wanted = prior.predict(move).log_probabilities + later
    smoothed = bf.smooth_sequence(prior, move, bf.LogLikelihood, zs)
    assert_allclose(smoothed.log_probabilities[0], wanted - logsumexp(wanted))


def test_the_umbrella_world():
    two = bf.smooth_sequence(WEATHER, DAYS, UMBRELLA, ["umbrella"] * 2)
    assert_allclose(two.probabilities[:, 0], 621 / 703)
    seen = ["umbrella", "umbrella", "none", "umbrella", "umbrella"]
    path = bf.most_likely_path(WEATHER, DAYS, UMBRELLA, seen)
    assert path.labels == ["rain", "rain", "dry", "rain", "rain"]
    assert_allclose(pickle.loads(pickle.dumps(two)).probabilities, two.probabilities)


@pytest.mark.parametrize(
    "zs",
    [
        [0, None, 1],
        np.array([0, np.nan, 1]),
        np.ma.masked_equal([0, 9, 1], 9),
        [[0], [np.nan], [1]],
    ],
)
def test_every_way_to_write_a_missing_symbol(zs):
    sensor = bf.TableSensor(UMBRELLA.table)
    belief = WEATHER
    for z in zs:
        belief = belief.predict(DAYS()).innovate(sensor(z))
    wanted = (np.array([0.45, 0.1]) @ [[0.58, 0.42], [0.42, 0.58]]) * [0.1, 0.8]
    assert_allclose(belief.probabilities, wanted / wanted.sum())
    assert bf.filter_sequence(WEATHER, DAYS, sensor, zs).log_evidence == pytest.approx(
        np.log(wanted.sum())
    )


def test_smoothing_on_a_grid_matches_the_kalman_smoother_for_many_tracks():
    prior, rng = bf.Gaussian([0], [[1]]), np.random.default_rng(0)
    zs, controls = rng.normal(size=(3, 6, 1)), rng.normal(0, 0.3, (3, 6, 1))
    zs[1, 2] = np.nan
    given = bf.LinearMotion([[1]], [[0.2]], control=[[1]]), bf.LinearSensor([[1]], [[0.5]]), zs
    wanted = bf.smooth_sequence(prior, *given, controls=controls)
    grid = bf.Grid.from_belief(prior, bf.Box([-9], [9], 181))
    result = bf.smooth_sequence(grid, *given, controls=controls)
    assert result.probabilities.shape == (3, 6, 181)
    for name in ("means", "covs", "log_evidence"):
        assert_allclose(getattr(result, name), getattr(wanted, name), 0, 1e-9)


@pytest.mark.parametrize("motion", [None, bf.Transition(np.eye(2))])
@pytest.mark.parametrize("name", ["filter_sequence", "smooth_sequence", "most_likely_path"])
def test_an_impossible_reading_is_reported_with_its_step(name, motion):
    with pytest.raises(bf.ImpossibleReading, match="step 2"):
        getattr(bf, name)(WEATHER, motion, bf.TableSensor(np.eye(2)), [0, 0, 1, 0])


@pytest.mark.parametrize(
    ("zs", "controls", "message"),
    [
        ([0, 2], None, "symbol"),
        (np.array([0, -1]), None, "symbol"),
        (np.array([0.5]), None, "symbol"),
        ([], None, "zs"),
        ([[0, 1], [1, 0]], None, "zs"),
        ([[[0], [1]], [[0]]], None, "zs"),
        ([0, 1], [1], "controls"),
        (np.broadcast_to(0, 200_000_000), None, "limit"),
    ],
)
def test_bad_sequences_are_refused(zs, controls, message):
    with pytest.raises(ValueError, match=message):
        bf.filter_sequence(WEATHER, bf.Shift(), bf.TableSensor(np.eye(2)), zs, controls=controls)
