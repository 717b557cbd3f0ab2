"""The cells of a pose grid on one map, and how a reading scores them."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesfilter._checks import arguments
from bayesfilter._checks.weighing import log_likelihoods, where_defined
from bayesfilter._grid.quadrature import integrated
from bayesfilter._kernels.robot import cells, sweep
from bayesfilter._kernels.robot.cells import Keys
from bayesfilter._kernels.robot.distance_field import BORDER, FAR
from bayesfilter._kernels.robot.likelihood_field import STEP
from bayesfilter.protocols import Array, Reading
from bayesfilter.robot.beliefs.rounding import NARROWEST, Rounded
from bayesfilter.robot.maps.distance_field import field_of
from bayesfilter.robot.maps.occupancy import OccupancyMap, require_map
from bayesfilter.robot.maps.region import Region
from bayesfilter.robot.models import likelihood_field as likelihood
from bayesfilter.robot.models.laser import Scan
from bayesfilter.robot.models.likelihood_field import REACH, LikelihoodField
from bayesfilter.robot.poses import Pose

MAX_POSITIONS = 50_000_000
MAX_HEADINGS = 720
SMALLEST_CELL, LARGEST_CELL = 0.02, FAR / 2
# A sweep finds the cells whose log-likelihood is within this of the best.
WITHIN = 25.0
# The most cells that are tracked after a sweep with a scan, and at any time.
MOST_FROM_SCAN = 30_000
MOST = 400_000
# A reading that is not Gaussian is integrated over the cells if (side / deviation)² is above this.
SHARP = 1 / NARROWEST
CHUNK = 65_536
CENTRED = (0.0, 0.0, 0.0)


class Area(NamedTuple):
    """Some cells of a lattice: each `allowed` [row, column] at each heading in `turns`."""

    allowed: NDArray[np.bool_]
    turns: NDArray[np.bool_]
    spans: sweep.Whole
    size: int


class Swept(NamedTuple):
    """What a reading makes of a uniform belief."""

    keys: Keys
    weights: Array
    """Posterior probabilities. What they leave of 1 belongs to cells too many to keep."""
    log_evidence: float


def shape_of(floor: OccupancyMap, cell: float) -> list[int]:
    """The rows and columns of cells that cover a map."""
    return [math.ceil(n * floor.resolution / cell) for n in floor.occupancy.shape]


class Lattice:
    """Squares of `cell` metres along the map's own axes, at `headings` evenly spaced headings.

    A belief may slide the lattice by an `offset` of up to half a cell on each axis.
    """

    def __init__(self, floor: OccupancyMap, cell: float, headings: int) -> None:
        require_map(floor)
        self.floor = floor
        self.cell = arguments.number("cell", cell, SMALLEST_CELL, LARGEST_CELL)
        self.headings = arguments.count("headings", headings, 4, MAX_HEADINGS)
        rows, columns = shape_of(floor, self.cell)
        if rows * columns > MAX_POSITIONS:
            raise ValueError(
                f"cell of {self.cell:g} m gives {rows * columns:,} positions on this map, over the"
                f" limit of {MAX_POSITIONS:,}; use a larger cell"
            )
        if not floor.free.any():
            raise ValueError("floor has no free cell for a robot to be in")
        self.shape = rows, columns
        self.sides = np.array([self.cell, self.cell, math.tau / self.headings])
        self.rounding = np.diag(self.sides**2 / 12)
        """The covariance of a pose that is anywhere in one cell."""
        longest = min(REACH / self.cell, math.hypot(rows, columns))
        self.pad = math.ceil(longest) + sweep.MARGIN + sweep.LANES
        self._images: dict[float, sweep.Bytes] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Lattice, (self.floor, self.cell, self.headings)

    def states(self, keys: Keys, offset: Pose = CENTRED) -> Array:
        """The cells' poses (N, 3) in the world."""
        poses = np.empty((len(keys), 3))
        cells.centres(keys, offset, self.floor.origin, self.cell, self.headings, poses)
        return poses

    def indices(self, poses: Array) -> sweep.Whole:
        """The rows and the columns, as (2, N), of the cells that hold poses (N, 3)."""
        pixels = np.array(self.floor.to_cell(poses[:, 0], poses[:, 1])) + 0.5
        limit = cells.BIAS // 2
        indices = np.floor(pixels * (self.floor.resolution / self.cell)).clip(-limit, limit)
        return np.asarray(indices, np.int64)

    def keys(self, poses: Array) -> Keys:
        """The cells that hold poses (N, 3)."""
        turns = np.rint((poses[:, 2] - self.floor.origin[2]) / self.sides[2]) % self.headings
        return _keys(turns, *self.indices(poses))

    @cached_property
    def everywhere(self) -> Area:
        """Every cell that holds some free floor."""
        free = self.floor.free
        for axis, count in enumerate(self.shape):
            starts = (np.arange(count) * self.cell / self.floor.resolution + 1e-6).astype(int)
            free = np.logical_or.reduceat(free, np.minimum(starts, free.shape[axis] - 1), axis)
        return _area(np.pad(free, ((0, 0), (0, sweep.LANES))), np.ones(self.headings, bool))

    def area(self, region: Region | None) -> Area:
        """The part of `everywhere` that a region touches."""
        if region is None:
            return self.everywhere
        allowed = self.everywhere.allowed.copy()
        rows, columns = np.nonzero(allowed)
        allowed[rows, columns] = region.covers(self.states(_keys(0, rows, columns)), self.cell)
        headings = self.states(_keys(np.arange(self.headings), 0, 0))[:, 2]
        return _area(allowed, region.faces(headings, math.tau / self.headings))

    def draw(self, area: Area, shares: Array, turns: Array) -> Array:
        """The poses of the cells found these shares (0 to 1) of the way through an area."""
        positions, headings = np.flatnonzero(area.allowed), np.flatnonzero(area.turns)
        rows, columns = np.divmod(
            positions[(shares * len(positions)).astype(int)], area.allowed.shape[1]
        )
        return self.states(_keys(headings[(turns * len(headings)).astype(int)], rows, columns))

    def spread_over(self, area: Area, count: int = 127) -> Array:
        """A few poses that stand for an area, turned evenly by the golden ratio."""
        steps = np.arange(count) + 0.5
        return self.draw(area, steps / len(steps), steps * 0.6180339887 % 1)

    @cached_property
    def probes(self) -> Array:
        """The poses that stand for everywhere."""
        return self.spread_over(self.everywhere)

    def image(self, std: float) -> sweep.Bytes:
        """A beam's score by [band, row, column] of its end, padded, with a blank last band."""
        image = self._images.get(std)
        if image is None:
            from scipy.ndimage import affine_transform

            # Enough cells round the map for the field of a wall on its edge.
            rim, scale = sweep.MARGIN // 4, self.cell / self.floor.resolution
            distance = affine_transform(
                field_of(self.floor).distance,
                np.diag([scale, scale]),
                offset=(0.5 - rim) * scale + BORDER - 0.5,
                output_shape=(self.shape[0] + 2 * rim, self.shape[1] + 2 * rim),
                order=1,
                cval=FAR,
            )
            table = likelihood.beam_table(std, self.cell, math.tau / self.headings)
            scores = np.rint(sweep.TOP * (1 - table / likelihood.MISS)).astype(np.uint8)
            bands = scores[:, (distance / STEP).astype(np.int16)]
            pad = (self.pad - rim,) * 2
            image = np.ascontiguousarray(np.pad(bands, ((0, 1), pad, pad)))
            self._images = {**dict(list(self._images.items())[-3:]), std: image}
        return image

    def score(self, reading: Reading, keys: Keys, offset: Pose) -> Array:
        """The reading's log-likelihood in some cells."""
        if not isinstance(reading, Scan):
            chunks = (self.states(keys[i : i + CHUNK], offset) for i in range(0, len(keys), CHUNK))
            return np.concatenate([self._log_likelihoods(reading, states) for states in chunks])
        points, bands, _ = reading.beams
        image = self.image(reading.laser.std)
        scores = sweep.gather(
            image, self.pad, keys, points / self.cell, bands, self.headings, offset
        )
        unit, zero = _units(reading)
        return scores * unit + zero

    def _log_likelihoods(self, reading: Reading, states: Array) -> Array:
        """At the cells' centres, or averaged over the cells if the reading is sharper."""
        logs = log_likelihoods(reading, states)
        if isinstance(reading, LikelihoodField | Rounded):
            return logs
        cos, sin = math.cos(self.floor.origin[2]), math.sin(self.floor.origin[2])
        axes = np.array([[cos, sin, 0.0], [-sin, cos, 0.0], [0.0, 0.0, 1.0]])

        def along_axes(points: Array) -> Array:
            return where_defined(reading, points @ axes)

        return integrated(along_axes, states @ axes.T, logs, self.sides, SHARP)

    def sweep(self, reading: Reading, area: Area, offset: Pose) -> Swept:
        """Weigh every cell of an area by a reading, and keep the best."""
        if not isinstance(reading, Scan):
            return self._sweep_in_chunks(reading, area, offset)
        points, bands, _ = reading.beams
        unit, zero = _units(reading)
        keys, scores, counts = sweep.sweep(
            self.image(reading.laser.std),
            self.pad,
            area.spans,
            area.allowed,
            area.turns,
            points / self.cell,
            bands,
            offset,
            int(WITHIN / unit),
            MOST_FROM_SCAN,
            0,
        )
        best = int(np.flatnonzero(counts)[-1])
        likelihoods = np.exp((np.arange(best + 1) - best) * unit)
        total = counts[: best + 1] @ likelihoods
        log_evidence = best * unit + zero + math.log(total / area.size)
        return Swept(keys, likelihoods[scores] / total, log_evidence)

    def _sweep_in_chunks(self, reading: Reading, area: Area, offset: Pose) -> Swept:
        found, values = [np.empty(0, np.int64)], [np.empty(0)]
        total = bar = -math.inf
        for keys in _chunks(area):
            scores = self.score(reading, keys, offset)
            best = scores.max()
            if best == -math.inf or best < total - 2 * WITHIN:
                continue
            near = scores[scores > best - 2 * WITHIN]
            total = float(np.logaddexp(total, best + math.log(np.exp(near - best).sum())))
            bar = max(bar, best - WITHIN)
            keep = scores > bar
            found.append(keys[keep])
            values.append(scores[keep])
            if sum(map(len, found)) > 4 * MOST:
                keys, kept, bar = heaviest(np.concatenate(found), np.concatenate(values), bar)
                found, values = [keys], [kept]
        keys, kept, _ = heaviest(np.concatenate(found), np.concatenate(values), bar)
        return Swept(keys, np.exp(kept - total), total - math.log(area.size))


def heaviest(keys: Keys, values: Array, bar: float) -> tuple[Keys, Array, float]:
    """The cells above `bar`, raised so that at most `MOST` are. Ties go out together."""
    if len(keys) > MOST:
        bar = max(bar, float(np.partition(values, -MOST - 1)[-MOST - 1]))
    keep = values > bar
    return keys[keep], values[keep], bar


def _units(scan: Scan) -> tuple[float, float]:
    """(a, b) such that a cell's log-likelihood is a * score + b."""
    points, _, weight = scan.beams
    return -weight * likelihood.MISS / sweep.TOP, weight * likelihood.MISS * len(points)


def _area(allowed: NDArray[np.bool_], turns: NDArray[np.bool_]) -> Area:
    size = int(np.count_nonzero(allowed)) * int(np.count_nonzero(turns))
    return Area(allowed, turns, sweep.find_spans(allowed), size)


def _keys(heading: Any, row: Any, column: Any) -> Keys:
    keys: Keys = cells.pack(np.int64(heading), row, column)
    return keys


def _chunks(area: Area) -> Iterator[Keys]:
    positions, headings = _keys(0, *np.nonzero(area.allowed)), np.flatnonzero(area.turns)
    size = max(CHUNK // len(headings), 1)
    for start in range(0, len(positions), size):
        yield (positions[start : start + size, None] + (headings << 2 * cells.BITS)).ravel()
