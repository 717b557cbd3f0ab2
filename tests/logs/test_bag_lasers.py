"""Lasers that move, have several echoes or see in three dimensions, in a room that is a box."""

import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from bayesfilter.errors import BadFile
from bayesfilter.robot import read_log
from logs.writers import Recording

# Opposite corners of the room, in the frame of the robot's base.
ROOM = np.array([(-3, -2, 0), (5, 4, 2.5)])


@pytest.fixture
def bag(tmp_path):
    bag = Recording(tmp_path, "bag")
    for stamp in (10, 11):
        bag.tf(stamp, "odom", "base_link", (stamp - 10, 0, 0))
    return bag


def read(bag, **options):
    return list(read_log(bag.save(), warn=pytest.fail, **options))


def cast(origin, rays):
    return ((ROOM[:, None] - origin) / (rays + 1e-12)).max(axis=0).min(axis=1)


def rays(bearings, elevations=(0,)):
    bearing, elevation = (grid.ravel() for grid in np.meshgrid(bearings, np.radians(elevations)))
    level = np.cos(elevation)
    return np.column_stack([level * np.cos(bearing), level * np.sin(bearing), np.sin(elevation)])


def hits_on_walls(scan):
    """How many beams hit something. Each must end within 3 cm of a wall."""
    start, step, _, _, (x, y, yaw), upside_down, _ = scan.geometry
    angles = yaw + (start + step * np.arange(len(scan.ranges))) * (-1 if upside_down else 1)
    ends = (scan.ranges[:, None] * rays(angles)[:, :2] + (x, y))[np.isfinite(scan.ranges)]
    assert np.abs(ends[:, None] - ROOM[:, :2]).min(axis=(1, 2)).max() < 0.03
    return len(ends)


@pytest.mark.parametrize("motion", ["pitch", "roll", "yaw"])
def test_a_laser_that_moves_on_the_base_is_followed(bag, motion):
    bag.static("base_link", "mast", (0.25, 0, 0), z=0.3)
    bag.static("head", "laser", (0.1, 0, 0))
    beams = rays(-2 + np.arange(400) / 100)
    for step in range(21):
        turn = {"yaw": 0, "pitch": 0, "roll": 0, motion: step / 20 - 0.5}
        rotation = Rotation.from_euler("ZYX", list(turn.values()))
        if step % 2:
            origin = rotation.apply([0.1, 0, 0]) + np.array([0.25, 0, 0.3])
            bag.scan(10 + step / 20, cast(origin, rotation.apply(beams)), start=-2, step=0.01)
        else:
            bag.tf(10 + step / 20, "mast", "head", (0, 0, turn.pop("yaw")), **turn)
    scans = read(bag)
    assert [scan.odometry[0] for scan in scans] == pytest.approx(np.arange(1, 20, 2) / 20)
    counts = [hits_on_walls(scan) for scan in scans]
    assert min(counts) > 20 and max(counts) > 300
    assert len({scan.geometry for scan in scans}) == 1


@pytest.mark.parametrize(
    ("kind", "rows", "pitch", "roll"),
    [("<f4", 1, 0, 0), (">f8", 16, 0.2, 0), ("<f4", 16, 0, math.pi)],
)
def test_a_cloud_gives_a_level_slice(bag, kind, rows, pitch, roll):
    bag.static("base_link", "laser", (0.25, 0.1, 1.0), z=0.3, pitch=pitch, roll=roll)
    beams = rays(np.radians(np.arange(0, 360, 0.2)), range(-15, 16, 2))
    turned = Rotation.from_euler("ZYX", [1.0, pitch, roll]).apply(beams)
    points = beams * cast((0.25, 0.1, 0.3), turned)[:, None]
    points[::7] = [[np.nan, np.inf, 0]]
    points[1::97] = 0
    bag.cloud(10.5, points, kind=kind, rows=rows)
    bag.cloud(10.75, [])
    scan, empty = read(bag)
    assert scan.odometry == (0.5, 0, 0) and hits_on_walls(scan) == 720
    assert np.isnan(empty.ranges).all()


def test_the_floor_in_a_cloud_in_the_bases_own_frame_is_not_taken_for_a_wall(bag):
    beams = rays(np.radians(np.arange(0, 360, 0.2)), range(-15, 16, 2))
    origin = np.array([0, 0, 0.3])
    bag.cloud(10.5, origin + beams * cast(origin, beams)[:, None], frame="base_link")
    assert hits_on_walls(read(bag)[0]) == 720


def test_clouds_with_nothing_level_are_refused(bag):
    bag.static("base_link", "laser")
    bag.cloud(10.5, [(1, 0, 2)])
    with pytest.raises(BadFile, match="no cloud on /points has a point level with its frame"):
        read(bag)


def test_the_last_valid_echo_is_taken(bag):
    bag.static("base_link", "laser")
    bag.echoes(10.5, [[1], [0.5, 3], [2, 60], [], [math.inf]])
    (scan,) = read(bag)
    assert np.array_equal(scan.ranges, [1, 3, 2, math.nan, math.inf], equal_nan=True)
    assert scan.geometry[:4] == (-1, 0.5, 0.125, 10)


@pytest.mark.parametrize(("topic", "beams"), [((), 3), ("/echoes", 1), ("/points", 720)])
def test_a_planar_scan_is_preferred(bag, topic, beams):
    bag.static("base_link", "laser")
    bag.cloud(10.5, [(1, 0, 0)])
    bag.echoes(10.5, [[1]])
    bag.scan(10.5)
    assert [len(scan.ranges) for scan in read(bag, scan_topics=topic)] == [beams]
