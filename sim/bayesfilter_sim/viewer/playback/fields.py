"""Any belief, or a likelihood, as values on cells of the floor.

Positions here are on the sheet: the world, turned so that the map's pixels are upright.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bayesfilter._math.angles import wrap
from bayesfilter.protocols import Array

if TYPE_CHECKING:
    from bayesfilter_sim.world.terrain import World

HEADING_BINS = 72
# A Gaussian is laid out on this many cells to a side, over this many deviations each way.
BELL_CELLS, BELL_REACH = 61, 4.0
# The share of the probability that `Field.room` holds.
MOST = 0.95


class Sheet:
    """The frame in which a world is drawn. `box` (2, 2) holds the corners of what is mapped."""

    def __init__(self, world: "World") -> None:
        self.world, floor = world, world.floor
        yaw = floor.origin[2] if floor else 0.0
        self._turn = np.array([[math.cos(yaw), -math.sin(yaw)], [math.sin(yaw), math.cos(yaw)]])
        if floor is None:
            self.room = float(world.bounds[1, 0])
            self.box = np.array([[0.0, 0.0], [self.room, 0.0]])
            return
        self.room = np.count_nonzero(floor.free) * floor.resolution**2
        self.corner = self.of(np.array(floor.origin[:2]))
        known = floor.occupancy >= 0
        ends = [np.flatnonzero(known.any(axis))[[0, -1]] + (0, 1) for axis in (0, 1)]
        self.box = self.corner + floor.resolution * np.transpose(ends)

    def of(self, states: Array) -> Array:
        """States (..., n) as points (..., 2) of the sheet. A corridor lies along y = 0."""
        if states.shape[-1] == 1:
            return np.concatenate([states, np.zeros_like(states)], axis=-1)
        return np.asarray(states[..., :2] @ self._turn)

    def to_world(self, points: Array) -> Array:
        return np.asarray(points @ self._turn.T)

    def is_free(self, points: Array) -> NDArray[np.bool_]:
        """Whether each of points (N, 2) is on free floor."""
        if (floor := self.world.floor) is None:
            return np.asarray((points[:, 0] >= 0) & (points[:, 0] <= self.room))
        cells = np.floor((points - self.corner) / floor.resolution).astype(np.intp)[:, ::-1]
        inside = np.asarray(((cells >= 0) & (cells < floor.free.shape)).all(axis=1))
        return np.asarray(inside & floor.free[tuple((cells * inside[:, None]).T)])


sheet_of = lru_cache(maxsize=2)(Sheet)


@dataclass(frozen=True, eq=False)
class Field:
    """`values` (K,) at the centres `points` (K, 2) of cells whose sides are `cell` (2,)."""

    points: Array
    values: Array
    cell: Array
    cells: float = math.inf
    """How many such cells the free floor has."""
    elsewhere: float = 0.0
    """More probability, spread evenly over all of them."""
    smooth: bool = False
    """Whether the cells only sample a curve."""
    scale: float = 0.0
    """For a likelihood, the best one; `values` are shares of it."""

    @cached_property
    def even(self) -> float:
        """What each cell has of `elsewhere`."""
        return self.elsewhere / self.cells

    @cached_property
    def peak(self) -> float:
        return float(self.values.max(initial=0.0)) + self.even

    @property
    def best(self) -> Array:
        """The centre of the best cell."""
        return np.asarray(self.points[self.values.argmax()] if len(self.values) else np.zeros(2))

    @cached_property
    def room(self) -> float:
        """The area, or in a corridor the length, of the best cells that together hold 95%."""
        held = np.sort(self.values)[::-1].cumsum()
        missing = MOST - held[-1] if len(held) else MOST
        count = np.searchsorted(held, MOST) + (
            missing / self.even if missing > 0 < self.even else 1
        )
        return float(count * self.cell.prod())

    def at(self, point: Array) -> float:
        """The value of the cell that holds a point."""
        inside = np.flatnonzero((abs(self.points - point) <= self.cell / 2).all(axis=1))
        return float(self.values[inside[:1]].sum()) + self.even


def is_bell(belief: Any) -> bool:
    """Whether all that is known of a belief is a mean and a covariance."""
    return not (hasattr(belief, "space") or hasattr(belief, "weights"))


def field_of(belief: Any, sheet: Sheet, cell: float) -> Field:
    """The probability of each position. `cell` groups particles, which have none of their own."""
    if is_bell(belief):
        return _bell(np.asarray(belief.mean, float), np.asarray(belief.cov, float), sheet)
    states, weights = _weighted(belief)
    if hasattr(belief, "space"):
        sides = np.append(belief.space.step, 1.0)[:2]
    else:
        cell = getattr(belief, "cell", cell)
        sides = np.array([cell, cell if sheet.world.floor else 1.0])
    points = sheet.of(states)
    if len(points) and (sheet.world.angles or not hasattr(belief, "space")):
        anchor = points[weights.argmax()]
        keys = np.rint((points - anchor) / sides) @ (1, 1j)
        keys, where = np.unique(keys, return_inverse=True)
        points = anchor + sides * np.column_stack([keys.real, keys.imag])
        weights = np.bincount(where, weights).astype(np.float64)
    cells = max(sheet.room / sides.prod(), 1.0)
    return Field(points, weights, sides, cells, getattr(belief, "elsewhere", 0.0))


def headings_of(belief: Any) -> Array:
    """The probability of each of `HEADING_BINS` headings, the first centred on 0."""
    width = math.tau / HEADING_BINS
    if is_bell(belief):
        turns = wrap(np.arange(HEADING_BINS) * width - belief.mean[2])
        bell = np.exp(-0.5 * turns**2 / max(belief.cov[2][2], width**2 / 12))
        return np.asarray(bell / bell.sum())
    states, weights = _weighted(belief)
    bins = np.rint(states[:, 2] / width).astype(np.intp) % HEADING_BINS
    even = getattr(belief, "elsewhere", 0.0) / HEADING_BINS
    return np.asarray(np.bincount(bins, weights, HEADING_BINS) + even)


def likelihood_of(readings: list[Any], sheet: Sheet, points: Array, state: Array) -> Array:
    """log p(readings | position) at points (N, 2), for the heading of `state` if it has one."""
    states = np.tile(state, (len(points), 1))
    states[:, :2] = sheet.to_world(points)[:, : len(state)]
    return np.asarray(sum(reading.log_likelihood(states) for reading in readings))


def lattice(box: Array, cell: Array, through: Array) -> Array:
    """The centres (N, 2) of the cells in a box, one of which would be at `through`."""
    first, last = np.ceil((box[0] - through) / cell), np.floor((box[1] - through) / cell)
    xs, ys = (np.arange(first[axis], last[axis] + 1) for axis in (0, 1))
    return np.asarray(through + cell * np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2))


def _weighted(belief: Any) -> tuple[Array, Array]:
    if hasattr(belief, "space"):
        weights = belief.probabilities.ravel()
        held = np.flatnonzero(weights)
        return belief.space.states[held], weights[held].astype(np.float64)
    return belief.states, belief.weights


def _bell(mean: Array, cov: Array, sheet: Sheet) -> Field:
    size = min(len(mean), 2)
    cov = cov[:size, :size] + (1e-12 + 1e-4 * cov[:size, :size].trace()) * np.eye(size)
    cov = sheet.of(sheet.of(cov).T) if size == 2 else np.diag([cov[0, 0], 1.0])
    centre, reach = sheet.of(mean), BELL_REACH * np.sqrt(cov.diagonal())
    cell = 2 * reach / BELL_CELLS
    if size == 1:
        reach[1], cell[1] = 0.0, 1.0
    points = lattice(np.array([centre - reach, centre + reach]), cell, centre)
    offsets = points - centre
    values = np.exp(-0.5 * ((offsets @ np.linalg.inv(cov)) * offsets).sum(axis=1))
    return Field(points, values / values.sum(), cell, smooth=True)
