"""What a localizer reports."""

from typing import NamedTuple

import numpy as np

from bayesfilter._compat import StrEnum
from bayesfilter._kernels.robot import algebra
from bayesfilter.protocols import Array
from bayesfilter.robot.poses import Pose, compose, relative

# "Localized" needs a place of this probability, and a standard deviation this small, in metres and
# radians. With a laser, the scans must also fit.
SURE = 0.995
TIGHT = (0.25, 0.13)
# Places below this probability are not reported, nor more than this many.
WORTH_NAMING = 1e-3
MOST_NAMED = 50


class Status(StrEnum):
    """How far to trust the pose."""

    LOCALIZED = "localized"
    """One place holds nearly all the probability, and the readings fit it."""
    AMBIGUOUS = "ambiguous"
    """The readings fit, but more than one place is still possible."""
    LOST = "lost"
    """No known place fits the readings, or there have been none."""


class Hypothesis(NamedTuple):
    """One place where the robot may be, and its probability."""

    pose: Pose
    weight: float


class Estimate(NamedTuple):
    """The most probable place, never an average of places, with its covariance (3, 3)."""

    pose: Pose
    cov: Array
    status: Status
    hypotheses: tuple[Hypothesis, ...]
    """The reported place, then the others by probability. What their weights leave of 1 is
    spread over everywhere else, on the map and off it."""


def status_of(probability: float, cov: Array) -> Status:
    """From the best place's probability, and its covariance of x, (x, y) or (x, y, heading)."""
    whole = np.zeros((3, 3))
    whole[: len(cov), : len(cov)] = cov
    sure = probability >= SURE and _is_tight(algebra.widest(whole), whole[2, 2])
    return Status.LOCALIZED if sure else Status.AMBIGUOUS


def _is_tight(position_variance: float, heading_variance: float) -> bool:
    return position_variance <= TIGHT[0] ** 2 and heading_variance <= TIGHT[1] ** 2


def carried(
    pose: Pose,
    cov: Array,
    status: Status,
    hypotheses: tuple[Hypothesis, ...],
    step: Pose,
    step_cov: Array,
    extra: Pose,
) -> Estimate:
    """An estimate after a step, with `extra` added to the variances of x, y and heading."""
    cov = cov.copy()
    position_variance, heading_variance = algebra.carry(cov, pose[2], step, step_cov, extra)
    if status is Status.LOCALIZED and not _is_tight(position_variance, heading_variance):
        status = Status.AMBIGUOUS
    return placed(Estimate(pose, cov, status, hypotheses), compose(pose, step))


def placed(estimate: Estimate, pose: Pose) -> Estimate:
    """A copy of an estimate at another pose, with its other places moved by the same step."""
    earlier, cov, status, hypotheses = estimate
    if len(hypotheses) == 1:
        return Estimate(pose, cov.copy(), status, (Hypothesis(pose, hypotheses[0].weight),))
    step = relative(earlier, pose)
    places = [Hypothesis(compose(place, step), weight) for place, weight in hypotheses]
    places[:1] = [first._replace(pose=pose) for first in places[:1]]
    return Estimate(pose, cov.copy(), status, tuple(places))
