"""Surfels (surface elements): pieces of wall, as the rows of an array with these columns.

X, Y        The position.
NX, NY      The normal. It points away from the laser, which keeps the two faces of a wall apart.
WEIGHT      Up to 1 for each beam, and less for a long one.
FLATNESS    1 on a straight surface. 0 at a corner or a post, where the beam serves as the normal.
PHASE       When the beam was taken, from -0.5 at a scan's first beam to 0.5 at its last.
LASER       The laser's number.
SEEN_TWICE  1 once the surfel has been merged from more than one scan.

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
EDGE_OF_RANGE = 0.8
COLUMNS = 9
X, Y, NX, NY, WEIGHT, FLATNESS, PHASE, LASER, SEEN_TWICE = range(COLUMNS)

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
        # A wall that leaves the laser's view seems to end in a corner, which moves with the robot.
        at_edge = b in (0, len(ends) - 1) or ends[b, 2] > EDGE_OF_RANGE * optics[5]
        if at_edge and not flat:
            continue
        for axis in range(2):
            surfels[count, X + axis] = ends[b, axis]
            normal = outwards * surfaces[b, 3 + axis]
            surfels[count, NX + axis] = normal if flat else directions[b, axis]
        surfels[count, WEIGHT] = 1 / (1 + (ends[b, 2] / HALF_WEIGHT_RANGE) ** 2)
        surfels[count, FLATNESS] = flat
        surfels[count, PHASE] = b / len(ends) - 0.5
        surfels[count, LASER] = laser
        count += 1
    return surfels[:count].copy()


@kernel(fastmath=REORDER)
def placed(surfels: Array, pose: Pose) -> Array:
    """Surfels that are given in the frame of `pose`, in the frame that `pose` is given in."""
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    result = surfels.copy()
    for p in range(len(surfels)):
        result[p, X] = pose[0] + cos * surfels[p, X] - sin * surfels[p, Y]
        result[p, Y] = pose[1] + sin * surfels[p, X] + cos * surfels[p, Y]
        result[p, NX] = cos * surfels[p, NX] - sin * surfels[p, NY]
        result[p, NY] = sin * surfels[p, NX] + cos * surfels[p, NY]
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
        scan += surfels[p, PHASE] < surfels[p - 1, PHASE]  # The phase starts again with each scan.
        x, y, nx, ny = surfels[p, X], surfels[p, Y], surfels[p, NX], surfels[p, NY]
        slot = _slot(math.floor(x / cell), math.floor(y / cell), surfels[p, LASER])
        s = _row(table, slot)
        if s < 0 and count < SLOTS - 1:
            for k in range(COLUMNS):
                merged[count, k] = surfels[p, k]
            first_seen[count] = scan
            count += 1
            table[slot] = count
            continue
        same_square = abs(merged[s, X] - x) + abs(merged[s, Y] - y) < 2 * cell
        same_way = merged[s, NX] * nx + merged[s, NY] * ny > 0
        if not (same_square and same_way and merged[s, LASER] == surfels[p, LASER]):
            continue
        merged[s, SEEN_TWICE] = scan != first_seen[s]
        merged[s, WEIGHT] += surfels[p, WEIGHT]
        share = surfels[p, WEIGHT] / merged[s, WEIGHT]
        merged[s, X] += share * (x - merged[s, X])
        merged[s, Y] += share * (y - merged[s, Y])
        merged[s, FLATNESS] += share * (surfels[p, FLATNESS] - merged[s, FLATNESS])
        # Beams' directions stand in for the normal only until a flat surfel comes.
        if merged[s, FLATNESS] > 0:
            share = share * surfels[p, FLATNESS] / merged[s, FLATNESS]
        merged[s, NX] += share * (nx - merged[s, NX])
        merged[s, NY] += share * (ny - merged[s, NY])
    for s in range(count):
        length = math.sqrt(merged[s, NX] ** 2 + merged[s, NY] ** 2)
        merged[s, NX] /= length
        merged[s, NY] /= length
    return merged[:count].copy(), table


@helper(fastmath=REORDER, forceinline=True)
def nearest(submap: Array, table: Table, surfels: Array, p: int) -> int:
    """The submap's row of the surfel nearest to `surfels[p]` that faces the same way, or -1."""
    x, y, nx, ny = surfels[p, X], surfels[p, Y], surfels[p, NX], surfels[p, NY]
    laser = surfels[p, LASER]
    column, row = math.floor(x / CELL), math.floor(y / CELL)
    best, least = -1, (3 * CELL) ** 2
    for reach in (1, 3):
        for i in range(column - reach, column + reach + 1):
            for j in range(row - reach, row + reach + 1):
                s = _row(table, _slot(i, j, laser))
                if s >= 0 and submap[s, LASER] == laser:
                    gap = (submap[s, X] - x) ** 2 + (submap[s, Y] - y) ** 2
                    if gap < least and submap[s, NX] * nx + submap[s, NY] * ny > 0.1:
                        best, least = s, gap
        if best >= 0:
            break
    return best
