"""Mapping with known poses: a binary Bayes filter in every cell."""

import copy
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, logit
from typing_extensions import Self

from bayesfilter._checks import arguments, roles
from bayesfilter._kernels.mapping.rays import add_scan, rays_from
from bayesfilter.protocols import Array
from bayesfilter.robot.maps.occupancy import (
    FREE,
    MAX_PIXELS,
    OCCUPIED,
    UNKNOWN,
    OccupancyMap,
    require_map,
)
from bayesfilter.robot.models.laser import Scan
from bayesfilter.robot.poses import as_pose

# This many scans are converted to cells at once, which is quick and takes little memory.
BATCH = 64


class PosedScan:
    """A scan and the robot's pose when it was taken: a reading for `OccupancyGrid`.

    `points` (hits, 2) replaces `scan.points`, for a scan that has been corrected for motion.
    """

    def __init__(self, scan: Scan, pose: ArrayLike, points: Array | None = None) -> None:
        if not isinstance(scan, Scan):
            raise ValueError(f"scan must come from laser(ranges), but is {type(scan).__name__}")
        points = np.array(scan.points if points is None else points, float, order="C")
        if points.shape[1:] != (2,):
            raise ValueError(f"points must have shape (hits, 2), but has {points.shape}")
        self.laser = scan.laser.name
        self.rays: Array = rays_from(as_pose("pose", pose), scan.laser.mount, points)
        """(1 + hits, 2) in the world: the laser, and then the end of each beam that hit."""


class OccupancyGrid:
    """The probability that each cell of a floor is occupied. It grows to hold what is seen.

    A scan adds logit(`hit`) to the log-odds of each cell in which a beam ends, and logit(`miss`) to
    those of every other cell that a beam crosses (Probabilistic Robotics, table 9.1). The prior
    is 0.5. Beams with no return are left out, since glass and dark walls give none.
    """

    def __init__(self, resolution: float = 0.05, *, hit: float = 0.7, miss: float = 0.43) -> None:
        self._hit = arguments.number("hit", hit, 0.5, 1 - 1e-9)
        self._miss = arguments.number("miss", miss, 1e-9, 0.5)
        # A map of one cell fixes the cells' size and alignment. It is at `_offset` in `_log_odds`.
        self._lattice = OccupancyMap([[UNKNOWN]], resolution)
        self._offset = np.zeros(2, np.int64)
        self._log_odds: NDArray[np.float32] = np.zeros((0, 0), np.float32)
        self._log_evidence_if_free = 0.0
        self._log_prior_of_free = 0.0

    @classmethod
    def from_map(cls, floor: OccupancyMap, certainty: float = 0.95, **model: float) -> Self:
        """Start from a map whose walls and free cells are each right with that probability."""
        require_map(floor)
        odds = np.float32(logit(arguments.number("certainty", certainty, 0.5, 1 - 1e-9)))
        grid = cls(floor.resolution, **model)
        grid._lattice = OccupancyMap([[UNKNOWN]], floor.resolution, floor.origin)
        grid._log_odds = np.asarray(odds * floor.walls - odds * floor.free, np.float32)
        grid._log_prior_of_free = grid._log_probability_of_free()
        return grid

    def predict(self, move: Any, /) -> Self:
        """Always raises: the floor is fixed."""
        raise ValueError("move cannot be used: OccupancyGrid is static; give each scan its pose")

    def innovate(self, reading: PosedScan, /) -> Self:
        """Bayes' theorem in each cell that the scan saw."""
        return self.innovate_all([reading])

    def innovate_all(self, readings: Iterable[PosedScan], /) -> Self:
        """The same as `innovate` with each reading, but the grid is copied only once."""
        rays = []
        for reading in readings:
            if isinstance(reading, Scan):
                raise ValueError("reading needs a pose, as in innovate(PosedScan(scan, pose))")
            roles.require_reading(self, reading, "rays")
            rays.append(reading.rays)
        return self.innovate_rays(rays)

    def innovate_rays(self, rays: Sequence[Array], /) -> Self:
        """The same as `innovate_all`, given each reading's `rays`."""
        if not rays:
            return self
        in_cells, low, high = rays_in_cells(self._lattice, rays)
        grid = self._grown(np.floor(low), np.floor(high) + 1)
        last_seen = np.zeros(grid._log_odds.shape, np.int32)
        steps = float(logit(self._hit)), float(logit(self._miss))
        for number, cells in enumerate(in_cells, 1):
            hits, misses = add_scan(grid._log_odds, last_seen, number, cells, grid._offset, *steps)
            grid._log_evidence_if_free += hits * math.log(2 - 2 * self._hit)
            grid._log_evidence_if_free += misses * math.log(2 - 2 * self._miss)
        return grid

    def to_map(self) -> OccupancyMap:
        """The most probable map, with the cells of `log_odds`. Those at 0.5 are unknown."""
        if not self._log_odds.size:
            return self._lattice
        cells = np.full(self._log_odds.shape, UNKNOWN, np.int8)
        cells[self._log_odds > 0] = OCCUPIED
        cells[self._log_odds < 0] = FREE
        x, y = map(float, self._lattice.to_world(*(-self._offset - 0.5)))
        return OccupancyMap(cells, self._lattice.resolution, (x, y, self._lattice.origin[2]))

    @property
    def log_odds(self) -> NDArray[np.float32]:
        """log(p / (1 - p)) as [row, column], with row 0 at the bottom."""
        view = self._log_odds.view()
        view.flags.writeable = False
        return view

    @property
    def probabilities(self) -> NDArray[np.float32]:
        """The probability p that each cell is occupied."""
        result: NDArray[np.float32] = expit(self._log_odds)
        return result

    @property
    def log_evidence(self) -> float:
        """log p(the scans so far), less what it would be if each were of an unknown floor."""
        # Bayes' theorem for the map with every cell free: p(z) = p(z | m) p(m) / p(m | z).
        prior_over_posterior = self._log_prior_of_free - self._log_probability_of_free()
        return self._log_evidence_if_free + prior_over_posterior

    def __repr__(self) -> str:
        rows, columns = self._log_odds.shape
        return f"OccupancyGrid({columns} x {rows} cells of {self._lattice.resolution:g} m)"

    def _log_probability_of_free(self) -> float:
        """That every cell is free, relative to the same on an unknown floor."""
        seen = self._log_odds[self._log_odds != 0].astype(float)
        return float(np.sum(math.log(2) - np.logaddexp(0, seen)))

    def _grown(self, low: Array, high: Array) -> Self:
        """A copy that also holds the lattice's (row, column) from `low` up to `high`."""
        old = self._log_odds
        if old.size:
            low = np.minimum(low, -self._offset)
            high = np.maximum(high, old.shape - self._offset)
        rows, columns = (high - low).tolist()
        if not rows * columns <= MAX_PIXELS:
            side = self._lattice.resolution
            raise ValueError(
                f"the scans span {columns * side:,.0f} x {rows * side:,.0f} m, which is over"
                f" {MAX_PIXELS:,} cells of {side:g} m; use a coarser resolution"
            )
        grid = copy.copy(self)
        grid._offset = -low.astype(np.int64)
        grid._log_odds = np.zeros((int(rows), int(columns)), np.float32)
        row, column = grid._offset - self._offset
        grid._log_odds[row : row + old.shape[0], column : column + old.shape[1]] = old
        return grid


def rays_in_cells(floor: OccupancyMap, rays: Sequence[Array]) -> tuple[list[Array], Array, Array]:
    """Each scan's rays as (row, column), where cell k spans k to k + 1, and their bounding box."""
    in_cells = []
    low, high = np.full(2, np.inf), np.full(2, -np.inf)
    for first in range(0, len(rays), BATCH):
        batch = rays[first : first + BATCH]
        cells = np.array(floor.to_cell(*np.concatenate(batch).T)) + 0.5
        low = np.minimum(low, cells.min(axis=1))
        high = np.maximum(high, cells.max(axis=1))
        starts = np.cumsum([len(each) for each in batch[:-1]], dtype=int)
        in_cells += np.split(cells.T.copy(), starts)
    return in_cells, low, high
