"""The likelihood-field model of a laser scan (Thrun, Burgard and Fox, table 6.3).

A beam that ends d from the nearest wall has the likelihood STRAY + (1 - STRAY) exp(-d^2 / 2 s^2).
Neighbouring beams share their errors, so a scan is thinned to `BEAMS` beams whose log-likelihoods
are weighted to count as at most `INDEPENDENT` independent ones.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesfilter._checks import arguments
from bayesfilter._kernels.compiling import kernel
from bayesfilter.protocols import Array
from bayesfilter.robot.maps.distance_field import FAR, FARTHEST, Frame, field_of, in_pixels
from bayesfilter.robot.maps.occupancy import OccupancyMap

STRAY = 0.08
MISS = math.log(STRAY)
BEAMS = 60
INDEPENDENT = 20
# Added to a laser's own noise, in metres, for the error of the map.
MAP_STD = 0.08
# The field is wider for longer beams, whose ends a small heading error carries further: from
# each of these ranges on, in metres, by `SWING` radians times that range.
BANDS = (0.0, 4.0, 9.0)
SWING = 0.025
# The log-likelihood is tabulated in steps of this many metres.
STEP = 0.005
# Longer beams, in metres, are left out.
REACH = 40.0
# No beam counts as more than this share of an independent one.
MOST_WEIGHT = 0.7


class Beams(NamedTuple):
    """The beams that stand for a scan in its likelihood."""

    points: Array
    bands: NDArray[np.int64]
    weight: float
    """What each beam's log-likelihood is multiplied by."""

    @classmethod
    def among(cls, points: Array) -> "Beams":
        """Chosen from a scan's hits (N, 2), which run counter-clockwise."""
        kept, bands = thin(points, REACH)
        return cls(kept, bands, min(MOST_WEIGHT, INDEPENDENT / max(len(bands), 1)))


class LikelihoodField(NamedTuple):
    """A scan's beams bound to a map: a reading over (x, y, heading)."""

    floor: OccupancyMap
    beams: Beams
    std: float

    @property
    def state_angles(self) -> tuple[int, ...]:
        return (2,)

    @property
    def allows_smoothing(self) -> bool:
        return False

    def log_likelihood(self, states: Array, /) -> Array:
        """The tempered log-likelihood of poses (N, 3): 0 where every beam ends on a wall."""
        states = arguments.states(states)
        if states.shape[1:] != (3,):
            raise ValueError(f"a scan weighs states (x, y, heading), but got shape {states.shape}")
        poses = np.ascontiguousarray(states, dtype=np.float64)
        if not np.abs(poses).max(initial=0.0) < FARTHEST:
            raise ValueError(f"states must be finite and below {FARTHEST:g}")
        distance, _, frame = field_of(self.floor)
        points, bands, weight = self.beams
        return weight * score_poses(distance, frame, beam_table(self.std), poses, points, bands)


def band_stds(std: float, cell: float = 0.0, angle: float = 0.0) -> Array:
    """The field's width s in each range band, for a laser with noise `std`.

    A coarse grid, with cells of `cell` metres and `angle` radians, needs a wider field.
    """
    blur, swing = max(MAP_STD, 0.8 * cell), max(SWING, 0.47 * angle)
    return np.array([math.hypot(std, blur, swing * start) for start in BANDS])


@lru_cache(maxsize=16)
def beam_table(std: float, cell: float = 0.0, angle: float = 0.0) -> Array:
    """One beam's log-likelihood, as [band, distance to a wall / STEP]."""
    distances = (np.arange(round(FAR / STEP) + 2) + 0.5) * STEP
    hit = np.exp(-0.5 * (distances / band_stds(std, cell, angle)[:, None]) ** 2)
    table: Array = np.log(STRAY + (1 - STRAY) * hit)
    return table


@kernel()
def thin(points: Array, reach: float) -> tuple[Array, NDArray[np.int64]]:
    """At most `BEAMS` of the points within `reach`, and the range band of each.

    They are spread along the outline that the scan traces, not by angle, so that a wall or a leg
    close to the laser does not outvote the rest of the room.
    """
    gaps, outline, usable = np.empty(len(points)), 0.0, 0
    for b in range(len(points)):
        gaps[b] = 0.0
        if points[b, 0] ** 2 + points[b, 1] ** 2 < reach * reach:
            dx, dy = points[b, 0] - points[b - 1, 0], points[b, 1] - points[b - 1, 1]
            gaps[b] = min(max(math.sqrt(dx * dx + dy * dy), 1e-3), 15.0 / len(points))
            outline, usable = outline + gaps[b], usable + 1
    spacing = outline / BEAMS
    kept, bands = np.empty((BEAMS, 2)), np.empty(BEAMS, np.int64)
    walked, count = spacing / 2, 0
    for b in range(len(points)):
        walked += gaps[b]
        if gaps[b] > 0 and count < BEAMS and (walked >= spacing or usable <= BEAMS):
            walked -= spacing
            kept[count, 0], kept[count, 1] = points[b, 0], points[b, 1]
            for band in range(len(BANDS)):
                if points[b, 0] ** 2 + points[b, 1] ** 2 >= BANDS[band] ** 2:
                    bands[count] = band
            count += 1
    return kept[:count], bands[:count]


@kernel(fastmath=True)
def score_poses(
    distance: NDArray[np.float32],
    frame: Frame,
    table: Array,
    poses: Array,
    points: Array,
    bands: NDArray[np.int64],
) -> Array:
    """The sum of the beams' log-likelihoods at each of poses (N, 3)."""
    rows, columns = distance.shape
    flat, scores = distance.reshape(-1), np.empty(len(poses))
    us, vs = np.empty(len(points)), np.empty(len(points))
    pixels = np.empty(len(points), np.uint32)
    for b in range(len(points)):
        us[b], vs[b] = points[b, 0] / frame[4], points[b, 1] / frame[4]
    for p in range(len(poses)):
        x, y, cos, sin = in_pixels(frame, poses[p, 0], poses[p, 1], poses[p, 2])
        # Apart from the look-ups and with no branch, this loop vectorizes.
        for b in range(len(us)):
            column = min(max(x + cos * us[b] - sin * vs[b], 0.0), columns - 1.0)
            row = min(max(y + sin * us[b] + cos * vs[b], 0.0), rows - 1.0)
            pixels[b] = np.int32(row) * np.int32(columns) + np.int32(column)
        total = 0.0
        for b in range(len(us)):
            total += table[np.uint32(bands[b]), np.uint32(flat[pixels[b]] * np.float32(1 / STEP))]
        scores[p] = total
    return scores
