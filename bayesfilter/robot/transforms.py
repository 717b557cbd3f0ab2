"""Rigid transforms in three dimensions."""

import math


def heading_of(x: float, y: float, z: float, w: float) -> float:
    """The direction on the floor of the +x axis turned by a quaternion of any length."""
    return math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
