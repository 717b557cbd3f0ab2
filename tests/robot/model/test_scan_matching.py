"""Matching a scan to the map, against the Kalman update for points on straight walls."""

import numpy as np
import pytest

from bayesfilter._kernels.robot import scan_matching
from bayesfilter._kernels.robot.beams import NO_SWEEP
from robot.model.parts import (
    MODEL,
    ROOM_MAP,
    box,
    keyframe,
    mapped,
    places,
    ranges,
    record,
    ring,
    run_as_python,
)

# A laser's noise of 2 cm, and 0.6 of a pixel.
VARIANCE = 0.02**2 + 0.03**2
PRIOR = 0.05**2 * np.eye(3)


def on_the_sides(count, y=2.0):
    return [(x, side) for x in np.linspace(-1, 1, count // 2) for side in (-y, y)]


def on_the_ends(count):
    return [(end, y) for y in np.linspace(-1, 1, count // 2) for end in (-3, 3)]


def matched(points, pose=(0, 0, 0), cov=PRIOR):
    return places(pose, cov=cov).innovate(keyframe(points), ROOM_MAP.chart, MODEL)


def worth(points):
    """How many independent points the match is worth, in x and in y."""
    information = np.linalg.inv(matched(points).covs[0]) - np.linalg.inv(PRIOR)
    return VARIANCE * information.diagonal()[:2]


@pytest.mark.parametrize(("count", "independent"), [(80, 80), (300, 100)])
def test_a_scan_counts_as_at_most_100_independent_points(count, independent):
    assert worth(on_the_sides(count)) == pytest.approx([0, independent], abs=3)


def test_a_few_points_do_not_fix_the_position_along_many_on_rough_walls():
    # Four in a hundred are taken off the weaker direction.
    assert worth(on_the_sides(90) + on_the_ends(10))[0] == pytest.approx(10 - 4, abs=0.4)


def test_a_scan_that_is_partly_off_the_walls_counts_for_much_less():
    points = on_the_sides(70) + on_the_sides(30, y=0.5)
    assert worth(points)[1] == pytest.approx(70 * (0.7 / 0.85) ** 6, rel=0.15)


def test_a_beam_stops_a_fifth_of_a_pixel_before_the_centre_of_a_wall():
    pose = matched([(0.0, 1.9)] * 100).poses[0]
    assert 2 - (pose[1] + 1.9) == pytest.approx(0.01, abs=0.002)


@pytest.mark.parametrize(("step", "count"), [(0.0029, 2), (0.0031, 10)])
def test_the_weights_narrow_from_15_cm_and_the_steps_end_at_3_mm_or_after_ten(
    monkeypatch, step, count
):
    run_as_python(monkeypatch)
    monkeypatch.setattr(scan_matching, "newton_step", lambda *_: step)
    sums = record(monkeypatch, scan_matching, "_sums")
    distance, _, _, frame = ROOM_MAP.chart
    points = np.array(on_the_sides(4))
    scan_matching.match(distance, frame, points, 0.02, 1.0, np.zeros(3), PRIOR.copy())
    assert [scale for *_, scale in sums] == pytest.approx(
        [0.15] + [3 * VARIANCE**0.5] * (count - 1)
    )


def test_a_quick_match_in_a_bare_corridor_keeps_its_3_cm_along_it():
    corridor, laser = box(-4, 4, -1, 1), ring(range_max=3)
    distance, walls, _, frame = mapped(corridor).chart
    scan = laser(ranges(laser, corridor))
    beams = scan.ranges, scan.directions, laser.optics, NO_SWEEP, 1
    pose, fit, variance, _ = scan_matching.polished(
        distance, walls, frame, *beams, (0.0, 0.03, 0.0)
    )
    assert pose == pytest.approx((0, 0, 0), abs=0.011) and fit == 1
    assert variance == pytest.approx(0.03**2, rel=0.01)


def along_a_corridor(stds, off_by=0.0):
    """The error and the variance along a corridor with one cupboard, after a match."""
    walls = box(-4, 4, -1, 1) + box(0.6, 0.8, 0.6, 1)
    laser = ring(200, range_max=3)
    points = laser(ranges(laser, walls)).points
    distance, _, _, frame = mapped(walls).chart
    pose, cov = np.array([off_by, 0, 0]), np.diag(stds) ** 2
    scan_matching.match(distance, frame, np.array(points), 0.02, 1.0, pose, cov)
    return pose[0], cov[0, 0]


def test_a_small_feature_narrows_the_place_only_where_the_map_has_it():
    assert along_a_corridor([0.2, 0.02, 0.01])[1] < 0.1**2
    # From here, the steps put the cupboard's near side on the map's far side of it.
    error, variance = along_a_corridor([0.2, 0.02, 0.01], off_by=0.4)
    assert error**2 < 9 * variance


@pytest.mark.parametrize(("std", "searches"), [(0.055, 0), (0.065, 1)])
def test_a_faint_motion_is_searched_from_a_deviation_of_6_cm(monkeypatch, std, searches):
    run_as_python(monkeypatch)
    calls = record(monkeypatch, scan_matching, "_search_along")
    along_a_corridor([std] * 3)
    assert len(calls) == searches


def test_a_search_counts_three_nats_for_each_independent_beam(monkeypatch):
    run_as_python(monkeypatch)
    calls = record(monkeypatch, scan_matching, "_search_along")
    along_a_corridor([0.1] * 3)
    ((_, _, work, *_, nats),) = calls
    assert nats * work.shape[1] == pytest.approx(3 * 100)


@pytest.mark.parametrize(("at", "width"), [(0.0, 1e3), (0.4, 0.3), (0.3, 1e-3)])
def test_a_search_gives_the_product_of_two_gaussians_to_a_quarter_of_a_deviation(
    monkeypatch, at, width
):
    def sums(distance, frame, work, pose, scale):
        return [-(((pose[0] - at) / width) ** 2) / 2] * 10

    run_as_python(monkeypatch)
    monkeypatch.setattr(scan_matching, "in_pixels", lambda _, *pose: pose)
    monkeypatch.setattr(scan_matching, "_sums", sums)
    best, square = scan_matching._search_along(None, None, None, (0, 0, 0), (1, 0, 0), 1, 1, 1)
    mean, variance = at / (1 + width**2), width**2 / (1 + width**2)
    assert best == round(4 * mean) / 4
    assert square == pytest.approx(mean**2 + variance, abs=0.03)


def test_at_most_400_points_are_matched():
    assert len(scan_matching.hits_to_match(np.ones((2000, 3)))[0]) == 400
