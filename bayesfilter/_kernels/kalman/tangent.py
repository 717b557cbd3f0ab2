"""Whether a linearization still holds after a step, which spares the filter from iterating."""

import math
from collections.abc import Callable
from functools import cache

from bayesfilter._kernels.angles import wrap
from bayesfilter._kernels.compiling import kernel
from bayesfilter._kernels.kalman.packing import ANY_MATRIX, ANY_VECTOR, BODY, compiled_for
from bayesfilter.protocols import Array

# Beyond the noise, an error is ignored below these shares of an output's deviation and of its size.
DEVIATION_TOLERANCE = 1e-6
SIZE_TOLERANCE = 1e-12


@kernel(nogil=False, _nrt=False)
def _holds(
    state: Array,
    noise: Array,
    value: Array,
    jacobian: Array,
    new_value: Array,
    new_jacobian: Array,
    step: Array,
    circular: Array,
    z: Array,
) -> bool:
    """Whether the tangent at the mean agrees, within the noise, with the new one `step` away.

    `state` is the rows of a packed belief. Outputs that are NaN in z are not compared.
    """
    n = len(step)
    for j in range(len(z)):
        value_error = new_value[j] - value[j]
        size = abs(value[j])
        for i in range(n):
            value_error -= jacobian[j, i] * step[i]
            size += abs(jacobian[j, i] * state[BODY + n, i])
        if circular[j]:
            value_error = wrap(value_error)
        squared_error = value_error * value_error
        belief_variance = noise_variance = 0.0
        for row in range(BODY, BODY + n):
            slope = slope_error = 0.0
            for i in range(n):
                slope += state[row, i] * jacobian[j, i]
                slope_error += state[row, i] * (new_jacobian[j, i] - jacobian[j, i])
            belief_variance += slope * slope
            squared_error += slope_error * slope_error
        for i in range(noise.shape[1]):
            noise_variance += noise[j, i] ** 2
        tolerance = math.sqrt(noise_variance) + SIZE_TOLERANCE * size
        tolerance += DEVIATION_TOLERANCE * math.sqrt(belief_variance)
        if not (math.isnan(z[j]) or math.sqrt(squared_error) <= tolerance):
            return False
    return True


@cache
def compiled_holds() -> Callable[..., bool]:
    tangent = ANY_VECTOR, ANY_MATRIX
    return compiled_for(_holds, ANY_MATRIX, ANY_MATRIX, *tangent, *tangent, *[ANY_VECTOR] * 3)
