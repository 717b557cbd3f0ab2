"""What a localizer reports."""

from typing import NamedTuple

from bayesfilter._compat import StrEnum
from bayesfilter.protocols import Array
from bayesfilter.robot.poses import Pose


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
    """The most probable first. What their weights leave of 1 is spread over everywhere else."""
