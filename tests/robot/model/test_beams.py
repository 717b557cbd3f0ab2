"""From ranges to points."""

import numpy as np
import pytest

from bayesfilter._kernels.robot.beams import NO_SWEEP, beam_ends, spread_beams
from robot.model.parts import ring


def ends_of(ranges):
    scan = ring(len(ranges))(ranges)
    return beam_ends(scan.ranges, scan.directions, scan.laser.optics, NO_SWEEP)


def test_a_beam_that_hit_nothing_gives_a_point_1_m_along_it():
    expected = [(-2, 0, 2), (0, -1, -1), (1, 0, 0), (0, 1, -1)]
    assert ends_of([2.0, np.inf, np.nan, 20.0]) == pytest.approx(np.array(expected))


def test_a_beams_chance_of_being_used_grows_with_its_range_up_to_4_m():
    ranges = np.repeat([1.0, 4.0, 8.0], 300)
    chosen = spread_beams(ends_of(ranges), 90, 0.0)
    assert np.unique(ranges[chosen], return_counts=True)[1] == pytest.approx([10, 40, 40], abs=1)
