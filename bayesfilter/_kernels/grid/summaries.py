"""Kernels that summarize rows of cells: their mean, and where they are sharply curved."""

import math

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.angles import wrap
from bayesfilter._kernels.compiling import REORDER, kernel
from bayesfilter._kernels.primitives import max, no_unrolling
from bayesfilter.protocols import Array


@kernel(_nrt=False, fastmath=REORDER)
def mean_indices(weights: Array, wraps: bool, out: Array) -> None:
    """The mean index under each row of weights.

    A circle is cut open opposite the direction of the resultant. That direction alone would be
    biased for a skewed belief, and would not follow a move exactly.
    """
    n = weights.shape[1]
    turn = complex(math.cos(math.tau / n), math.sin(math.tau / n))
    for row in range(len(weights)):
        # A belief with no direction, such as a uniform one, is cut after its last cell.
        centre = (n - 1) / 2
        resultant = 0j
        total = 0.0
        moment = 0.0
        if wraps:
            for i in range(n - 1, -1, -1):
                resultant = resultant * turn + weights[row, i]
            if abs(resultant.real) + abs(resultant.imag) > 1e-9:
                centre = math.atan2(resultant.imag, resultant.real) * n / math.tau
        for i in range(n):
            offset = i - centre
            if wraps:
                offset = wrap(offset, float(n))
                # The cell on the cut lies partly at either end.
                offset -= math.copysign(n * max(abs(offset) - (n - 1) / 2, 0.0), offset)
            total += weights[row, i]
            moment += weights[row, i] * offset
        mean = centre + moment / total
        if wraps:
            mean = mean - n * math.floor(mean / n)
            mean = mean if mean < n * (1 - 1e-12) else 0.0
        out[row] = mean


@kernel(_nrt=False)
def mark_curved(logs: Array, stride: int, limit: float, sharp: NDArray[np.bool_]) -> None:
    """Mark each three cells of a row, `stride` apart, whose second difference is below -limit."""
    no_unrolling()
    step = np.uint64(stride)
    for row in range(len(logs)):
        for i in range(logs.shape[1] - 2 * stride):
            behind = np.uint64(i)
            here = behind + step
            ahead = here + step
            if 2 * logs[row, here] - logs[row, behind] - logs[row, ahead] > limit:
                sharp[row, behind] = sharp[row, here] = sharp[row, ahead] = True
