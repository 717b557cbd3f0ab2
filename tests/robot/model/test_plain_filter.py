"""The status with no laser."""

import math

import numpy as np
import pytest

import bayesfilter as bf
from bayesfilter.robot import Localizer, OccupancyMap, Odometry, Status
from bayesfilter.robot.localization.plain_filter import PlainFilter
from bayesfilter.robot.localization.rendering import as_grid
from bayesfilter.robot.poses import compose
from robot.model.parts import ROOM_MAP, places


class Flat:
    allows_smoothing = False

    def __init__(self, nats):
        self.nats = nats

    def log_likelihood(self, states):
        return np.full(len(states), self.nats)


@pytest.mark.parametrize(("nats", "status"), [(-99.0, Status.LOCALIZED), (-101.0, Status.LOST)])
def test_a_reading_that_is_absurd_everywhere_means_lost(nats, status):
    belief = as_grid(places((0, 0, 0), 1e12), 0.0, ROOM_MAP.lattice, 0.0)
    plain = PlainFilter.starting(belief, None).updated((0.0, 0.0, 0.0), Odometry(), [Flat(nats)])
    assert plain.summary.status is status


HALL = OccupancyMap(np.zeros((50, 50)), 0.1)
LANDMARKS = np.array([[2.43, 2.61], [0.5, 4.0], [4.5, 1.0]])
START = (2.32, 1.13, 0.1)
FILTERS = pytest.mark.parametrize("kind", ["grid", "particles"])


def drive(localizer, sensor, speed, count):
    """The estimate, the true pose, the move and the reading at each update around a circle."""
    rng = np.random.default_rng(0)
    wheels, pose = (0.0, 0.0, 0.0), START
    localizer.update(wheels)
    move = Odometry()((speed, 0, speed / 1.5))
    for _ in range(count):
        wheels = compose(wheels, move.step)
        pose = move.sample(np.array([pose]), rng)[0]
        reading = sensor(sensor.sample(pose[None], rng)[0])
        yield localizer.update(wheels, reading), pose, move, reading


def nees(estimate, pose):
    return bf.nees(bf.Gaussian(estimate.pose, estimate.cov, angles=[2]), pose)


@FILTERS
@pytest.mark.parametrize(("stds", "speed"), [((0.01, 0.002), 0.05), ((0.1, 0.03), 0.0)])
def test_a_lone_landmark_leaves_the_whole_ring_around_it(kind, stds, speed):
    localizer = Localizer(HALL, filter=kind, particles=4000)
    for estimate, pose, *_ in drive(localizer, bf.RangeBearing(LANDMARKS[:1], *stds), speed, 40):
        assert estimate.status is Status.AMBIGUOUS
        assert nees(estimate, pose) < 30
    belief = localizer.belief
    x, y = (belief.states[:, :2] - LANDMARKS[0]).T
    quarters, _ = np.histogram(np.arctan2(y, x), 4, (-math.pi, math.pi), weights=belief.weights)
    assert quarters == pytest.approx(0.25, abs=0.15)


@FILTERS
def test_a_lone_landmark_tells_no_more_than_it_tells_a_kalman_filter_at_the_true_poses(kind):
    start = bf.Gaussian(START, 0.03**2, angles=[2])
    localizer = Localizer(HALL, start, filter=kind, particles=2000)
    sensor = bf.RangeBearing(LANDMARKS[:1], 0.01, 0.002)
    cov, before = start.cov, START
    for _, pose, move, reading in drive(localizer, sensor, 0.01, 150):
        cov = bf.Gaussian(before, cov, angles=[2]).predict(move).cov
        cov, before = bf.Gaussian(pose, cov, angles=[2]).innovate(reading).cov, pose
    exact = math.sqrt(np.trace(cov[:2, :2]))
    reported = math.sqrt(np.trace(localizer.estimate.cov[:2, :2]))
    assert exact < reported < exact + 0.1  # one cell


@FILTERS
@pytest.mark.parametrize("stds", [(1e-4, 1e-5), (0.01, 0.002), (0.2, 0.05)])
def test_three_landmarks_localize_however_sharp_they_are(kind, stds):
    localizer = Localizer(HALL, filter=kind, particles=2000)
    updates = list(drive(localizer, bf.RangeBearing(LANDMARKS, *stds), 0.1, 20))
    assert all(estimate.status is Status.LOCALIZED for estimate, *_ in updates[2:])
    assert np.mean([nees(estimate, pose) for estimate, pose, *_ in updates]) < 5


def test_while_the_position_is_unknown_a_sharp_fix_is_as_wide_as_a_cell_and_a_half():
    localizer = Localizer(HALL)
    localizer.update((0, 0, 0), bf.PositionFix(0.001)((2.52, 2.47)))
    assert localizer.belief.cov.diagonal()[:2] == pytest.approx([0.15**2 / 3] * 2, rel=0.05)
