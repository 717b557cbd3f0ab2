"""Arithmetic on vectors in which some components are angles in radians."""

import math
from typing import TypeVar

import numpy as np

from bayesfilter.protocols import Array

Angle = TypeVar("Angle", float, Array)


def wrap(angle: Angle, period: float = math.tau) -> Angle:
    """The same direction in (-period / 2, period / 2]. One that is there keeps every bit.

    Kernels may call this too.
    """
    return angle - period * ceil(angle / period - 0.5)


def ceil(value: Angle) -> Angle:
    """`np.ceil`, except that a Python float stays one."""
    return -(-value // 1)


def wrapped(vectors: Array, angles: tuple[int, ...]) -> Array:
    """Vectors (..., n) with the components listed in `angles` wrapped."""
    if not angles:
        return vectors
    result = np.array(vectors)
    for axis in angles:
        result[..., axis] = wrap(result[..., axis])
    return result
