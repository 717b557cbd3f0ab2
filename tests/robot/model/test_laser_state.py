"""What is learnt of one laser."""

import numpy as np
import pytest

from bayesfilter.robot.localization.laser_state import LaserState
from robot.model.parts import ring

SCAN = ring(4)(np.ones(4))


@pytest.mark.parametrize(
    ("moved", "stalled", "frozen"),
    [(0.17, False, [0, 0, 0]), (0.18, False, [1, 1, 1]), (0.0, True, [0, 0, 1])],
)
def test_a_repeated_scan_means_a_frozen_laser_unless_the_robot_stands(moved, stalled, frozen):
    laser = LaserState(0)
    for expected in frozen:
        assert laser.is_stale(SCAN, SCAN, (moved, 0, 0), stalled)
        assert laser.frozen == expected


@pytest.mark.parametrize(
    ("evidence", "is_reversed"),
    [([-0.24], False), ([-0.26], True), ([9, -1.2], False), ([9, -1.3], True)],
)
def test_the_order_of_the_beams_changes_on_clear_evidence(evidence, is_reversed):
    laser = LaserState(0)
    for each in evidence:
        laser.note_order(each)
    assert laser.beams_reversed == is_reversed
