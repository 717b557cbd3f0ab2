"""Any belief, or a likelihood, as values on cells of the floor.

Positions here are in the map plane: the world frame, rotated so that the map's pixels are upright.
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
# A Gaussian is sampled on this many cells a side, out to this many standard deviations.
GAUSSIAN_CELLS = 61
GAUSSIAN_REACH = 4.0
# The probability within `Heatmap.credible_area`.
CREDIBLE = 0.95
# Beliefs on no more cells than this are described by their best cell, not by their area.
FEW_CELLS = 12
SHOWN_PARTICLES = 4000


class MapPlane:
    """The 2-D coordinates in which a world is drawn. `box` (2, 2) bounds the mapped area."""

    def __init__(self, world: "World") -> None:
        self.world = world
        floor = world.floor
        yaw = floor.origin[2] if floor else 0.0
        self._turn = np.array([[math.cos(yaw), -math.sin(yaw)], [math.sin(yaw), math.cos(yaw)]])
        if floor is None:
            self.free_area = float(world.bounds[1, 0])
            self.box = np.array([[0.0, 0.0], [self.free_area, 0.0]])
            return
        self.free_area = np.count_nonzero(floor.free) * floor.resolution**2
        self.corner = self.of(np.array(floor.origin[:2]))
        known = floor.occupancy >= 0
        ends = [np.flatnonzero(known.any(axis))[[0, -1]] + (0, 1) for axis in (0, 1)]
        self.box = self.corner + floor.resolution * np.transpose(ends)

    def of(self, states: Array) -> Array:
        """States (..., n) as points (..., 2) of the plane. A corridor lies along y = 0."""
        if states.shape[-1] == 1:
            return np.concatenate([states, np.zeros_like(states)], axis=-1)
        return np.asarray(states[..., :2] @ self._turn)

    def to_world(self, points: Array) -> Array:
        return np.asarray(points @ self._turn.T)

    def is_free(self, points: Array) -> NDArray[np.bool_]:
        """Whether each of points (N, 2) is on free floor."""
        if (floor := self.world.floor) is None:
            return np.asarray((points[:, 0] >= 0) & (points[:, 0] <= self.free_area))
        cells = np.floor((points - self.corner) / floor.resolution).astype(np.intp)[:, ::-1]
        inside = np.asarray(((cells >= 0) & (cells < floor.free.shape)).all(axis=1))
        return np.asarray(inside & floor.free[tuple((cells * inside[:, None]).T)])


plane_of = lru_cache(maxsize=2)(MapPlane)


@dataclass(frozen=True, eq=False)
class Heatmap:
    """`values` (K,) at the centres `points` (K, 2) of cells whose sides are `cell` (2,)."""

    points: Array
    values: Array
    cell: Array
    cells: float = math.inf
    """How many such cells the free floor has."""
    elsewhere: float = 0.0
    """Probability besides `values`, spread uniformly over the free floor."""
    smooth: bool = False
    """Whether the cells are samples of a continuous density, to be drawn interpolated."""
    scale: float = 0.0
    """For a likelihood, its maximum, by which `values` have been divided."""
    particles: Array | None = None
    """Rows of a point and its weight over the mean weight, if the belief is made of particles."""

    @cached_property
    def uniform(self) -> float:
        """Each cell's part of `elsewhere`."""
        return self.elsewhere / self.cells

    @cached_property
    def peak(self) -> float:
        return float(self.values.max(initial=0.0)) + self.uniform

    @property
    def best(self) -> Array:
        """The centre of the best cell."""
        return np.asarray(self.points[self.values.argmax()] if len(self.values) else np.zeros(2))

    @cached_property
    def credible_area(self) -> float:
        """The area, or in a corridor the length, of the best cells that together hold 95%."""
        cumulative = np.sort(self.values)[::-1].cumsum()
        missing = CREDIBLE - cumulative[-1] if len(cumulative) else CREDIBLE
        more_cells = missing / self.uniform if missing > 0 and self.uniform > 0 else 1
        count = np.searchsorted(cumulative, CREDIBLE) + more_cells
        return float(count * self.cell.prod())

    def at(self, point: Array) -> float:
        """The value of the cell that holds a point."""
        inside = np.flatnonzero((abs(self.points - point) <= self.cell / 2).all(axis=1))
        return float(self.values[inside[:1]].sum()) + self.uniform


def is_gaussian(belief: Any) -> bool:
    """Whether all that is known of a belief is a mean and a covariance."""
    return not (hasattr(belief, "space") or hasattr(belief, "weights"))


def heatmap_of(belief: Any, plane: MapPlane, cell: float) -> Heatmap:
    """The probability of each position. Particles are binned into cells `cell` metres wide."""
    if is_gaussian(belief):
        return _gaussian(np.asarray(belief.mean, float), np.asarray(belief.cov, float), plane)
    states, weights = _weighted(belief)
    if hasattr(belief, "space"):
        sides = np.append(belief.space.step, 1.0)[:2]
    else:
        cell = getattr(belief, "cell", cell)
        sides = np.array([cell, cell if plane.world.floor else 1.0])
    points = plane.of(states)
    particles = None
    if hasattr(belief, "effective_size"):
        particles = np.column_stack([points, weights * len(weights)])
        particles = particles[:: len(particles) // (SHOWN_PARTICLES + 1) + 1]
    if len(points) and (plane.world.angles or not hasattr(belief, "space")):
        # Sum the weights in each cell. A complex number serves as a sortable (column, row).
        anchor = points[weights.argmax()]
        keys = np.rint((points - anchor) / sides) @ (1, 1j)
        keys, where = np.unique(keys, return_inverse=True)
        points = anchor + sides * np.column_stack([keys.real, keys.imag])
        weights = np.bincount(where, weights).astype(np.float64)
    cells = max(plane.free_area / sides.prod(), 1.0)
    elsewhere = getattr(belief, "elsewhere", 0.0)
    return Heatmap(points, weights, sides, cells, elsewhere, particles=particles)


def headings_of(belief: Any) -> Array:
    """The probability of each of `HEADING_BINS` headings, the first centred on 0."""
    width = math.tau / HEADING_BINS
    if is_gaussian(belief):
        turns = wrap(np.arange(HEADING_BINS) * width - belief.mean[2])
        density = np.exp(-0.5 * turns**2 / max(belief.cov[2][2], width**2 / 12))
        return np.asarray(density / density.sum())
    states, weights = _weighted(belief)
    bins = np.rint(states[:, 2] / width).astype(np.intp) % HEADING_BINS
    even = getattr(belief, "elsewhere", 0.0) / HEADING_BINS
    return np.asarray(np.bincount(bins, weights, HEADING_BINS) + even)


def likelihood_of(readings: list[Any], plane: MapPlane, points: Array, state: Array) -> Array:
    """log p(readings | position) at points (N, 2), for the heading of `state` if it has one."""
    states = np.tile(state, (len(points), 1))
    states[:, :2] = plane.to_world(points)[:, : len(state)]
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


def _gaussian(mean: Array, cov: Array, plane: MapPlane) -> Heatmap:
    size = min(len(mean), 2)
    cov = cov[:size, :size] + (1e-12 + 1e-4 * cov[:size, :size].trace()) * np.eye(size)
    cov = plane.of(plane.of(cov).T) if size == 2 else np.diag([cov[0, 0], 1.0])
    centre = plane.of(mean)
    reach = GAUSSIAN_REACH * np.sqrt(cov.diagonal())
    cell = 2 * reach / GAUSSIAN_CELLS
    if size == 1:
        reach[1], cell[1] = 0.0, 1.0
    points = lattice(np.array([centre - reach, centre + reach]), cell, centre)
    offsets = points - centre
    values = np.exp(-0.5 * ((offsets @ np.linalg.inv(cov)) * offsets).sum(axis=1))
    return Heatmap(points, values / values.sum(), cell, smooth=True)
