"""Trying every pose in a window: correlative scan matching (Olson, 2009).

Unlike the localizer's global search, this needs no map to be drawn and prepared, and it counts a
point only on a wall that faces the same way.
"""

import math

import numpy as np

from bayesfilter._kernels.mapping.correlation import STRIDE, correlate
from bayesfilter.protocols import Array
from bayesfilter.robot.poses import Pose

# The step between the headings that are tried, in radians.
HEADING_STEP = 0.02
# Poses this many metres apart are different places.
APART = 1.0
# The best place is unique if every other has less than this share of its score.
SECOND_BEST = 0.88


def unique_fit(walls: Array, surfels: Array, reach: float, turn: float) -> Pose | None:
    """The pose that puts most `surfels` on `walls`, or None if another place fits about as well.

    It is within `reach` metres and `turn` radians of the origin.
    """
    steps = math.ceil(min(turn, math.pi) / HEADING_STEP)
    headings = np.linspace(-steps * HEADING_STEP, steps * HEADING_STEP, 2 * steps + 1)
    cells = math.ceil(reach / STRIDE)
    scores = correlate(walls, surfels, cells, headings)
    by_place = scores.max(axis=0)
    row, column = np.unravel_index(by_place.argmax(), by_place.shape)
    rows, columns = np.indices(by_place.shape)
    elsewhere = np.hypot(rows - row, columns - column) * STRIDE >= APART
    heading = headings[scores[:, row, column].argmax()]
    if by_place[elsewhere].max() >= SECOND_BEST * by_place[row, column]:
        return None
    return float((column - cells) * STRIDE), float((row - cells) * STRIDE), float(heading)
