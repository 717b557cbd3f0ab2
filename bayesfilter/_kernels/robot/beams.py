"""Kernels that turn a scan's ranges into points."""

import math

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import REORDER, helper, kernel
from bayesfilter._kernels.primitives import max, min
from bayesfilter.protocols import Array

# A laser as kernels read it, in the robot's frame: its x and y; the first beam's angle and the
# increment; the shortest valid range; the two ranges between which `range_max` lies; the noise.
Optics = tuple[float, float, float, float, float, float, float, float]

# How the robot moves from a scan's first beam to its last: ahead, left and turn, and how much more
# than half of that turn it has made half way.
Sweep = tuple[float, float, float, float]
NO_SWEEP: Sweep = (0.0, 0.0, 0.0, 0.0)

# What stands in place of the range of a beam that hit nothing.
INVALID = 0.0
NO_RETURN = -1.0
# Shorter beams than this, in metres, count for less in proportion.
FULL_WEIGHT = 4.0


@kernel(fastmath=REORDER)
def beam_ends(ranges: Array, directions: Array, optics: Optics, sweep: Sweep) -> Array:
    """Each beam's (x, y, range), in the frame that the robot had at the first beam.

    A beam that hit nothing has the range `INVALID` or `NO_RETURN`, and the point 1 m along it.
    """
    laser_x, laser_y, _, _, shortest, below_max, above_max, _ = optics
    ends = np.empty((len(ranges), 3))
    per_beam = 1 / max(len(ranges) - 1, 1)
    for b in range(len(ranges)):
        measured = ranges[b]
        # Drivers send 0 for a failed beam, and the maximum itself for no return.
        hit = measured > 0 and shortest <= measured < below_max
        missed = measured == math.inf or below_max <= measured <= above_max
        length = measured if hit else 1.0
        x = laser_x + length * directions[b, 0]
        y = laser_y + length * directions[b, 1]
        phase = b * per_beam
        x, y = turned(x, y, phase * (sweep[2] + 4 * (1 - phase) * sweep[3]))
        ends[b, 0] = x + phase * sweep[0]
        ends[b, 1] = y + phase * sweep[1]
        ends[b, 2] = measured if hit else (NO_RETURN if missed else INVALID)
    return ends


@helper(fastmath=REORDER, forceinline=True)
def turned(x: float, y: float, angle: float) -> tuple[float, float]:
    """A point turned about the origin by less than a radian, with Taylor series for speed."""
    square = angle * angle
    cos = 1 - square * (0.5 - square * (1 / 24))
    sin = angle * (1 - square * (1 / 6 - square * (1 / 120)))
    return cos * x - sin * y, sin * x + cos * y


@kernel(fastmath=REORDER)
def spread_beams(ends: Array, count: int, no_return_weight: float) -> NDArray[np.int64]:
    """The indices of at most `count` beams, spread along the outline that the scan traces.

    A beam's chance grows with its range, so that a leg or the robot's own body does not
    outvote the room. A beam with no return counts as one of `no_return_weight` metres.
    """
    total = 0.0
    for b in range(len(ends)):
        total += no_return_weight if ends[b, 2] == NO_RETURN else min(ends[b, 2], FULL_WEIGHT)
    spacing = total / count
    chosen = np.empty(count, np.int64)
    found = 0
    walked = spacing / 2
    for b in range(len(ends)):
        weight = no_return_weight if ends[b, 2] == NO_RETURN else min(ends[b, 2], FULL_WEIGHT)
        walked += min(weight, spacing)
        if weight > 0 and walked >= spacing and found < count:
            walked -= spacing
            chosen[found] = b
            found += 1
    return chosen[:found]
