"""Casting rays through a map."""

import math

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import helper, kernel
from bayesfilter._kernels.robot.distance_field import BORDER, Frame, in_pixels
from bayesfilter.protocols import Array, Pose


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


@kernel()
def cast_fan(
    distance: NDArray[np.float32],
    walls: NDArray[np.bool_],
    frame: Frame,
    sensor: Pose,
    directions: Array,
    limit: float,
    discs: Array,
) -> Array:
    """The range along each of `directions` (beams, 2) from `sensor`, to a wall or a disc."""
    x, y, cos, sin = in_pixels(frame, sensor[0], sensor[1], sensor[2])
    ranges = np.empty(len(directions))
    for b in range(len(directions)):
        u, v = directions[b, 0], directions[b, 1]
        direction = (cos * u - sin * v, sin * u + cos * v)
        ranges[b] = cast(distance, walls, frame[4], (x, y), direction, limit)
    cos, sin = math.cos(sensor[2]), math.sin(sensor[2])
    for d in range(len(discs)):
        dx, dy = discs[d, 0] - sensor[0], discs[d, 1] - sensor[1]
        ahead, left = cos * dx + sin * dy, cos * dy - sin * dx
        outside = dx * dx + dy * dy - discs[d, 2] ** 2
        for b in range(len(directions)):
            along = ahead * directions[b, 0] + left * directions[b, 1]
            if along > 0 and along * along > outside > 0:
                near = along - math.sqrt(along * along - outside)
                if near <= min(ranges[b], limit):
                    ranges[b] = near
    return ranges


@kernel()
def cast_fans(
    distance: NDArray[np.float32],
    walls: NDArray[np.bool_],
    frame: Frame,
    sensors: Array,
    directions: Array,
    limit: float,
    discs: Array,
) -> Array:
    """`cast_fan` from each of `sensors` (N, 3), which take equal shares of the beams in turn."""
    ranges = np.empty(len(directions))
    share = len(directions) // len(sensors)
    for index in range(len(sensors)):
        sensor = (sensors[index, 0], sensors[index, 1], sensors[index, 2])
        first = index * share
        fan = cast_fan(
            distance, walls, frame, sensor, directions[first : first + share], limit, discs
        )
        for beam in range(share):
            ranges[first + beam] = fan[beam]
    return ranges
