"""Surfels: pieces of wall, as rows of (x, y, normal, weight, flatness, phase).

The normal points away from the laser, which keeps the two faces of a wall apart. Flatness is 1 on a
straight surface, and 0 at a corner or a post, where the normal is the beam's direction. The phase
runs from -0.5 at a scan's first beam to 0.5 at its last.
"""

import math

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import REORDER, helper, kernel
from bayesfilter.protocols import Array

# Surfels are merged in squares of this side, in metres, which a hash table of SLOTS finds.
CELL = 0.1
SLOTS = 1 << 16

Table = NDArray[np.uint16]


@kernel(fastmath=REORDER)
def placed(surfels: Array, pose: tuple[float, float, float]) -> Array:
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
def _slot(column: int, row: int) -> int:
    """Fibonacci hashing, by which squares that share a slot are far apart."""
    return (column * 40503 + row) & (SLOTS - 1)


@helper(fastmath=REORDER, forceinline=True)
def _row(table: Table, slot: int) -> int:
    """The row of the surfel in a slot, or -1."""
    return int(np.int64(table[slot])) - 1


@kernel(fastmath=REORDER)
def merge(surfels: Array, cell: float) -> tuple[Array, Table]:
    """The mean surfel of each square, and the table of their row numbers plus 1."""
    table = np.zeros(SLOTS, np.uint16)
    merged = np.empty((len(surfels), 7))
    count = 0
    for p in range(len(surfels)):
        x, y, nx, ny = surfels[p, 0], surfels[p, 1], surfels[p, 2], surfels[p, 3]
        slot = _slot(math.floor(x / cell), math.floor(y / cell))
        s = _row(table, slot)
        if s < 0 and count < SLOTS - 1:
            for k in range(7):
                merged[count, k] = surfels[p, k]
            count += 1
            table[slot] = count
            continue
        same_square = abs(merged[s, 0] - x) + abs(merged[s, 1] - y) < 2 * cell
        if not same_square or merged[s, 2] * nx + merged[s, 3] * ny <= 0:
            continue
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
def nearest(submap: Array, table: Table, x: float, y: float, nx: float, ny: float) -> int:
    """The row of the nearest surfel that faces the same way, or -1 if none is within 3 squares."""
    column, row = math.floor(x / CELL), math.floor(y / CELL)
    best, least = -1, (3 * CELL) ** 2
    for reach in (1, 3):
        for i in range(column - reach, column + reach + 1):
            for j in range(row - reach, row + reach + 1):
                s = _row(table, _slot(i, j))
                if s >= 0:
                    gap = (submap[s, 0] - x) ** 2 + (submap[s, 1] - y) ** 2
                    if gap < least and submap[s, 2] * nx + submap[s, 3] * ny > 0.1:
                        best, least = s, gap
        if best >= 0:
            break
    return best
