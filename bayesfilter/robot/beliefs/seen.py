"""What a pose grid's scans have seen, so that no small difference between places counts twice.

A map's errors, and the rounding of beams to cells, stay the same however often a wall is seen.
Counted again at every scan, they would soon make one of two identical rooms certain.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesfilter.protocols import Array
from bayesfilter.robot.beliefs.modes import hills
from bayesfilter.robot.models.laser import Scan
from bayesfilter.robot.poses import STILL, Pose, compose

# Beams that end in the same square, of this many metres, see the same thing.
SQUARE = 0.5
# The latest squares that are remembered.
REMEMBERED = 2000
# Such errors can make one place fit a scan up to this many nats worse than its twin.
CHANCE = 2.5


class Seen(NamedTuple):
    """The odometry pose, and the squares of its frame in which beams have ended, as x + iy."""

    pose: Pose = STILL
    squares: NDArray[np.complex128] = np.empty(0, complex)

    def moved(self, step: Pose) -> "Seen":
        return Seen(compose(self.pose, step), self.squares)

    def with_scan(self, scan: Scan) -> tuple["Seen", float]:
        """After a scan, and the share of its beams that see something new."""
        x, y, heading = self.pose
        facing = complex(math.cos(heading), math.sin(heading))
        ends = complex(x, y) + facing * (scan.beams.points @ [1, 1j])
        squares = np.round(ends / SQUARE)
        new = squares[~np.isin(squares, self.squares)]
        remembered = np.append(self.squares, np.unique(new))[-REMEMBERED:]
        return Seen(self.pose, remembered.astype(complex)), len(new) / len(squares)


def discounted(scores: Array, states: Array, weights: Array, cell: float, new: float) -> Array:
    """A scan's log-likelihoods, where a chance difference between places counts by the share `new`.

    Within each place they differ as before, and the evidence of all together stays the same.
    """
    weights = weights.clip(1e-200)  # So that no evidence underflows.
    places = hills(states, weights, cell)
    likelihoods = np.exp(scores - scores.max())
    evidence = np.bincount(places, weights * likelihoods) / np.bincount(places, weights)
    factors = ((evidence.max() / evidence).clip(max=math.exp(CHANCE)) ** (1 - new))[places]
    scale = (weights @ likelihoods) / (weights @ (likelihoods * factors))
    return np.asarray(scores + np.log(scale * factors))
