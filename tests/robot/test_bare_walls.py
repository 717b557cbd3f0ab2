"""Walls that cannot show some motion: a bare corridor at any angle, and a round room."""

import math

import numpy as np
import pytest

import bayesfilter as bf
from bayesfilter.robot import Laser, Localizer, OccupancyMap, Odometry
from bayesfilter.robot.poses import compose, relative


def floor_where(is_wall, size):
    """A square floor about the origin."""
    y, x = (np.mgrid[: size * 20, : size * 20] + 0.5) / 20 - size / 2
    return OccupancyMap(100 * is_wall(x, y), 0.05, (-size / 2, -size / 2, 0))


def drive(floor, start, steer, seed):
    """The last estimate and true pose after 10 m, with wheels as noisy as the default model."""
    rng, laser = (
        np.random.default_rng(seed),
        Laser(floor, -math.pi, math.tau / 360, 0, 6, beams=360),
    )
    localizer, wheels, pose = Localizer(floor, start), (0.0, 0.0, 0.0), start
    for _ in range(200):
        move = Odometry()((0.05, 0, steer(pose)))
        wheels = compose(wheels, move.step)
        pose = tuple(move.sample(np.array([pose]), rng)[0])
        estimate = localizer.update(wheels, laser(laser.sample(np.array([pose]), rng)[0]))
    return estimate, pose


@pytest.mark.parametrize("degrees", [0, 16, 34, 45, 62])
def test_a_bare_corridor_at_any_angle_to_the_map_leaves_the_wheels_error_along_it(degrees):
    axis = (0.0, 0.0, math.radians(degrees))
    along = np.array([math.cos(axis[2]), math.sin(axis[2])])
    floor = floor_where(lambda x, y: abs(y * along[0] - x * along[1]) > 1, 26)

    def steer(pose):
        _, left, heading = relative(axis, pose)
        return -0.05 * left - 0.2 * heading

    by_wheels = 200 * Odometry().std((0.05, 0, 0))[0] ** 2
    for seed in range(2):
        estimate, pose = drive(floor, compose(axis, (-5, 0, 0)), steer, seed)
        variance = along @ estimate.cov[:2, :2] @ along
        ahead, left, _ = relative(pose, estimate.pose)
        assert variance > by_wheels / 2
        assert ahead**2 < 9 * variance
        assert abs(left) < 0.05


def circling(radius):
    def steer(pose):
        outward = math.cos(pose[2] - math.atan2(pose[1], pose[0]))
        return 0.05 / radius + 0.05 * (math.hypot(*pose[:2]) - radius) + 0.2 * outward

    return steer


def test_a_round_room_leaves_the_turn_about_its_middle_uncertain():
    floor, steer = floor_where(lambda x, y: np.hypot(x, y) > 3.5, 8), circling(1.5)
    errors = []
    for seed in range(8):
        estimate, pose = drive(floor, (0.0, -1.5, 0.0), steer, seed)
        heading = bf.Gaussian([estimate.pose[2]], estimate.cov[2, 2], angles=[0])
        errors.append(bf.nees(heading, [pose[2]]))
        assert math.hypot(*estimate.pose[:2]) == pytest.approx(math.hypot(*pose[:2]), abs=0.05)
    assert sum(errors) < 26.1  # 99.9% of a chi-square with eight degrees of freedom


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("radius", "half_width"), [(1.5, 2), (6, 1)], ids=["room", "ring"])
def test_ten_metres_beside_round_walls_leave_the_position_uncertain(radius, half_width, seed):
    floor = floor_where(lambda x, y: abs(np.hypot(x, y) - radius) > half_width, 16)
    estimate, _ = drive(floor, (0.0, -radius, 0.0), circling(radius), seed)
    assert math.sqrt(estimate.cov[0, 0] + estimate.cov[1, 1]) > 0.15
