"""The prior of the places that a search finds, and how they catch up with the robot."""

import math

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from bayesfilter._kernels.robot.probes import DETACHED, HIT
from bayesfilter.robot import Region
from bayesfilter.robot.localization.relocalization import Found
from bayesfilter.robot.localization.search import Search
from bayesfilter.robot.localization.tracker import Tracker
from robot.model.parts import (
    MODEL,
    ROOM,
    ROOM_MAP,
    TIGHT_COV,
    keyframe,
    places,
    points_of,
    tracking,
)

# The poses that count as one place, in square metres times radians.
PLACE = 0.05


def search_of(tracker):
    tracker.monitor.requested = tracker.monitor.requested or True
    tracker.innovate(keyframe(points_of(ROOM, 12)))
    return tracker.search


@pytest.mark.parametrize(
    ("area", "volume"), [(True, 8.2**2 * math.tau), (Region((0, 3), (0, 2)), 6 * math.tau + 1)]
)
def test_the_places_of_the_searched_area_share_the_prior_evenly(area, volume):
    tracker = Tracker(ROOM_MAP, MODEL, True)
    tracker.monitor.requested = area
    share = math.exp(search_of(tracker).log_prior - MODEL.bias)
    assert share == pytest.approx(PLACE / volume, rel=0.06)


@pytest.mark.parametrize(("given", "stds"), [(False, (0.25, 0.25, 0.1)), (True, (0.5, 0.5, 1.2))])
def test_places_near_the_reported_one_have_the_prior_of_a_gaussian_mixture(given, stds):
    tracker = tracking((0, 0, 0), 1e3)
    if given:
        tracker = Tracker(ROOM_MAP, MODEL, True)
        tracker.start_at(np.zeros(3), TIGHT_COV)
        tracker.monitor.check_nearby = False
    nearby = search_of(tracker).nearby
    poses = np.array([(0.1, 0, 0), (0, 0.3, 0.1), (3, -2, 0.2), (-1, 4, 0)])
    close = tracker.cov + np.diag(stds) ** 2
    after_wheel_spin = close + np.diag([1.5, 1.5, 0.05]) ** 2
    density = multivariate_normal(nearby.mean, close).pdf(poses)
    density += 0.02 * multivariate_normal(nearby.mean, after_wheel_spin).pdf(poses)
    assert np.exp(nearby.log_prior(poses)) == pytest.approx((9 if given else 1e3) * PLACE * density)


def behind(count):
    """A search that has found 20 places, and the keyframes that have come since."""
    found = places([(0.01 * k, 0, 0) for k in range(20)])
    later = []
    for x in 0.02 * np.arange(1, count + 1):
        later.append(keyframe(probes=[(3 - x, 0, HIT, DETACHED)], pose=(x, 0, 0)))
    return Search(None, 0.0, None, tuple(later), Found(found, 0.0, 0.0))


def test_catching_up_in_batches_is_the_same_as_having_been_there():
    search = behind(3)
    expected = search.found.places
    for each in search.later:
        expected = expected.predict((0.02, 0.0, 0.0), each.step_cov)
        expected = expected.innovate(each, ROOM_MAP.chart, MODEL)
    updates = 0
    while not (found := search.result(now=(0.06, 0, 0))):
        search = search.advanced(ROOM_MAP.chart, MODEL, 0.005)
        updates += 1
    assert updates > 6
    for ours, theirs in zip(found.places, expected, strict=True):
        assert ours == pytest.approx(theirs)


@pytest.mark.parametrize(("count", "weighed"), [(2, 6), (16, 6), (32, 11)])
def test_a_search_that_is_far_behind_works_harder(count, weighed):
    search = behind(count).advanced(ROOM_MAP.chart, MODEL, 0.005)
    assert len(search.weighing.weighed.poses) == weighed
