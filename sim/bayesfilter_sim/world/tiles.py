"""Floors and corridors drawn in text."""

import math
import re
import textwrap
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from bayesfilter.protocols import Array
from bayesfilter.robot.maps.occupancy import FREE, OCCUPIED, UNKNOWN, OccupancyMap
from bayesfilter_sim.config import limits

WALL = "#"
PLAIN = "."
DOOR = "D"
OUTSIDE = " "
# Metres in a pixel of the map that a drawing becomes.
PIXEL = 0.05
# Large tiles get at most this many pixels to a side.
MOST_PIXELS = 20


class Tiles:
    """`marks` [row, column] holds each tile's character, with row 0 at the bottom."""

    def __init__(self, marks: NDArray[np.str_], size: float) -> None:
        self.marks = marks
        self.size = size
        self.colours: tuple[str, ...] = tuple(sorted(set(marks.flat) - {WALL, OUTSIDE}))

    @cached_property
    def floor(self) -> OccupancyMap:
        """The drawing as a map."""
        scale = min(math.ceil(self.size / PIXEL - 1e-9), MOST_PIXELS)
        if self.marks.size * scale**2 > limits.DRAWN_PIXELS:
            most = limits.DRAWN_PIXELS // scale**2
            raise ValueError(f"may have at most {most:,} tiles of {self.size:g} m; use a ROS map")
        cells = np.select([self.marks == WALL, self.marks == OUTSIDE], [OCCUPIED, UNKNOWN], FREE)
        return OccupancyMap(np.kron(cells, np.ones((scale, scale), np.int8)), self.size / scale)

    def under(self, states: Array, ring: bool) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The row and the column of the nearest tile to each of states (N, n)."""
        rows, columns = self.marks.shape
        column = np.floor(states[:, 0] / self.size).astype(np.intp)
        column = column % columns if ring else column.clip(0, columns - 1)
        row = states[:, 1] / self.size if rows > 1 else np.zeros(len(states))
        return row.clip(0, rows - 1).astype(np.intp), column


@lru_cache(maxsize=4)
def read_floor(text: str, size: float) -> Tiles:
    """A floor. Indentation and blank lines around it are ignored, and rows may differ in length."""
    from scipy.ndimage import binary_propagation

    marks = _marks(text)
    blank = np.pad(marks == OUTSIDE, 1, constant_values=True)
    rim = np.pad(np.zeros(marks.shape, np.bool_), 1, constant_values=True)
    outside = binary_propagation(rim, mask=blank)[1:-1, 1:-1]
    marks[(marks == OUTSIDE) & ~outside] = PLAIN
    tiles = Tiles(marks, size)
    if not tiles.colours:
        raise ValueError("has no floor to stand on; draw it with dots, or close the walls round it")
    return tiles


@lru_cache(maxsize=4)
def read_corridor(text: str, size: float) -> Tiles:
    """A corridor: a single row with no walls."""
    marks = _marks(text)
    if len(marks) > 1 or WALL in marks or marks.size < 2:
        raise ValueError('must be one line of two or more tiles with no walls, such as "..D..D."')
    marks[marks == OUTSIDE] = PLAIN
    return Tiles(marks, size)


def _marks(text: str) -> NDArray[np.str_]:
    lines = [line.rstrip() for line in text.splitlines()]
    rows = textwrap.dedent("\n".join(lines)).strip("\n").split("\n")
    width = max(map(len, rows))
    if not 0 < width * len(rows) <= limits.TILES:
        raise ValueError(f"must have 1 to {limits.TILES:,} tiles, but has {width * len(rows):,}")
    for number, row in enumerate(rows, 1):
        if bad := re.search(r"[^#. A-Za-z0-9]", row):
            raise ValueError(
                f"row {number}, column {bad.start() + 1} of the drawing is {bad.group()!r}; use"
                " # for a wall, . for floor, D for a door, and a letter or digit for a colour"
            )
    return np.array([list(row.ljust(width)) for row in reversed(rows)], dtype="U1")
