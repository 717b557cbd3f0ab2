import math
import pickle
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayesfilter as bf
from bayesfilter.beliefs.resampling import resample
from bayesfilter.beliefs.weights import Weights

STAY = bf.LinearMotion([[1]], 0.0)()
WALK = bf.LinearMotion([[1]], 1.0)()


def reading(log_likelihood):
    return SimpleNamespace(log_likelihood=lambda states: log_likelihood)


@pytest.mark.parametrize("adapt", [None, bf.KLD([0.02, 0.02], minimum=50_000)])
def test_agrees_with_the_kalman_filter(adapt):
    move, gps = bf.ConstantVelocity(0.3)(1.0), bf.PositionFix(0.5, axes=[0])
    exact = bf.textbook.KalmanFilter(np.zeros(2), np.eye(2))
    belief = bf.Particles.from_belief(bf.Gaussian(exact.mean, exact.cov), 100_000, adapt=adapt)
    for z in [1.1, 1.9, np.nan, 4.2, 5.0, 5.5, 7.1]:
        exact, belief = (each.predict(move).innovate(gps(z)) for each in (exact, belief))
        np.testing.assert_allclose(belief.mean, exact.mean, atol=0.02)
        np.testing.assert_allclose(belief.cov, exact.cov, rtol=0.04)
        assert belief.log_evidence == pytest.approx(exact.log_evidence, abs=0.04)


def test_the_same_belief_and_move_give_the_same_result():
    belief = bf.Particles(np.zeros(100), seed=3)
    first = belief.predict(WALK)
    other_seed = bf.Particles(np.zeros(100), seed=4).predict(WALK)
    assert np.array_equal(first.states, belief.predict(WALK).states)
    assert np.array_equal(first.states, pickle.loads(pickle.dumps(belief)).predict(WALK).states)
    assert not np.allclose(first.states, other_seed.states)
    assert not np.allclose(first.predict(WALK).states, 2 * first.states)


@given(
    st.lists(st.sampled_from([0.0, 1e-300, 0.1, 1.0, 7.0]), min_size=1, max_size=30).filter(any),
    st.integers(1, 100),
    st.sampled_from([0.0, 0.3, 1 - 2**-53]),
)
def test_low_variance_resampling(weights, count, offset):
    weights = np.array(weights) / max(weights)
    drawn = resample(np.arange(len(weights)), Weights(None, weights, weights.sum()), count, offset)
    copies = np.bincount(drawn, minlength=len(weights))
    assert copies.sum() == count
    assert np.abs(copies - count * weights / weights.sum()).max() <= 1 + 1e-9
    assert not copies[weights == 0].any()


def test_resampling_is_unbiased():
    means = [bf.Particles([0, 1], [0.9, 0.1], seed).resampled(3).mean for seed in range(2000)]
    assert np.mean(means) == pytest.approx(0.1, abs=0.01)


def test_resamples_only_when_the_effective_size_drops():
    even = bf.Particles([0, 1, 2, 3], [2, 1, 1, 1]).predict(STAY)
    np.testing.assert_allclose(even.weights, [0.4, 0.2, 0.2, 0.2])
    uneven = bf.Particles([0, 1, 2, 3], [0, 3, 0, 1])
    assert uneven.effective_size == pytest.approx(1.6)
    assert uneven.predict(STAY).states.ravel().tolist() == [1, 1, 1, 3]
    assert uneven.predict(STAY).weights.tolist() == [0.25] * 4


def test_weights_far_below_the_range_of_floats_come_back():
    belief = bf.Particles([0, 1]).innovate(reading([-5000, -9000]))
    assert belief.log_weights == pytest.approx([0, -4000])
    belief = belief.innovate(reading([-4000, 0]))
    np.testing.assert_allclose(belief.weights, [0.5, 0.5])
    assert belief.log_evidence == pytest.approx(-9000)


def test_an_impossible_reading():
    with pytest.raises(bf.ImpossibleReading):
        bf.Particles([0, 1], [1, 0]).innovate(reading([-np.inf, 0]))


def test_angles_average_round_the_circle():
    belief = bf.Particles([[1, math.pi - 0.1], [3, math.pi + 0.3]], angles=[1])
    np.testing.assert_allclose(belief.mean, [2, 0.1 - math.pi])
    np.testing.assert_allclose(belief.cov, [[1, 0.2], [0.2, 0.04]])
    turned = belief.predict(bf.LinearMotion(np.eye(2), 0.0, offset=[0, 1])())
    np.testing.assert_allclose(turned.states[:, 1], [0.9 - math.pi, 1.3 - math.pi])


def test_particles_from_a_ring_stay_on_it():
    grid = bf.Grid(bf.Ring(10), [0] * 7 + [1, 2, 1])
    belief, move = bf.Particles.from_belief(grid, 20_000), bf.Shift({0: 1.0})(2)
    belief, grid = belief.predict(move), grid.predict(move)
    assert set(belief.states.ravel()) == {9, 0, 1}
    assert belief.mean[0] == pytest.approx(0, abs=0.02)
    assert belief.cov == pytest.approx(grid.cov, abs=0.02)


def test_kld_sampling():
    assert bf.KLD([1], error=0.05, confidence=0.99).particles(100) == 1347
    adapt = bf.KLD([1], error=0.01, confidence=0.9, minimum=10, maximum=10**6)
    assert adapt.particles(500) == pytest.approx(stats.chi2.ppf(0.9, 499) / 0.02, rel=1e-3)
    assert (adapt.particles(1), adapt.particles(10**6)) == (10, 10**6)


def test_kld_counts_bins():
    states = np.random.default_rng(0).normal(size=(20_000, 3)) * 3
    bins = [0.5, 1.0, 0.25]
    assert bf.KLD(bins).occupied(states) == len(np.unique(np.floor(states / bins), axis=0))


def test_the_count_follows_the_spread():
    adapt = bf.KLD([0.1], minimum=100, maximum=5_000)
    wide = bf.Particles(np.zeros(100), adapt=adapt).predict(WALK)
    assert 1 <= len(wide) / adapt.particles(adapt.occupied(wide.states)) < 1.5
    assert len(wide.innovate(bf.PositionFix(0.01, [0])(0)).predict(STAY)) == 100
    assert len(wide.predict(bf.LinearMotion([[1]], 1e4)())) == 5_000


def test_mixing_in_fresh_states():
    belief = bf.Particles([0, 1]).innovate(reading(np.log([0.3, 0.1])))
    mixed = belief.mixed([5, 6], 0.2, log_weights=np.log([1, 4]) - 900)
    assert mixed.states.ravel().tolist() == [0, 1, 5, 6]
    np.testing.assert_allclose(mixed.weights, [0.6, 0.2, 0.04, 0.16])
    assert mixed.log_evidence == belief.log_evidence == pytest.approx(math.log(0.2))
    np.testing.assert_allclose(belief.mixed([5], 0).weights, [0.75, 0.25, 0])
    np.testing.assert_allclose(belief.mixed([5, 6], 1).weights, [0, 0, 0.5, 0.5])


def test_no_array_is_shared_with_the_caller():
    states, kept = np.zeros((2, 1)), np.ones((2, 1))
    belief = bf.Particles(states)
    moved = belief.predict(SimpleNamespace(sample=lambda states, rng: kept))
    states += 5
    kept += 5
    assert (belief.mean, moved.mean) == (0, 1)


def test_a_long_run_stays_finite_in_constant_memory():
    move, fix = bf.Unicycle(0.1, 0.1)(1, 1, 0.1), bf.PositionFix(2.0)([0, 1])
    belief, sizes = bf.Particles(np.zeros((50, 3))).predict(move).innovate(fix).resampled(50), []
    tracemalloc.start()
    try:
        for _ in range(3):
            for _ in range(1_500):
                belief = belief.predict(move).innovate(fix)
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert sizes[2] - sizes[1] < 10_000
    assert np.isfinite([*belief.mean, *belief.cov.ravel(), belief.log_evidence]).all()
    assert belief.weights.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bf.Particles([]), "states"),
        (lambda: bf.Particles([0, np.nan]), "states"),
        (lambda: bf.Particles([0, 1], [1]), "weights"),
        (lambda: bf.Particles([0, 1], [2, -1]), "weights"),
        (lambda: bf.Particles([0, 1], [0, 0]), "weights"),
        (lambda: bf.Particles([0, 1], seed=None), "seed"),
        (lambda: bf.Particles([0, 1], angles=[1]), "angles"),
        (lambda: bf.Particles([0, 1], adapt=bf.KLD([1, 1])), "adapt"),
        (lambda: bf.Particles.from_belief(bf.Gaussian([0], 1), 10**12), "count"),
        (lambda: bf.Particles([0, 1]).mixed([[1, 2]], 0.5), "states"),
        (lambda: bf.Particles([0, 1]).mixed([1], 1.5), "weight"),
        (lambda: bf.Particles([0, 1]).mixed([1], 0.5, [np.nan]), "log_weights"),
        (lambda: bf.Particles([0, 1]).innovate(reading([0, np.nan])), "NaN"),
        (lambda: bf.Particles([0, 1]).innovate(reading([0, np.inf])), "inf"),
        (lambda: bf.Particles([0, 1]).innovate(reading(0.0)), "shape"),
        (lambda: bf.KLD([0.0]), "bins"),
        (lambda: bf.KLD([1], minimum=10, maximum=5), "minimum"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("adapt", [None, bf.KLD([1, 1], minimum=20_000)])
@pytest.mark.parametrize(
    "space",
    [
        *(bf.Floor([[1, 1, 1, 0, 1, 1]] * 3, wall=wall) for wall in ("stop", "stay", "drop")),
        *(bf.Box([0.5, 0.5], [2.5, 2.5], 3, edge) for edge in ("clamp", "drop")),
    ],
    ids=repr,
)
@pytest.mark.parametrize(
    "move",
    [
        bf.Shift({0: 0.6, 1: 0.4})((2, 0)),
        bf.LinearMotion(np.eye(2), 0, offset=[2, 0])(),
        bf.Motion(lambda x: [x[0] + 2, x[1]], 0)(),
    ],
)
def test_particles_meet_walls_and_edges_as_their_grid_does(adapt, space, move):
    grid = bf.Grid(space, space.states[:, 0] < 3)
    belief = bf.Particles.from_belief(grid, 20_000, adapt=adapt).predict(move)
    grid = grid.predict(move)
    shares = np.bincount(space.index(belief.states), belief.weights, space.size)
    np.testing.assert_allclose(shares, grid.probabilities.ravel(), atol=0.03)
    np.testing.assert_allclose(belief.mean, grid.mean, atol=0.03)
    assert belief.log_evidence == pytest.approx(grid.log_evidence, abs=0.05)


def test_noise_does_not_carry_particles_through_a_wall():
    grid = bf.Grid(bf.Floor([[1, 0, 1]]), [1, 0, 0])
    belief = bf.Particles.from_belief(grid, 1_000).predict(bf.LinearMotion(np.eye(2), 4)())
    assert ((belief.states >= 0) & (belief.states <= 1)).all()


def test_a_move_that_drops_every_particle_is_impossible():
    shift = bf.Shift(space=bf.Box([0], [3], 4, edge="drop"))
    with pytest.raises(bf.ImpossibleReading, match="out of the space"):
        bf.Particles([2, 3]).predict(shift(2))


@pytest.mark.parametrize("drift", [0.0, 0.5])
def test_a_constant_keeps_its_spread_over_a_long_run(drift):
    """The state is a position and a speed, which no move adds noise to."""
    move, gps = bf.LinearMotion([[1, 1], [0, 1]], [drift, 0])(), bf.PositionFix(1.0, [0])
    exact, truth, rng = bf.Gaussian([0, 0], 4.0), [[1.0, 0.7]], np.random.default_rng(0)
    belief = bf.Particles.from_belief(exact, 2_000)
    for _ in range(400):
        truth = move.sample(truth, rng)
        fix = gps(gps.sample(truth, rng)[0])
        exact, belief = (each.predict(move).innovate(fix) for each in (exact, belief))
    deviation = exact.cov[1, 1] ** 0.5
    assert belief.mean[1] == pytest.approx(exact.mean[1], abs=deviation)
    assert belief.cov[1, 1] ** 0.5 == pytest.approx(deviation, rel=0.3)


def test_states_that_are_given_with_repeats_stay_the_only_ones():
    belief = bf.Particles(np.repeat([0.1, 0.2, 0.3, 0.4, 0.5, 0.6], 100))
    belief = belief.innovate(bf.Trials(5, 45)).predict(STAY)
    assert set(belief.states.ravel()) <= {0.1, 0.2, 0.3}
