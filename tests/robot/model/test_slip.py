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


@pytest.mark.parametrize(
    ("seen", "is_jump"),
    [
        pytest.param((0, 0, 0), False, id="the wheels spin"),
        pytest.param((-0.4, 0, 0), False, id="the wheels mistake their direction"),
        pytest.param((0.4, 0.44, 0), False, id="a skid"),
        pytest.param((0.4, 0.46, 0), True, id="a leap sideways"),
        pytest.param((0.4, 0, 0.8), True, id="a swing round"),
    ],
)
def test_a_step_that_no_slip_explains_is_a_jump(seen, is_jump):
    assert Slip().is_jump(seen, reckoned=(0.4, 0, 0)) == is_jump


def test_keeping_the_last_speed_while_the_wheels_stall_is_no_jump():
    slip = Slip()
    assert slip.is_jump((1, 0, 0), reckoned=(0, 0, 0))
    slip.note_step((0.5, 0, 0))
    slip.scans = 2
    assert not slip.is_jump((1, 0, 0), reckoned=(0, 0, 0))
