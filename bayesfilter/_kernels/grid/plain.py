"""Kernels over plain floats: flat arrays of float32 or float64."""

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import helper, kernel
from bayesfilter._kernels.grid import vectors as vec
from bayesfilter._kernels.primitives import min

Values = NDArray[Any]
Indices = NDArray[np.int64]

# Sums go by blocks, which keeps their rounding error small in float32 too.
_BLOCK = 2048

# Decorators for the grid's kernels that only other kernels call.
subroutine = helper(fastmath=False)
inlined = helper(fastmath=False, forceinline=True)


@kernel(_nrt=False)
def _extremes_in_vectors(values: Values, ignored: float, out: Values) -> tuple[float, float]:
    """The least entry other than `ignored`, and the highest entry or NaN if there is one.

    In the same pass the values are copied to `out`, unless that is empty.
    """
    zero = vec.medium(values)
    whole = len(values) & -vec.width(zero)
    lows, highs = vec.fill(zero, np.inf), vec.fill(zero, -np.inf)
    # A sum that only serves to find a NaN, scaled so that it cannot overflow.
    sums = vec.fill(zero, 1.0)
    for i in range(0, whole, vec.width(zero)):
        lanes = vec.load(zero, values, i)
        lows = vec.min_except(vec.fill(zero, ignored), lanes, lows)
        highs = vec.maximum(lanes, highs)
        sums += vec.fill(zero, 2.0**-40) * lanes
        if len(out):
            vec.store(lanes, out, i)
    low, high = np.float64(vec.lowest(lows)), np.float64(vec.highest(highs))
    has_nan = np.isnan(vec.total(sums))
    for i in range(whole, len(values)):
        value = np.float64(values[i])
        low = vec.min_except(ignored, value, low)
        high = vec.maximum(value, high)
        has_nan |= np.isnan(value)
        if len(out):
            out[i] = value
    return low, np.nan if has_nan else high


def _extremes_in_numpy(values: Values, ignored: float, out: Values) -> tuple[float, float]:
    out[:] = values[: len(out)]
    low = values.min(where=values != ignored, initial=np.inf)
    return float(low), float(values.max(initial=-np.inf))


# Vectors exist only in compiled code, yet `textbook` must take a `Likelihood` without it.
extremes = _extremes_in_numpy if numba.config.DISABLE_JIT else _extremes_in_vectors


@subroutine
def total_of(values: Values, start: int, stop: int) -> float:
    """The sum of values[start:stop]."""
    total = 0.0
    zero = vec.long(values)
    while start + vec.width(zero) <= stop:
        part = zero
        end = min(start + _BLOCK, stop)
        while start + vec.width(zero) <= end:
            part += vec.load(zero, values, start)
            start += vec.width(zero)
        total += vec.total(part)
    for i in range(np.uint64(start), np.uint64(stop)):
        total += values[i]
    return total


@subroutine
def rescale(values: Values, total: float) -> float:
    """Divide by the total in place, and return the least entry above zero."""
    if total == 0:
        return 0.0
    zero = vec.long(values)
    one = vec.single(values)
    whole = len(values) & -vec.width(vec.long(values))
    scale = 1 / total
    least = vec.fill(zero, 1.0)
    for i in range(0, whole, vec.width(zero)):
        scaled = vec.fill(zero, scale) * vec.load(zero, values, i)
        vec.store(scaled, values, i)
        least = vec.min_except(zero, scaled, least)
    rest = vec.fill(one, vec.lowest(least))
    for i in range(whole, len(values)):
        last = vec.fill(one, scale) * vec.load(one, values, i)
        vec.store(last, values, i)
        rest = vec.min_except(one, last, rest)
    return float(vec.lowest(rest))


@kernel(_nrt=False)
def normalized_product(values: Values, factor: Values, out: Values) -> tuple[float, float]:
    """out = values factor / total. Returns the total and the least entry above zero.

    An empty factor stands for ones.
    """
    total = 0.0
    for first in range(0, len(values), _BLOCK):
        stop = min(first + _BLOCK, len(values))
        for i in range(np.uint64(first), np.uint64(stop)):
            out[i] = values[i] * factor[i] if len(factor) else values[i]
        total += total_of(out, first, stop)
    return total, rescale(out, total)
