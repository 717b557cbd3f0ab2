"""Lattice decomposition: correlated noise as independent noise along a few lines of cells.

Selling's algorithm writes a covariance on two or three axes as Σ variance[k] e[k] e[k]ᵀ, over
three or six integer vectors e[k]. On a flat array with margins, noise along e[k] is a convolution
in one dimension. So the cost is the sum of the widths, where links would cost their product.
"""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesfilter._grid.separable import Convolution
from bayesfilter._grid.taps import taps
from bayesfilter._kernels.grid.discrete_gaussian import gaussian_kernel
from bayesfilter._kernels.grid.edges import WRAP
from bayesfilter.protocols import Array

# Longer steps than this need margins that cost more than the links would.
_LONGEST = 4


class LatticeTerm(NamedTuple):
    """Noise that moves by whole multiples of `step`, with this variance of the multiple."""

    step: NDArray[np.int64]
    variance: float

    def radius(self, reach: float) -> int:
        """The number of steps that cover `reach` standard deviations."""
        return int(reach * math.sqrt(self.variance)) + 1

    @property
    def cov(self) -> Array:
        return np.asarray(self.variance * np.outer(self.step, self.step))

    def convolution(self, shape: tuple[int, ...], reach: float) -> Convolution:
        """This noise on an array of `shape`, whose mass must be at least a radius from any edge."""
        stride = sum(
            int(step) * math.prod(shape[axis + 1 :]) for axis, step in enumerate(self.step)
        )
        radius = self.radius(reach)
        weights = np.empty(2 * radius + 1)
        size = math.prod(shape)
        gaussian_kernel(0.0, self.variance, radius, weights, radius)
        offsets = [stride * k for k in range(-radius, radius + 1)]
        return Convolution.of([taps(zip(offsets, weights.tolist(), strict=True), size, size, WRAP)])


def lattice_terms(cov: Array, correlated: NDArray[np.bool_]) -> list[LatticeTerm]:
    """Terms whose covariances sum to that of the `correlated` axes; or none, if that fails."""
    block = cov[correlated][:, correlated]
    d = len(block)
    rounding = 1e-12 * block.trace()
    if d not in (2, 3) or np.linalg.eigvalsh(block)[0] < -rounding:
        return []
    # The d + 1 vectors sum to zero, and are exchanged until every pair of them is obtuse.
    superbase = np.vstack([np.eye(d), -np.ones(d)])
    pairs = list(combinations(range(d + 1), 2))
    for _ in range(10 * _LONGEST):
        products = superbase @ block @ superbase.T
        i, j = max(pairs, key=lambda pair: products[pair])
        if products[i, j] <= rounding:
            break
        flipped = superbase + superbase[i] * 2 / (d - 1)
        flipped[i], flipped[j] = -superbase[i], superbase[j]
        superbase = flipped
    else:
        return []
    terms = []
    unit = np.eye(d + 1)
    for i, j in pairs:
        if products[i, j] < -rounding:
            step = np.zeros(len(cov), np.int64)
            step[correlated] = np.rint(np.linalg.solve(superbase[:d], (unit[i] - unit[j])[:d]))
            terms.append(LatticeTerm(step, -float(products[i, j])))
    return terms if all(np.abs(slant.step).max() <= _LONGEST for slant in terms) else []
