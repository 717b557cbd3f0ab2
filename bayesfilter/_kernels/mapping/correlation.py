"""Scoring surfels against walls, at every pose in a window."""

import math

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import REORDER, kernel
from bayesfilter._kernels.mapping.surfels import NX, NY, X, Y, placed
from bayesfilter._kernels.primitives import max, whole
from bayesfilter.protocols import Array

# The step between the positions that are tried, in metres.
STRIDE = 0.25
# How many directions of walls are told apart.
FACINGS = 8
# The points that are searched for must lie within this many metres of the origin.
VIEW = 15.0


@kernel(fastmath=REORDER)
def correlate(walls: Array, surfels: Array, cells: int, headings: Array) -> NDArray[np.uint16]:
    """Scores [heading, y, x] of shifts up to `cells` each way. A point on a wall scores 8."""
    middle = cells + math.ceil(VIEW / STRIDE) + 2
    image = np.zeros((FACINGS, 2 * middle, 2 * middle), np.uint8)
    for s in range(len(walls)):
        x, y = walls[s, X] / STRIDE + middle, walls[s, Y] / STRIDE + middle
        if not (1 <= x < 2 * middle - 1 and 1 <= y < 2 * middle - 1):
            continue
        facing = math.floor(math.atan2(walls[s, NY], walls[s, NX]) * FACINGS / math.tau)
        for row in range(whole(y) - 1, whole(y) + 2):
            for column in range(whole(x) - 1, whole(x) + 2):
                score = whole(max(8.9 - 4 * ((column + 0.5 - x) ** 2 + (row + 0.5 - y) ** 2), 0))
                for layer in (facing % FACINGS, (facing + 1) % FACINGS):
                    image[layer, row, column] = max(image[layer, row, column], score)
    side = 2 * cells + 1
    scores = np.zeros((len(headings), side, side), np.uint16)
    for h in range(len(headings)):
        points = placed(surfels, (0.0, 0.0, headings[h]))
        for p in range(len(points)):
            layer = round(math.atan2(points[p, NY], points[p, NX]) * FACINGS / math.tau) % FACINGS
            left = whole(points[p, X] / STRIDE + middle) - cells
            bottom = whole(points[p, Y] / STRIDE + middle) - cells
            for row in range(side):
                source, target = image[layer, bottom + row, left:], scores[h, row]
                for column in range(side):
                    target[column] += source[column]
    return scores
