"""How far the wheels are trusted, and what stands in for them in a stall."""

import math

import pytest

from bayesfilter.robot import Odometry
from bayesfilter.robot.localization.laser_state import Match
from bayesfilter.robot.localization.slip import Slip

SLIP = Match((0.1, 0, 0), None, None, 1.0, 50.0, slip=0.1)


@pytest.mark.parametrize(("reported", "stalled"), [(0.0019, True), (0.0021, False)])
def test_a_slip_is_a_stall_if_the_wheels_stand_still(reported, stalled):
    slip = Slip()
    slip.note_match(SLIP, (reported, 0, 0))
    assert slip.stalled == stalled


def test_a_stall_is_bridged_at_a_little_under_the_last_speed_until_the_wheels_roll():
    slip = Slip()
    slip.note_step((0.1, 0, 0.02))
    slip.note_match(SLIP, (0, 0, 0))
    assert slip.bridge((0, 0, 0)) == pytest.approx((0.097, 0, 0.0194))
    assert slip.bridge((0.06, 0, 0)) == (0, 0, 0) and not slip.stalled


@pytest.mark.parametrize(("slips", "grip"), [(0, 1), (5, 0.503), (11, 0)])
def test_about_ten_slips_use_up_the_wheels_benefit_of_the_doubt(slips, grip):
    slip = Slip()
    for _ in range(slips):
        slip.note_match(SLIP, (0.2, 0, 0))
    assert slip.grip == pytest.approx(grip, abs=1e-3)


def test_a_full_turn_on_the_spot_moves_even_perfect_wheels_by_4_cm():
    position, _ = Slip().stds((0, 0, math.tau), Odometry(0, 0))
    assert position == pytest.approx(0.0434, abs=1e-4)
