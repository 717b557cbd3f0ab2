"""Driving along an arc. One is packed as (4, 3): a root of its noise, and then its step."""

import math

import numpy as np

from bayesfilter._kernels.angles import wrap
from bayesfilter._kernels.compiling import helper, kernel
from bayesfilter._kernels.factors import triangulate
from bayesfilter._kernels.primitives import min
from bayesfilter.protocols import Array


@helper(fastmath=False)
def _chord(speed: float, turn_rate: float, time: float) -> tuple[float, float]:
    half = 0.5 * turn_rate * time
    length = speed * time * (math.sin(half) / half if half != 0.0 else 1.0)
    return length * math.cos(half), length * math.sin(half)


@kernel()
def pack_arc(speed: float, rate: float, dt: float, ahead: float, slip: float, turn: float) -> Array:
    """Integrate the noise along the arc, by 3-point Gauss-Legendre on each half radian of it."""
    end_x, end_y = _chord(speed, rate, dt)
    pieces = 1 + int(min(2 * abs(rate * dt), 10_000))
    root = np.zeros((3, 6))
    for piece in range(pieces):
        for node in range(-1, 2):
            time = (piece + 0.5 + node * math.sqrt(0.15)) * dt / pieces
            share = math.sqrt((8 - 3 * abs(node)) / 18 * dt / pieces)
            x, y = _chord(speed, rate, time)
            cos, sin = share * math.cos(rate * time), share * math.sin(rate * time)
            root[0, 3], root[1, 3] = ahead * cos, ahead * sin
            root[0, 4], root[1, 4] = -slip * sin, slip * cos
            # An error in the heading swings the rest of the arc about this point.
            root[2, 5] = turn * share
            root[0, 5], root[1, 5] = (y - end_y) * root[2, 5], (end_x - x) * root[2, 5]
            root[2, 3] = root[2, 4] = 0.0
            triangulate(root)
    packed = np.empty((4, 3))
    for i in range(3):
        for j in range(3):
            packed[i, j] = root[i, j] if j <= i else 0.0
    packed[3, 0], packed[3, 1], packed[3, 2] = end_x, end_y, rate * dt
    return packed


@kernel(_nrt=False)
def drive(poses: Array, steps: Array) -> None:
    """Move `poses` in place, by one step for all or by a step each."""
    for i in range(len(poses)):
        j = min(i, len(steps) - 1)
        ahead, left, turn = steps[j, 0], steps[j, 1], steps[j, 2]
        cos, sin = math.cos(poses[i, 2]), math.sin(poses[i, 2])
        heading = poses[i, 2] + turn
        poses[i, 0] += cos * ahead - sin * left
        poses[i, 1] += sin * ahead + cos * left
        poses[i, 2] = wrap(heading)


@kernel(_nrt=False)
def linearize_arc(heading: float, packed: Array, jacobian: Array, root: Array) -> None:
    """Fill in the Jacobian (3, 3), and the noise root (3, 3) in the world's frame."""
    cos, sin = math.cos(heading), math.sin(heading)
    for j in range(3):
        for i in range(3):
            jacobian[i, j] = i == j
        root[0, j] = cos * packed[0, j] - sin * packed[1, j]
        root[1, j] = sin * packed[0, j] + cos * packed[1, j]
        root[2, j] = packed[2, j]
    jacobian[0, 2] = -sin * packed[3, 0] - cos * packed[3, 1]
    jacobian[1, 2] = cos * packed[3, 0] - sin * packed[3, 1]
