"""How far a trajectory is from a reference."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesfilter._math.angles import wrap
from bayesfilter.protocols import Array
from bayesfilter.robot.logs.tum import Trajectory

# An estimate is right within this distance and this angle of the truth.
RIGHT_METRES = 0.5
RIGHT_RADIANS = math.radians(15)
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


def is_wrong(metres: Array, radians: Array) -> NDArray[np.bool_]:
    """Whether each error, in position and in heading, is too large to count as right."""
    return (metres > RIGHT_METRES) | (radians > RIGHT_RADIANS)


def compare(path: Trajectory, reference: Trajectory) -> Errors | None:
    """The errors at the stamps that match, or None if none do."""
    ours, theirs = paired(path.stamps, reference.stamps)
    if not len(ours):
        return None
    offsets = path.poses[ours] - reference.poses[theirs]
    metres = np.hypot(offsets[:, 0], offsets[:, 1])
    radians = abs(wrap(offsets[:, 2]))
    wrong = np.count_nonzero(is_wrong(metres, radians))
    return Errors(
        len(metres), *_rms_median_max(metres), *_rms_median_max(np.degrees(radians)), int(wrong)
    )


def paired(stamps: Array, others: Array) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Indices into each, of stamps that count as the same time. Stamps may be in any order.

    Each entry of the shorter sequence is paired with the other's nearest, as evo does.
    """
    if len(others) < len(stamps):
        return paired(others, stamps)[::-1]
    order = np.argsort(others, kind="stable")
    ordered = others[order]
    partners = order[np.searchsorted((ordered[:-1] + ordered[1:]) / 2, stamps)]
    matched = np.flatnonzero(abs(others[partners] - stamps) <= SAME_TIME)
    return matched, partners[matched]


def _rms_median_max(errors: Array) -> tuple[float, float, float]:
    return float(np.sqrt(np.mean(errors**2))), float(np.median(errors)), float(errors.max())
