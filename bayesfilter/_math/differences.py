"""A Jacobian by central differences, for a function that came without one."""

import math
from collections.abc import Callable

import numpy as np

from bayesfilter._kernels.compiling import kernel
from bayesfilter._math.angles import wrapped
from bayesfilter.protocols import Array

# The cube root of the precision balances rounding against curvature.
RELATIVE_STEP = 6e-6
# A component's size says nothing of where a function bends: a northing is millions of metres. A
# filter that linearizes trusts the function over its belief's spread, so steps stay well inside.
SHARE_OF_SPREAD = 0.01
# Any shorter, relative to the component or to its spread, and a step would be lost in rounding.
LEAST_OF_SIZE = 1e-12
LEAST_OF_SPREAD = 1e-10
NO_SPREAD = np.empty((0, 0))


def differences(
    function: Callable[[Array], Array],
    state: Array,
    image: Array,
    angles: tuple[int, ...],
    root: Array = NO_SPREAD,
    long: bool = False,
) -> tuple[Array, Array]:
    """df/dx (k, n) at `state` for a function of states (N, n), and each difference's span (n,).

    `image` is f(state). The belief's covariance is root' root. `long` steps are as long as its
    spread allows.
    """
    n = len(state)
    points = np.empty((2 * n, n))
    spans = np.empty(n)
    _straddle(
        np.array(state, np.float64), np.array(image, np.float64).ravel(), root, long, points, spans
    )
    means = function(points)
    return wrapped(means[:n] - means[n:], angles).T / spans, spans


@kernel()
def _straddle(
    state: Array, image: Array, root: Array, long: bool, points: Array, spans: Array
) -> None:
    n = len(state)
    # Rounding grows with the function's value, so the balance moves by the cube root of that.
    largest = 1.0
    for value in image:
        largest = max(largest, abs(value))
    unit = largest ** (1 / 3)
    for j in range(n):
        step = RELATIVE_STEP * max(abs(state[j]), unit)
        variance = 0.0
        for i in range(len(root)):
            variance += root[i, j] * root[i, j]
        if variance > 0.0:
            std = math.sqrt(variance)
            least = max(LEAST_OF_SIZE * abs(state[j]), LEAST_OF_SPREAD * std)
            step = max(min(math.inf if long else step, SHARE_OF_SPREAD * std), least)
        for i in range(2 * n):
            points[i, j] = state[j]
        points[j, j], points[n + j, j] = state[j] + step, state[j] - step
        spans[j] = points[j, j] - points[n + j, j]
