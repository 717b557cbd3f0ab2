"""Breaking a drawn path where it jumps, for the window, reports and `localize --plot`."""

import numpy as np

from bayesfilter.protocols import Array

# A step this many metres longer than the robot can have driven is a kidnap or a relocalization.
JUMP = 1.0


def jumps(positions: Array, longest_step: float | Array = JUMP) -> list[int]:
    """The index of each of `positions` (N, n) that is over `longest_step` from the one before."""
    steps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    return [int(index) + 1 for index in np.flatnonzero(steps > longest_step)]
