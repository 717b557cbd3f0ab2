"""Moves on rings, boxes and floors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

import bayesfilter as bf
from grid import oracle

WALK = bf.Shift({-1: 0.1, 0: 0.8, 1: 0.1})
EXACT = bf.Shift({0: 1.0})


def certain(space, *index):
    weights = np.zeros(space.shape)
    weights[index] = 1
    return bf.Grid(space, weights)


def drawn(*rows, wall="stop"):
    return bf.Floor([[mark != "#" for mark in row] for row in reversed(rows)], wall=wall)


@pytest.mark.parametrize("storage", ["double", "single", "wide"])
@pytest.mark.parametrize("seed", range(60))
def test_any_shift_matches_dense_matrices(seed, storage):
    rng = np.random.default_rng(seed)
    rank = seed % 4 + 1
    shape = tuple(rng.integers(1, (200, 80, 24, 10)[rank - 1], rank).tolist())
    edge, wrap = ("clamp", "drop")[seed // 4 % 2], np.flatnonzero(rng.random(rank) < 0.35)
    space = bf.Box(np.zeros(rank), np.subtract(shape, 1), shape, edge, wrap)
    slips = []
    for _ in shape:
        count = rng.integers(1, 12)
        offsets = np.arange(count) - 3 if rng.random() < 0.7 else rng.permutation(41)[:count] - 20
        slips.append(dict(zip(offsets.tolist(), rng.dirichlet(np.full(count, 20)), strict=True)))
    command = rng.normal(0, rng.choice([1, 4, 60]), rank).round(rng.integers(2))
    logs, reading = rng.normal(0, 900 if storage == "wide" else 1, (2, *shape))
    logs.flat[1:][rng.random(space.size - 1) < 0.2] = -np.inf
    logs.flat[1::7] = -np.inf
    if storage == "single":
        belief = bf.Grid(space, np.exp(logs).astype(np.float32))
        likelihood = bf.Likelihood(np.exp(reading).astype(np.float32))
    else:
        belief, likelihood = bf.Grid.from_logs(space, logs), bf.LogLikelihood(reading)

    logs -= logsumexp(logs)
    for axis, size in enumerate(shape):
        rule = "wrap" if axis in wrap else edge
        logs = oracle.along(logs, axis, oracle.axis_matrix(size, slips[axis], command[axis], rule))
    if logs.max() == -np.inf:
        with pytest.raises(bf.ImpossibleReading, match="move takes all"):
            belief.predict(bf.Shift(*slips)(command))
        return
    predicted = belief.predict(bf.Shift(*slips)(command))
    tolerance = 3e-6 if storage == "single" else 1e-10
    for result, wanted in ((predicted.innovate(likelihood), logs + reading), (predicted, logs)):
        assert_allclose(result.log_probabilities, wanted - logsumexp(wanted), 0, tolerance)
        assert result.log_evidence == pytest.approx(logsumexp(wanted), abs=tolerance)
        assert result.probabilities.sum() == pytest.approx(1, abs=tolerance)


@pytest.mark.parametrize("space", [bf.Ring(30), bf.Box([0], [29], 30)])
def test_ten_moves_of_three_tenths_move_the_mean_three_cells(space):
    belief = certain(space, 5)
    for _ in range(10):
        belief = belief.predict(EXACT(0.3))
    assert belief.mean == pytest.approx([8], abs=1e-12)
    assert belief.probabilities.min() >= 0


def test_slips_can_tie_axes_together():
    diagonal = bf.Shift({(0, 0): 0.5, (1, -1): 0.5})
    belief = certain(bf.Box([0, 0], [8, 8], 9), 4, 4).predict(diagonal((0.25, 1)))
    assert_allclose(belief.mean, [4.75, 4.5])
    assert_allclose(belief.cov, [[0.25 + 0.25 * 0.75, -0.25], [-0.25, 0.25]])


def test_a_floor_has_x_along_its_rows():
    floor = bf.Floor(np.ones((4, 6)), cell=0.5, origin=(10, 20))
    belief = certain(floor, 1, 2).predict(bf.Shift({1: 1.0}, {0: 1.0})((1, 0.5)))
    assert_allclose(belief.mean, [12.25, 21.0])
    assert belief[1, 4] == belief[2, 4] == 0.5
    assert_allclose(floor.states[floor.index([[12.3, 20.6]])], [[12.25, 20.75]])


@pytest.mark.parametrize(
    ("wall", "wanted", "kept"),
    [
        ("stop", [0, 0.5, 0.5, 0, 0], 1),
        ("stay", [0.5, 0.5, 0, 0, 0], 1),
        ("drop", [0, 1, 0, 0, 0], 0.5),
    ],
)
def test_each_rule_at_a_wall(wall, wanted, kept):
    belief = certain(drawn("...#.", wall=wall), 0, 0)
    belief = belief.predict(bf.Shift({(1, 0): 0.5, (4, 0): 0.5})())
    assert_allclose(belief.probabilities, [wanted])
    assert np.exp(belief.log_evidence) == pytest.approx(kept)


@pytest.mark.parametrize("wall", ["stop", "stay", "drop"])
def test_mass_never_passes_a_thin_diagonal_wall(wall):
    floor, rng = bf.Floor(~np.eye(9, dtype=bool), wall=wall), np.random.default_rng(0)
    belief = bf.Grid(floor, np.tril(np.ones((9, 9))))
    for step in rng.uniform(-3, 3, (15, 2)):
        belief = belief.predict(WALK(step))
        belief = belief.predict(bf.LinearMotion(np.eye(2), [[4, -1], [-1, 2]], offset=step)())
    assert np.isneginf(belief.log_probabilities[np.triu_indices(9)]).all()
    assert belief.probabilities.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("space", "start", "command"),
    [
        (bf.Ring(8, length=2), (7,), 2),
        (bf.Box([-1, 0], [1, 1], [5, 3], wrap=[1]), (4, 2), (1, 1)),
        (drawn("....", ".#..", "...."), (0, 0), (2, 1)),
        (drawn("....", ".#..", "....", wall="stay"), (0, 0), (2, 1)),
    ],
)
def test_samples_follow_the_same_law_as_the_grid(space, start, command):
    move = bf.Shift({-1: 0.2, 0: 0.5, 1: 0.3}, space=space)(command)
    belief = certain(space, *start)
    states = move.sample(belief.sample(40_000, 0), np.random.default_rng(0))
    shares = np.bincount(space.index(states), minlength=space.size) / len(states)
    assert_allclose(shares, belief.predict(move).probabilities.ravel(), atol=0.01)


def test_without_a_space_samples_are_in_cells():
    states = WALK(0.5).sample(np.zeros((500, 1)), np.random.default_rng(0))
    assert set(states.ravel()) == {-0.5, 0.5, 1.5}
