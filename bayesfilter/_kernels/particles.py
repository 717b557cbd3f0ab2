"""The loops of a particle filter: weighing, resampling and counting."""

import math

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import REORDER, kernel
from bayesfilter._kernels.primitives import max, min
from bayesfilter.protocols import Array


@kernel(_nrt=False)
def add_and_shift(values: Array, addends: Array) -> float:
    """values += addends - top, where top is the largest sum. Returns top."""
    top = -math.inf
    for i in range(len(values)):
        value = values[i] + addends[i]
        top = value if value > top else top
    for i in range(len(values)):
        values[i] = values[i] + addends[i] - top
    return top


@kernel(_nrt=False, fastmath=REORDER)
def total(values: Array) -> float:
    """The sum of a vector, without the microseconds of overhead in `np.sum`."""
    result = 0.0
    for i in range(len(values)):
        result += values[i]
    return result


@kernel()
def ancestors_of(weights: Array, count: int, offset: float, scale: float) -> NDArray[np.int64]:
    # Each particle marks the slot of its first copy, and a running maximum fills in the rest.
    # Unlike the textbook's inner loop, that has no branch to mispredict.
    last = len(weights) - 1
    while last > 0 and weights[last] == 0.0:
        last -= 1
    ancestors = np.zeros(count + 1, np.int64)
    total = 0.0
    for i in range(last):
        total += weights[i]
        ancestors[min(int(total * scale + offset), count)] = i + 1
    highest = 0
    for slot in range(count):
        highest = max(highest, ancestors[slot])
        ancestors[slot] = highest
    return ancestors[:count]


@kernel()
def bin_keys(states: Array, bins: Array) -> NDArray[np.uint64]:
    """A 64-bit hash of each state's bin."""
    keys = np.empty(len(states), np.uint64)
    for i in range(len(states)):
        key = np.uint64(0)
        for axis in range(len(bins)):
            key += np.uint64(math.floor(states[i, axis] / bins[axis]))
            key *= np.uint64(0x2545F4914F6CDD1D)
            key ^= key >> np.uint64(29)
        keys[i] = key
    return keys


@kernel(_nrt=False)
def is_impoverished(states: Array) -> bool:
    """Whether resampling has left a component with fewer values than a quarter of the states.

    Resampling puts copies next to each other. Constant and whole-number components are exempt.
    """
    most = len(states) // 4
    for axis in range(states.shape[1]):
        # Where the move added noise, no neighbours are equal, and a few pairs show that.
        has_copies = False
        for i in range(1, len(states), len(states) // 32 + 1):
            has_copies |= states[i, axis] == states[i - 1, axis]
        if not has_copies:
            continue
        changes = 0
        whole = True
        i = 1
        while i < len(states) and changes < most:
            changes += states[i, axis] != states[i - 1, axis]
            i += 1
        if 0 < changes < most:
            for i in range(len(states)):
                whole &= states[i, axis] == np.rint(states[i, axis])
        if not whole:
            return True
    return False
