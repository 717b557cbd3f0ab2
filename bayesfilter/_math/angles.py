"""Arithmetic on vectors in which some components are angles in radians."""

import math

import numpy as np

from bayesfilter._kernels.angles import wrap as wrap
from bayesfilter.protocols import Array

# The component, middle and period of each of some axes that wrap.
Loops = tuple[tuple[int, float, float], ...]


def wrapped(vectors: Array, angles: tuple[int, ...]) -> Array:
    """Vectors (..., n) with the components listed in `angles` wrapped."""
    if not angles:
        return vectors
    result = np.array(vectors)
    for axis in angles:
        result[..., axis] = wrap(result[..., axis])
    return result


def circular_mean(values: Array, weights: Array, period: float = math.tau) -> float:
    """The direction of the weighted sum of unit vectors, within half a period of zero."""
    radians = values * (math.tau / period)
    return math.atan2(weights @ np.sin(radians), weights @ np.cos(radians)) * (period / math.tau)


def weighted_mean(
    states: Array, weights: Array, angles: tuple[int, ...], loops: Loops = (), total: float = 1.0
) -> Array:
    """The mean (n,) of states (N, n), for weights (N,) that sum to `total`."""
    mean: Array = weights.dot(states) / total
    for axis, middle, period in periodic_axes(angles, loops):
        mean[axis] = middle + circular_mean(states[:, axis] - middle, weights, period)
    return mean


def weighted_cov(
    states: Array, weights: Array, angles: tuple[int, ...], loops: Loops = ()
) -> Array:
    """The covariance (n, n), with distances on a periodic axis measured the short way round."""
    errors = states - weighted_mean(states, weights, angles, loops)
    for axis, _, period in periodic_axes(angles, loops):
        errors[:, axis] = wrap(errors[:, axis], period)
    errors *= np.sqrt(weights)[:, None]
    return errors.T @ errors


def wrap_in_place(states: Array, loops: Loops) -> None:
    """Bring each periodic axis of states (N, n) within half a period of its middle."""
    for axis, middle, period in loops:
        states[:, axis] = middle + wrap(states[:, axis] - middle, period)


def periodic_axes(angles: tuple[int, ...], loops: Loops) -> Loops:
    """The angles and the other axes that wrap, in one form."""
    return (*loops, *[(axis, 0.0, math.tau) for axis in angles]) if angles else loops
