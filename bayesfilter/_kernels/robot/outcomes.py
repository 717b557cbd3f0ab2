"""What the map says of each probe of a scan, if the robot is at a given pose."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import REORDER, helper, kernel
from bayesfilter._kernels.primitives import max, min, whole
from bayesfilter._kernels.robot.distance_field import Frame, distance_at, in_pixels
from bayesfilter._kernels.robot.probes import CONTEXT, EMPTY, ROBOT
from bayesfilter._kernels.robot.rays import cast
from bayesfilter.protocols import Array, Pose

OUTCOMES = (
    *("exact", "close", "near", "short", "unmapped", "behind", "through"),
    *("clear", "blocked"),
    *("on the floor", "in a wall", "off the map"),
)
# A hit ends on a wall, to one of three tolerances, or short of any, or in unknown space. Or it
# crosses a wall, to end on another (BEHIND) or on none (THROUGH).
EXACT, CLOSE, NEAR, SHORT, UNMAPPED, BEHIND, THROUGH = range(7)
# A beam that met nothing passes through free space, or should have met a wall.
CLEAR, BLOCKED = 7, 8
# Where the robot itself stands.
ON_THE_FLOOR, IN_A_WALL, OFF_THE_MAP = 9, 10, 11

# The tolerances in metres, beyond the noise of the laser, the map's pixels and this many radians.
TOLERANCES = (0.0, 0.1, 0.35)
SWING = 0.008
# A beam crosses a wall if it goes on to get this many metres from any wall's surface, and rays
# this many radians to each side do too. So grazing a thick wall or a corner is no evidence.
DEPTH = 0.35
GRAZE = 0.03

Symbols = NDArray[np.int64]


class Chart(NamedTuple):
    """A map as the kernels of the localizer read it."""

    distance: NDArray[np.float32]
    walls: NDArray[np.bool_]
    known: NDArray[np.bool_]
    frame: Frame


@helper(fastmath=False)
def _crosses(
    distance: NDArray[np.float32],
    walls: NDArray[np.bool_],
    resolution: float,
    start: tuple[float, float],
    direction: tuple[float, float],
    length: float,
) -> bool:
    """Whether a ray of `length` metres, from `start` in pixels, passes through a wall."""
    travelled = cast(distance, walls, resolution, start, direction, length - DEPTH) + DEPTH
    while travelled <= length:
        column = start[0] + direction[0] * travelled / resolution
        row = start[1] + direction[1] * travelled / resolution
        gap = distance_at(distance, column, row)
        if gap > DEPTH:
            return True
        travelled += max(DEPTH - gap, 0.15)
    return False


@kernel(_nrt=False, fastmath=REORDER)
def share_on_walls(
    distance: NDArray[np.float32],
    walls: NDArray[np.bool_],
    frame: Frame,
    pose: Array,
    points: Array,
    std: float,
) -> float:
    """The share of points (N, 2) that lie close to a wall or just inside one.

    Those within 2 m count for less, as so many beams land on anything that is near.
    """
    x, y, cos, sin = in_pixels(frame, pose[0], pose[1], pose[2])
    tolerance = TOLERANCES[CLOSE] + std + 0.6 * frame[4]
    on_walls = total = 0.0
    for p in range(len(points)):
        u, v = points[p, 0] / frame[4], points[p, 1] / frame[4]
        column, row = x + cos * u - sin * v, y + sin * u + cos * v
        gap = distance_at(distance, column, row)
        weight = min(math.sqrt(u * u + v * v) * frame[4], 2.0)
        total += weight
        if gap <= tolerance or (gap <= DEPTH and walls[np.uint32(row), np.uint32(column)]):
            on_walls += weight
    return on_walls / max(total, 1e-9)


def classify(chart: Chart, pose: Array, probes: Array, laser: Pose) -> Symbols:
    """Rows of (outcome, link, whether it repeats the outcome before it) for the new probes.

    `laser` is its x and y on the robot, and its noise.
    """
    symbols = np.empty((len(probes), 3), np.int64)
    return symbols[: fill_symbols(*chart, pose, probes, laser, symbols)]


@kernel(_nrt=False, fastmath=False)
def fill_symbols(
    distance: NDArray[np.float32],
    walls: NDArray[np.bool_],
    known: NDArray[np.bool_],
    frame: Frame,
    pose: Array,
    probes: Array,
    laser: tuple[float, float, float],
    symbols: Symbols,
) -> int:
    """The work of `classify`. Returns the number of rows."""
    x, y, cos, sin = in_pixels(frame, pose[0], pose[1], pose[2])
    resolution = frame[4]
    start = (
        x + (cos * laser[0] - sin * laser[1]) / resolution,
        y + (sin * laser[0] + cos * laser[1]) / resolution,
    )
    count, previous = 0, -1
    for p in range(len(probes)):
        kind, link = whole(probes[p, 2]), whole(probes[p, 3])
        u, v = probes[p, 0] - laser[0], probes[p, 1] - laser[1]
        dx, dy = cos * u - sin * v, sin * u + cos * v
        column, row = start[0] + dx / resolution, start[1] + dy / resolution
        gap, is_wall, is_known = math.inf, False, False
        if 0 <= row < walls.shape[0] and 0 <= column < walls.shape[1]:
            i, j = np.uint32(row), np.uint32(column)
            gap, is_wall, is_known = distance[i, j], walls[i, j], known[i, j]
        if kind == ROBOT:
            outcome = IN_A_WALL if is_wall else (ON_THE_FLOOR if is_known else OFF_THE_MAP)
        else:
            length = math.sqrt(u * u + v * v) + 1e-9
            crosses = True
            for swing in (0.0, GRAZE, -GRAZE):
                direction = ((dx - swing * dy) / length, (dy + swing * dx) / length)
                if not _crosses(distance, walls, resolution, start, direction, length):
                    crosses = False
                    break
            gap -= laser[2] + 0.6 * resolution + SWING * length
            if is_wall:
                gap = min(gap, TOLERANCES[CLOSE])
            if kind == EMPTY:
                outcome = BLOCKED if crosses else CLEAR
            elif crosses:
                outcome = BEHIND if gap <= TOLERANCES[CLOSE] else THROUGH
            elif gap <= TOLERANCES[NEAR]:
                outcome = whole(gap > TOLERANCES[EXACT]) + whole(gap > TOLERANCES[CLOSE])
            else:
                outcome = SHORT if is_known else UNMAPPED
        if link != CONTEXT:
            symbols[count, 0] = outcome
            symbols[count, 1] = link
            symbols[count, 2] = outcome == previous
            count += 1
        previous = outcome
    return count
