"""The building as it is now, where faults have made it differ from its map."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesfilter.protocols import Array
from bayesfilter.robot import OccupancyMap
from bayesfilter.robot.maps.occupancy import FREE
from bayesfilter_sim.world.ground import Corridor, Ground
from bayesfilter_sim.world.terrain import World

Cells = NDArray[np.bool_]


@dataclass
class Draft:
    """A copy of the map `floor`, which faults alter in turn."""

    floor: OccupancyMap
    occupancy: NDArray[np.int8]
    glass: Cells
    """Where any wall is made of glass."""
    mirrors: list[list[list[float]]] = field(default_factory=list)

    @classmethod
    def of(cls, floor: OccupancyMap) -> "Draft":
        return cls(floor, floor.occupancy.copy(), np.zeros(floor.occupancy.shape, np.bool_))

    def move(self, things: Iterable[tuple[tuple[NDArray[np.intp], ...], Array]]) -> None:
        """Lift each thing, given as its (rows, columns), and put it down (dx, dy) metres away.

        What lands beyond the map's edge is lost.
        """
        lifted = [(cells, self.occupancy[cells], offset) for cells, offset in things]
        for cells, _, _ in lifted:
            self.occupancy[cells] = FREE
        for cells, values, offset in lifted:
            shift = np.subtract(self.floor.to_cell(*offset), self.floor.to_cell(0.0, 0.0))
            targets = np.transpose(cells) + np.rint(shift).astype(np.intp)
            on_map = ((targets >= 0) & (targets < self.occupancy.shape)).all(axis=1)
            self.occupancy[tuple(targets[on_map].T)] = values[on_map]


class Layout:
    """The altered building. The map `solid` stops the robot and sound, and `opaque` stops light.
    `mirrors` (k, 2, 2) holds the two ends of each mirror."""

    def __init__(self, world: World, draft: Draft) -> None:
        self._world = world
        self.solid = _with_cells(draft.floor, draft.occupancy)
        self.glass: Cells = draft.glass & self.solid.walls
        self.opaque = _with_cells(self.solid, np.where(self.glass, FREE, draft.occupancy))
        self.mirrors: Array = np.array(draft.mirrors, dtype=float).reshape(-1, 2, 2)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Layout":
        return self

    @cached_property
    def ground(self) -> Ground | Corridor:
        """Where the robot can drive."""
        world = self._world
        if self.solid is world.floor:
            return world.ground
        return Ground(self.solid, world.radius, drawn=world.tiles is not None)


def _with_cells(floor: OccupancyMap, occupancy: NDArray[np.int8]) -> OccupancyMap:
    """`floor` itself if the cells are its own, so that its distance field is used again."""
    if np.array_equal(occupancy, floor.occupancy):
        return floor
    return OccupancyMap(occupancy, floor.resolution, floor.origin)
