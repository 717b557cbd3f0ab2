"""An occupancy map in memory."""

import math
import zlib
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesfilter._checks import arguments
from bayesfilter.protocols import Array

FREE, OCCUPIED, UNKNOWN = 0, 100, -1
# Nav2's default `occupied_thresh`, for maps whose cells hold values between free and occupied.
WALL_FROM = 65
MAX_PIXELS = 150_000_000


class OccupancyMap:
    """A floor as ROS holds it.

    `occupancy` is int8 [row, column] with row 0 at the bottom: 0 free, 100 occupied, -1 unknown.
    `resolution` is in metres. `origin` (x, y, yaw) is the outer corner of the bottom-left pixel,
    and the map is turned about it by yaw.
    """

    def __init__(
        self, occupancy: ArrayLike, resolution: float, origin: ArrayLike = (0.0, 0.0, 0.0)
    ) -> None:
        cells = np.asarray(occupancy)
        if cells.ndim != 2 or not 0 < cells.size <= MAX_PIXELS:
            raise ValueError(
                f"occupancy must be a 2-D array of at most {MAX_PIXELS:,} cells,"
                f" but has shape {cells.shape}"
            )
        if cells.dtype.kind not in "iuf" or not UNKNOWN <= cells.min() <= cells.max() <= OCCUPIED:
            raise ValueError("occupancy must hold 0 (free) to 100 (occupied), or -1 (unknown)")
        self.occupancy: NDArray[np.int8] = np.array(cells, dtype=np.int8, order="C")
        self.occupancy.flags.writeable = False
        self.resolution = arguments.positive("resolution", resolution)
        x, y, yaw = arguments.vector("origin", origin, 3).tolist()
        self.origin: tuple[float, float, float] = (x, y, yaw)

    def __reduce__(self) -> tuple[object, ...]:
        return OccupancyMap, (self.occupancy, self.resolution, self.origin)

    def __repr__(self) -> str:
        rows, columns = self.occupancy.shape
        return f"OccupancyMap({columns} x {rows} cells of {self.resolution:g} m)"

    def matches(self, other: "OccupancyMap") -> bool:
        """Whether two maps are the same, as after pickling or reading one file twice."""
        return self is other or self._fingerprint == other._fingerprint

    @cached_property
    def _fingerprint(self) -> tuple[object, ...]:
        return self.occupancy.shape, self.resolution, self.origin, zlib.crc32(self.occupancy.data)

    @cached_property
    def walls(self) -> NDArray[np.bool_]:
        """The cells that stop a beam."""
        return self.occupancy >= WALL_FROM

    @cached_property
    def free(self) -> NDArray[np.bool_]:
        """The cells that a robot can be in: neither wall nor unknown."""
        return (self.occupancy >= FREE) & ~self.walls

    def to_world(self, row: ArrayLike, column: ArrayLike) -> tuple[Array, Array]:
        """(x, y) of a cell's centre. Takes arrays and fractions too."""
        x, y, yaw = self.origin
        right = (np.asarray(column) + 0.5) * self.resolution
        up = (np.asarray(row) + 0.5) * self.resolution
        cos, sin = math.cos(yaw), math.sin(yaw)
        return x + cos * right - sin * up, y + sin * right + cos * up

    def to_cell(self, x: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
        """The inverse of `to_world`: a fractional (row, column). Round it to get the cell."""
        dx, dy = np.asarray(x) - self.origin[0], np.asarray(y) - self.origin[1]
        cos, sin = math.cos(self.origin[2]), math.sin(self.origin[2])
        return (
            (cos * dy - sin * dx) / self.resolution - 0.5,
            (cos * dx + sin * dy) / self.resolution - 0.5,
        )


def require_map(floor: object, name: str = "floor") -> None:
    """Refuse anything but a map, such as the path of one."""
    if not isinstance(floor, OccupancyMap):
        raise ValueError(f"{name} must be an OccupancyMap, as from read_map, but is {floor!r}")
