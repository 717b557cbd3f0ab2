"""Readings that are sharper than a grid's cells, or than the gaps between particles."""

import math
from functools import reduce
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesfilter as bf
from bayesfilter._math.angles import wrap

BEACONS = np.array([[0.0, 0.0], [6.0, 0.0], [0.0, 7.0]])


def own_fix(z, std):
    return SimpleNamespace(log_likelihood=lambda states: stats.norm.logpdf(z, states, std).sum(1))


def ready_fix(z, std):
    return bf.PositionFix(std, range(np.size(z)))(z)


fixes = pytest.mark.parametrize("fix", [ready_fix, own_fix])


@fixes
@pytest.mark.parametrize("std", [0.25, 0.05, 1e-3, 1e-7])
@pytest.mark.parametrize("z", [[0.0], [0.13], [0.25], [-5.1], [0.24, -1.3]])
def test_a_cell_gets_the_integral_of_the_likelihood(fix, std, z):
    box = bf.Box([-5] * len(z), [5] * len(z), 21)
    shares = np.ones(())
    for value in z:
        edges = stats.norm.cdf(np.linspace(-5.25, 5.25, 22), value, std)
        shares = np.multiply.outer(shares, np.diff(edges))
    belief = bf.Grid.uniform(box).innovate(fix(z, std))
    assert_allclose(belief.probabilities, shares / shares.sum(), atol=0.003)
    assert belief.log_evidence == pytest.approx(math.log(shares.sum() / 10.5 ** len(z)), abs=0.005)


@pytest.mark.parametrize("family", [stats.laplace, stats.cauchy])
@pytest.mark.parametrize("z", [0.0, 0.13, 0.21, 0.25])
def test_a_peak_need_not_be_gaussian(family, z):
    reading = SimpleNamespace(log_likelihood=lambda states: family.logpdf(z, states[:, 0], 0.01))
    shares = np.diff(family.cdf(np.linspace(-5.25, 5.25, 22), z, 0.01))
    belief = bf.Grid.uniform(bf.Box([-5], [5], 21)).innovate(reading)
    assert_allclose(belief.probabilities, shares, atol=0.03)
    assert belief.log_evidence == pytest.approx(-math.log(10.5), abs=0.03)


def test_a_thin_ring_on_a_floor_has_its_length_for_evidence():
    floor = bf.Floor(np.ones((20, 20)), 0.5, origin=(-5, -5))
    belief = bf.Grid.uniform(floor).innovate(bf.RangeOnly([[0.1, 0.2]], 0.01)(3.0))
    assert belief.log_evidence == pytest.approx(math.log(math.tau * 3 / 100), abs=0.005)
    angles = np.linspace(0, math.tau, 10_000)
    ring = [0.1, 0.2] + 3 * np.c_[np.cos(angles), np.sin(angles)]
    shares = np.bincount(floor.index(ring), minlength=400) / len(ring)
    assert_allclose(belief.probabilities.ravel(), shares, atol=0.004)


def test_many_trials_on_a_coarse_grid_have_the_evidence_of_a_beta():
    trials = bf.Trials(33_000, 67_000)
    belief = bf.Grid.uniform(bf.Box([0.05], [0.95], 10)).innovate(trials)
    assert belief.log_evidence == pytest.approx(-math.log(100_001), abs=0.005)


def test_a_peak_in_an_edge_cell_whose_centre_is_impossible():
    belief = bf.Grid.uniform(bf.Box([0], [1], 101)).innovate(bf.Trials(3, 10_000))
    assert belief.probabilities[0] == pytest.approx(1)


def test_a_model_need_not_be_defined_beyond_the_box():
    sensor = bf.Sensor(lambda x: math.sqrt(x[0]), 1e-4)
    belief = bf.Grid.uniform(bf.Box([0], [4], 9)).innovate(sensor(0.3))
    assert belief.probabilities[0] == pytest.approx(1)


def test_a_lookup_table_keeps_its_value_at_the_centres():
    chart = np.random.default_rng(0).normal(size=8)
    sensor = bf.Sensor(lambda x: chart[int(x[0])], 0.01)
    belief = bf.Grid.uniform(bf.Box([0], [7], 8)).innovate(sensor(0.2))
    assert belief.log_evidence == pytest.approx(math.log(stats.norm.pdf(0.2, chart, 0.1).mean()))


def test_a_ridge_too_thin_to_integrate_names_the_remedy(monkeypatch):
    monkeypatch.setattr("bayesfilter._grid.quadrature.MAX_BOXES", 10_000)
    with pytest.raises(ValueError, match="smaller cells"):
        bf.Grid.uniform(bf.Box([-5, -5], [5, 5], 21)).innovate(bf.RangeOnly([[0, 0]], 1e-6)(3.0))


def assert_close(belief, exact, evidence=0.5):
    assert bf.nees(exact, belief.mean) < 0.3**2 * len(exact.mean)
    assert_allclose(belief.cov.diagonal() ** 0.5, exact.cov.diagonal() ** 0.5, rtol=0.25)
    assert belief.log_evidence == pytest.approx(exact.log_evidence, abs=evidence)


@fixes
@pytest.mark.parametrize("count", [200, 5_000])
def test_particles_close_in_on_a_sharp_fix(fix, count):
    prior = bf.Gaussian([0, 0], 100**2)
    belief = bf.Particles.from_belief(prior, count).innovate(fix([30, -50], 0.01))
    assert len(belief) == count
    assert_close(belief, prior.innovate(ready_fix([30, -50], 0.01)), evidence=1.0)


def test_what_a_sharp_fix_does_not_see_keeps_its_spread_through_a_run():
    move, gps = bf.ConstantVelocity(1.0, 2)(1.0), bf.PositionFix(0.01)
    exact = bf.Gaussian(np.zeros(4), [100, 100, 4, 4])
    belief, rng, truth = bf.Particles.from_belief(exact, 2_000), np.random.default_rng(1), [[0] * 4]
    for _ in range(6):
        truth = move.sample(truth, rng)
        reading = gps(gps.sample(truth, rng)[0])
        exact, belief = (each.predict(move).innovate(reading) for each in (exact, belief))
        assert_close(belief, exact, evidence=1.5)


def test_sharp_ranges_keep_both_crossings_until_a_third_decides():
    truth, radio = np.array([2.0, 3.0]), bf.RangeOnly(BEACONS, 0.01)
    ranges = np.linalg.norm(BEACONS - truth, axis=1)
    states = np.random.default_rng(0).uniform(-20, 20, (4_000, 2))
    two = bf.Particles(states).innovate(radio([*ranges[:2], np.nan]))
    assert two.weights[two.states[:, 1] > 0].sum() == pytest.approx(0.5, abs=0.2)
    assert_allclose(abs(two.states).mean(axis=0), truth, atol=0.005)
    together = bf.Particles(states).innovate(radio(ranges))
    in_turn = bf.Particles(states)
    for heard in np.eye(3, dtype=bool):
        in_turn = in_turn.innovate(radio(np.where(heard, ranges, np.nan)))
    for belief in together, in_turn:
        assert_allclose(belief.mean, truth, atol=0.01)
        assert belief.cov.trace() ** 0.5 == pytest.approx(0.012, rel=0.4)


def test_separate_peaks_keep_their_own_shapes():
    rng, near = np.random.default_rng(0), bf.Gaussian([0, 0], [[1, -0.8], [-0.8, 1]])
    states = np.vstack([near.sample(2_000, rng), rng.normal(100, 1, (2_000, 2))])
    reading = bf.PositionFix(1e-4, [0])(0.5)
    belief, exact = bf.Particles(states).innovate(reading), near.innovate(reading)
    assert_close(belief, exact, evidence=math.inf)
    assert belief.log_evidence == pytest.approx(exact.log_evidence - math.log(2), abs=0.4)


def test_a_reading_beyond_the_last_particle_is_reached():
    prior, reading = bf.Gaussian([0], 1), bf.PositionFix(0.5, [0])(7.0)
    belief = bf.Particles.from_belief(prior, 5_000).innovate(reading)
    assert_allclose([belief.mean[0], belief.cov[0, 0] ** 0.5], [5.6, 0.2**0.5], atol=0.15)


def test_a_sharp_compass_at_the_seam():
    prior = bf.Gaussian([3.0], 0.25, angles=[0])
    belief = bf.Particles.from_belief(prior, 1_000).innovate(bf.Compass(1e-5, axis=0)(math.pi))
    assert wrap(belief.mean[0] - math.pi) == pytest.approx(0, abs=3e-6)
    assert belief.cov[0, 0] ** 0.5 == pytest.approx(1e-5, rel=0.2)


def test_particles_from_a_floor_fill_their_tiles_and_stay_out_of_walls():
    grid = bf.Grid.uniform(bf.Floor([[1, 1, 0, 1]] * 3))
    belief = bf.Particles.from_belief(grid, 3_000).predict(bf.LinearMotion(np.eye(2), 0.01)())
    belief = belief.innovate(bf.PositionFix(0.005)([2.0, 1.3]))
    assert belief.states[:, 0].max() <= 2
    # The prior here is one tile's Gaussian, cut off by the wall.
    uncut = bf.Gaussian([1.5, 1.5], 0.01).innovate(bf.PositionFix(0.005)([2.0, 1.3]))
    (x, y), std = uncut.mean, uncut.cov[0, 0] ** 0.5
    x = stats.truncnorm.mean(-np.inf, (2 - x) / std, x, std)
    assert_allclose(belief.mean, [x, y], atol=0.001)
    centred = bf.Particles.from_belief(grid, 3_000).innovate(bf.PositionFix(0.005)([0.8, 1.3]))
    assert_allclose(centred.mean, [0.8, 1.3], atol=0.001)
    assert centred.log_evidence == pytest.approx(-math.log(9), abs=0.4)


def test_whole_numbers_stay_whole():
    rng = np.random.default_rng(0)
    modes = rng.integers(2, size=2_000)
    states = np.c_[rng.normal(10 * modes), modes]
    belief = bf.Particles(states).innovate(bf.PositionFix(1e-4, [0])(9.5))
    assert set(belief.states[:, 1]) == {1}
    assert belief.mean[0] == pytest.approx(9.5, abs=3e-5)


@pytest.mark.parametrize("count", [500, 5_000])
def test_an_outlier_does_not_pull_particles_beyond_the_edge_of_their_prior(count):
    states = np.random.default_rng(1).random((count, 2))
    belief = bf.Particles(states).innovate(bf.PositionFix(0.1)([5, 0.5]))
    exact = stats.truncnorm(np.array([-50, -5]), np.array([-40, 5]), [5, 0.5], 0.1)
    assert_allclose(belief.mean, exact.mean(), atol=0.02)
    assert_allclose(belief.cov.diagonal() ** 0.5, exact.std(), rtol=0.25)


@pytest.mark.parametrize(("step", "std"), [(1, 2.0), (10, 6.0)])
def test_a_count_is_found_between_the_particles(step, std):
    states = step * np.random.default_rng(0).integers(10**6, size=1_000)
    reading = bf.PositionFix(std, [0])(123_456.3)
    values = step * (123_456 // step + np.arange(-20, 21))
    likelihoods = np.exp(reading.log_likelihood(values[:, None]))
    belief, exact = bf.Particles(states).innovate(reading), bf.Particles(values, likelihoods)
    assert set(belief.states[:, 0]) <= set(values)
    assert_close(belief, exact, evidence=math.inf)
    assert belief.log_evidence == pytest.approx(math.log(likelihoods.sum() / 10**6), abs=1.0)


def test_counts_keep_their_total():
    ill = np.random.default_rng(0).integers(10**5, size=500)
    belief = bf.Particles(np.c_[ill, 10**5 - ill]).innovate(bf.PositionFix(3, [0])(777))
    assert set(belief.states.sum(axis=1)) == {10**5}
    assert belief.mean[0] == pytest.approx(777, abs=1)


def test_a_constant_count_keeps_its_spread():
    belief = bf.Particles(np.random.default_rng(0).integers(10**6, size=500))
    for _ in range(100):
        belief = belief.predict(bf.LinearMotion(1, 0)())
        belief = belief.innovate(bf.PositionFix(1_000, [0])(123_456))
    assert (belief.states % 1 == 0).all()
    assert_allclose([belief.mean[0], belief.cov[0, 0] ** 0.5], [123_456, 100], atol=30, rtol=0)


def test_a_sharp_table_is_found_between_the_particles():
    grid = bf.Grid.uniform(bf.Box([0, 0], [10, 10], 201))
    table = bf.LogLikelihood(ready_fix([3.3, 7.1], 0.04).log_likelihood(grid.space.states))
    belief = bf.Particles.from_belief(grid, 1_000).innovate(table)
    assert_close(belief, grid.innovate(table), evidence=0.7)
    assert_allclose(belief.states, grid.space.to_states(grid.space.index(belief.states)))


def test_labels_that_no_particle_holds_name_the_remedy():
    logs = np.random.default_rng(0).normal(-80, 10, 5_000)
    logs[777] = 0
    grid = bf.Grid.uniform(bf.Labels(range(5_000)))
    with pytest.raises(ValueError, match="more particles"):
        bf.Particles.from_belief(grid, 200).innovate(bf.LogLikelihood(logs))
    assert bf.Particles.from_belief(grid, 50_000).innovate(bf.LogLikelihood(logs)).mean == 777


@pytest.mark.parametrize(
    "states",
    [[0.1, 0.2, 0.5, 0.9], np.arange(100), np.repeat(np.delete(np.arange(300), 45), 3)],
    ids=["a short list", "every count once", "a gap that is well sampled"],
)
def test_particles_that_list_every_state_get_the_exact_posterior(states):
    reading = bf.PositionFix(0.003 * np.max(states), [0])(0.452 * min(np.max(states), 100))
    likelihoods = np.exp(reading.log_likelihood(np.c_[states]))
    belief = bf.Particles(states).innovate(reading)
    assert_allclose(belief.weights, likelihoods / likelihoods.sum(), atol=1e-12)


def test_a_reading_never_leaves_too_few_particles_to_correct_the_next():
    prior = bf.Gaussian(np.zeros(4), 1)
    for seed in range(5):
        belief = bf.Particles.from_belief(prior, 200, seed)
        belief = belief.innovate(bf.PositionFix(0.012, [0])(0.1))
        belief = belief.innovate(bf.PositionFix(1e-3, [1])(0.1))
        assert belief.mean[1] == pytest.approx(0.1, abs=1e-3)


def test_a_reading_that_cannot_be_reached_names_the_remedy(monkeypatch):
    monkeypatch.setattr("bayesfilter.beliefs.correction.MAX_STAGES", 10)
    with pytest.raises(bf.ImpossibleReading, match="mixed"):
        bf.Particles.from_belief(bf.Gaussian([0], 1), 200).innovate(bf.PositionFix(1, [0])(1e6))


def test_a_reading_can_refuse_to_be_integrated_over_cells():
    class Spike:
        def log_likelihood(self, states):
            return -0.5 * ((states[:, 0] - 1.45) / 0.1) ** 2

    class SpikeAtCentres(Spike):
        allows_smoothing = False

    prior = bf.Grid.uniform(bf.Box([0], [3], 4))
    at_centres = np.exp(Spike().log_likelihood(prior.space.states))
    assert np.allclose(
        prior.innovate(SpikeAtCentres()).probabilities, at_centres / at_centres.sum()
    )
    # The normal distribution has 69.15% of its mass below half a deviation above its mean.
    assert prior.innovate(Spike()).probabilities[1] == pytest.approx(0.6915, abs=0.005)


def with_outliers(reading):
    """A sensor that is right nine times in ten, and otherwise reads anything."""
    return SimpleNamespace(
        log_likelihood=lambda states: np.logaddexp(
            math.log(0.9) + reading.log_likelihood(states), math.log(1e-3)
        )
    )


@pytest.mark.parametrize(
    ("z", "std"),
    [
        *[([z], std) for z in (0.0, 0.13, 0.25, -5.1) for std in (0.2, 0.03, 0.01, 2e-4)],
        *[([0.24, -1.3], std) for std in (0.2, 0.03, 0.003)],
        ([0.24, -1.3, 2.1], 0.03),
    ],
)
def test_a_spike_on_a_level_floor_is_found_between_the_centres(z, std):
    box = bf.Box([-5] * len(z), [5] * len(z), 21)
    shares = np.ones(())
    for value in z:
        edges = stats.norm.cdf(np.linspace(-5.25, 5.25, 22), value, std)
        shares = np.multiply.outer(shares, np.diff(edges))
    means = 0.9 * shares / 0.5 ** len(z) + 1e-3
    belief = bf.Grid.uniform(box).innovate(with_outliers(ready_fix(z, std)))
    assert_allclose(belief.probabilities, means / means.sum(), atol=0.005)
    assert belief.log_evidence == pytest.approx(math.log(means.mean()), abs=0.005)


def test_a_thin_ring_on_a_level_floor_has_its_length_for_evidence():
    floor = bf.Floor(np.ones((20, 30)), 0.5, origin=(-5, -5))
    reading = with_outliers(bf.RangeOnly([[0.1, 0.2]], 0.01)(3.0))
    belief = bf.Grid.uniform(floor).innovate(reading)
    ring = 0.9 * math.tau * 3
    assert belief.log_evidence == pytest.approx(math.log(ring / 150 + 1e-3), abs=0.005)
    assert_allclose(belief.mean, [0.1, 0.2], atol=0.04)


def test_a_ring_on_a_level_floor_is_not_cut_along_an_axis_that_it_ignores(monkeypatch):
    monkeypatch.setattr("bayesfilter._grid.quadrature.MAX_BOXES", 500_000)
    box = bf.Box([-5, -5, 0], [5, 5, 1], [51, 51, 12])
    belief = bf.Grid.uniform(box).innovate(with_outliers(bf.RangeOnly([[0.1, 0.2]], 0.05)(3.0)))
    ring = 0.9 * math.tau * 3
    assert belief.log_evidence == pytest.approx(math.log(ring / 10.2**2 + 1e-3), abs=0.005)


@pytest.mark.parametrize(
    ("z", "std", "broad", "cells"),
    [
        ([0.2], 0.01, [0.2], 21),
        ([-5.2], 0.005, [8.0], 21),
        ([1.012], 0.001, [1.012], 401),
        ([0.24, -1.3], 0.01, [0.24, -1.3], 21),
        ([0.24, -1.3], 0.05, [7.0, 7.0], 21),
        ([0.224, -1.32], 0.001, [0.224, -1.32], 201),
        ([0.24, -1.3, 2.2], 0.03, [0.24, -1.3, 2.2], 21),
    ],
)
def test_a_spike_on_a_sloping_floor_is_found_between_the_centres(z, std, broad, cells):
    box = bf.Box([-5] * len(z), [5] * len(z), cells)
    edges = np.append(box.centres(), 5 + box.step[0]) - box.step[0] / 2
    parts = (0.9, z, std), (0.1, broad, 4.0)

    def log_likelihood(states):
        logs = [math.log(share) + own_fix(*fix).log_likelihood(states) for share, *fix in parts]
        return np.logaddexp(*logs)

    shares = 0
    for share, centre, width in parts:
        along_axes = [np.diff(stats.norm.cdf(edges, value, width)) for value in centre]
        shares += share * reduce(np.multiply.outer, along_axes)
    belief = bf.Grid.uniform(box).innovate(SimpleNamespace(log_likelihood=log_likelihood))
    assert_allclose(belief.probabilities, shares / shares.sum(), atol=0.005)
    assert belief.log_evidence == pytest.approx(math.log(shares.mean() / box.step.prod()), abs=0.01)


def test_a_chart_that_is_finer_than_the_cells_keeps_its_value_at_the_centres():
    chart = np.linspace(0, 1, 33) + np.tile([3, 0, 0], 11)
    reading = SimpleNamespace(log_likelihood=lambda states: chart[(3 * states[:, 0]).astype(int)])
    belief = bf.Grid.uniform(bf.Box([0.5], [10.5], 11)).innovate(reading)
    assert belief.log_evidence == pytest.approx(math.log(np.exp(chart[1::3]).mean()))


def test_an_outlier_beyond_the_grid_leaves_the_prior():
    belief = bf.Grid.uniform(bf.Ring(10)).innovate(with_outliers(ready_fix([50.0], 0.01)))
    assert_allclose(belief.probabilities, 0.1)
    assert belief.log_evidence == pytest.approx(math.log(1e-3))


def test_a_state_between_the_last_particle_and_the_edge_is_found():
    for seed in range(8):
        states = np.random.default_rng(seed).uniform(-50, 50, (1_000, 2))
        belief = bf.Particles(states).innovate(bf.PositionFix(0.01)([0, 49.9]))
        assert_allclose(belief.mean, [0, 49.9], atol=0.005)


def test_a_chance_gap_in_a_gaussian_tail_is_no_edge():
    move, sensor = bf.ConstantVelocity(0.1, 2, dt=1)(), bf.PositionFix(0.1)
    for seed in range(15):
        rng = np.random.default_rng(seed)
        exact = bf.Gaussian([0, 0, 1, 1], [25, 25, 1, 1])
        belief, state = bf.Particles.from_belief(exact, 1_000, seed), exact.sample(1, rng)
        for step in range(14):
            state = move.sample(state, rng)
            state[0, 2] += 3 * (step == 12)
            reading = sensor(sensor.sample(state, rng)[0])
            belief, exact = (each.predict(move).innovate(reading) for each in (belief, exact))
        assert_allclose(belief.mean[:2], exact.mean[:2], atol=0.1)


class _WalkOfUnknownScale:
    def sample(self, states, rng):
        return np.c_[rng.normal(states[:, 0], states[:, 1]), states[:, 1]]


@pytest.mark.parametrize("std", [0.5, 0.001], ids=["regularized", "corrected"])
def test_a_constant_that_was_given_positive_stays_positive(std):
    rng = np.random.default_rng(0)
    belief = bf.Particles(np.c_[rng.normal(size=500), rng.exponential(0.3, 500)])
    for position in rng.normal(0, 0.03, 60).cumsum():
        reading = bf.PositionFix(std, [0])(rng.normal(position, std))
        belief = belief.innovate(reading).predict(_WalkOfUnknownScale())
    assert belief.states[:, 1].min() >= 0


def test_a_positive_component_that_moves_may_turn_negative():
    belief = bf.Particles(np.random.default_rng(0).normal(5, 1, 1_000))
    belief = belief.predict(bf.LinearMotion(1, 0.01)()).innovate(bf.PositionFix(0.01, [0])(-1))
    assert belief.mean[0] == pytest.approx(-1, abs=0.01)


def test_few_particles_stay_consistent_through_readings_with_no_move_between():
    sensors = bf.PositionFix(0.2), bf.PositionFix(0.005, [3]), bf.PositionFix(0.005, [0])
    prior, errors = bf.Gaussian(np.zeros(4), 1), []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        state, belief = prior.sample(1, rng), bf.Particles.from_belief(prior, 100, seed + 999)
        for sensor in sensors:
            belief = belief.innovate(sensor(sensor.sample(state, rng)[0]))
        errors.append(bf.nees(belief, state[0]))
    assert np.median(errors) < 2 * 3.36  # twice that of a chi-square with four degrees of freedom
