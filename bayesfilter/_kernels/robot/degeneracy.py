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
# A wall goes out of sight at a gap this many metres wide, which is no feature of it.
GAP = 0.8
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

    xx = xy = xt = yy = yt = tt = sum_x = sum_y = squares = 0.0
    left = right = 0
    # Every other point is enough, and takes half the time.
    for b in range(0, count, 2):
        x, y = points[b, 0], points[b, 1]
        while left + 1 < b and _is_apart(points, left + 1, b):
            left += 1
        right = max(right, b)
        while right + 1 < count and not _is_apart(points, right, b):
            right += 1
        if _is_gap(points, left, b) or _is_gap(points, b, right):
            continue
        nx, ny = points[left, 1] - points[right, 1], points[right, 0] - points[left, 0]
        length_squared = nx * nx + ny * ny
        bulge = nx * (x - points[left, 0]) + ny * (y - points[left, 1])
        # The outer product of the wall's unit normal. A corner holds a point in every direction.
        nxx, nxy, nyy = 0.5, 0.0, 0.5
        if abs(bulge) < STRAIGHT * length_squared:
            scale = 1 / length_squared
            nxx, nxy, nyy = scale * nx * nx, scale * nx * ny, scale * ny * ny
        by_x, by_y = nxy * x - nxx * y, nyy * x - nxy * y
        xx, xy, yy = xx + nxx, xy + nxy, yy + nyy
        xt, yt, tt = xt + by_x, yt + by_y, tt + by_y * x - by_x * y
        sum_x, sum_y, squares = sum_x + x, sum_y + y, squares + x * x + y * y

    information = local_zeros((3, 3))
    information[0, 0], information[0, 1], information[0, 2] = xx, xy, xt
    information[1, 1], information[1, 2], information[2, 2] = yy, yt, tt
    total = xx + yy
    if total - widest(information) < UNSEEN * total:
        across = math.atan2(2 * xy, xx - yy) / 2
        return -math.sin(across), math.cos(across), 0.0
    return unseen_turn(information, (total, sum_x, sum_y, squares), UNSEEN)


@helper(fastmath=REORDER, forceinline=True)
def _is_apart(points: Array, a: int, b: int) -> bool:
    dx, dy = points[a, 0] - points[b, 0], points[a, 1] - points[b, 1]
    return bool(dx * dx + dy * dy > BASELINE**2)


@helper(fastmath=REORDER, forceinline=True)
def _is_gap(points: Array, a: int, b: int) -> bool:
    """Whether two points are far apart across the line of sight, as at a corridor's open end."""
    ax, ay, bx, by = points[a, 0], points[a, 1], points[b, 0], points[b, 1]
    cross = ax * by - ay * bx
    return bool(cross * cross > GAP**2 * max(ax * ax + ay * ay, bx * bx + by * by))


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
