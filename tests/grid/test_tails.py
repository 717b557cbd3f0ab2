"""Long runs, in which the tails pass the range of floats."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

import bayesfilter as bf
from bayesfilter._grid.banded import Banded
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


def test_a_place_far_past_underflow_wins_again():
    near, walk = np.arange(1500) < 20, bf.Shift({-1: 0.1, 0: 0.8, 1: 0.1})
    belief, logs = bf.Grid.uniform(bf.Ring(1500)), np.full(1500, -np.log(1500))
    storages = []
    for step in range(1200):
        likelihood = np.where(np.roll(near, 750 * (step >= 590)), 1, 0.1)
        belief = belief.predict(walk(0)).innovate(bf.Likelihood(likelihood))
        around = np.logaddexp(np.roll(logs, 1), np.roll(logs, -1))
        logs = np.logaddexp(logs + np.log(0.8), around + np.log(0.1)) + np.log(likelihood)
        storages.append(type(belief.mass))
        if step == 589:
            assert belief[760] == 0
            assert_matches(belief, logs)
    assert_matches(belief, logs)
    assert 750 <= belief.mode[0] < 770
    assert storages.count(Banded) > 500


@pytest.mark.parametrize("slope", [1, 2.9, 3.4, 5.8, 6.8, 11.5, 13.5])
def test_every_gentle_slope_takes_the_quick_storage(slope):
    belief = bf.Grid.from_logs(bf.Ring(2000), -slope * np.abs(np.arange(2000) - 1000))
    for _ in range(3):
        belief = belief.predict(bf.Shift()(0.5)).innovate(bf.Likelihood(np.ones(2000)))
        assert type(belief.mass) is Banded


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
