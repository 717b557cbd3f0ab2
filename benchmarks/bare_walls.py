"""The localizer beside walls that cannot show some motion: python benchmarks/bare_walls.py [SEED]

A robot that is given its first pose drives 20 m, with wheels as noisy as the default model and a
laser of 6 m that sees all round. Each row is of 32 drives. A pose is wrong beyond 0.5 m.
"""

import math
import sys

import numpy as np

import bayesfilter as bf
from bayesfilter.robot import Laser, Localizer, OccupancyMap, Odometry, Status
from bayesfilter.robot.poses import compose, relative

STEP, STEPS, DRIVES = 0.05, 400, 32
Y, X = (np.mgrid[:800, :800] + 0.5) / 20 - 20
RADIUS = np.hypot(X, Y)


def corridor(degrees, post_radius=0.0):
    """Its walls, the first pose, and the turn that keeps the robot to the middle."""
    axis = (0.0, 0.0, math.radians(degrees))

    def steer(pose):
        _, left, heading = relative(axis, pose)
        return -0.05 * left - 0.2 * heading

    along = X * math.cos(axis[2]) + Y * math.sin(axis[2])
    across = Y * math.cos(axis[2]) - X * math.sin(axis[2])
    posts = np.hypot(along % 3 - 1.5, across - 1.1) < post_radius
    return (abs(across) > 1.1) | posts, compose(axis, (-10, 0, 0)), steer


def circling(walls, radius):
    """The same, for a robot that circles the origin."""

    def steer(pose):
        outward = math.cos(pose[2] - math.atan2(pose[1], pose[0]))
        return STEP / radius + 0.05 * (math.hypot(*pose[:2]) - radius) + 0.2 * outward

    return walls, (0.0, -radius, 0.0), steer


def drive(floor, pose, steer, rng):
    """Whether each step is localized, whether it is wrong, and its NEES."""
    laser = Laser(floor, -math.pi, math.tau / 360, range_max=6, beams=360)
    localizer, wheels = Localizer(floor, pose), (0.0, 0.0, 0.0)
    for _ in range(STEPS):
        move = Odometry()((STEP, 0, steer(pose)))
        wheels = compose(wheels, move.step)
        pose = tuple(move.sample(np.array([pose]), rng)[0])
        estimate = localizer.update(wheels, laser(laser.sample(np.array([pose]), rng)[0]))
        nees = bf.nees(bf.Gaussian(estimate.pose, estimate.cov, angles=[2]), pose)
        yield (
            estimate.status is Status.LOCALIZED,
            math.dist(estimate.pose[:2], pose[:2]) > 0.5,
            nees,
        )


def main(seed):
    places = {f"a corridor at {degrees} degrees": corridor(degrees) for degrees in (0, 21, 38)}
    places["the last, with a post every 3 m that stands out by 12 cm"] = corridor(38, 0.12)
    places["a round room, 7 m across"] = circling(RADIUS > 3.5, 1.5)
    places["the same with a pillar"] = circling((RADIUS > 3.5) | (np.hypot(X - 2.7, Y) < 0.2), 1.5)
    ring, posts = abs(RADIUS - 6) > 1, np.hypot(abs(X) - 4.95, abs(Y) - 4.95) < 0.3
    places["a ring corridor, 14 m across"] = circling(ring, 6.0)
    places["the same with four posts"] = circling(ring | posts, 6.0)
    print('| place | steps "localized" | of those, wrong | mean NEES |\n|---|--:|--:|--:|')
    for name, (walls, start, steer) in places.items():
        floor, rng = OccupancyMap(100 * walls, 0.05, (-20, -20, 0)), np.random.default_rng(seed)
        steps = [step for _ in range(DRIVES) for step in drive(floor, start, steer, rng)]
        localized, wrong, nees = np.array(steps).T
        counts = f"{localized.sum():,.0f} | {localized @ wrong:,.0f}"
        print(f"| {name} | {counts} | {nees.mean():,.1f} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1)
