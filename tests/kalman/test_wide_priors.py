"""`Unscented` where sigma points fail, against sums over a fine lattice and against the truth."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayesfilter as bf

BEACONS = np.array([[0.0, 0.0], [6.0, 0.0], [0.0, 7.0]])
TRUTH = np.array([5.0, 4.0])
RANGES = np.linalg.norm(BEACONS - TRUTH, axis=1)


def on_lattice(prior, reading, half_width):
    """The posterior of (x, y) near the truth, and the log evidence."""
    line = np.linspace(-half_width, half_width, 401)
    states = TRUTH + np.stack(np.meshgrid(line, line), axis=-1).reshape(-1, 2)
    densities = np.exp(prior.log_density(states) + reading.log_likelihood(states))
    return bf.Particles(states, densities), math.log(densities.sum() * (line[1] - line[0]) ** 2)


@pytest.mark.parametrize("std", [3, 10, 1e4, 1e8])
@pytest.mark.parametrize(("heard", "half_width"), [(1, 14), (2, 14), (3, 1)])
def test_ranges_give_the_moments_of_a_ring_of_two_crossings_and_of_a_point(std, heard, half_width):
    std = max(std, 20) if heard == 1 else std
    prior = bf.Unscented([3, 2], std**2)
    reading = bf.RangeOnly(BEACONS, 0.1)(np.where(np.arange(3) < heard, RANGES, np.nan))
    exact, log_evidence = on_lattice(prior, reading, half_width)
    belief = prior.innovate(reading)
    stds = exact.cov.diagonal() ** 0.5
    # A Kalman update never widens the prior. The points resolve a tenth of the widest deviation.
    excess = belief.cov.diagonal() ** 0.5 - np.minimum(stds, std)
    assert (excess > -0.05 * stds).all()
    assert (excess < 0.1 * stds.max()).all()
    assert_allclose(belief.mean, exact.mean, atol=0.1 * stds.max())
    assert belief.log_evidence == pytest.approx(log_evidence, abs=0.1)


@pytest.mark.parametrize("std", [10, 1e4])
@pytest.mark.parametrize("noise", [0, 0.05])
def test_ranges_taken_in_turn_converge(std, noise):
    belief = bf.Unscented([1, 2], std**2)
    for beacon in np.tile(BEACONS, (10, 1)):
        belief = belief.innovate(bf.RangeOnly([beacon], noise)(math.dist(beacon, TRUTH)))
    assert_allclose(belief.mean, TRUTH, atol=0.01)
    assert belief.cov.trace() < 0.05**2


def test_what_the_ranges_do_not_see_follows_by_regression():
    cov = np.eye(20)
    cov[:2, :2] *= 100**2
    cov[0, 2] = cov[2, 0] = 60
    prior = bf.Unscented(np.zeros(20), cov)
    belief = prior.innovate(bf.RangeOnly(BEACONS, 0.05)(RANGES))
    exact = prior.innovate(bf.PositionFix(0.04)(TRUTH))
    assert_allclose(belief.mean, exact.mean, atol=0.005)
    assert_allclose(belief.cov, exact.cov, atol=0.002)


def test_a_straight_output_keeps_its_precision_beside_a_ring():
    sensor = bf.Sensor(lambda x: [np.hypot(x[0], x[1]), x[2]], [0.1**2, 1e-12])
    belief = bf.Unscented([0, 0, 0], 100**2).innovate(sensor([5, 2]))
    assert_allclose(belief.cov.diagonal(), [12.5, 12.5, 1e-12], rtol=0.05)
    assert belief.mean[2] == pytest.approx(2)


@pytest.mark.parametrize("heading", [0.5, 3.1, -2.0])
def test_landmarks_find_an_unknown_pose(heading):
    camera, pose = bf.RangeBearing(BEACONS, 0.05, 0.02), np.array([*TRUTH, heading])
    reading = camera(camera(np.zeros(6)).mean(pose[None])[0])
    belief = bf.Unscented([70, -90, 0], [1e4, 1e4, 100]).innovate(reading)
    slopes = reading.jacobian(pose) / np.tile([0.05, 0.02], 3)[:, None]
    assert bf.nees(belief, pose) < 0.1
    assert_allclose(belief.cov.diagonal(), np.linalg.inv(slopes.T @ slopes).diagonal(), rtol=0.1)


def test_the_smoother_and_the_gate_agree_with_the_filter():
    prior, sensor = bf.Unscented([0, 1], 100**2), bf.RangeOnly(BEACONS, 0.05)
    still = bf.LinearMotion(np.eye(2), 0)()
    belief = prior.predict(still)
    for _ in range(2):
        belief = belief.predict(still).innovate(sensor(RANGES))
    smoothed = bf.smooth_sequence(prior, still, sensor, [[np.nan] * 3, RANGES, RANGES])
    assert_allclose(smoothed.means, [belief.mean] * 3, atol=1e-9)
    assert_allclose(smoothed.covs, [belief.cov] * 3, atol=1e-9)
    assert smoothed.log_evidence == pytest.approx(belief.log_evidence)
    assert bf.Gated(prior).innovate(sensor(RANGES)).accepted
    wrong = sensor(RANGES + np.array([0, 0, 1]))
    assert bf.nis(prior, wrong) == pytest.approx(bf.nis(bf.Gaussian(TRUTH, 100**2), wrong), rel=0.1)


@pytest.mark.parametrize("heading", [0.3, 1.7, -2.5])
def test_one_landmark_seen_again_and_again_leaves_the_whole_circle(heading):
    camera, pose = bf.RangeBearing([[0, 0]], 0.1, 0.03), np.array([*TRUTH, heading])
    reading = camera(camera(np.zeros(2)).mean(pose[None])[0])
    belief = bf.Unscented([0, 0, 0], [100**2, 100**2, 10])
    for _ in range(12):
        belief = belief.innovate(reading)
    # A uniform circle of radius r has a total variance of r².
    assert belief.cov[:2, :2].trace() == pytest.approx(TRUTH @ TRUTH, rel=0.2)
    assert bf.nees(belief, pose) < 11.3  # 99% of a chi-square with three degrees of freedom


def test_two_crossings_keep_their_odds_until_a_third_range_decides():
    sensor = bf.RangeOnly(BEACONS, 0.1)
    two = sensor([*RANGES[:2], np.nan])
    belief = prior = bf.Unscented([3, 4], 5**2)
    for _ in range(12):
        belief = belief.innovate(two)
    exact = on_lattice(prior, two, 14)[0]
    assert belief.mean[1] == pytest.approx(exact.mean[1], abs=0.3)
    assert belief.cov[1, 1] == pytest.approx(exact.cov[1, 1], rel=0.2)
    assert_allclose(belief.innovate(sensor(RANGES)).mean, TRUTH, atol=0.05)


def bearings_from(stations):
    def bearings(state):
        return [np.arctan2(state[1] - y, state[0] - x) for x, y in stations]

    return bf.Sensor(bearings, 0.01**2, angles=range(len(stations)))


BEARINGS = np.arctan2(*(TRUTH - BEACONS).T[::-1])


@pytest.mark.parametrize("std", [300, 1e4])
@pytest.mark.parametrize("mean", [[3, 2], [-20, 15], [9, -30]])
@pytest.mark.parametrize("stations", [2, 3])
def test_bearings_give_their_crossing_under_a_prior_far_wider_than_the_stations(
    std, mean, stations
):
    prior = bf.Unscented(mean, std**2)
    reading = bearings_from(BEACONS[:stations])(BEARINGS[:stations])
    exact, log_evidence = on_lattice(prior, reading, 0.5)
    belief = prior.innovate(reading)
    assert_allclose(belief.mean, exact.mean, atol=0.005)
    assert_allclose(belief.cov.diagonal(), exact.cov.diagonal(), rtol=0.1)
    assert belief.log_evidence == pytest.approx(log_evidence, abs=0.1)


@pytest.mark.parametrize("std", [300, 1e4])
@pytest.mark.parametrize("mean", [[3, 2], [-20, 15], [9, -30]])
def test_bearings_taken_in_turn_never_leave_the_truth_outside_the_belief(std, mean):
    belief = bf.Unscented(mean, std**2)
    for index in np.tile([0, 1, 2], 10):
        belief = belief.innovate(bearings_from(BEACONS[[index]])(BEARINGS[index]))
        assert bf.nees(belief, TRUTH) < 13.8  # 99.9% of a chi-square with two degrees of freedom


def test_a_turning_observer_finds_a_target_by_bearings_alone():
    rng, move = np.random.default_rng(0), bf.ConstantVelocity(0.002, 2, dt=10)()
    target, observer = np.array([[1500, 2600, 2, -1.0]]), np.zeros(2)
    belief = bf.Unscented([2000, 2000, 0, 0], np.square([5000, 5000, 3, 3]))
    for velocity in np.repeat([[6, 0], [0, 6], [6, -3]], 30, axis=0):
        observer = observer + 10 * velocity
        target = move.sample(target, rng)
        sensor = bearings_from([observer])
        belief = belief.predict(move).innovate(sensor(sensor.sample(target, rng)[0]))
    assert bf.nees(belief, target[0]) < 18.5  # 99.9%, with four degrees of freedom
    assert belief.cov[:2, :2].trace() < 500**2
