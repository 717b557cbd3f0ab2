"""Which parts of a scan are new evidence."""

import numpy as np
import pytest

from bayesfilter._kernels.robot.probes import CONTEXT, EMPTY, HIT, ROBOT
from bayesfilter.robot.localization.laser_state import LaserState


def probes(laser, points, kind=HIT, at=(0.0, 0.0), reach=20.0):
    """The new probes of one kind, among beams that end at `points` in the robot's frame."""
    points = np.array(points, float).reshape(-1, 2)
    lengths = np.hypot(*points.T) if kind == HIT else np.full(len(points), -1.0)
    ends = np.column_stack([points, lengths])
    found = laser.new_probes(ends, (0.0, 0.0, 0.0, 0.01, reach), (*at, 0.0), None)
    return found[(found[:, 2] == kind) & (found[:, 3] != CONTEXT), :2]


def wall(start, end, ahead=3.2):
    along = np.arange(start, end, 0.011)
    return np.column_stack([np.full(len(along), ahead), along])


def test_probes_are_40_cm_apart():
    assert np.diff(probes(LaserState(0), wall(-5, 5))[:, 1]).min() == pytest.approx(0.4, abs=0.011)


def test_each_half_metre_of_a_wall_is_counted_once():
    laser = LaserState(0)
    assert sum(len(probes(laser, wall(start, 5))) for start in (-5, -4.85, -4.7)) == 20


@pytest.mark.parametrize(("distance", "again"), [(7.9, 0), (8.1, 1)])
def test_what_was_glimpsed_from_afar_counts_again_from_nearer(distance, again):
    laser = LaserState(0)
    assert len(probes(laser, (distance, 0.2))) == 1
    assert len(probes(laser, (distance - 2, 0.2), at=(2.0, 0.0))) == again


@pytest.mark.parametrize(("distance", "count"), [(19.9, 1), (20.1, 0)])
def test_a_very_far_hit_is_no_probe(distance, count):
    assert len(probes(LaserState(0), (distance, 0))) == count


def test_a_scan_gives_at_most_128_probes_with_the_robots_own():
    scattered = np.mgrid[-9:10, -9:10].reshape(2, -1).T + 0.2
    assert len(probes(LaserState(0), scattered)) == 127


@pytest.mark.parametrize(("reach", "expected"), [(4.0, [3.4]), (9.9, [6.0]), (10.1, [])])
def test_only_a_short_lasers_empty_beams_show_open_space(reach, expected):
    assert probes(LaserState(0), (1, 0), EMPTY, reach=reach)[:, 0].tolist() == expected


def test_about_4096_squares_are_remembered():
    laser = LaserState(0)
    spots = np.random.default_rng(0).uniform(-1e4, 1e4, (4096, 2)).tolist()
    for spot in spots:
        probes(laser, (), ROBOT, spot)
    # Each square takes a slot at random, so one is left alone by n others with exp(-n / slots).
    forgotten = [len(probes(laser, (), ROBOT, spot)) for spot in spots[:400]]
    assert np.mean(forgotten) == pytest.approx(1 - np.exp(-1), abs=0.08)
