"""Trying every pose in a window: correlative scan matching (Olson, 2009).

Unlike the localizer's global search, this needs no map to be drawn and prepared, and it counts a
point only on a wall that faces the same way.
"""

import math

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import REORDER, kernel
from bayesfilter.protocols import Array
from bayesfilter.robot.mapping.submaps import placed
from bayesfilter.robot.poses import Pose

# The steps of a search, in metres and radians, and the directions of walls that it tells apart.
STRIDE, TURN = 0.25, 0.02
FACINGS = 8
# The points that are searched for must lie within this many metres of the origin.
VIEW = 15.0
# Poses this many metres apart are different places. The second best must score below this share.
APART = 1.0
RIVAL = 0.88


def unique_fit(walls: Array, surfels: Array, reach: float, turn: float) -> Pose | None:
    """The pose that puts most `surfels` on `walls`, or None if another place fits about as well.

    It is within `reach` metres and `turn` radians of the origin.
    """
    steps = math.ceil(min(turn, math.pi) / TURN)
    headings = np.linspace(-steps * TURN, steps * TURN, 2 * steps + 1)
    cells = math.ceil(reach / STRIDE)
    scores = _correlate(walls, surfels, cells, headings)
    by_place = scores.max(axis=0)
    row, column = np.unravel_index(by_place.argmax(), by_place.shape)
    rows, columns = np.indices(by_place.shape)
    elsewhere = np.hypot(rows - row, columns - column) * STRIDE >= APART
    heading = headings[scores[:, row, column].argmax()]
    if by_place[elsewhere].max() >= RIVAL * by_place[row, column]:
        return None
    return float((column - cells) * STRIDE), float((row - cells) * STRIDE), float(heading)


@kernel(fastmath=REORDER)
def _correlate(walls: Array, surfels: Array, cells: int, headings: Array) -> NDArray[np.uint16]:
    """Scores [heading, y, x] of shifts up to `cells` each way. A point on a wall scores 8."""
    middle = cells + math.ceil(VIEW / STRIDE) + 2
    image = np.zeros((FACINGS, 2 * middle, 2 * middle), np.uint8)
    for s in range(len(walls)):
        x, y = walls[s, 0] / STRIDE + middle, walls[s, 1] / STRIDE + middle
        if not (1 <= x < 2 * middle - 1 and 1 <= y < 2 * middle - 1):
            continue
        facing = math.floor(math.atan2(walls[s, 3], walls[s, 2]) * FACINGS / math.tau)
        for row in range(int(y) - 1, int(y) + 2):
            for column in range(int(x) - 1, int(x) + 2):
                score = int(max(8.9 - 4 * ((column + 0.5 - x) ** 2 + (row + 0.5 - y) ** 2), 0))
                for layer in (facing % FACINGS, (facing + 1) % FACINGS):
                    image[layer, row, column] = max(image[layer, row, column], score)
    side = 2 * cells + 1
    scores = np.zeros((len(headings), side, side), np.uint16)
    for h in range(len(headings)):
        points = placed(surfels, (0.0, 0.0, headings[h]))
        for p in range(len(points)):
            layer = round(math.atan2(points[p, 3], points[p, 2]) * FACINGS / math.tau) % FACINGS
            left = int(points[p, 0] / STRIDE + middle) - cells
            bottom = int(points[p, 1] / STRIDE + middle) - cells
            for row in range(side):
                source, target = image[layer, bottom + row, left:], scores[h, row]
                for column in range(side):
                    target[column] += source[column]
    return scores
