"""Where a robot of some radius can drive, and its way from one spot to another."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.path_search import cheapest_path
from bayesfilter._kernels.robot.distance_field import FAR
from bayesfilter.protocols import Array
from bayesfilter.robot import OccupancyMap, field
from bayesfilter.robot.maps.occupancy import FREE, OCCUPIED, UNKNOWN

Spot = tuple[float, float]

# Routes are planned on cells of about this many metres.
CELL = 0.05
# Cells are made larger if there would be more than this many.
MOST_CELLS = 4_000_000
# Paths cost more where the robot has less than this many metres of room beyond its radius.
PREFERRED_CLEARANCE = 0.6
# A map with less than this share of unknown cells is taken for a floor plan, on which the outdoors
# is marked free too. Such a plan has a few unknown cells along its grey lines.
UNEXPLORED = 0.05
# A building holds at least this share of the drivable cells.
INDOORS = 0.1
# A metre of path costs this many times as much outdoors.
OUTDOORS = 5


class Corridor:
    """A corridor. Its spots are (x, 0)."""

    def __init__(self, length: float, radius: float, ring: bool) -> None:
        self.length = length
        self.ring = ring
        self.low = 0.0 if ring else min(radius, length / 4)
        self.high = length - self.low

    def allows(self, spot: Spot) -> bool:
        return self.low <= spot[0] <= self.high

    def component(self, spot: Spot) -> int:
        return 1

    def nearest(self, spot: Spot, beside: Spot | None = None) -> Spot:
        return min(max(spot[0], self.low), self.high), 0.0

    def random(self, rng: np.random.Generator, beside: Spot | None = None) -> Spot:
        return rng.uniform(self.low, self.high), 0.0

    def next_goal(self, rng: np.random.Generator, start: Spot) -> Spot:
        """Once round a ring, or else the far end."""
        if self.ring:
            return start[0] + self.length, 0.0
        return self.high if start[0] < self.length / 2 else self.low, 0.0

    def path(self, start: Spot, goal: Spot, discs: Array) -> Array | None:
        return np.array([start, goal])


class Ground:
    """A floor, as a grid to plan on.

    `clearance` [row, column] is a lower bound on the distance to anything that is not free.
    `components` labels the connected components of the cells in which the robot fits.
    """

    def __init__(self, floor: OccupancyMap, radius: float, drawn: bool) -> None:
        from scipy.ndimage import label

        self.radius = radius
        self._drawn = drawn
        self.grid = _planning_grid(floor)
        self.cell = self.grid.resolution
        # Distances run between the centres of cells; both ends may be anywhere within theirs.
        self.clearance = field.clearance(self.grid) - np.float32(self.cell * math.sqrt(2))
        self.max_clearance = FAR - self.cell * math.sqrt(2)
        fits = self.clearance >= radius
        self.components: NDArray[np.int32] = np.asarray(label(fits)[0], np.int32)
        if not self.components.any():
            raise ValueError(f"has no free space wide enough for a robot of radius {radius:g} m")
        x, y, yaw = self.grid.origin
        self._frame = x, y, math.cos(yaw) / self.cell, math.sin(yaw) / self.cell
        self._cells: dict[int, NDArray[np.intp]] = {}

    def component(self, spot: Spot) -> int:
        """Spots that the robot can drive between share a number; 0 where it does not fit."""
        row, column = self._cell(spot)
        inside = 0 <= row < self.components.shape[0] and 0 <= column < self.components.shape[1]
        return int(self.components[row, column]) if inside else 0

    def allows(self, spot: Spot) -> bool:
        return self.component(spot) > 0

    def clearance_at(self, points: Array) -> NDArray[np.float32]:
        """`clearance` at points (N, 2)."""
        return self.clearance.take(self._flat(points))

    def nearest(self, spot: Spot, beside: Spot | None = None) -> Spot:
        """The nearest spot that the robot fits in; with `beside`, one it can reach from there."""
        component = self._component_around(beside) if beside else 0
        if self.allows(spot) and component in (0, self.component(spot)):
            return spot
        rows, columns = np.nonzero(self.components == component if component else self.components)
        row, column = self.grid.to_cell(*spot)
        best = np.hypot(rows - row, columns - column).argmin()
        x, y = self.grid.to_world(rows[best], columns[best])
        return float(x), float(y)

    def random(self, rng: np.random.Generator, beside: Spot | None = None) -> Spot:
        """A spot that can be reached from `beside`, or else one in the main component."""
        component = self._component_around(beside) if beside else self._main
        if component not in self._cells:
            cells = self.components == component
            for wanted in (self._indoors, self.clearance >= self.radius + PREFERRED_CLEARANCE / 3):
                cells = narrowed if (narrowed := cells & wanted).any() else cells
            self._cells[component] = np.flatnonzero(cells)
        cell = self._cells[component][rng.integers(len(self._cells[component]))]
        x, y = self.grid.to_world(*divmod(cell, self.components.shape[1]))
        return float(x), float(y)

    next_goal = random

    def path(self, start: Spot, goal: Spot, discs: Array) -> Array | None:
        """Smooth points (N, 2) from `start` to `goal` that avoid discs (k, 3), or None."""
        from scipy.ndimage import gaussian_filter1d

        costs = self._costs_among(discs, start) if len(discs) else self._costs
        cells = cheapest_path(costs, *self._cell(start), *self._cell(goal))
        if not len(cells):
            return None
        centres = np.column_stack(self.grid.to_world(*np.divmod(cells, costs.shape[1])))
        points = np.concatenate([[start], centres[1:-1], [goal]])
        for metres in (0.5, 0.25, 0.1, 0.05):
            # Mirroring the path through each end pins that end in place.
            width = metres / self.cell
            pad = math.ceil(4 * width) + 1
            padded = np.pad(points, ((pad, pad), (0, 0)), "reflect", reflect_type="odd")
            smooth: Array = gaussian_filter1d(padded, width, axis=0)[pad:-pad]
            if self._is_passable(smooth, costs):
                return smooth
        return points

    def _component_around(self, spot: Spot) -> int:
        """The component at or next to `spot`, since a path may clip a cell that is in none."""
        row, column = self._cell(spot)
        around = self.components[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2]
        return self.component(spot) or int(around.max(initial=0)) or self._main

    def _cell(self, spot: Spot) -> tuple[int, int]:
        x, y, cos, sin = self._frame
        dx, dy = spot[0] - x, spot[1] - y
        return math.floor(cos * dy - sin * dx), math.floor(cos * dx + sin * dy)

    def _is_passable(self, points: Array, costs: NDArray[np.float32]) -> bool:
        shares = np.linspace(0, 1, 5)[:, None, None]
        along = (points[:-1] + shares * np.diff(points, axis=0)).reshape(-1, 2)
        return bool(costs.take(self._flat(along)).all())

    def _flat(self, points: Array) -> NDArray[np.intp]:
        """The flat index of the nearest cell to each of points (N, 2)."""
        cells = np.floor(np.array(self.grid.to_cell(*points.T)) + 0.5).astype(np.intp)
        return np.asarray(np.ravel_multi_index(tuple(cells), self.clearance.shape, mode="clip"))

    @cached_property
    def _indoors(self) -> NDArray[np.bool_]:
        """Where a wall lies in all four directions, if the map does not say what is outside."""
        drivable = self.components > 0
        if self._drawn or (self.grid.occupancy == UNKNOWN).mean() > UNEXPLORED:
            return drivable
        least = INDOORS * drivable.sum()
        walls = ~self.grid.free
        inside = drivable & self._building(least)
        for axis in (0, 1):
            inside &= np.logical_or.accumulate(walls, axis)
            inside &= np.flip(np.logical_or.accumulate(np.flip(walls, axis), axis), axis)
        return inside if inside.sum() >= least else drivable

    def _building(self, least: float) -> NDArray[np.bool_] | bool:
        """The cells of the building, if the largest drivable area is open ground around it.

        The building is the largest island in that area, and needs `least` drivable cells. True
        means that there is none. A plan's frame, or a fence, puts walls round the outdoors too.
        """
        from scipy.ndimage import label

        drivable = self.components > 0
        largest = self.components == np.bincount(self.components[drivable]).argmax()
        if np.mean(self.clearance[largest] > self.max_clearance - self.cell) < 0.5:
            return True
        islands = label(np.pad(~largest, 1, constant_values=True))[0][1:-1, 1:-1]
        sizes = np.bincount(islands[drivable], minlength=2)
        sizes[:2] = 0  # The largest area itself, and what lies round it.
        return np.asarray(islands == sizes.argmax()) if sizes.max() >= least else True

    @cached_property
    def _main(self) -> int:
        """The component in which a robot starts by default: the largest one indoors."""
        counted = self._indoors
        by_walls = counted & (self.clearance < self.radius + PREFERRED_CLEARANCE)
        if counted.sum() < np.count_nonzero(self.components) and by_walls.any():
            counted = by_walls  # A plan's terrace can be larger than its corridors.
        return int(np.bincount(self.components[counted]).argmax())

    @cached_property
    def _costs(self) -> NDArray[np.float32]:
        costs = self._cost(self.clearance)
        costs[~self._indoors] *= OUTDOORS
        return costs

    def _cost(self, clearance: NDArray[np.float32]) -> NDArray[np.float32]:
        """The cost of a metre in each cell: 1 in the open, more by a wall, 0 for no way."""
        tight = np.maximum((self.radius + PREFERRED_CLEARANCE - clearance) / PREFERRED_CLEARANCE, 0)
        return np.where(clearance >= self.radius, 1 + 4 * tight**2, 0).astype(np.float32)

    def _costs_among(self, discs: Array, start: Spot) -> NDArray[np.float32]:
        costs = self._costs.copy()
        for x, y, radius in discs.tolist():
            row, column = self._cell((x, y))
            reach = radius + self.radius + PREFERRED_CLEARANCE
            cells = math.ceil(reach / self.cell)
            rows = np.arange(max(row - cells, 0), min(row + cells + 1, costs.shape[0]))[:, None]
            columns = np.arange(max(column - cells, 0), min(column + cells + 1, costs.shape[1]))
            xs, ys = self.grid.to_world(rows, columns)
            # A robot that already touches the disc may drive away from it.
            gap = math.dist(start, (x, y)) - self.radius - 2 * self.cell
            cost = self._cost(np.hypot(xs - x, ys - y) - min(radius + self.cell, gap))
            before = costs[rows, columns]
            costs[rows, columns] = np.where(cost * before > 0, np.maximum(cost, before), 0)
        return costs


def _planning_grid(floor: OccupancyMap) -> OccupancyMap:
    """The map in cells of a size to plan on. A cell is free only if all of it is."""
    budget = math.sqrt(MOST_CELLS / floor.occupancy.size)
    finer = int(min(floor.resolution / CELL + 0.5, budget))
    if finer >= 1:
        cells = floor.occupancy.repeat(finer, axis=0).repeat(finer, axis=1)
        return OccupancyMap(cells, floor.resolution / finer, floor.origin)
    coarser = max(int(CELL / floor.resolution), math.ceil(0.95 / budget))
    walls, blocked = (_any_in_block(mask, coarser) for mask in (floor.walls, ~floor.free))
    cells = np.select([walls, blocked], [np.int8(OCCUPIED), np.int8(UNKNOWN)], np.int8(FREE))
    return OccupancyMap(cells, floor.resolution * coarser, floor.origin)


def _any_in_block(mask: NDArray[np.bool_], size: int) -> NDArray[np.bool_]:
    for _ in range(2):
        whole = len(mask) // size * size
        blocks = mask[:whole].reshape(-1, size, mask.shape[1]) if whole else mask[None]
        mask = np.ascontiguousarray(blocks.any(axis=1).T)
    return mask
