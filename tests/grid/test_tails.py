"""Long runs, in which the tails pass the range of floats."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

import bayesfilter as bf
from grid import oracle


def shifted(logs, axis, slips, command, rule):
    """Log weights after a shift along one axis, link by link."""
    lines = np.moveaxis(logs, axis, 0)
    matrix, out = oracle.axis_matrix(len(lines), slips, command, rule), np.full_like(lines, -np.inf)
    sources, targets = np.nonzero(matrix)
    np.logaddexp.at(out, targets, (lines[sources].T + np.log(matrix[sources, targets])).T)
    return np.moveaxis(out, 0, axis)


def assert_matches(belief, logs):
    wanted = logs - logsumexp(logs)
    assert_allclose(belief.log_probabilities, wanted, 1e-13, 1e-10)
    assert_allclose(belief.probabilities, np.exp(wanted), 1e-9, 1e-305)
    assert belief.log_evidence == pytest.approx(logsumexp(logs), abs=1e-9)


@pytest.mark.parametrize("seed", range(48))
def test_tails_of_any_slope_stay_exact(seed):
    rng = np.random.default_rng(seed)
    shape = (int(rng.choice([65, 257, 300, 513])),)
    shape = shape if seed % 2 else (int(rng.integers(1, 9)), *shape)
    rules = rng.choice(["wrap", ("clamp", "drop")[seed // 2 % 2]], len(shape), p=[0.3, 0.7])
    edge, wrap = ("clamp", "drop")[seed // 2 % 2], np.flatnonzero(rules == "wrap")
    space = bf.Box(np.zeros(len(shape)), np.subtract(shape, 1), shape, edge, wrap)
    slopes = [rng.choice([0, 100, 400]), rng.choice([2, 4, 9, 30])][-len(shape) :]
    logs = -np.abs(np.indices(shape).T - rng.random(len(shape)) * shape).dot(slopes).T
    if seed % 3 == 0:
        logs[..., rng.integers(1, 60) : rng.integers(60, 400)] = -np.inf
    if seed % 5 == 0:
        logs[..., 128:] -= rng.choice([300, 700, 1500])
    slips = dict(zip(range(-2, 3), rng.dirichlet(np.ones(5)), strict=True))
    belief, walk = bf.Grid.from_logs(space, logs), bf.Shift(slips)
    logs -= logsumexp(logs)
    for _ in range(6):
        command = rng.uniform(-1, 1, len(shape)) * [0.5, rng.choice([1, 5, 40])][-len(shape) :]
        likelihood = rng.random(shape) ** rng.choice([1, 8]) * (rng.random(shape) > 0.05)
        for axis, rule in enumerate(rules):
            logs = shifted(logs, axis, slips, command[axis], rule)
        if logs.max() == -np.inf:
            break
        logs = logs + oracle.log(likelihood)
        belief = belief.predict(walk(command)).innovate(bf.Likelihood(likelihood))
        assert_matches(belief, logs)


@pytest.mark.parametrize("slope", [0, 900])
@pytest.mark.parametrize("rule", ["clamp", "drop", "wrap"])
def test_rows_of_any_length_do_not_leak_into_the_next(rule, slope):
    rng, slips = np.random.default_rng(0), {-2: 0.2, 0: 0.5, 1: 0.3}
    for length in range(2, 70):
        shape = (6, length)
        edges = {"wrap": [0, 1]} if rule == "wrap" else {"edge": rule}
        logs = -rng.random(shape) * (1 + slope)
        likelihood = rng.random(shape)
        belief = bf.Grid.from_logs(bf.Box([0, 0], [1, 1], shape, **edges), logs)
        belief = belief.predict(bf.Shift(slips)()).innovate(bf.Likelihood(likelihood))
        moved = shifted(shifted(logs - logsumexp(logs), 0, slips, 0, rule), 1, slips, 0, rule)
        assert_matches(belief, moved + np.log(likelihood))


def test_a_place_far_past_underflow_wins_again():
    near, walk = np.arange(1500) < 20, bf.Shift({-1: 0.1, 0: 0.8, 1: 0.1})
    belief, logs = bf.Grid.uniform(bf.Ring(1500)), np.full(1500, -np.log(1500))
    for step in range(1200):
        likelihood = np.where(np.roll(near, 750 * (step >= 590)), 1, 0.1)
        belief = belief.predict(walk(0)).innovate(bf.Likelihood(likelihood))
        around = np.logaddexp(np.roll(logs, 1), np.roll(logs, -1))
        logs = np.logaddexp(logs + np.log(0.8), around + np.log(0.1)) + np.log(likelihood)
        if step == 589:
            assert belief[760] == 0
            assert_matches(belief, logs)
    assert_matches(belief, logs)
    assert 750 <= belief.mode[0] < 770


def in_bands(belief):
    return isinstance(getattr(belief.mass, "raw", None), tuple)


def large_case(rng):
    """A space that is large enough for bands, with the rule of each axis and steep log weights."""
    shape = [(16, 520), (515, 17), (64, 128), (95, 101), (131, 72)][rng.integers(5)]
    edge, wrap = rng.choice(["clamp", "drop"]), np.flatnonzero(rng.random(2) < 0.3)
    away = np.abs(np.indices(shape).T - rng.random(2) * shape).T
    logs = -np.tensordot(rng.choice([0, 0.01, 9, 300], 2), away ** rng.choice([1, 2]), 1)
    logs -= rng.choice([0, 0, 0.1, 3]) * away.prod(axis=0) + rng.choice([0, 5, 20]) * away.max(
        axis=0
    )
    logs += rng.normal(0, rng.choice([1, 30]), shape)
    hole = [slice(*np.sort(rng.integers(-20, size + 20, 2)).clip(0)) for size in shape]
    logs[tuple(hole)] -= rng.choice([0, 0, 500, 800, 1400, np.inf, np.inf])
    logs[away.sum(axis=0) < 1.5] = 0
    space = bf.Box([0, 0], np.subtract(shape, 1), shape, edge, wrap)
    return space, ["wrap" if axis in wrap else edge for axis in (0, 1)], logs - logsumexp(logs)


@pytest.mark.parametrize("seed", range(60))
def test_large_grids_stay_exact_whatever_the_shape_of_their_tails(seed):
    rng = np.random.default_rng(seed)
    space, rules, logs = large_case(rng)
    offsets = np.arange(-2, 3) * rng.choice([1, 1, 3])
    shares = rng.random(5) ** rng.choice([1, 1, 200])
    slips = dict(zip(offsets.tolist(), shares / shares.sum(), strict=True))
    belief, walk = bf.Grid.from_logs(space, logs), bf.Shift(slips)
    for _ in range(4):
        command = rng.uniform(-1, 1, 2) * rng.choice([0, 1, 9], 2)
        for axis, rule in enumerate(rules):
            logs = shifted(logs, axis, slips, command[axis], rule)
        if logs.max() == -np.inf:
            break
        belief, away = belief.predict(walk(command)), np.indices(space.shape).T - belief.mode
        if rng.random() < 0.2:
            assert_matches(belief, logs)
        seen = -0.5 * ((away + rng.normal(0, 3, 2)) ** 2).sum(axis=-1).T / rng.choice([2, 30, 1e4])
        if rng.random() < 0.3:
            belief = belief.innovate(bf.LogLikelihood(seen))
        else:
            likelihood = np.exp(seen) * (rng.random(space.shape) > rng.choice([0, 0.05]))
            belief, seen = belief.innovate(bf.Likelihood(likelihood)), oracle.log(likelihood)
        logs = logs + seen
        assert_matches(belief, logs)


@pytest.mark.parametrize("edge", ["clamp", "drop"])
@pytest.mark.parametrize(("std", "floor"), [(4, 0), (2, 0), (4, 1e-5)])
def test_a_gaussian_likelihood_takes_the_quick_storage_and_can_leave_it(edge, std, floor):
    space, slips = bf.Box([0, 0], [99, 109], [100, 110], edge), {-1: 0.2, 0: 0.5, 1: 0.3}
    peak = np.exp(-0.5 * ((np.indices(space.shape) - 30) ** 2).sum(axis=0) / std**2) + floor
    belief, logs = bf.Grid.uniform(space), np.full(space.shape, -np.log(space.size))
    for _ in range(70):
        belief = belief.predict(bf.Shift(slips)()).innovate(bf.Likelihood(peak))
        logs = shifted(shifted(logs, 0, slips, 0, edge), 1, slips, 0, edge) + oracle.log(peak)
    assert_matches(belief, logs)
    assert in_bands(belief) or std == 2
    assert in_bands(pickle.loads(pickle.dumps(belief))) == in_bands(belief)
    for _ in range(6):
        wide = bf.Shift(dict.fromkeys(range(-20, 21), 1 / 41))()
        belief = belief.predict(wide).innovate(bf.Likelihood(np.ones(space.shape)))
    assert belief.mass.values.ndim == 1


def test_a_pickled_belief_goes_on_with_the_same_rounding():
    move, reading = bf.Shift({0: 0.5, 1: 0.5})(), bf.Likelihood(np.linspace(1, 2, 900))
    belief = bf.Grid.from_logs(bf.Box([0], [1], 900), -2.0 * np.arange(900))
    belief = belief.predict(move).innovate(reading)
    ours, theirs = (
        start.predict(move).innovate(reading)
        for start in (belief, pickle.loads(pickle.dumps(belief)))
    )
    assert_array_equal(ours.log_probabilities, theirs.log_probabilities)


@pytest.mark.parametrize("top", [1.0, 1e300, 1e-300])
def test_subnormal_likelihoods_keep_their_values(top):
    values = np.resize([5e-324, 3e-320, 2.2e-308, 2.3e-308, 0.0, -0.0, top], 23)
    belief = bf.Grid.uniform(bf.Ring(23))
    for prior in (belief, belief.predict(bf.Shift()(1))):
        assert_matches(prior.innovate(bf.Likelihood(values)), oracle.log(values) - np.log(23))


def test_results_that_are_kept_are_never_written_over():
    rng, space = np.random.default_rng(0), bf.Ring(40_000)
    belief, kept = bf.Grid.uniform(space), []
    for step in range(30):
        belief = belief.predict(bf.Shift()(0.5)).innovate(bf.Likelihood(rng.random(40_000)))
        if step % 3 == 0:
            kept.append((belief.probabilities[5:], belief.probabilities[5:].copy()))
    for view, copy in kept:
        assert_array_equal(view, copy)


@pytest.mark.parametrize("edge", ["clamp", "drop"])
def test_smoothing_a_large_grid_with_steep_tails(edge):
    space, slips = bf.Box([0, 0], [95, 99], [96, 100], edge), {-1: 0.2, 0: 0.5, 2: 0.3}
    seen = np.array([-((space.states - z) ** 2).sum(axis=1) / 8 for z in ([3, 90], [50, 20])])
    result = bf.smooth_sequence(bf.Grid.uniform(space), bf.Shift(slips), bf.LogLikelihood, seen)
    earlier, later = np.zeros(space.shape), seen[1].reshape(space.shape)
    for axis, size in enumerate(space.shape):
        matrix = oracle.axis_matrix(size, slips, 0, edge)
        earlier, later = oracle.along(earlier, axis, matrix), oracle.along(later, axis, matrix.T)
    logs = earlier + seen[0].reshape(space.shape) + later
    assert_allclose(result.log_probabilities[0], logs - logsumexp(logs), 1e-13, 1e-10)


@pytest.mark.parametrize("depth", [1, 600, 1e5, 1e17, 1e300])
def test_logarithms_of_any_size_keep_their_digits(depth):
    logs = -depth * np.random.default_rng(0).random((96, 96))
    logs[0, :2] = 0, -np.inf
    belief = bf.Grid.from_logs(bf.Box([0, 0], [1, 1], 96), logs)
    stayed = belief.predict(bf.Shift()()).innovate(bf.Likelihood(np.ones((96, 96))))
    for result in (belief, stayed):
        assert_allclose(result.log_probabilities, logs - logsumexp(logs), 1e-15, 1e-15)
        assert_allclose(result.probabilities, np.exp(logs) / np.exp(logs).sum(), 2e-15, 1e-305)


def test_a_slip_and_a_likelihood_that_are_both_nearly_the_least_float():
    belief = bf.Grid(bf.Ring(3), [1, 0, 0]).predict(bf.Shift({0: 1.0, 1: 1e-320})())
    logs = belief.innovate(bf.Likelihood([1, 5e-324, 1])).log_probabilities
    assert_allclose(logs, [0, np.log(1e-320) + np.log(5e-324), -np.inf], 1e-15)
