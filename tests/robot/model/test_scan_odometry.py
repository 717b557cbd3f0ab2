"""Keyframes, and the probability of a kidnap, from how well scans overlap."""

import itertools
import math

import numpy as np
import pytest
from scipy.special import expit

from bayesfilter._kernels.robot import icp
from bayesfilter.robot import Laser, Odometry
from bayesfilter.robot.localization.laser_state import LaserState
from bayesfilter.robot.localization.scan_odometry import ScanOdometry
from robot.model.parts import ROOM, box, ranges, record, ring

LASER = ring()
WHEELS = Odometry()
ORIGIN = (0.0, 0.0, 0.0)
SERIAL = itertools.count()


def observe(odometry, pose, laser=LASER, walls=ROOM):
    """Give it true odometry, and a scan that differs from every other."""
    scan = laser(ranges(laser, walls, pose) + 1e-9 * next(SERIAL))
    odometry.note_time(pose, None, scan)
    return odometry.observe(pose, scan, WHEELS)


def started(laser=LASER):
    odometry = ScanOdometry()
    observe(odometry, ORIGIN, laser)
    return odometry


@pytest.fixture
def overlaps(monkeypatch):
    """Set how well the next scans overlap their keyframe, and the scan before them."""
    register = icp.register

    def set_overlaps(with_keyframe, with_last=0.0):
        def overlapping(*given):
            step, turn, _, *rest = register(*given)
            return step, turn, with_keyframe, *rest

        monkeypatch.setattr(icp, "register", overlapping)
        monkeypatch.setattr(LaserState, "overlap", lambda *_: with_last)

    return set_overlaps


@pytest.mark.parametrize(
    ("pose", "is_keyframe"),
    [((0.34, 0, 0), False), ((0.36, 0, 0), True), ((0, 0, 0.43), False), ((0, 0, 0.45), True)],
)
def test_a_keyframe_is_made_every_35_cm_or_25_degrees(pose, is_keyframe):
    odometry = started()
    assert (observe(odometry, tuple(map(float, pose))) is not None) == is_keyframe
    assert odometry.pose == pytest.approx(pose, abs=0.005)


@pytest.mark.parametrize("overlap", [0.0, 0.6, 0.66, 0.7, 0.81])
def test_the_probability_of_a_kidnap_is_logistic_in_the_overlap(overlaps, overlap):
    odometry = started()
    overlaps(overlap)
    assert observe(odometry, ORIGIN).kidnap == pytest.approx(0.35 * expit(32 * (0.66 - overlap)))


@pytest.mark.parametrize(
    ("with_keyframe", "with_last", "is_keyframe"),
    [(0.83, 0.0, False), (0.71, 0.83, False), (0.69, 0.83, True)],
)
def test_a_view_that_changes_gradually_is_no_kidnap(
    overlaps, with_keyframe, with_last, is_keyframe
):
    odometry = started()
    observe(odometry, ORIGIN)
    overlaps(with_keyframe, with_last)
    made = observe(odometry, ORIGIN)
    assert made.kidnap == 0 if is_keyframe else made is None


@pytest.mark.parametrize(("sideways", "kidnap"), [(0.2, None), (0.5, 0.9)])
def test_a_view_that_holds_only_by_a_leap_sideways_is_a_likely_kidnap(sideways, kidnap):
    odometry = started()
    scan = LASER(ranges(LASER, ROOM, (0, sideways, 0)))
    odometry.note_time(ORIGIN, None, scan)
    made = odometry.observe(ORIGIN, scan, WHEELS)
    assert odometry.pose == pytest.approx((0, sideways, 0), abs=0.02)
    assert (made and made.kidnap) == kidnap


@pytest.mark.parametrize(("overlap", "waited"), [(0.32, 0), (0.35, 2), (0.65, 2), (0.67, 0)])
def test_a_sure_place_gives_a_partly_broken_view_two_scans_to_come_back(overlaps, overlap, waited):
    odometry = started()
    odometry.is_sure = True
    overlaps(overlap)
    for _ in range(waited):
        assert observe(odometry, ORIGIN) is None and odometry.may_be_broken
    assert observe(odometry, ORIGIN).kidnap > 0.1


@pytest.mark.parametrize(("beams", "kidnap"), [(53, 0.0), (52, 0.001)])
def test_a_ring_of_few_beams_cannot_rule_a_kidnap_out(beams, kidnap):
    laser = ring(beams)
    assert observe(started(laser), (0.4, 0.0, 0.0), laser).kidnap == kidnap


@pytest.mark.parametrize(("farthest", "is_keyframe"), [(0.38, False), (0.42, True)])
def test_a_covered_laser_gives_no_evidence(farthest, is_keyframe):
    half = farthest / math.sqrt(2)
    made = observe(ScanOdometry(), ORIGIN, ring(88), box(-half, half, -half, half))
    assert (made is not None) == is_keyframe


@pytest.mark.parametrize(("distance", "is_keyframe"), [(0.69, False), (0.71, True)])
def test_with_no_scan_the_wheels_make_a_keyframe_every_70_cm(distance, is_keyframe):
    made = started().coast((distance, 0.0, 0.0), WHEELS)
    assert (made is not None) == is_keyframe
    if made:
        assert made.scan is None and made.step_cov[0, 0] == pytest.approx(0.1**2 * distance)


def test_the_turn_during_a_sweep_that_odometry_has_not_covered_is_uncertain(monkeypatch):
    matches = record(monkeypatch, icp, "register")
    laser = ring(101, time_increment=0.001)
    observe(started(laser), ORIGIN, laser)
    *_, (_, _, sweep_std), _, _, _ = matches[0]
    assert sweep_std == pytest.approx(0.7 * 0.1)


def test_only_the_newest_16_lasers_are_kept():
    odometry = ScanOdometry()
    lasers = [Laser(None, 0, 0.1, mount=(x, 0, 0), beams=3) for x in range(20)]
    for laser in lasers:
        observe(odometry, ORIGIN, laser)
    assert list(odometry.lasers) == [laser.name for laser in lasers[4:]]


@pytest.mark.parametrize(
    ("step", "may_skip", "may_follow"),
    [(0.055, True, True), (0.065, False, True), (0.14, False, True), (0.16, False, False)],
)
def test_short_steps_need_no_scan_odometry(step, may_skip, may_follow):
    odometry, pose = started(), (step, 0.0, 0.0)
    scan = LASER(ranges(LASER, ROOM, pose))
    assert odometry.may_skip(pose, scan) == may_skip
    assert odometry.may_follow_map(pose, scan) == may_follow


def test_the_map_is_followed_for_70_cm_and_is_good_to_15_mm():
    odometry, followed = started(), 0
    while True:
        pose = (0.11 * (followed + 1), 0.0, 0.0)
        scan = LASER(ranges(LASER, ROOM, pose))
        if not odometry.may_follow_map(pose, scan):
            break
        odometry.follow_map(scan, (0.0, 0.0, 0.0, 0.0), pose, pose, (0.11, 0.0, 0.0))
        followed += 1
    assert followed == 7
    assert np.sqrt(odometry.pending_cov(WHEELS).diagonal()) == pytest.approx([0.015, 0.015, 0.005])
