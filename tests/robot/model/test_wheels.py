"""What is learnt of the odometry's signs."""

import pytest

from bayesfilter.robot.localization.wheels import Wheels


def test_reversed_signs_are_learnt_in_three_steps_and_not_from_one_slip():
    reported, wheels, steps = (0.4, 0.1, 0.3), Wheels(), []
    wheels.pose = (0.0, 0.0, 0.0)
    for _ in range(3):
        wheels.learn_signs(reported, (-0.4, 0.1, -0.3))
        steps.append(wheels.since(reported))
    assert steps == [reported, reported, (-0.4, 0.1, -0.3)] and not wheels.has_advanced


@pytest.mark.parametrize(("seen", "believed"), [(0.21, 0.4), (0.19, -0.4)])
def test_a_reversal_ends_with_the_first_step_that_the_scans_confirm(seen, believed):
    wheels = Wheels()
    wheels.pose = (0.0, 0.0, 0.0)
    for _ in range(10):
        wheels.learn_signs((0.4, 0, 0), (-0.4, 0, 0))
    wheels.learn_signs((0.4, 0, 0), (seen, 0, 0))
    assert wheels.since((0.4, 0.0, 0.0)) == (believed, 0, 0)


@pytest.mark.parametrize("reported", [(0.09, 0, 0.09), (2.5, 0, 0.3)])
def test_small_steps_and_jumps_teach_no_signs(reported):
    wheels = Wheels()
    wheels.learn_signs(reported, (-0.4, 0, -0.4))
    assert wheels.travel_sign == wheels.turn_sign == 1


@pytest.mark.parametrize("reported", [(0.11, 0, 0.11), (2.3, 0, 0.3)])
def test_any_other_step_moves_the_agreement_a_quarter_of_the_way(reported):
    wheels = Wheels()
    wheels.learn_signs(reported, (-3, 0, -3))
    assert wheels.travel_sign == wheels.turn_sign == 0.5


@pytest.mark.parametrize(("agreement", "has_advanced"), [(0.91, True), (0.89, False)])
def test_only_steady_wheels_prove_that_the_laser_faces_forward(agreement, has_advanced):
    wheels = Wheels()
    wheels.travel_sign = agreement
    wheels.learn_signs((0.4, 0, 0), (0.4, 0, 0))
    assert wheels.has_advanced == has_advanced


@pytest.mark.parametrize(("reported", "believed"), [(9e3, 9e3), (11e3, 0)])
def test_an_absurd_step_is_none(reported, believed):
    wheels = Wheels()
    wheels.pose = (0.0, 0.0, 0.0)
    assert wheels.since((reported, 0.0, 0.0)) == (believed, 0, 0)
