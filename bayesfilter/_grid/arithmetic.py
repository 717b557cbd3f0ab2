"""Kernels over plain arrays (cells,) and wide ones (2, cells), as `mass` describes them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesfilter._grid import lanes as v
from bayesfilter.compiling import REORDER, kernel
from bayesfilter.protocols import Array

Values = NDArray[Any]

_LN2 = math.log(2)
# Sums go by blocks, which keeps their rounding error small in float32 too.
_BLOCK = 2048


@kernel(_nrt=False)
def copy_extremes(values: Values, out: Values) -> tuple[float, float]:
    """Copy. Returns the least entry but zero, or NaN unless all are finite; and the highest."""
    zero, whole = v.few(out), len(out) - len(out) % v.width(v.few(out))
    least, highest, check = v.fill(zero, np.inf), zero, zero
    for i in range(0, whole, v.width(zero)):
        lanes = v.load(zero, values, i)
        v.store(lanes, out, i)
        least, highest = v.least_nonzero(lanes, least), v.larger(lanes, highest)
        check = v.add(check, v.subtract(lanes, lanes))
    low, high, nans = v.lowest(least), v.highest(highest), v.summed(check)
    for i in range(whole, len(out)):
        value = out[i] = values[i]
        low = value if value != 0 and value < low else low
        high, nans = v.larger(value, high), nans + (value - value)
    return low + nans, high


@kernel(_nrt=False)
def total_of(values: Values, start: int, stop: int) -> float:
    total, zero = 0.0, v.many(values)
    while start + v.width(zero) <= stop:
        part, end = zero, min(start + _BLOCK, stop)
        while start + v.width(zero) <= end:
            part, start = v.add(part, v.load(zero, values, start)), start + v.width(zero)
        total += v.summed(part)
    for i in range(np.uint64(start), np.uint64(stop)):
        total += values[i]
    return total


@kernel(_nrt=False)
def rescale(values: Values, total: float) -> float:
    """Divide by the total in place, and return the least entry above zero."""
    if total == 0:
        return 0.0
    many, one, whole = (
        v.many(values),
        v.one(values),
        len(values) - len(values) % v.width(v.many(values)),
    )
    scale, least = 1 / total, v.fill(many, 1.0)
    for i in range(0, whole, v.width(many)):
        scaled = v.multiply(v.load(many, values, i), v.fill(many, scale))
        v.store(scaled, values, i)
        least = v.least_nonzero(scaled, least)
    rest = v.fill(one, v.lowest(least))
    for i in range(whole, len(values)):
        last = v.multiply(v.load(one, values, i), v.fill(one, scale))
        v.store(last, values, i)
        rest = v.least_nonzero(last, rest)
    return float(v.lowest(rest))


@kernel(_nrt=False)
def weigh_plain(values: Values, factor: Values | None, out: Values) -> tuple[float, float]:
    """out = values factor / total. Returns the total and the least entry above zero."""
    total = 0.0
    for first in range(0, len(values), _BLOCK):
        stop = min(first + _BLOCK, len(values))
        for i in range(np.uint64(first), np.uint64(stop)):
            out[i] = values[i] if factor is None else values[i] * factor[i]
        total += total_of(out, first, stop)
    return total, rescale(out, total)


# A running minimum or maximum vectorizes only where there is no NaN.
@kernel(_nrt=False, fastmath=REORDER | {"nnan"})
def weigh_wide(values: Array, factor: Array | None, out: Array) -> tuple[float, float]:
    """out = values factor / total. Returns log total and the least finite exponent."""
    top, total, least = -np.inf, 0.0, 0.0
    for i in range(out.shape[1]):
        out[0, i] = values[0, i] if factor is None else values[0, i] * factor[0, i]
    for i in range(out.shape[1]):
        power = values[1, i] if factor is None else values[1, i] + factor[1, i]
        out[1, i], top = power, max(top, power)
    if top == -np.inf:
        return top, 0.0
    for i in range(out.shape[1]):
        total += out[0, i] * v.power_of_two(out[1, i] - top)
    scale = 1 / total
    for i in range(out.shape[1]):
        share = out[0, i] * scale
        power = v.add(v.subtract(out[1, i], top), v.exponent(share))
        out[0, i], out[1, i] = v.mantissa(share), power
        least = min(least, power if power > -np.inf else 0.0)
    return math.log(total) + top * _LN2, least


@kernel(_nrt=False)
def narrow(values: Array, out: Array) -> None:
    """Wide values as plain floats, with 0 for those that are too small."""
    for i in range(len(out)):
        out[i] = values[0, i] * v.power_of_two(values[1, i])


@kernel(_nrt=False)
def scatter(
    values: Array,
    out: Array,
    sources: NDArray[np.int32],
    targets: NDArray[np.int32],
    weights: Array,
) -> None:
    """out[targets] += weights values[sources]. Wide mantissas may end above 2."""
    for k in range(len(weights)):
        i, j = np.uint32(sources[k]), np.uint32(targets[k])
        if values.ndim == 1:
            out[j] += weights[k] * values[i]
        else:
            # Scaled first, so that a subnormal weight has a mantissa too.
            term = weights[k] * 2.0**64 * values[0, i]
            power = values[1, i] + v.exponent(term) - 64
            top = v.larger(power, out[1, j])
            kept = out[0, j] * v.power_of_two(out[1, j] - top)
            out[0, j], out[1, j] = kept + v.mantissa(term) * v.power_of_two(power - top), top
