"""Looking up points in the distance field of a map."""

import math

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import helper

# Distances saturate here, in metres. That lets a large map be transformed a tile at a time.
FAR = 2.0
# Pixels around the map, so that a wall on its edge attracts beams from both sides.
BORDER = 8
# Kernels look up no point beyond this, in metres or pixels, so that none can overflow.
FARTHEST = 1e12

Frame = tuple[float, float, float, float, float]


@helper(fastmath=False, forceinline=True)
def in_pixels(
    frame: Frame, x: float, y: float, heading: float
) -> tuple[float, float, float, float]:
    """A world pose as (column, row, cos, sin) in the field. Pixel k spans k to k + 1."""
    x0, y0, c, s, resolution = frame
    cos, sin = math.cos(heading), math.sin(heading)
    return (
        (c * (x - x0) + s * (y - y0)) / resolution,
        (c * (y - y0) - s * (x - x0)) / resolution,
        c * cos + s * sin,
        c * sin - s * cos,
    )


@helper(fastmath=False, forceinline=True)
def distance_at(distance: NDArray[np.float32], column: float, row: float) -> float:
    """The field at the pixel that holds a point."""
    if 0 <= row < distance.shape[0] and 0 <= column < distance.shape[1]:
        return float(distance[np.uint32(row), np.uint32(column)])
    return FAR
