"""The loops of `Particles`, each of which would be several calls and passes in numpy."""

import math

import numpy as np

from bayesfilter.compiling import REORDER, kernel
from bayesfilter.protocols import Array


@kernel()
def add_and_shift(values: Array, addends: Array) -> float:
    """values += addends - top, where top is the largest sum. Returns top."""
    top = -math.inf
    for i in range(len(values)):
        value = values[i] + addends[i]
        top = value if value > top else top
    for i in range(len(values)):
        values[i] = values[i] + addends[i] - top
    return top


@kernel(fastmath=REORDER)
def total(values: Array) -> float:
    """The sum of a vector."""
    result = 0.0
    for i in range(len(values)):
        result += values[i]
    return result


@kernel()
def wrap_column(states: Array, axis: int, middle: float, period: float) -> None:
    """Bring one component of states (N, n) within half a period of `middle`, in place."""
    for i in range(len(states)):
        states[i, axis] -= period * np.ceil((states[i, axis] - middle) / period - 0.5)
