"""Planar poses (x, y, heading), in metres and radians."""

import math
from typing import Any

from bayesfilter._checks import arguments
from bayesfilter._math.angles import wrap
from bayesfilter.protocols import Pose as Pose

STILL: Pose = (0.0, 0.0, 0.0)


def as_pose(name: str, value: Any) -> Pose:
    """A user's three finite numbers."""
    if type(value) is tuple and len(value) == 3:  # spares a control loop the cost of an array
        x, y, heading = value
        if type(x) is type(y) is type(heading) is float and math.isfinite(x + y + heading):
            return x, y, heading
    x, y, heading = arguments.vector(name, value, 3).tolist()
    return x, y, heading


def compose(base: Pose, step: Pose) -> Pose:
    """Where `step`, given in the frame of `base`, ends."""
    x, y, heading = base
    ahead, left, turn = step
    cos, sin = math.cos(heading), math.sin(heading)
    heading += turn
    if not -3.14 < heading < 3.14:  # the call would take most of this function's time
        heading = wrap(heading)
    return x + cos * ahead - sin * left, y + sin * ahead + cos * left, heading


def relative(base: Pose, pose: Pose) -> Pose:
    """`pose` in the frame of `base`: the inverse of `compose`."""
    dx, dy = pose[0] - base[0], pose[1] - base[1]
    cos, sin = math.cos(base[2]), math.sin(base[2])
    turn = pose[2] - base[2]
    return cos * dx + sin * dy, cos * dy - sin * dx, turn if -3.14 < turn < 3.14 else wrap(turn)


def scaled(step: Pose, factor: float) -> Pose:
    """A short step, made `factor` times as long."""
    return factor * step[0], factor * step[1], factor * step[2]
