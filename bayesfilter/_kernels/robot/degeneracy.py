"""Motions that a scan cannot see: along a bare corridor, or about the middle of a round room.

A wall that is curved, or oblique to the map's axes, is a staircase of pixels. Its steps seem to fix
such a motion, and drag the pose about. The scan's own outline has no steps, so it decides.

A motion here is a direction (x, y, heading): a travel of one metre, a turn of one radian with the
travel that goes with it, or `NO_MOTION`.
"""

import math

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import REORDER, helper
from bayesfilter._kernels.primitives import local_zeros, max, no_unrolling
from bayesfilter._kernels.robot.algebra import widest
from bayesfilter.protocols import Array, Pose

NO_MOTION = (0.0, 0.0, 0.0)
# A point with less weight than this in the match is on none of the map's walls.
ON_WALL = 0.05
# A wall's direction is taken between points about this far to each side, in metres.
BASELINE = 0.25
# The point between them is on a corner if it is off their line by this share of its length.
STRAIGHT = 0.25
# A motion is unseen if the points move across their walls by less than this share of their
# travel, in the mean of the squares. A noise of 3 cm alone gives about 0.006.
UNSEEN = 0.02


@helper(fastmath=REORDER)
def unseen_motion(scan: Array, weights: NDArray[np.float32]) -> Pose:
    """The motion, in the robot's frame, that leaves a scan's points (N, 2) on their walls.

    `weights` are those that a match to the map gives the points.
    """
    no_unrolling()
    points, count = local_zeros((len(weights), 2)), 0
    for b in range(len(weights)):
        points[count, 0], points[count, 1] = scan[b, 0], scan[b, 1]
        count += weights[b] > ON_WALL

    information = local_zeros((3, 3))
    sum_x = sum_y = squares = 0.0
    left = right = 0
    for b in range(count):
        x, y = points[b, 0], points[b, 1]
        while left + 1 < b and _is_apart(points, left + 1, b):
            left += 1
        right = max(right, b)
        while right + 1 < count and not _is_apart(points, right, b):
            right += 1
        nx, ny = points[left, 1] - points[right, 1], points[right, 0] - points[left, 0]
        length_squared = nx * nx + ny * ny
        bulge = nx * (x - points[left, 0]) + ny * (y - points[left, 1])
        if abs(bulge) < STRAIGHT * length_squared:
            _add(information, x, y, nx, ny, 1 / length_squared)
        else:
            # A corner holds a point in every direction.
            _add(information, x, y, 1.0, 0.0, 0.5)
            _add(information, x, y, 0.0, 1.0, 0.5)
        sum_x += x
        sum_y += y
        squares += x * x + y * y

    total = information[0, 0] + information[1, 1]
    if total - widest(information) < UNSEEN * total:
        across = math.atan2(2 * information[0, 1], information[0, 0] - information[1, 1]) / 2
        return -math.sin(across), math.cos(across), 0.0
    return unseen_turn(information, (total, sum_x, sum_y, squares), UNSEEN)


@helper(fastmath=REORDER, forceinline=True)
def _is_apart(points: Array, a: int, b: int) -> bool:
    dx, dy = points[a, 0] - points[b, 0], points[a, 1] - points[b, 1]
    return bool(dx * dx + dy * dy > BASELINE**2)


@helper(fastmath=REORDER, forceinline=True)
def _add(information: Array, x: float, y: float, nx: float, ny: float, weight: float) -> None:
    """Add a point's information along (nx, ny) to the upper triangle."""
    lever = ny * x - nx * y
    information[0, 0] += weight * nx * nx
    information[0, 1] += weight * nx * ny
    information[0, 2] += weight * nx * lever
    information[1, 1] += weight * ny * ny
    information[1, 2] += weight * ny * lever
    information[2, 2] += weight * lever * lever


@helper(fastmath=False)
def unseen_turn(
    information: Array, moments: tuple[float, float, float, float], share: float
) -> Pose:
    """The turn, if any, whose information is under this `share` of its points' squared travel.

    `moments` sums the points' weights times 1, x, y and x² + y², relative to the pose.
    """
    # The travel (x, y) that best makes up for the turn. A corridor needs the ridge.
    ridge = 1e-3 * (information[0, 0] + information[1, 1])
    xx, xy, yy = information[0, 0] + ridge, information[0, 1], information[1, 1] + ridge
    determinant = max(xx * yy - xy * xy, 1e-24)
    x = (xy * information[1, 2] - yy * information[0, 2]) / determinant
    y = (xy * information[0, 2] - xx * information[1, 2]) / determinant
    total, sum_x, sum_y, squares = moments
    travel = total * (x * x + y * y) + 2 * (y * sum_x - x * sum_y) + squares
    if information[2, 2] + x * information[0, 2] + y * information[1, 2] < share * travel:
        return x, y, 1.0
    return NO_MOTION


@helper(fastmath=False)
def forget(equations: Array, motion: Pose) -> None:
    """Take away all information on a motion.

    `equations` is the information matrix, with any further columns, such as a gradient, on its
    right.
    """
    no_unrolling()
    x, y, turn = motion
    # A turn is taken from the heading's row and column, so that no travel loses anything.
    shares = (0.0, 0.0, 1.0) if turn else motion
    for k in range(equations.shape[1]):
        along = x * equations[0, k] + y * equations[1, k] + turn * equations[2, k]
        for j in range(3):
            equations[j, k] -= shares[j] * along
    for j in range(equations.shape[0]):
        along = x * equations[j, 0] + y * equations[j, 1] + turn * equations[j, 2]
        for k in range(3):
            equations[j, k] -= shares[k] * along
