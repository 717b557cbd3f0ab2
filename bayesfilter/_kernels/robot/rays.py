"""Casting rays through a map."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import helper, kernel
from bayesfilter._kernels.primitives import max, min, no_unrolling
from bayesfilter._kernels.robot.distance_field import BORDER, Frame, in_pixels
from bayesfilter.protocols import Array


@helper(fastmath=False)
def cast(
    distance: NDArray[np.float32],
    walls: NDArray[np.bool_],
    resolution: float,
    start: tuple[float, float],
    direction: tuple[float, float],
    limit: float,
) -> float:
    """Metres from `start`, in pixels, to the edge of the first wall pixel; inf past `limit`.

    Far from walls it strides by the distance field; near them it visits every pixel on the ray.
    """
    (x, y), (dx, dy) = start, direction
    rows, columns = walls.shape
    # A ray that runs along a pixel's edge, to within rounding, never crosses that edge.
    dx, dy = dx * (abs(dx) > 1e-7), dy * (abs(dy) > 1e-7)
    scale = 1 / resolution
    travelled, end = 0.0, min(limit * scale, abs(x) + abs(y) + rows + columns)
    while travelled <= end:
        column, row = x + travelled * dx, y + travelled * dy
        if not (0 <= row < rows and 0 <= column < columns):
            outside = max(-row, row - rows, -column, column - columns)
            travelled += max(outside, 1.0)
            continue
        i, j = np.uint32(row), np.uint32(column)
        if walls[i, j]:
            return travelled * resolution
        # Both this point and the wall's edge are within 0.71 pixels of their pixels' centres.
        stride = distance[i, j] * scale - 1.42
        if i == 0 or j == 0 or i == rows - 1 or j == columns - 1:
            stride = BORDER - 1.0
        if stride < 1.0:
            to_x = ((j + 1 if dx > 0 else j) - column) / dx if dx else math.inf
            to_y = ((i + 1 if dy > 0 else i) - row) / dy if dy else math.inf
            stride = min(to_x, to_y) + 1e-6
        travelled += stride
    return math.inf


def cast_fans(field: Any, sensors: Array, directions: Array, limit: float, discs: Array) -> Array:
    """The range along each of `directions` (beams, 2), to a wall or a disc.

    `sensors` (N, 3) take equal shares of the beams in turn. `field` is (distance, walls, frame).
    """
    ranges = np.empty(len(directions))
    distance, walls, frame = field
    _cast_fans(distance, walls, frame, sensors, directions, limit, discs, ranges)
    return ranges


@kernel(_nrt=False)
def _cast_fans(
    distance: NDArray[np.float32],
    walls: NDArray[np.bool_],
    frame: Frame,
    sensors: Array,
    directions: Array,
    limit: float,
    discs: Array,
    ranges: Array,
) -> None:
    no_unrolling()
    share = len(directions) // len(sensors)
    for s in range(len(sensors)):
        sensor_x, sensor_y, heading = sensors[s, 0], sensors[s, 1], sensors[s, 2]
        beams = range(s * share, (s + 1) * share)
        x, y, cos, sin = in_pixels(frame, sensor_x, sensor_y, heading)
        for b in beams:
            u, v = directions[b, 0], directions[b, 1]
            direction = (cos * u - sin * v, sin * u + cos * v)
            ranges[b] = cast(distance, walls, frame[4], (x, y), direction, limit)
        cos, sin = math.cos(heading), math.sin(heading)
        for d in range(len(discs)):
            dx, dy = discs[d, 0] - sensor_x, discs[d, 1] - sensor_y
            ahead, left = cos * dx + sin * dy, cos * dy - sin * dx
            outside = dx * dx + dy * dy - discs[d, 2] ** 2
            for b in beams:
                along = ahead * directions[b, 0] + left * directions[b, 1]
                if along > 0 and along * along > outside > 0:
                    near = along - math.sqrt(along * along - outside)
                    if near <= min(ranges[b], limit):
                        ranges[b] = near
