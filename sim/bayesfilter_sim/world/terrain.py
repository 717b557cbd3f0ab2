"""The part of a world that never changes."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from bayesfilter._math.angles import wrap, wrapped
from bayesfilter.protocols import Array
from bayesfilter.robot import OccupancyMap
from bayesfilter.robot.poses import Pose
from bayesfilter_sim.world.ground import Corridor, Ground
from bayesfilter_sim.world.tiles import Tiles

STATES = {1: "x alone", 2: "(x, y)", 3: "(x, y, heading)"}


class World:
    """A corridor or a floor, and the kind of state that a robot has on it.

    A state has `dimensions` components: x; (x, y); or (x, y, heading). `floor` is the map, which a
    corridor lacks, and `tiles` the drawing, which a ROS map lacks. `period` is the length of a
    corridor whose ends are joined, and otherwise 0.
    `assumed_floor` is the map that filters are given, which is `floor` unless it is passed.
    """

    def __init__(
        self,
        dimensions: int,
        floor: OccupancyMap | None,
        tiles: Tiles | None,
        radius: float,
        ring: bool,
        assumed_floor: OccupancyMap | None = None,
    ) -> None:
        self.dimensions = dimensions
        self.floor = floor
        self.tiles = tiles
        self.assumed_floor = assumed_floor or floor
        self.radius = radius
        self.axes = tuple(range(min(dimensions, 2)))
        self.angles = (2,) if dimensions == 3 else ()
        self.period = float(self.bounds[1, 0]) if ring else 0.0

    def __deepcopy__(self, memo: dict[int, Any]) -> "World":
        return self

    @cached_property
    def bounds(self) -> Array:
        """The lowest and the highest position, as (2, 1) in a corridor and otherwise (2, 2)."""
        if self.floor is None:
            assert self.tiles is not None
            return np.array([[0.0], [self.tiles.marks.size * self.tiles.size]])
        return bounds_of(self.floor)

    @cached_property
    def ground(self) -> Ground | Corridor:
        """Where the robot can drive."""
        if self.floor is None:
            return Corridor(float(self.bounds[1, 0]), self.radius, bool(self.period))
        return Ground(self.floor, self.radius, drawn=self.tiles is not None)

    def difference(self, states: Array, others: Array) -> Array:
        """`states` - `others`, the short way round for a heading and in a ring."""
        if self.period:
            return wrap(states - others, self.period)
        return wrapped(states - others, self.angles)

    def pose(self, place: Sequence[float], heading: bool = True) -> Pose:
        """A user's `[x]`, `[x, y]` or `[x, y, heading]` as a pose that the robot fits in."""
        forms = ["[x]", "[x, y]", "[x, y, heading]"][len(self.axes) - 1 : self.dimensions]
        forms = forms if heading else forms[:1]
        if not 0 <= len(place) - len(self.axes) < len(forms):
            raise ValueError(f"must be {' or '.join(forms)} in this world, but is {list(place)}")
        x, y, turn = (*place, 0.0, 0.0)[:3]
        if not self.ground.allows((x, y)):
            nearest = [round(value, 2) for value in self.ground.nearest((x, y))[: len(self.axes)]]
            raise ValueError(f"the robot does not fit at {list(place)}; it does near {nearest}")
        return x, y, wrap(float(turn))


def bounds_of(floor: OccupancyMap) -> Array:
    """The lowest and the highest position (2, 2) on a map."""
    rows, columns = floor.occupancy.shape
    corners = floor.to_world(*np.meshgrid([-0.5, rows - 0.5], [-0.5, columns - 0.5]))
    return np.array([np.min(corners, axis=(1, 2)), np.max(corners, axis=(1, 2))])


# Variants of a scenario share their world, and so the work of preparing it.
shared_world = lru_cache(maxsize=4)(World)
