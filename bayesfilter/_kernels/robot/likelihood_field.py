"""Kernels of the likelihood-field model: choosing beams, and scoring poses by them."""

import math

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import kernel
from bayesfilter._kernels.primitives import local_zeros, max, min
from bayesfilter._kernels.robot.distance_field import Frame, in_pixels
from bayesfilter.protocols import Array

BEAMS = 60
# The field is wider for longer beams, whose ends a small heading error carries further: from
# each of these ranges on, in metres, by `SWING` radians times that range.
BANDS = (0.0, 4.0, 9.0)
# The log-likelihood is tabulated in steps of this many metres.
STEP = 0.005


def thin(points: Array, reach: float) -> tuple[Array, NDArray[np.int64]]:
    """At most `BEAMS` of the points within `reach`, and the range band of each.

    They are spread along the outline that the scan traces, not by angle, so that a wall or a leg
    close to the laser does not outvote the rest of the room.
    """
    kept, bands = np.empty((BEAMS, 2)), np.empty(BEAMS, np.int64)
    count = _thin(points, reach, np.zeros(len(points)), kept, bands)
    return kept[:count], bands[:count]


@kernel(_nrt=False)
def _thin(points: Array, reach: float, gaps: Array, kept: Array, bands: NDArray[np.int64]) -> int:
    outline, usable = 0.0, 0
    for b in range(len(points)):
        if points[b, 0] ** 2 + points[b, 1] ** 2 < reach * reach:
            dx, dy = points[b, 0] - points[b - 1, 0], points[b, 1] - points[b - 1, 1]
            gaps[b] = min(max(math.sqrt(dx * dx + dy * dy), 1e-3), 15.0 / len(points))
            outline, usable = outline + gaps[b], usable + 1
    spacing = outline / BEAMS
    walked, count = spacing / 2, 0
    for b in range(len(points)):
        walked += gaps[b]
        if gaps[b] > 0 and count < BEAMS and (walked >= spacing or usable <= BEAMS):
            walked -= spacing
            kept[count, 0], kept[count, 1] = points[b, 0], points[b, 1]
            for band in range(len(BANDS)):
                if points[b, 0] ** 2 + points[b, 1] ** 2 >= BANDS[band] ** 2:
                    bands[count] = band
            count += 1
    return count


@kernel(_nrt=False, fastmath=True)
def score_poses(
    distance: NDArray[np.float32],
    frame: Frame,
    table: Array,
    poses: Array,
    points: Array,
    bands: NDArray[np.int64],
    scores: Array,
) -> None:
    """Fill `scores` with the sum of `thin`'s beams' log-likelihoods at each of poses (N, 3)."""
    rows, columns = distance.shape
    flat = distance.flat
    us, vs = local_zeros((len(points),)), local_zeros((len(points),))
    pixels = local_zeros((len(points),), np.uint32)
    for b in range(len(points)):
        us[b], vs[b] = points[b, 0] / frame[4], points[b, 1] / frame[4]
    for p in range(len(poses)):
        x, y, cos, sin = in_pixels(frame, poses[p, 0], poses[p, 1], poses[p, 2])
        # Apart from the look-ups and with no branch, this loop vectorizes.
        for b in range(len(us)):
            column = min(max(x + cos * us[b] - sin * vs[b], 0.0), columns - 1.0)
            row = min(max(y + sin * us[b] + cos * vs[b], 0.0), rows - 1.0)
            pixels[b] = np.int32(row) * np.int32(columns) + np.int32(column)
        total = 0.0
        for b in range(len(us)):
            total += table[np.uint32(bands[b]), np.uint32(flat[pixels[b]] * np.float32(1 / STEP))]
        scores[p] = total
