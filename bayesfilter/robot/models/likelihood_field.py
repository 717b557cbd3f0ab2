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
from bayesfilter._kernels.robot.distance_field import FAR, FARTHEST
from bayesfilter._kernels.robot.likelihood_field import BANDS, STEP, score_poses, thin
from bayesfilter.protocols import Array
from bayesfilter.robot.maps.distance_field import field_of
from bayesfilter.robot.maps.occupancy import OccupancyMap

STRAY = 0.08
MISS = math.log(STRAY)
INDEPENDENT = 20
# Added to a laser's own noise, in metres, for the error of the map.
MAP_STD = 0.08
SWING = 0.025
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
        poses = np.ascontiguousarray(states, dtype=np.float64).view()
        poses.flags.writeable = False  # As a belief's are, so that the kernel is compiled once.
        if not np.abs(poses).max(initial=0.0) < FARTHEST:
            raise ValueError(f"states must be finite and below {FARTHEST:g}")
        distance, _, frame = field_of(self.floor)
        points, bands, weight = self.beams
        scores = np.empty(len(poses))
        score_poses(distance, frame, beam_table(self.std), poses, points, bands, scores)
        return weight * scores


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
