"""How much work a scan gets, and what is reported of the tracker's places."""

import math

import numpy as np
import pytest

from bayesfilter._kernels.robot import icp
from bayesfilter.robot import Estimate, Odometry, Status
from bayesfilter.robot.localization import laser_filter
from bayesfilter.robot.localization.laser_filter import LaserFilter
from bayesfilter.robot.localization.map_error import MapError
from bayesfilter.robot.localization.timing import ClockOffset
from bayesfilter.robot.localization.tracker import Tracker
from robot.model.parts import ROOM, TIGHT_COV, ranges, record, ring, tracking

LASER = ring()
ORIGIN = (0.0, 0.0, 0.0)


class Drive:
    """A filter that is localized at the origin of the room."""

    def __init__(self, laser=LASER, tracker=None):
        guess = Estimate(ORIGIN, TIGHT_COV, Status.LOST, ())
        self.filter = LaserFilter(tracker or tracking(ORIGIN, 1e6), None, guess)
        self.laser = laser
        self.rng = np.random.default_rng(0)
        self.to(ORIGIN)

    def to(self, pose, stamp=None, blocked=0):
        seen = ranges(self.laser, ROOM, pose) + self.rng.normal(0, 1e-6, self.laser.beams)
        seen[:blocked] /= 2
        self.filter.update(pose, stamp, Odometry(), [self.laser(seen)], [])
        return self.filter.estimate(pose)


def test_a_parked_robot_matches_one_scan_in_five_and_uses_90_of_its_beams(monkeypatch):
    drive = Drive(ring(360))
    matches = record(monkeypatch, laser_filter, "polished")
    for _ in range(20):
        drive.to(ORIGIN)
    assert [stride for *_, stride, _ in matches] == [4] * 4


@pytest.mark.parametrize(
    ("correction", "fit", "std", "is_believed"),
    [
        (0.045, 0.76, 0.019, True),
        (0.055, 1.0, 0.001, False),
        (0.0, 0.74, 0.001, False),
        (0.0, 1.0, 0.021, False),
    ],
)
def test_a_quick_match_must_be_close_to_the_wheels_fit_well_and_be_tight(
    monkeypatch, correction, fit, std, is_believed
):
    drive = Drive()
    result = (0.1 + correction, 0.0, 0.0), fit, std**2, 1.0
    monkeypatch.setattr(laser_filter, "polished", lambda *_: result)
    full_matches = record(monkeypatch, icp, "register")
    drive.to((0.1, 0.0, 0.0))
    assert len(full_matches) == (not is_believed)


def test_the_covariance_includes_the_errors_of_the_map_and_of_quick_matches():
    state = Drive().filter
    added = state.estimate(ORIGIN).cov - state.tracker.cov
    assert added[0, 0] == pytest.approx(0.002**2 + 0.005**2)


def test_a_sure_robot_counts_the_walls_anew_at_every_sixth_keyframe():
    drive, hits = Drive(), []
    for k in range(1, 13):
        drive.to((0.4 * (k % 2), 0.0, 0.0))
        hits.append(len(drive.filter.tracker.window[-1].keyframe.probes))
    assert [k for k, count in enumerate(hits, 1) if count > 30] == [6, 12]


@pytest.mark.parametrize(("fit", "clutter"), [(1.0, 0.0), (0.89, 0.25), (0.78, 1.0), (0.7, 1.0)])
def test_points_that_are_on_no_wall_are_taken_for_people(fit, clutter):
    # The first scan fits fully, and moves the running mean a quarter of the way there.
    tracker = tracking(ORIGIN, 1e6, fit=(fit - 0.25) / 0.75)
    assert Drive(tracker=tracker).filter.odometry.clutter == pytest.approx(clutter)


@pytest.mark.parametrize(("offset", "is_kept"), [(0.045, True), (0.055, False)])
def test_a_new_clock_offset_voids_what_was_learnt_of_the_map(offset, is_kept):
    drive = Drive()
    drive.filter.map_error = MapError(1e-4, 1e-4, 50)
    drive.filter.odometry.lasers[LASER.name].clock = ClockOffset(mean=offset)
    drive.to((0.4, 0.0, 0.0))
    assert (drive.filter.map_error.position > 5e-5) == is_kept


@pytest.mark.parametrize(("turn", "is_tried"), [(0.018, False), (0.022, True)])
def test_the_order_of_the_beams_is_tried_only_in_a_turning_sweep(turn, is_tried):
    drive = Drive(ring(101, time_increment=0.001))
    laser = drive.filter.odometry.lasers[drive.laser.name]
    laser.last_sweep = (0.0, 0.0, turn, 0.0)
    drive.filter._check_order(laser.last_scan)
    assert (laser.order_evidence != 0) == is_tried


@pytest.mark.parametrize(("odds", "named"), [([1, 0.0011, 0.0009], 2), ([1] * 120, 50)])
def test_at_most_50_places_are_named_and_none_under_a_thousandth(odds, named):
    tracker = tracking([(x, 0, 0) for x in range(len(odds))], 1e4 * np.array(odds))
    state = LaserFilter(tracker, None, Estimate(ORIGIN, TIGHT_COV, Status.LOST, ()))
    for pose in (ORIGIN, (0.0, 0.0, math.pi / 2)):
        state.update(pose, None, Odometry(), [], [])
    assert len(state.estimate(pose).hypotheses) == named


def test_with_neither_wheels_nor_scans_the_robot_may_move_half_a_metre_a_second():
    drive = Drive()
    before = drive.to(ORIGIN, stamp=5.0)
    drive.filter.update(ORIGIN, 7.0, Odometry(), [], [], has_odometry=False)
    # Wheels that come back cannot tell where the robot went meanwhile.
    drive.filter.update(ORIGIN, 8.0, Odometry(), [], [])
    after = drive.filter.estimate(ORIGIN)
    assert after.cov - before.cov == pytest.approx(np.eye(3))
    assert before.status is Status.LOCALIZED and after.status is Status.AMBIGUOUS


@pytest.mark.parametrize(("cost", "budget"), [(0.1, 0.9), (2.0, 0.25)])
def test_a_search_gets_what_a_keyframe_leaves_of_an_update_and_at_least_a_quarter(
    monkeypatch, cost, budget
):
    tracker, budgets = tracking(ORIGIN, 1e6), []
    tracker.monitor.requested = True
    monkeypatch.setattr(laser_filter, "cost_of", lambda *_: cost)
    monkeypatch.setattr(Tracker, "advance_search", lambda _, share: budgets.append(share))
    Drive(tracker=tracker).to(ORIGIN)
    assert budgets == [budget, 1.0]
