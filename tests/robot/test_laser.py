import math

import numpy as np
import pytest
from scipy.ndimage import distance_transform_edt

from bayesfilter.robot import Laser, OccupancyMap, PoseGrid, field
from bayesfilter.robot.maps import distance_field
from robot.rooms import FLAT, draw, lidar

FLOOR = draw(FLAT)


def test_an_upside_down_mount():
    laser = Laser(FLOOR, math.pi / 2, 0.1, mount=(0.2, 0, 0), upside_down=True)
    assert laser([1.0]).endpoints((1, 2, math.pi / 2))[0] == pytest.approx([2, 2.2])


def test_a_reversed_scan_gives_the_same_belief():
    forward = Laser(FLOOR, -2.0, 0.02, beams=201)
    ranges = forward.ranges((2.0, 4.0, 0.3))
    prior = PoseGrid.uniform(FLOOR)
    one, other = (
        prior.innovate(forward(ranges)),
        prior.innovate(Laser(FLOOR, 2.0, -0.02)(ranges[::-1])),
    )
    assert one.states == pytest.approx(other.states)
    assert one.weights == pytest.approx(other.weights)
    assert one.log_evidence == pytest.approx(other.log_evidence)


def test_bad_ranges():
    laser = Laser(FLOOR, 0.0, math.pi / 6, range_min=0.1, range_max=10)
    scan = laser([np.nan, -np.inf, 0, 2, np.inf, 11])
    assert scan.points == pytest.approx(np.array([[0, 2]]))
    assert scan.no_returns == 1
    prior = PoseGrid.uniform(FLOOR)
    assert prior.innovate(laser(np.full(6, np.nan))) is prior


def test_zero_is_no_hit_even_with_no_minimum_range():
    assert len(Laser(FLOOR, 0.0, 0.1)([0, 0, 1]).points) == 1


@pytest.mark.parametrize(
    "bad",
    [{"std": -0.1}, {"std": math.inf}, {"range_max": -1}, {"mount": (0, 0)}, {"beams": 10**9}],
)
def test_bad_parameters_are_refused_by_name(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        Laser(FLOOR, 0.0, 0.1, **bad)


def test_degrees_are_noticed():
    with pytest.raises(ValueError, match="degrees"):
        Laser(FLOOR, 0.0, 1.0)(np.ones(180))


@pytest.mark.parametrize("origin", [(0, 0, 0), (3, -2, 2.5)])
def test_rays_agree_with_intersecting_every_wall_pixel(origin):
    rng = np.random.default_rng(0)
    floor = OccupancyMap(100 * (rng.random((70, 90)) < 0.004), 0.07, origin)
    laser, walls = lidar(floor, 400, range_max=5.0), np.argwhere(floor.walls)
    angles = 0.4 - origin[2] - math.pi + np.arange(400) * math.tau / 400
    directions = np.column_stack([np.sin(angles), np.cos(angles)])[:, None]
    for start in [(30.3, 41.2), (2.1, 80.7), (-15.0, 20.0)]:
        sides = np.sort([(walls + half - start) / directions for half in (-0.5, 0.5)], axis=0)
        enters, leaves = sides[0].max(axis=2) * 0.07, sides[1].min(axis=2) * 0.07
        expected = np.where((enters > 0) & (enters < np.minimum(leaves, 5)), enters, np.inf).min(1)
        assert np.isfinite(expected).sum() > 10
        assert laser.ranges((*floor.to_world(*start), 0.4)) == pytest.approx(expected, abs=1e-6)


def test_a_ray_along_the_edges_of_pixels():
    laser = Laser(FLOOR, -math.pi, math.pi / 2, beams=4)
    assert laser.ranges((2.25, 3.5, 0)) == pytest.approx([1.75, 3.0, 7.25, 2.0], abs=1e-6)


def test_discs_block_beams():
    laser = Laser(FLOOR, 0.0, math.pi, beams=2)
    assert laser.ranges((2, 3.5, 0), [[4, 3.5, 0.25]]) == pytest.approx([1.75, 1.5], abs=1e-6)


def test_the_share_of_hits_off_the_walls():
    laser, pose = lidar(FLOOR), np.array([[3.2, 1.5, 0.0]])
    ranges = laser.ranges(pose[0])
    assert laser(ranges).share_off_walls(pose[0]) < 0.1
    assert laser(0.5 * ranges).share_off_walls(pose[0]) > 0.8


def test_a_float32_range_at_the_maximum_is_no_return():
    for longest in (3.3, 3.7):  # float32 rounds one down and the other up
        scan = Laser(FLOOR, 0.0, 0.1, range_max=longest)(np.float32([longest, 3.29, longest]))
        assert (len(scan.points), scan.no_returns) == (1, 2)


def test_the_tiled_distance_transform_equals_the_whole_one(monkeypatch):
    monkeypatch.setattr(distance_field, "TILE", 37)
    walls = np.random.default_rng(0).random((150, 130)) < 0.001
    expected = distance_transform_edt(np.pad(~walls, 1))[1:-1, 1:-1] * 0.1
    assert field.clearance(OccupancyMap(100 * walls, 0.1)) == pytest.approx(expected.clip(max=2))
