"""Choosing the points of a central difference."""

import math

from bayesfilter._kernels.compiling import kernel
from bayesfilter._kernels.primitives import max, min
from bayesfilter.protocols import Array

# The cube root of the precision balances rounding against curvature.
RELATIVE_STEP = 6e-6
# The longest step, in standard deviations of the belief. A step that only followed a component's
# size would be metres long for a UTM coordinate, and could miss where the function bends.
SHARE_OF_SPREAD = 0.01
# The shortest steps that survive rounding, relative to the component and to its deviation.
LEAST_OF_SIZE = 1e-12
LEAST_OF_SPREAD = 1e-10


@kernel(_nrt=False)
def stencil(
    state: Array, value: Array, root: Array, long: bool, points: Array, spans: Array
) -> None:
    """Fill `points` (2n, n) with a step up and down each component, and `spans` with the gaps."""
    n = len(state)
    # Rounding grows with the function's value, so the balance moves by the cube root of that.
    largest = 1.0
    for entry in value:
        largest = max(largest, abs(entry))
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
