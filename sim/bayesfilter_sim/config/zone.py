"""A rectangle of the floor, as scenario files give it."""

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator
from typing_extensions import Self

from bayesfilter.protocols import Array
from bayesfilter.robot import OccupancyMap, Region
from bayesfilter_sim.config.section import ConfigError, Point, Section


class Zone(Section):
    """A rectangle, such as `{ x = [2, 5], y = [0, 3] }`."""

    x: Point | None = None
    """`[low, high]`. Default: any x."""
    y: Point | None = None
    """`[low, high]`. Default: any y."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        for key, limits in self:
            if limits and limits[0] >= limits[1]:
                raise ConfigError(key, f"must be [low, high], but is {limits}")
        if not (self.x or self.y):
            raise ValueError("needs x = [low, high], y = [low, high] or both")
        return self

    def check(self, bounds: Array) -> None:
        """Refuse a zone that lies outside `bounds`, the lowest and highest position of a world."""
        for axis, (key, limits) in enumerate(self):
            if limits and axis >= bounds.shape[1]:
                raise ConfigError(key, "does not apply in a corridor")
            if limits and (limits[1] < bounds[0, axis] or limits[0] > bounds[1, axis]):
                low, high = bounds[:, axis]
                raise ConfigError(key, f"is off the map, which spans {low:g} to {high:g}")

    def holds(self, x: float, y: float) -> bool:
        """Whether a point is inside."""
        return (not self.x or self.x[0] <= x <= self.x[1]) and (
            not self.y or self.y[0] <= y <= self.y[1]
        )

    def corners(self, bounds: Array) -> Array:
        """The lowest and the highest corner (2, 2) of the part that is within `bounds`."""
        corners = np.transpose([self.x or bounds[:, 0], self.y or bounds[:, 1]])
        return np.asarray(corners.clip(*bounds))

    def region(self, bounds: Array) -> Region:
        """The same part, for `Localizer`."""
        (left, bottom), (right, top) = self.corners(bounds).tolist()
        return Region((left, right), (bottom, top))

    def cells(self, floor: OccupancyMap) -> NDArray[np.bool_]:
        """Which cells of a map have their centres inside."""
        rows, columns = floor.occupancy.shape
        inside = np.ones((rows, columns), np.bool_)
        # A row at a time, since the coordinates of a large map would take gigabytes.
        for row in range(rows):
            centres = floor.to_world(row, np.arange(columns))
            for values, limits in zip(centres, (self.x, self.y), strict=True):
                if limits:
                    inside[row] &= (limits[0] <= values) & (values <= limits[1])
        return inside
