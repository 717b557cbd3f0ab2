"""Arithmetic on vectors in which some components are angles in radians."""

import math
from typing import TypeVar

import numpy as np

from bayesfilter.protocols import Array

Angle = TypeVar("Angle", float, Array)


def wrap(angle: Angle) -> Angle:
    """The same direction in (-pi, pi]."""
    return math.pi - (math.pi - angle) % math.tau


def wrapped(vectors: Array, angles: tuple[int, ...]) -> Array:
    """Vectors (..., n) with the components listed in `angles` wrapped."""
    if not angles:
        return vectors
    result = np.array(vectors)
    for axis in angles:
        result[..., axis] = wrap(result[..., axis])
    return result
