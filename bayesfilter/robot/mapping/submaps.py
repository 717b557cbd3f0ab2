"""The surfaces that a few keyframes saw, and matching a scan to them by point-to-line ICP.

A map's distance field would round each wall to a pixel, and take too long to renew at every
keyframe. So walls are kept as surfels, which are points with a normal.
"""

from typing import NamedTuple

import numpy as np

from bayesfilter._kernels.mapping.matching import match
from bayesfilter._kernels.mapping.surfels import CELL, merge
from bayesfilter.protocols import Array
from bayesfilter.robot.poses import Pose


class Match(NamedTuple):
    pose: Pose
    information: Array
    """The inverse covariance that the points alone give the pose, along its own axes."""
    overlap: float
    """The share of the points that lie on the submap's surfaces."""
    twist: float
    """How much more the robot turned during the sweep than the points were corrected for."""


class Submap:
    """Merged surfels, in the frame in which they are given."""

    def __init__(self, surfels: list[Array]) -> None:
        self.surfels, self._table = merge(np.concatenate(surfels), CELL)

    def match(
        self, surfels: Array, guess: Pose, cov: Array, heading: float = 0.0, twist_std: float = 0.0
    ) -> Match:
        """The likeliest pose of `surfels`, given the prior N(guess, cov).

        `cov` is along axes from which the guess is turned by `heading`. `twist_std` is the prior
        standard deviation of `Match.twist`, which turns the points about the middle beam.
        """
        return Match(*match(self.surfels, self._table, surfels, guess, cov, heading, twist_std))
