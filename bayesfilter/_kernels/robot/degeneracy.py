"""Motions that a scan hardly sees: along a bare corridor, or about the middle of a round room.

A wall that is curved, or oblique to the map's axes, is a staircase of pixels. Its steps seem to fix
such a motion, and drown the few features that do. The scan's own outline has no steps, so it
decides how much a match may say of the motion.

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
# A point beside so long a jump in range counts for this much: it may be a curved wall's horizon.
EDGE = 0.5
# A motion is unseen if the points move across their walls by less than this share of their
# travel, in the mean of the squares. A noise of 3 cm alone gives about 0.006.
UNSEEN = 0.02
# Under this share a motion is faint: a staircase of pixels may seem to show it better than that.
FAINT = 0.1
# An unseen motion's true direction is off the scan's by less than this many radians.
ASKEW = 0.3


@helper(fastmath=REORDER)
def faint_motion(scan: Array, weights: NDArray[np.float32]) -> tuple[Pose, float, float]:
    """The motion, in the robot's frame, that all but leaves a scan's points (N, 2) on their walls.

    Also returns the mean information that a point has on it, and the part of that which is more
    than noise could give. Both are 0 if it is unseen. `weights` are those that a match to the map
    gives the points.
    """
    no_unrolling()
    points, count = local_zeros((len(weights), 3)), 0
    for b in range(len(weights)):
        points[count, 0], points[count, 1], points[count, 2] = scan[b, 0], scan[b, 1], weights[b]
        count += weights[b] > ON_WALL

    xx = xy = xt = yy = yt = tt = sum_x = sum_y = squares = 0.0
    left = right = 0
    # Every other point is enough, and takes half the time.
    for b in range(0, count, 2):
        x, y, weight = points[b, 0], points[b, 1], points[b, 2]
        while left + 1 < b and _is_apart(points, left + 1, b, BASELINE):
            left += 1
        right = max(right, b)
        while right + 1 < count and not _is_apart(points, right, b, BASELINE):
            right += 1
        if _is_gap(points, left, b) or _is_gap(points, b, right):
            continue
        if _is_apart(points, left, b, GAP) != _is_apart(points, b, right, GAP):
            weight *= EDGE
        nx, ny = points[left, 1] - points[right, 1], points[right, 0] - points[left, 0]
        length_squared = nx * nx + ny * ny
        bulge = nx * (x - points[left, 0]) + ny * (y - points[left, 1])
        # The outer product of the wall's unit normal. A corner holds a point in every direction.
        nxx, nxy, nyy = weight / 2, 0.0, weight / 2
        if abs(bulge) < STRAIGHT * length_squared:
            scale = weight / length_squared
            nxx, nxy, nyy = scale * nx * nx, scale * nx * ny, scale * ny * ny
        by_x, by_y = nxy * x - nxx * y, nyy * x - nxy * y
        xx, xy, yy = xx + nxx, xy + nxy, yy + nyy
        xt, yt, tt = xt + by_x, yt + by_y, tt + by_y * x - by_x * y
        sum_x += weight * x
        sum_y += weight * y
        squares += weight * (x * x + y * y)

    information = local_zeros((3, 3))
    information[0, 0], information[0, 1], information[0, 2] = xx, xy, xt
    information[1, 1], information[1, 2], information[2, 2] = yy, yt, tt
    total = xx + yy
    if total == 0:
        return NO_MOTION, 0.0, 0.0
    motion, share, travel = weakest_turn(information, (total, sum_x, sum_y, squares))
    straight_share = 1 - widest(information) / total
    # A turn about a distant centre is nearly a straight travel, which is the simpler answer.
    if straight_share < max(UNSEEN, 2 * share):
        across = math.atan2(2 * xy, xx - yy) / 2
        motion = (-math.sin(across), math.cos(across), 0.0)
        share, travel = straight_share, total
    if share > FAINT:
        return NO_MOTION, 0.0, 0.0
    if share < UNSEEN:
        return motion, 0.0, 0.0
    return motion, share * travel / total, (share - UNSEEN) * travel / total


@helper(fastmath=REORDER, forceinline=True)
def _is_apart(points: Array, a: int, b: int, distance: float) -> bool:
    dx, dy = points[a, 0] - points[b, 0], points[a, 1] - points[b, 1]
    return bool(dx * dx + dy * dy > distance**2)


@helper(fastmath=REORDER, forceinline=True)
def _is_gap(points: Array, a: int, b: int) -> bool:
    """Whether two points are far apart across the line of sight, as at a corridor's open end."""
    ax, ay, bx, by = points[a, 0], points[a, 1], points[b, 0], points[b, 1]
    cross = ax * by - ay * bx
    return bool(cross * cross > GAP**2 * max(ax * ax + ay * ay, bx * bx + by * by))


@helper(fastmath=False)
def weakest_turn(
    information: Array, moments: tuple[float, float, float, float]
) -> tuple[Pose, float, float]:
    """The turn with the least information, that information's share of `travel`, and `travel`.

    `moments` sums the points' weights times 1, x, y and x² + y², relative to the pose. `travel`
    sums their weights times the squares of how far the turn moves them.
    """
    # The travel (x, y) that best makes up for the turn. A corridor needs the ridge.
    ridge = 1e-3 * (information[0, 0] + information[1, 1])
    xx, xy, yy = information[0, 0] + ridge, information[0, 1], information[1, 1] + ridge
    determinant = max(xx * yy - xy * xy, 1e-24)
    x = (xy * information[1, 2] - yy * information[0, 2]) / determinant
    y = (xy * information[0, 2] - xx * information[1, 2]) / determinant
    total, sum_x, sum_y, squares = moments
    travel = total * (x * x + y * y) + 2 * (y * sum_x - x * sum_y) + squares
    on_turn = information[2, 2] + x * information[0, 2] + y * information[1, 2]
    return (x, y, 1.0), max(on_turn, 0.0) / max(travel, 1e-24), travel


@helper(fastmath=False)
def information_on(motion: Pose, information: Array) -> float:
    """The inverse of the variance along a motion, if all other motions are known."""
    no_unrolling()
    x, y, turn = motion
    total = 0.0
    for j in range(3):
        row = x * information[j, 0] + y * information[j, 1] + turn * information[j, 2]
        total += motion[j] * row
    return total


@helper(fastmath=False)
def limit(equations: Array, motion: Pose, most: float) -> float:
    """Leave at most so much information on a motion. Returns how much was taken away.

    `equations` is the information matrix, with a gradient as a further column. The gradient still
    points the right way, so it goes only if no information is left.
    """
    no_unrolling()
    x, y, turn = motion
    present = information_on(motion, equations)
    if present <= most:
        return 0.0
    lost = 1 - math.sqrt(most / present)
    # A turn is taken from the heading's row and column, so that no travel loses anything.
    shares = (0.0, 0.0, lost) if turn else (lost * x, lost * y, 0.0)
    rows, columns = equations.shape
    for k in range(rows if most else columns):
        along = x * equations[0, k] + y * equations[1, k] + turn * equations[2, k]
        for j in range(3):
            equations[j, k] -= shares[j] * along
    for j in range(rows):
        along = x * equations[j, 0] + y * equations[j, 1] + turn * equations[j, 2]
        for k in range(3):
            equations[j, k] -= shares[k] * along
    return present - most


@helper(fastmath=False)
def loosen(cov: Array, motion: Pose) -> None:
    """Widen a prior across an unseen motion, so that a match cannot narrow it along that motion.

    Both the prior and the match's likelihood are needles along the motion. Two needles that are
    slightly askew would cross in a point.
    """
    x, y, turn = motion
    if turn:
        extra = ASKEW**2 * (widest(cov) + cov[2, 2])
        cov[0, 0] += extra
        cov[1, 1] += extra
    else:
        extra = ASKEW**2 * widest(cov)
        cov[0, 0] += extra * y * y
        cov[0, 1] -= extra * x * y
        cov[1, 0] -= extra * x * y
        cov[1, 1] += extra * x * x
