"""Models that are curved across the belief: wide headings, and precise nonlinear sensors."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayesfilter as bf


@pytest.mark.parametrize("variance", [1, 3, 10, 100, 1e4])
@pytest.mark.parametrize("correlation", [0, 0.6])
def test_unscented_drives_along_a_wide_heading(variance, correlation):
    linked = correlation * 0.1 * variance**0.5
    cov = [[0.01, 0, linked], [0, 0.01, linked], [linked, linked, variance]]
    belief = bf.Unscented([0, 0, 0], cov).predict(bf.Unicycle(0, 0)(1, 0, 1))
    # E cos(k heading) = exp(-k² variance / 2), and Stein's lemma gives the covariances.
    cos, double = math.exp(-variance / 2), math.exp(-2 * variance)
    spreads = [0.01 + (1 + double) / 2 - cos**2, 0.01 + (1 - double) / 2 + 2 * linked * cos]
    assert_allclose(belief.mean, [cos, 0, 0], atol=0.02)
    assert_allclose(belief.cov.diagonal()[:2], spreads, atol=0.02)
    assert belief.cov[2, 2] == pytest.approx(variance)


def test_noise_ahead_points_every_way_under_a_wide_heading():
    belief = bf.Unscented([0, 0, 0], [0, 0, 100]).predict(bf.Unicycle(1, 0)(0, 0, 1))
    assert_allclose(belief.cov[:2, :2], np.eye(2) / 2, atol=0.1)


def test_a_reading_of_a_wide_heading_expects_its_true_mean():
    belief = bf.Unscented([0.3], 10, angles=[0])
    residual, cov = bf.innovation(belief, bf.Sensor(lambda x: np.cos(x[0]), 0.01)(0.0))
    assert_allclose([residual[0], cov[0, 0]], [-math.cos(0.3) * math.exp(-5), 0.51], atol=0.005)


@pytest.mark.parametrize("kind", [bf.Gaussian, bf.Unscented])
@pytest.mark.parametrize("std", [0, 1e-3])
@pytest.mark.parametrize("ready", [True, False])
def test_a_sharp_range_that_repeats_says_nothing_along_its_circle(kind, std, ready):
    sensor = bf.RangeOnly([[0, 0]], std) if ready else bf.Sensor(np.linalg.norm, std**2)
    prior = kind([4, 3], [[0.5, 0.1], [0.1, 0.2]])
    angles = np.linspace(-math.pi, math.pi, 20_000)
    circle = 5.3 * np.c_[np.cos(angles), np.sin(angles)]
    exact = bf.Particles(circle, np.exp(prior.log_density(circle)))
    belief = prior
    for _ in range(60):
        belief = belief.innovate(sensor(5.3))
        assert_allclose(belief.mean, exact.mean, atol=0.06)
        assert belief.cov.trace() == pytest.approx(exact.cov.trace(), rel=0.15)
    smoothed = bf.smooth_sequence(prior, None, sensor, [5.3] * 5)
    assert smoothed.covs[0].trace() == pytest.approx(exact.cov.trace(), rel=0.15)


@pytest.mark.parametrize(
    ("kind", "std", "linked", "z"),
    [
        (bf.Unscented, 0, 0.8, 5.8),
        (bf.Unscented, 1e-3, 0.8, 5.8),
        (bf.Gaussian, 0.05, -0.8, 4.5),
        (bf.Gaussian, 0.1, -0.8, 4.5),
    ],
)
def test_a_wide_belief_stays_wide_over_a_thousand_repeats(kind, std, linked, z):
    belief = kind([4, 3], [[2, linked], [linked, 0.6]])
    angles = np.linspace(-math.pi, math.pi, 20_000)
    circle = z * np.c_[np.cos(angles), np.sin(angles)]
    exact = bf.Particles(circle, np.exp(belief.log_density(circle)))
    result = bf.filter_sequence(belief, None, bf.RangeOnly([[0, 0]], std), [z] * 1_000)
    assert result.covs[-1].trace() == pytest.approx(exact.cov.trace(), rel=0.2)


@pytest.mark.parametrize(
    ("kind", "std"), [(bf.Gaussian, 0.005), (bf.Gaussian, 0.03), (bf.Unscented, 0.1)]
)
def test_noisy_ranges_leave_the_moments_of_the_arc(kind, std):
    prior = kind([4, 3], [[0.5, -0.3], [-0.3, 0.5]])
    zs = np.random.default_rng(0).normal(5.1, std, 1_000)
    angles = np.linspace(-math.pi, math.pi, 20_000)
    circle = zs.mean() * np.c_[np.cos(angles), np.sin(angles)]
    exact = bf.Particles(circle, np.exp(prior.log_density(circle)))
    result = bf.filter_sequence(prior, None, bf.RangeOnly([[0, 0]], std), zs)
    across, along = np.linalg.eigvalsh(result.covs[-1]) / np.linalg.eigvalsh(exact.cov)
    assert_allclose(result.means[-1], exact.mean, atol=0.1)
    assert along == pytest.approx(1, abs=0.15)
    assert 0.4 < across < 2


@pytest.mark.parametrize("std", [3, 10, 1e4])
def test_ranges_taken_in_turn_find_a_vague_position(std):
    beacons, truth = np.array([[0, 0], [6, 0], [0, 7]]), np.array([5.0, 4.0])
    belief = bf.Gaussian([1, 2], std**2)
    for beacon in np.tile(beacons, (15, 1)):
        belief = belief.innovate(bf.RangeOnly([beacon], 0.05)(math.dist(beacon, truth)))
    directions = (truth - beacons) / np.linalg.norm(truth - beacons, axis=1)[:, None]
    exact = 0.05**2 / 15 * np.linalg.inv(directions.T @ directions)
    assert bf.nees(belief, truth) < 1
    assert_allclose(belief.cov.diagonal(), exact.diagonal(), rtol=0.3)


def test_a_model_need_not_be_defined_across_the_belief():
    sensor = bf.Sensor(lambda x: math.sqrt(x[0]) + x[1], 1e-4)
    belief = bf.Gaussian([1, 0], [4, 4]).innovate(sensor(1.0))
    assert math.sqrt(belief.mean[0]) + belief.mean[1] == pytest.approx(1, abs=0.2)


def range_posterior(prior, zs, std):
    """The exact posterior for ranges to the origin, by quadrature in polar coordinates."""
    steps, angles = np.meshgrid(np.linspace(-6, 6, 61), np.linspace(-math.pi, math.pi, 1_000))
    radii = zs.mean() + steps * std / math.sqrt(len(zs))
    states = np.c_[(radii * np.cos(angles)).ravel(), (radii * np.sin(angles)).ravel()]
    weights = (radii * np.exp(-0.5 * steps**2)).ravel() * np.exp(prior.log_density(states))
    return bf.Particles(states, weights)


def assert_matches_the_arc(mean, cov, exact):
    across, along = np.linalg.eigvalsh(cov) / np.linalg.eigvalsh(exact.cov)
    offset = exact.mean - mean
    expected_nees = np.trace(np.linalg.solve(cov, exact.cov + np.outer(offset, offset)))
    assert along == pytest.approx(1, abs=0.15)
    assert 0.7 < across < 1.5
    assert expected_nees < 4


@pytest.mark.parametrize("std", [0.1, 0.3, 0.5, 1.0])
def test_weak_ranges_add_up_to_the_moments_of_the_arc(std):
    prior = bf.Gaussian([4, 3], [[0.5, -0.3], [-0.3, 0.5]])
    zs = np.random.default_rng(2).normal(5.1, std, 1_000)
    result = bf.filter_sequence(prior, None, bf.RangeOnly([[0, 0]], std), zs)
    assert_matches_the_arc(result.means[-1], result.covs[-1], range_posterior(prior, zs, std))


@pytest.mark.parametrize(("before", "between"), [(0, 1), (0, 7), (500, 0), (500, 2)])
def test_weak_ranges_are_checked_among_the_readings_of_a_straight_sensor(before, between):
    belief = prior = bf.Gaussian([4, 3], [[0.5, -0.3], [-0.3, 0.5]])
    uninformative = bf.Sensor(lambda x: x[0], 1e12, lambda x: np.eye(1, 2))(0.0)
    still = bf.LinearMotion(np.eye(2), 0)()
    sensor = bf.Sensor(np.linalg.norm, 0.5**2)
    zs = np.random.default_rng(3).normal(5.1, 0.5, 300)
    for _ in range(before):
        belief = belief.innovate(uninformative)
    for z in zs:
        for _ in range(between):
            belief = belief.innovate(uninformative)
        belief = belief.predict(still).innovate(sensor(z))
    assert_matches_the_arc(belief.mean, belief.cov, range_posterior(prior, zs, 0.5))


def test_a_straight_sensor_is_seldom_checked_but_never_trusted_for_good():
    calls = []

    def counted(x):
        calls.append(step)
        return x[0]

    motion, sensor = bf.LinearMotion(1, 0.01), bf.Sensor(counted, 1, lambda x: 1)
    belief = bf.Gaussian(0, 0.1)
    for step in range(1_000):  # noqa: B007 - `counted` reads it
        belief = belief.predict(motion()).innovate(sensor(0.0))
    checked = np.flatnonzero(np.bincount(calls) > 1)
    assert 1_000 // 128 <= len(checked) <= 20
    assert np.diff(checked).max() <= 128
