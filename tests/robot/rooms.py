"""Small buildings, and a robot that drives through them."""

import math
from itertools import pairwise

import numpy as np

from bayesfilter.robot import Laser, OccupancyMap
from bayesfilter.robot.poses import compose, relative

FLAT = """
####################
#......#...........#
#......#....##.....#
#......#....##.....#
#..................#
#..................#
####..######..######
#........#.........#
#........#......#..#
#..#.....#.........#
#........#.........#
####################
"""

# Rooms around x = 2 and x = 8, each with the same pillar.
TWINS = """
####################
#......######......#
#.#....######.#....#
#......######......#
#....########....###
#...#########...####
####################
"""


def draw(text, tile=0.5, resolution=0.05, origin=(0, 0, 0)):
    rows = np.array([[mark == "#" for mark in line] for line in text.split()[::-1]])
    pixels = [(np.arange(round(n * tile / resolution)) + 0.5) * resolution for n in rows.shape]
    walls = rows[np.ix_(*[(centres / tile).astype(int) for centres in pixels])]
    return OccupancyMap(100 * walls, resolution, origin)


def lidar(floor, beams=180, **options):
    return Laser(floor, -math.pi, math.tau / beams, beams=beams, std=0.02, **options)


def path(*corners, step=0.05):
    """Poses that turn on the spot at each corner and drive straight between them."""
    poses, heading = [], None
    for a, b in pairwise(corners):
        course = math.atan2(b[1] - a[1], b[0] - a[0])
        turn = 0 if heading is None else math.remainder(course - heading, math.tau)
        poses += [(*a, heading + t) for t in np.linspace(0, turn, int(abs(turn) / step))]
        poses += [(x, y, course) for x, y in np.linspace(a, b, int(math.dist(a, b) / step))]
        heading = course
    return [tuple(map(float, pose)) for pose in poses]


TOUR = path((1.5, 4.8), (1.8, 3.5), (8.5, 3.5), (8.5, 4.8), (8.0, 3.5), (6.5, 3.5), (6.5, 1.2))


def odometry_along(poses, distort=lambda k, step: step, seed=0):
    """Odometry poses in a frame of their own, with a little noise."""
    rng, result = np.random.default_rng(seed), [(100.0, -50.0, 1.0)]
    for k, (a, b) in enumerate(pairwise(poses)):
        step = np.array(distort(k, relative(a, b))) * rng.normal(1, 0.05, 3)
        result.append(compose(result[-1], tuple(step.tolist())))
    return result


def follow(localizer, laser, poses, odometry=None, blocked=lambda k, ranges: ranges):
    """The estimates of a drive."""
    rng = np.random.default_rng(1)
    odometry = odometry or odometry_along(poses)
    return [
        localizer.update(at, laser(blocked(k, laser.sample(np.array([pose]), rng)[0])))
        for k, (pose, at) in enumerate(zip(poses, odometry, strict=True))
    ]


def errors(estimates, poses):
    """Metres and radians."""
    off = np.array([relative(pose, e.pose) for e, pose in zip(estimates, poses, strict=True)])
    return np.hypot(off[:, 0], off[:, 1]), np.abs(off[:, 2])
