"""Matching one scan to another."""

import math
from typing import NamedTuple

import numpy as np
import pytest

from bayesfilter._kernels.robot import icp
from bayesfilter._kernels.robot.beams import NO_SWEEP, beam_ends
from bayesfilter.robot.localization.laser_state import fan_of
from robot.model.parts import box, ranges, ring, run_as_python

LASER = ring(360, std=0.001)
SQUARE = box(-2, 2, -2, 2)
STILL = (0.0, 0.0, 0.0)
# What is not known of the wheels: the standard deviations of position, heading and the sweep.
NO_WHEELS = (10.0, 10.0, 0.0)


class Match(NamedTuple):
    step: tuple
    further_turn: float
    overlap: float
    support: float
    slipped: bool
    cov: np.ndarray


def surfaces_of(seen, laser=LASER):
    scan = laser(seen)
    return icp.surfaces(
        beam_ends(scan.ranges, scan.directions, laser.optics, NO_SWEEP), laser.optics
    )


def match(
    earlier, later, wheels=STILL, stds=NO_WHEELS, caution=0.0, laser=LASER, guesses=STILL * 3
):
    """Of two scans' ranges. A single number stands for a round room about the robot."""
    earlier, later = (laser(each + np.zeros(laser.beams)) for each in (earlier, later))
    reference = surfaces_of(earlier.ranges, laser), fan_of(earlier, NO_SWEEP, 20.0)
    scan = later.ranges, later.directions, laser.optics, NO_SWEEP
    cov = np.empty((3, 3))
    return Match(*icp.register(*reference, *scan, wheels, stds, guesses, caution, cov), cov)


def test_a_surface_is_the_line_through_points_16_cm_to_each_side():
    laser = ring(1440)
    *_, normal_x, normal_y, offset, variance = surfaces_of(ranges(laser, SQUARE), laser)[720]
    assert (normal_x, normal_y, offset) == pytest.approx((1, 0, 2))
    assert variance == pytest.approx(2 * 0.02**2 / 0.32**2, rel=0.1)


def test_64_points_are_matched_and_count_as_24_with_12_mm_of_roughness():
    result = match(1.0, 1.0)
    assert result.support == pytest.approx(64, abs=4)
    # Half of the information is along x, and half along y.
    assert result.cov.diagonal()[:2] == pytest.approx([0.012**2 / 12] * 2, rel=0.1)


@pytest.mark.parametrize(
    ("earlier", "later", "agree"),
    [(2.13, 2, True), (2.15, 2, False), (10.29, 10, True), (10.31, 10, False)],
)
def test_points_agree_within_10_cm_and_a_fiftieth_of_their_range(earlier, later, agree):
    reference = surfaces_of(np.full(360, earlier)), fan_of(LASER(np.ones(360)), NO_SWEEP, 20.0)
    ends = surfaces_of(np.full(360, later))[:, :3].copy()
    assert icp.overlap_after(*reference, ends, STILL) == pytest.approx(float(agree), abs=0.04)


@pytest.mark.parametrize(("radius", "overlap"), [(0.44, 0.9), (0.46, 0.03)])
def test_points_that_may_be_on_the_robot_itself_are_not_compared(radius, overlap):
    assert match(3.0, radius).overlap == pytest.approx(overlap, abs=0.01)


def test_empty_space_in_both_scans_is_a_quarter_of_an_agreement():
    empty = np.repeat([np.inf, 0], 180)
    # 32 beams of each kind, beside a prior of 1.8 agreements in 2.
    assert match(empty + 9, empty + 1).overlap == pytest.approx((1.8 + 8) / (2 + 8 + 32), abs=0.01)


def test_a_point_8_cm_off_its_surface_has_a_quarter_of_the_weight():
    assert match(6.08, 6.0).support / match(6.0, 6.0).support == pytest.approx(0.25, abs=0.03)


def test_in_a_crowd_surfaces_of_uncertain_direction_count_for_less():
    laser = ring(360, std=0.02)
    variance = surfaces_of(np.full(360, 2.0), laser)[180, 6]
    calm, crowded = (match(2.0, 2.0, caution=each, laser=laser).support for each in (0.0, 1.0))
    assert crowded / calm == pytest.approx((1 + variance / 0.03) ** -2, rel=0.05)


def test_in_a_crowd_each_moved_point_casts_doubt_on_some_that_match():
    people = np.tile(np.repeat([2.0, 1.5], [160, 20]), 2)
    calm, crowded = (match(2.0, people, caution=each) for each in (0.0, 1.0))
    moved = 66 * (1 - calm.overlap)
    each_point = 24 / calm.support / (0.012**2 + 0.001**2)
    weakest = [np.linalg.eigvalsh(np.linalg.inv(each.cov)[:2, :2])[0] for each in (calm, crowded)]
    assert (weakest[0] - weakest[1]) / each_point == pytest.approx(0.3 * moved, rel=0.02)


@pytest.mark.parametrize(("travel", "slipped"), [(0.09, False), (0.1, True)])
def test_wheels_that_are_4_7_standard_deviations_off_have_slipped(travel, slipped):
    later = ranges(LASER, SQUARE, (travel, 0, 0))
    result = match(ranges(LASER, SQUARE), later, stds=(0.02, 0.02, 0.0))
    assert result.slipped == slipped and result.step[0] == pytest.approx(travel, abs=0.005)


@pytest.mark.parametrize(
    ("seen", "wheels", "unseen", "std"),
    [
        (ranges(LASER, box(-99, 99, -1, 1)), (0.0, 0.05, 0.0), 0, 0.25),
        (ranges(LASER, box(-1, 1, -99, 99)), (0.05, 0.0, 0.0), 1, 0.25),
        (0.5, (0.05, 0.0, 0.0), 2, 0.3),
    ],
    ids=["along a corridor", "sideways in a corridor", "turning in a round room"],
)
def test_after_a_slip_a_motion_that_the_scans_cannot_see_is_unknown(seen, wheels, unseen, std):
    result = match(seen, seen, wheels, stds=(0.001, 0.001, 0.0))
    assert result.slipped and result.cov[unseen, unseen] ** 0.5 == pytest.approx(std, rel=0.1)


@pytest.fixture
def attempts(monkeypatch):
    """Match with given overlaps in place of Gauss-Newton. Also returns where each try began."""
    run_as_python(monkeypatch)

    def run(overlaps, position_std=0.01, **options):
        starts = []

        def descend(
            reference, fan, points, state, precisions, scale, caution, unseen, posterior, _
        ):
            starts.append((*state.tolist(), scale))
            posterior[:] = position_std**2 * np.eye(4)
            return overlaps[min(len(starts), len(overlaps)) - 1], len(starts)

        monkeypatch.setattr(icp, "_descend", descend)
        return match(2.0, 2.0, **options), starts

    return run


def test_a_scan_that_never_fits_is_tried_from_every_first_guess(attempts):
    guesses = (1.0, 0.0, 0.0, 2.0, 0.0, 0.0, 3.0, 0.0, 0.0)
    _, starts = attempts([0.0], stds=(0.1, 0.1, 0.1), guesses=guesses)
    expected = [(0, 0, 0, 0, 0.08), (0, 0, 0, 0, 0.4)]
    expected += [(ahead, 0, 0, 0, 0.4) for ahead in (1, 2, 3)]
    expected += [(0, 0, turn, 0, 0.4) for turn in (0.25, -0.25, 0.55, -0.55)]
    expected += [(ahead, 0, 0, 0, 0.4) for ahead in (0.4, -0.4)]
    expected += [(0, 0, 0, sweep, 0.4) for sweep in (0.2, -0.2, 0.45, -0.45)]
    assert np.array(starts) == pytest.approx(np.array(expected))


@pytest.mark.parametrize(
    ("overlap", "position_std", "count"),
    [(0.86, 0.045, 1), (0.84, 0.045, 2), (0.86, 0.055, 4), (0.96, 0.055, 1), (0.74, 0.01, 11)],
)
def test_a_good_overlap_ends_the_tries_unless_the_position_is_loose(
    attempts, overlap, position_std, count
):
    assert len(attempts([overlap], position_std)[1]) == count


@pytest.mark.parametrize(("later", "kept"), [(0.59, 0.5), (0.61, 0.61)])
def test_another_first_guess_must_be_clearly_better(attempts, later, kept):
    assert attempts([0.5, 0.5, later])[0].overlap == kept


@pytest.mark.parametrize(
    ("slant", "wheels_std", "is_used"),
    [(0.03, 0.09, False), (0.06, 0.09, True), (0.03, 0.1, True)],
)
def test_the_turn_in_a_nearly_round_room_is_left_to_wheels_that_know_it(slant, wheels_std, is_used):
    # `slant` is the mean square of the wall's angle to a circle.
    waves = math.sqrt(2 * slant) / 3 * np.cos(3 * np.arange(360) * math.tau / 360)
    result = match(3 * (1 + waves), 3 * (1 + waves), stds=(10.0, wheels_std, 0.0))
    assert (result.cov[2, 2] < 0.05**2) == is_used
