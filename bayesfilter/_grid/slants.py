"""Correlated noise as independent noise along a few slanting lines of cells.

Selling's algorithm writes a covariance on two or three axes as the sum of variance[k] e[k] e[k]'
over three or six whole vectors e[k]. On a flat array with margins, a blur along e[k] is one along
a single axis, so the cost is the sum of the widths, where links would cost their product.
"""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesfilter._grid.blur import Blur
from bayesfilter._grid.taps import taps
from bayesfilter._kernels.grid.bell import bell
from bayesfilter._kernels.grid.edges import WRAP
from bayesfilter.protocols import Array

# Longer steps than this need margins that cost more than the links would.
_LONGEST = 4


class Slant(NamedTuple):
    """Noise that moves by whole multiples of `step`, with this variance of the multiple."""

    step: NDArray[np.int64]
    variance: float

    @property
    def reach(self) -> int:
        """The most steps that it is followed for."""
        return int(6 * math.sqrt(self.variance)) + 1

    @property
    def cov(self) -> Array:
        return np.asarray(self.variance * np.outer(self.step, self.step))

    def blur(self, shape: tuple[int, ...]) -> Blur:
        """Its blur on an array of this shape, in which no mass may come within reach of an edge."""
        stride = sum(
            int(step) * math.prod(shape[axis + 1 :]) for axis, step in enumerate(self.step)
        )
        shares, size = np.empty(2 * self.reach + 1), math.prod(shape)
        bell(0.0, self.variance, self.reach, shares, self.reach)
        offsets = [stride * k for k in range(-self.reach, self.reach + 1)]
        return Blur.of([taps(zip(offsets, shares.tolist(), strict=True), size, size, WRAP)])


def slants_of(cov: Array, tied: NDArray[np.bool_]) -> list[Slant]:
    """Slants whose covariances sum to that of the `tied` axes; none where that is out of reach."""
    block, d = cov[tied][:, tied], int(tied.sum())
    if d not in (2, 3) or np.linalg.eigvalsh(block)[0] < -(rounding := 1e-12 * block.trace()):
        return []
    # The d + 1 vectors sum to zero, and are exchanged until every pair of them is obtuse.
    base, pairs = np.vstack([np.eye(d), -np.ones(d)]), list(combinations(range(d + 1), 2))
    for _ in range(10 * _LONGEST):
        products = base @ block @ base.T
        i, j = max(pairs, key=lambda pair: products[pair])
        if products[i, j] <= rounding:
            break
        turned = base + base[i] * 2 / (d - 1)
        turned[i], turned[j] = -base[i], base[j]
        base = turned
    else:
        return []
    slants, unit = [], np.eye(d + 1)
    for i, j in pairs:
        if products[i, j] < -rounding:
            step = np.zeros(len(cov), np.int64)
            step[tied] = np.rint(np.linalg.solve(base[:d], (unit[i] - unit[j])[:d]))
            slants.append(Slant(step, -float(products[i, j])))
    return slants if all(np.abs(slant.step).max() <= _LONGEST for slant in slants) else []
