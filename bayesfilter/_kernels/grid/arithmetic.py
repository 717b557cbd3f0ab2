"""Kernels over plain values, in float32 or float64."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import helper, kernel
from bayesfilter._kernels.grid import lanes as v

Values = NDArray[Any]

# Sums go by blocks, which keeps their rounding error small in float32 too.
_BLOCK = 2048

called, inner = helper(fastmath=False), helper(fastmath=False, forceinline=True)


@kernel(_nrt=False)
def extremes(values: Values, none: float, out: Values) -> tuple[float, float]:
    """The least entry that is not `none`, and the highest or NaN. Copies, unless `out` is empty."""
    zero, whole = v.few(values), len(values) & -v.width(v.few(values))
    lows, highs, sums = v.fill(zero, np.inf), v.fill(zero, -np.inf), v.fill(zero, 1.0)
    for i in range(0, whole, v.width(zero)):
        lanes = v.load(zero, values, i)
        lows, highs = v.least_but(v.fill(zero, none), lanes, lows), v.larger(lanes, highs)
        # Only to find a NaN, and scaled so that it cannot overflow.
        sums += v.fill(zero, 2.0**-40) * lanes
        if len(out):
            v.store(lanes, out, i)
    low, high, sound = (
        np.float64(v.lowest(lows)),
        np.float64(v.highest(highs)),
        v.summed(sums) <= np.inf,
    )
    for i in range(whole, len(values)):
        value = np.float64(values[i])
        low, high, sound = (
            v.least_but(none, value, low),
            v.larger(value, high),
            sound and value <= np.inf,
        )
        if len(out):
            out[i] = value
    return low, high if sound else np.nan


@kernel(_nrt=False)
def total_of(values: Values, start: int, stop: int) -> float:
    total, zero = 0.0, v.many(values)
    while start + v.width(zero) <= stop:
        part, end = zero, min(start + _BLOCK, stop)
        while start + v.width(zero) <= end:
            part, start = part + v.load(zero, values, start), start + v.width(zero)
        total += v.summed(part)
    for i in range(np.uint64(start), np.uint64(stop)):
        total += values[i]
    return total


@kernel(_nrt=False)
def rescale(values: Values, total: float) -> float:
    """Divide by the total in place, and return the least entry above zero."""
    if total == 0:
        return 0.0
    many, one, whole = v.many(values), v.one(values), len(values) & -v.width(v.many(values))
    scale, least = 1 / total, v.fill(many, 1.0)
    for i in range(0, whole, v.width(many)):
        scaled = v.fill(many, scale) * v.load(many, values, i)
        v.store(scaled, values, i)
        least = v.least_but(many, scaled, least)
    rest = v.fill(one, v.lowest(least))
    for i in range(whole, len(values)):
        last = v.fill(one, scale) * v.load(one, values, i)
        v.store(last, values, i)
        rest = v.least_but(one, last, rest)
    return float(v.lowest(rest))


@kernel(_nrt=False)
def weigh_plain(values: Values, factor: Values, out: Values) -> tuple[float, float]:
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
