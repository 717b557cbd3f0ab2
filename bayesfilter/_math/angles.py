"""Arithmetic on vectors in which some components are angles in radians."""

import numpy as np

from bayesfilter._kernels.angles import wrap as wrap
from bayesfilter.protocols import Array


def wrapped(vectors: Array, angles: tuple[int, ...]) -> Array:
    """Vectors (..., n) with the components listed in `angles` wrapped."""
    if not angles:
        return vectors
    result = np.array(vectors)
    for axis in angles:
        result[..., axis] = wrap(result[..., axis])
    return result
