"""Finding the poses at which some points fit a map, a few headings at a time."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesfilter._kernels.robot import sweep
from bayesfilter._kernels.robot.cells import Keys
from bayesfilter._kernels.robot.distance_field import BORDER
from bayesfilter._kernels.robot.sweep import BIN_ANGLE, suppress
from bayesfilter.protocols import Array
from bayesfilter.robot.beliefs.lattice import CENTRED, Lattice
from bayesfilter.robot.maps.distance_field import field_of, known_of
from bayesfilter.robot.maps.region import Region

# From each of these ranges on, in metres, a point scores within this standard deviation of a wall.
RANGES = (0.0, 4.0, 9.0)
STDS = (0.2, 0.25, 0.4)
# A point that should be in open space scores fully this many metres from any wall.
CLEARANCE = 0.4
# A search keeps this many cells, which score within this share of the top score of the best.
MOST_CELLS = 20_000
WITHIN = 0.3


class SearchGrid:
    """A map prepared for searches: a coarse lattice, and an image of scores for each of `RANGES`
    and for open space."""

    def __init__(self, lattice: Lattice) -> None:
        self.lattice = lattice

    def __reduce__(self) -> tuple[object, ...]:
        return SearchGrid, (self.lattice,)

    @cached_property
    def image(self) -> sweep.Bytes:
        lattice = self.lattice
        distance, walls, _ = field_of(lattice.floor)
        rim = 4  # cells, for the field around a wall on the map's edge
        scale = lattice.cell / lattice.floor.resolution
        pixels = np.ix_(
            *[
                ((np.arange(-rim, cells + rim) + 0.5) * scale + BORDER)
                .clip(0, size - 1)
                .astype(int)
                for cells, size in zip(lattice.shape, distance.shape, strict=True)
            ]
        )
        gaps = np.where(walls[pixels], np.minimum(distance[pixels], 0.1), distance[pixels])
        widening = max(lattice.cell / STDS[0], 1.0)
        layers = [np.exp(-0.5 * (gaps / (std * widening)) ** 2) for std in STDS]
        layers.append(np.minimum(gaps / CLEARANCE, 1.0) * known_of(lattice.floor)[pixels])
        scores = np.rint(sweep.TOP * np.array(layers)).astype(np.uint8)
        margin = (lattice.pad - rim,) * 2
        return np.ascontiguousarray(np.pad(scores, ((0, 1), margin, margin)))

    def spans(self, region: Region | None) -> sweep.Whole:
        """Runs of cells (row, first column, length) that cover the free floor in a region."""
        lattice = self.lattice
        spans = lattice.everywhere.spans
        if region is None:
            return spans
        corners = np.array([(x, y, 0.0) for x in region.x for y in region.y])
        rows, columns = lattice.indices(corners)
        first = np.maximum(spans[:, 1], columns.min())
        end = np.minimum(spans[:, 1] + spans[:, 2], min(columns.max() + 1, lattice.shape[1]))
        inside = (spans[:, 0] >= rows.min()) & (spans[:, 0] <= rows.max()) & (end > first)
        return np.asarray(np.column_stack([spans[:, 0], first, end - first])[inside])


class GlobalSearch(NamedTuple):
    """A search under way."""

    grid: SearchGrid
    spans: sweep.Whole
    headings: sweep.Whole
    """Those still to be searched."""
    points: Array
    layers: sweep.Whole
    keys: Keys
    scores: sweep.Whole

    @classmethod
    def start(
        cls, grid: SearchGrid, region: Region | None, hits: Array, clear: Array
    ) -> "GlobalSearch":
        """For poses that put `hits` on walls and `clear` in open space (robot's frame)."""
        lattice = grid.lattice
        headings = np.arange(lattice.headings)
        if region is not None:
            angles = lattice.floor.origin[2] + headings * lattice.sides[2]
            headings = headings[region.faces(angles, lattice.sides[2])]
        bands = np.searchsorted(RANGES, np.hypot(hits[:, 0], hits[:, 1]), side="right") - 1
        layers = np.append(bands, np.full(len(clear), len(RANGES)))
        points = np.concatenate([hits, clear]) / lattice.cell
        nothing = np.empty(0, np.int64)
        return cls(grid, grid.spans(region), headings, points, layers, nothing, nothing)

    def advanced(self, lookups: float) -> tuple["GlobalSearch", float]:
        """After about this many look-ups in the image, and how many it really took."""
        lattice = self.grid.lattice
        # Starting on a span costs as much as this many cells of it.
        cells = int(self.spans[:, 2].sum()) + 4 * sweep.LANES * len(self.spans)
        each = max(cells * len(self.points), 1)
        now, later = np.split(self.headings, [max(int(min(lookups / each, len(self.headings))), 1)])
        turns = np.zeros(lattice.headings, bool)
        turns[now] = True
        within = int(WITHIN * sweep.TOP * len(self.points))
        lowest = int(self.scores[-1]) if len(self.scores) == MOST_CELLS else 0
        keys, scores, _ = sweep.sweep(
            self.grid.image,
            lattice.pad,
            self.spans,
            lattice.everywhere.allowed,
            turns,
            self.points,
            self.layers,
            CENTRED,
            within,
            MOST_CELLS,
            lowest,
        )
        keys, scores = np.append(self.keys, keys), np.append(self.scores, scores)
        best = np.argsort(-scores.astype(np.int16), kind="stable")[:MOST_CELLS]
        return self._replace(headings=later, keys=keys[best], scores=scores[best]), each * len(now)

    def peaks(self, most: int) -> tuple[Array, bool]:
        """The poses (N, 3) of the best local maxima, in order, and whether any were left out."""
        lattice = self.grid.lattice
        lowest = self.scores.max(initial=0) - WITHIN * sweep.TOP * len(self.points)
        keys = self.keys[self.scores >= lowest]
        turn = max(round(BIN_ANGLE / lattice.sides[2]), 1)
        peaks = suppress(keys, turn, math.ceil(lattice.headings / turn), most)
        return lattice.states(peaks), len(peaks) == most or len(keys) > MOST_CELLS / 2
