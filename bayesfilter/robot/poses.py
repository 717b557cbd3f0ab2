"""Planar poses (x, y, heading), in metres and radians."""

import math

from bayesfilter.angles import wrap

Pose = tuple[float, float, float]


def compose(base: Pose, step: Pose) -> Pose:
    """Where `step`, given in the frame of `base`, ends."""
    x, y, heading = base
    ahead, left, turn = step
    cos, sin = math.cos(heading), math.sin(heading)
    return x + cos * ahead - sin * left, y + sin * ahead + cos * left, wrap(heading + turn)


def relative(base: Pose, pose: Pose) -> Pose:
    """`pose` in the frame of `base`: the inverse of `compose`."""
    dx, dy = pose[0] - base[0], pose[1] - base[1]
    cos, sin = math.cos(base[2]), math.sin(base[2])
    return cos * dx + sin * dy, cos * dy - sin * dx, wrap(pose[2] - base[2])
