"""Bayes' theorem, what a grid tells about itself, and what it refuses."""

import gc
import math
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import bayesfilter as bf

WALK = bf.Shift({-1: 0.1, 0: 0.8, 1: 0.1})
PAIR = bf.Labels(["yes", "no"])
RING = bf.Grid.uniform(bf.Ring(4))
SQUARE = bf.Grid.uniform(bf.Box([0, 0], [1, 2], [2, 3]))


@pytest.mark.parametrize(
    ("prior", "likelihood", "wanted", "tolerance"),
    [
        (0.5, [0.2**3, 0.1**3], 8 / 9, 1e-15),
        (0.01, [0.8, 0.096], 0.0776, 5e-5),
        (0.00207, [0.937, 0.03], 0.0608, 5e-5),
        (5 / 365, [0.9, 0.1], 1 / 9, 1e-15),
    ],
)
def test_bayes_theorem(prior, likelihood, wanted, tolerance):
    belief = bf.Grid(PAIR, [prior, 1 - prior]).innovate(bf.Likelihood(likelihood))
    assert belief["yes"] == pytest.approx(wanted, abs=tolerance)


def test_total_probability_with_labels_in_any_order():
    brands = bf.Grid(bf.Labels(["A", "B"]), {"B": 0.3, "A": 0.7})
    assert brands.log_evidence == 0.0
    belief = brands.innovate(bf.Likelihood({"B": 0.4, "A": 0.2}))
    assert math.exp(belief.log_evidence) == pytest.approx(0.26)
    assert belief.mode == "A"
    assert repr(belief) == "Grid({'A': 0.5385, 'B': 0.4615}, log_evidence=-1.34707)"


@given(arrays(float, (4, 2, 3), elements=st.floats(-3000, 3000)), st.permutations(range(4)))
def test_the_order_of_readings_does_not_matter_and_mass_sums_to_one(logs, order):
    one, other = (
        reduce(bf.Grid.innovate, map(bf.LogLikelihood, rows), SQUARE)
        for rows in (logs, logs[order])
    )
    assert_allclose(one.log_probabilities, other.log_probabilities, 0, 1e-10)
    assert one.log_evidence == pytest.approx(other.log_evidence, abs=1e-10)
    assert one.probabilities.sum() == pytest.approx(1, abs=1e-14)


@pytest.mark.parametrize(
    "values",
    [
        [1e308, 1e308],
        [5e-324, 1e-323],
        [1e300, 5e-324],
        np.float32([1e-44, 1e-42]),
        np.float32([1e38, 1e-40]),
    ],
)
def test_likelihoods_at_the_ends_of_the_range_of_floats(values):
    belief = bf.Grid(PAIR, values).innovate(bf.Likelihood(values))
    logs = np.log(np.array(values, dtype=float))
    assert_allclose(belief.log_probabilities, 2 * logs - np.logaddexp(*2 * logs), 1e-7, 1e-7)
    assert belief.log_evidence == pytest.approx(np.logaddexp(*2 * logs) - np.logaddexp(*logs))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("bad", [-1e-30, np.nan, np.inf, -np.inf])
def test_a_bad_likelihood_is_found_wherever_it_lies(bad, dtype):
    for place in range(37):
        with pytest.raises(ValueError, match="likelihood must be finite and not negative"):
            bf.Likelihood(np.where(np.arange(37) == place, bad, np.arange(37) % 2).astype(dtype))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_log_likelihood_is_found_wherever_it_lies(bad):
    for place in range(37):
        with pytest.raises(ValueError, match="log_likelihood must be finite or -inf"):
            bf.LogLikelihood(np.where(np.arange(37) == place, bad, np.resize([0, -np.inf], 37)))


def test_a_float32_prior_keeps_a_weight_that_scaling_takes_out_of_its_range():
    weights = np.append(np.ones(99_999), 2.0**-122).astype(np.float32)
    least = bf.Grid(bf.Ring(100_000), weights).log_probabilities[-1]
    assert least == pytest.approx(math.log(2.0**-122 / 99_999), abs=1e-6)


def test_float32_widens_before_it_would_underflow():
    belief = bf.Grid(PAIR, np.float32([1, 1]))
    for likelihood in [[1, 2**-10]] * 300 + [[2**-10, 1]] * 300:
        belief = belief.predict(bf.Shift()(0)).innovate(bf.Likelihood(np.float32(likelihood)))
    assert_allclose(belief.probabilities, 0.5, 1e-6)


def test_summaries_of_a_gaussian():
    mean, cov = [1, -0.5], [[0.5, 0.2], [0.2, 0.3]]
    belief = bf.Grid.from_belief(bf.Gaussian(mean, cov), bf.Box([-5, -5], [7, 5], [241, 201]))
    assert_allclose(belief.mode, mean)
    assert belief.entropy == pytest.approx(
        stats.multivariate_normal(mean, cov).entropy() - 2 * math.log(0.05)
    )
    assert_allclose(belief.interval(0.9, 1), stats.norm(-0.5, 0.3**0.5).interval(0.9), 0, 2e-3)
    assert_allclose(belief.marginal(1).cov, [[0.3]])
    assert_allclose(belief.marginal(1, 0).probabilities, belief.probabilities.T)
    assert_allclose(np.cov(belief.sample(50_000, np.random.default_rng(0)).T), cov, 0, 0.01)


def test_summaries_go_round_a_ring():
    belief = bf.Grid(bf.Ring(10, length=5), [0.5, 0.25, 0, 0, 0, 0, 0, 0, 0, 0.25])
    assert_allclose([belief.mean[0], belief.cov[0, 0]], [0, 0.125], 0, 1e-12)
    assert_allclose(belief.interval(0.5), [-0.25, 0.25])
    assert belief.predict(bf.Shift()(-0.5)).mean == pytest.approx([4.75])
    assert bf.Grid(bf.Ring(4), [0.5, 0.2, 0.1, 0.2]).mean == pytest.approx([0], abs=1e-12)


def test_twin_rooms_keep_two_modes():
    belief = bf.Grid.uniform(bf.Ring(12))
    for _ in range(1000):
        belief = belief.predict(WALK(0)).innovate(bf.Likelihood(np.isin(range(12), (2, 8)) + 1e-9))
    assert_allclose(belief[[2, 5, 8]], [0.5, 0, 0.5], 0, 1e-8)
    assert belief.mode[0] in (2, 8)


def test_table_models_draw_what_they_say():
    space, rng = bf.Ring(2, length=10), np.random.default_rng(0)
    sensor = bf.TableSensor({"door": [0.9, 0.2], "wall": [0.1, 0.8]}, space=space)
    move, states = bf.Transition([[1, 0], [0.3, 0.7]], space)(), np.full((20_000, 1), 5.2)
    assert np.mean(sensor.sample(states, rng) == "door") == pytest.approx(0.2, abs=0.01)
    assert np.mean(move.sample(states, rng)) == pytest.approx(3.5, abs=0.05)
    assert_allclose(sensor("door").log_likelihood(np.array([[9.9], [4.0]])), np.log([0.9, 0.2]))


def test_changing_an_array_afterwards_changes_nothing():
    weights, matrix, free = np.array([0.25, 0.75]), np.eye(2), np.ones((1, 2), bool)
    prior, move = bf.Grid(bf.Floor(free), weights), bf.Transition(matrix)()
    readings = (
        bf.Likelihood(weights),
        bf.LogLikelihood(weights),
        bf.TableSensor(matrix / 2 + 0.25)(0),
    )
    weights[:], matrix[:], free[:] = 9, 9, False
    wanted = np.array([0.25, 0.75]) ** 2 * np.exp([0.25, 0.75]) * [0.75, 0.25]
    belief = reduce(bf.Grid.innovate, readings, prior.predict(move))
    assert_allclose(belief.probabilities, [wanted / wanted.sum()])
    with pytest.raises(ValueError, match="read-only"):
        belief.probabilities[0, 0] = 1


def test_large_results_outlive_their_beliefs():
    belief = bf.Grid(bf.Ring(200_000), np.arange(200_000.0))
    row = belief.predict(WALK(1)).probabilities[5:10]
    wanted = row.copy()
    for _ in range(5):
        gc.collect(0)
        belief = belief.predict(WALK(1000))
    assert_array_equal(row, wanted)


def test_looking_at_a_prediction_does_not_change_the_rounding():
    weights = np.random.default_rng(0).random(99)
    prior = bf.Grid(bf.Box([0], [1], 99, "drop"), weights)
    seen, unseen = prior.predict(WALK(1.3)), prior.predict(WALK(1.3))
    assert seen.log_evidence < 0
    reading = bf.Likelihood(weights)
    assert_array_equal(seen.innovate(reading).probabilities, unseen.innovate(reading).probabilities)


@pytest.mark.parametrize("space", [bf.Box([0, 0], [9, 9], 270), bf.Floor(np.tri(12))])
def test_pickling_and_threads(space):
    reading = bf.Likelihood(np.random.default_rng(0).random(space.shape))
    drift = bf.LinearMotion(np.eye(2), 1e-3)
    start = bf.Grid.uniform(space).predict(drift()).predict(WALK((1, 0)))

    def run(job):
        belief, walk, reading, step = job
        for _ in range(10):
            belief = belief.predict(walk((step, 1))).innovate(reading)
        return belief.log_probabilities

    jobs = [(start, WALK, reading, step % 4) for step in range(8)]
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(run, jobs)), [*map(run, pickle.loads(pickle.dumps(jobs)))])


def test_a_million_steps_stay_normalized_in_constant_memory():
    sensor = bf.TableSensor({0: [0.9, 0.2, 0.5, 0.4], 1: [0.1, 0.8, 0.5, 0.6]})
    move, readings, belief = WALK(1), (sensor(0), sensor(1)), RING
    for step in range(1_000_000):
        if step == 995_000:
            tracemalloc.start()
        belief = belief.predict(move).innovate(readings[step % 3 == 0])
    grown, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert grown < 20_000
    assert belief.probabilities.sum() == pytest.approx(1, abs=1e-14)
    assert -1e6 < belief.log_evidence < -1e5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bf.Box([0] * 3, [1] * 3, 10**6), "at most 50,000,000"),
        (lambda: bf.Floor(np.broadcast_to(True, (10**6, 10**6))), "at most 50,000,000"),
        (lambda: bf.Ring(10**12), "cells"),
        (lambda: bf.Labels(range(10**12)), "names"),
        (lambda: bf.Transition(np.broadcast_to(1e-6, (10**6, 10**6))), "at most 10,000"),
        (lambda: bf.Transition(np.array(2.0)), "matrix"),
        (lambda: bf.Box([-1e308], [1e308], 5), "high - low"),
        (lambda: bf.Floor([[1], [1, 1]]), "free"),
        (lambda: bf.Grid.from_belief(bf.Beta(0.5, 0.5), bf.Box(0, 1, 9)), "half a cell inwards"),
        (lambda: bf.Ring(2.5), "cells"),
        (lambda: bf.Box([1], [0], 5), "high"),
        (lambda: bf.Box([0], [1], [5, 5]), "cells"),
        (lambda: bf.Box([0], [1], 5, edge="bounce"), "edge"),
        (lambda: bf.Box([0], [1], 5, wrap=[1]), "wrap"),
        (lambda: bf.Floor([[0, 100]]), "free"),
        (lambda: bf.Labels(["a", "a"]), "names"),
        (lambda: bf.Labels("ab"), "names"),
        (lambda: bf.Grid(4, [1] * 4), "space"),
        (lambda: bf.Grid(PAIR, [0, 0]), "probabilities"),
        (lambda: bf.Grid(PAIR, [1, np.nan]), "probabilities"),
        (lambda: bf.Grid(PAIR, {"yes": 1, "maybe": 1}), "maybe"),
        (lambda: bf.Grid(bf.Floor([[1, 0]]), [[0, 1]]), "probabilities"),
        (lambda: bf.Grid.from_belief(bf.Gaussian([0], [[1]]), SQUARE.space), "belief"),
        (lambda: bf.Likelihood([1, np.inf]), "likelihood"),
        (lambda: bf.LogLikelihood([0, np.nan]), "log_likelihood"),
        (lambda: SQUARE.innovate(bf.Likelihood(np.ones((3, 2)))), r"\(2, 3\).*\(3, 2\)"),
        (lambda: RING.innovate(bf.Likelihood(np.zeros(4))), "zero likelihood"),
        (lambda: RING.innovate(bf.LogLikelihood([-np.inf] * 4)), "zero likelihood"),
        (lambda: RING.predict(WALK), "uncalled"),
        (lambda: RING.predict(bf.Likelihood([1] * 4)), "innovate"),
        (lambda: RING.innovate(WALK(1)), "predict"),
        (lambda: RING.predict(WALK(np.nan)), "cells"),
        (lambda: SQUARE.predict(WALK(1)), "cells"),
        (lambda: RING.predict(bf.Transition(np.eye(3))()), "matrix"),
        (lambda: RING.predict(bf.LinearMotion([[1]], [[1e12]])()), "noise"),
        (lambda: bf.Shift([0.1, 0.8, 0.1]), "slips"),
        (lambda: bf.Shift({0: 1.5, 1: -0.5}), "slips"),
        (lambda: bf.Transition([[0.9, 0.5], [0.1, 0.5]]), "rows must sum to 1"),
        (lambda: bf.TableSensor({"door": [0.9, 0.2]}), "table must sum to 1"),
        (lambda: bf.TableSensor(np.eye(2))("door"), "symbol"),
    ],
)
def test_bad_arguments_are_refused_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call()
