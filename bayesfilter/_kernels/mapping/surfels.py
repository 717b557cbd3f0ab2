"""Surfels: pieces of wall, as rows of (x, y, normal, weight, flatness, phase, laser, confirmed).

The normal points away from the laser, which keeps the two faces of a wall apart. Flatness is 1 on a
straight surface, and 0 at a corner or a post, where the normal is the beam's direction. The phase
runs from -0.5 at a scan's first beam to 0.5 at its last. A surfel is confirmed once it has been
merged from more than one scan.

Surfels of different lasers are never merged or paired, since a low one may see a shelf just in
front of a high one's wall.
"""

import math

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import REORDER, helper, kernel, variable
from bayesfilter._kernels.primitives import whole
from bayesfilter._kernels.robot import icp
from bayesfilter._kernels.robot.beams import Optics, Sweep, beam_ends, spread_beams
from bayesfilter.protocols import Array, Pose

# Surfels are merged in squares of this side, in metres, which a hash table of SLOTS finds.
CELL = 0.1
SLOTS = 1 << 16
# The most beams of a scan that are used, and the longest, in metres.
MOST_BEAMS = 400
LONGEST = 30.0
# A beam of this many metres has half the weight of a short one.
HALF_WEIGHT_RANGE = 10.0
# The edge of a laser's view begins at this share of its longest range.
EDGE = 0.8
COLUMNS = 9

Table = NDArray[np.uint16]


@kernel(fastmath=REORDER)
def surfels_of(ranges: Array, directions: Array, optics: Optics, sweep: Sweep, laser: int) -> Array:
    """A scan's surfels, in the frame that the robot had at the first beam."""
    ends = beam_ends(ranges, directions, optics, sweep)
    surfaces = icp.surfaces(ends, optics)
    outwards = math.copysign(1.0, optics[3])
    surfels = np.zeros((MOST_BEAMS, COLUMNS))
    count = 0
    for b in spread_beams(ends, variable(MOST_BEAMS), 0.0):
        if ends[b, 2] > LONGEST:
            continue
        flat = surfaces[b, 6] > 0
        # Where a wall only leaves the laser's view is no corner, and moves with the robot.
        at_edge = b in (0, len(ends) - 1) or ends[b, 2] > EDGE * optics[5]
        if at_edge and not flat:
            continue
        for axis in range(2):
            surfels[count, axis] = ends[b, axis]
            normal = outwards * surfaces[b, 3 + axis]
            surfels[count, 2 + axis] = normal if flat else directions[b, axis]
        surfels[count, 4] = 1 / (1 + (ends[b, 2] / HALF_WEIGHT_RANGE) ** 2)
        surfels[count, 5] = flat
        surfels[count, 6] = b / len(ends) - 0.5
        surfels[count, 7] = laser
        count += 1
    return surfels[:count].copy()


@kernel(fastmath=REORDER)
def placed(surfels: Array, pose: Pose) -> Array:
    """Surfels that are given in the frame of `pose`, in the frame that `pose` is given in."""
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    result = surfels.copy()
    for p in range(len(surfels)):
        result[p, 0] = pose[0] + cos * surfels[p, 0] - sin * surfels[p, 1]
        result[p, 1] = pose[1] + sin * surfels[p, 0] + cos * surfels[p, 1]
        result[p, 2] = cos * surfels[p, 2] - sin * surfels[p, 3]
        result[p, 3] = sin * surfels[p, 2] + cos * surfels[p, 3]
    return result


@helper(fastmath=REORDER, forceinline=True)
def _slot(column: int, row: int, laser: float) -> int:
    """Fibonacci hashing, by which squares that share a slot are far apart."""
    return (column * 40503 + row + whole(laser) * 4099) & (SLOTS - 1)


@helper(fastmath=REORDER, forceinline=True)
def _row(table: Table, slot: int) -> int:
    """The row of the surfel in a slot, or -1."""
    return whole(table[slot]) - 1


@kernel(fastmath=REORDER)
def merge(surfels: Array, cell: float) -> tuple[Array, Table]:
    """The mean surfel of each square, and the table of their row numbers plus 1."""
    table = np.zeros(SLOTS, np.uint16)
    merged = np.empty((len(surfels), COLUMNS))
    first_seen = np.empty(len(surfels), np.int64)
    count = scan = 0
    for p in range(len(surfels)):
        scan += surfels[p, 6] < surfels[p - 1, 6]  # The phase starts again with each scan.
        x, y, nx, ny = surfels[p, 0], surfels[p, 1], surfels[p, 2], surfels[p, 3]
        slot = _slot(math.floor(x / cell), math.floor(y / cell), surfels[p, 7])
        s = _row(table, slot)
        if s < 0 and count < SLOTS - 1:
            for k in range(COLUMNS):
                merged[count, k] = surfels[p, k]
            first_seen[count] = scan
            count += 1
            table[slot] = count
            continue
        same_square = abs(merged[s, 0] - x) + abs(merged[s, 1] - y) < 2 * cell
        same_way = merged[s, 2] * nx + merged[s, 3] * ny > 0
        if not (same_square and same_way and merged[s, 7] == surfels[p, 7]):
            continue
        merged[s, 8] = scan != first_seen[s]
        merged[s, 4] += surfels[p, 4]
        share = surfels[p, 4] / merged[s, 4]
        merged[s, 0] += share * (x - merged[s, 0])
        merged[s, 1] += share * (y - merged[s, 1])
        merged[s, 5] += share * (surfels[p, 5] - merged[s, 5])
        # Beams' directions stand in for the normal only until a flat surfel comes.
        share = share * surfels[p, 5] / merged[s, 5] if merged[s, 5] > 0 else share
        merged[s, 2] += share * (nx - merged[s, 2])
        merged[s, 3] += share * (ny - merged[s, 3])
    for s in range(count):
        length = math.sqrt(merged[s, 2] ** 2 + merged[s, 3] ** 2)
        merged[s, 2] /= length
        merged[s, 3] /= length
    return merged[:count].copy(), table


@helper(fastmath=REORDER, forceinline=True)
def nearest(submap: Array, table: Table, surfels: Array, p: int) -> int:
    """The row of the nearest to surfel `p` that faces the same way, or -1 if none is near."""
    x, y, nx, ny = surfels[p, 0], surfels[p, 1], surfels[p, 2], surfels[p, 3]
    laser = surfels[p, 7]
    column, row = math.floor(x / CELL), math.floor(y / CELL)
    best, least = -1, (3 * CELL) ** 2
    for reach in (1, 3):
        for i in range(column - reach, column + reach + 1):
            for j in range(row - reach, row + reach + 1):
                s = _row(table, _slot(i, j, laser))
                if s >= 0 and submap[s, 7] == laser:
                    gap = (submap[s, 0] - x) ** 2 + (submap[s, 1] - y) ** 2
                    if gap < least and submap[s, 2] * nx + submap[s, 3] * ny > 0.1:
                        best, least = s, gap
        if best >= 0:
            break
    return best
