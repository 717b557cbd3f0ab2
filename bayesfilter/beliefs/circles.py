"""The mean and covariance of weighted states, some of whose components wrap around."""

import math

import numpy as np

from bayesfilter._kernels.compiling import kernel
from bayesfilter._math.angles import wrap
from bayesfilter.beliefs.weights import Weights
from bayesfilter.protocols import Array

# The component, middle and period of every axis that wraps.
Circles = list[tuple[int, float, float]]


def mean_of(states: Array, weights: Weights, circles: Circles) -> Array:
    """(n,). On a circle, the direction of the mean unit vector."""
    mean: Array = weights.plain.dot(states) / weights.total
    for axis, middle, period in circles:
        angle = (states[:, axis] - middle) * (math.tau / period)
        turn = math.atan2(weights.plain @ np.sin(angle), weights.plain @ np.cos(angle))
        mean[axis] = middle + turn * (period / math.tau)
    return mean


def cov_of(states: Array, weights: Weights, circles: Circles) -> Array:
    """(n, n), with distances on a circle measured the short way round."""
    scaled = states - mean_of(states, weights, circles)
    for axis, _, period in circles:
        wrap_column(scaled, axis, 0.0, period)
    scaled *= np.sqrt(weights.shares())[:, None]
    return scaled.T @ scaled


@kernel()
def wrap_column(states: Array, axis: int, middle: float, period: float) -> None:
    """Bring one component of states (N, n) within half a period of `middle`, in place."""
    for i in range(len(states)):
        states[i, axis] = middle + wrap(states[i, axis] - middle, period)
