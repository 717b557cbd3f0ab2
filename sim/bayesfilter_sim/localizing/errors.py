"""How far a trajectory is from a reference."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesfilter.angles import wrap
from bayesfilter.protocols import Array
from bayesfilter.robot.tum import Trajectory
from bayesfilter_sim.metrics.result import RIGHT_METRES, RIGHT_RADIANS

# Seconds between two stamps that count as the same time. This is evo's default too.
SAME_TIME = 0.01


class Errors(NamedTuple):
    """Absolute pose errors, with no alignment."""

    poses: int
    rmse_m: float
    median_m: float
    max_m: float
    rmse_deg: float
    median_deg: float
    max_deg: float
    wrong: int


def compare(path: Trajectory, reference: Trajectory) -> Errors | None:
    """Pair each pose of the shorter trajectory with the other's nearest in time, as evo does.

    The result is None if no stamps match.
    """
    few, many = sorted((path, reference), key=lambda each: len(each.stamps))
    partners = nearest(many.stamps, few.stamps)
    matched = abs(many.stamps[partners] - few.stamps) <= SAME_TIME
    if not matched.any():
        return None
    offsets = (many.poses[partners] - few.poses)[matched]
    metres = np.hypot(offsets[:, 0], offsets[:, 1])
    degrees = np.degrees(abs(wrap(offsets[:, 2])))
    wrong = np.count_nonzero((metres > RIGHT_METRES) | (degrees > np.degrees(RIGHT_RADIANS)))
    return Errors(len(metres), *_spread(metres), *_spread(degrees), int(wrong))


def nearest(stamps: Array, wanted: Array) -> NDArray[np.intp]:
    """For each wanted time, the index of the nearest of `stamps`, which may be in any order."""
    order = np.argsort(stamps, kind="stable")
    ordered = stamps[order]
    return order[np.searchsorted((ordered[:-1] + ordered[1:]) / 2, wanted)]


def _spread(errors: Array) -> tuple[float, float, float]:
    return float(np.sqrt(np.mean(errors**2))), float(np.median(errors)), float(errors.max())
