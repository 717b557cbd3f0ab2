"""Kernels over plain arrays (cells,) and wide ones (2, cells), as `mass` describes them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesfilter._grid import lanes as v
from bayesfilter.compiling import REORDER, helper, kernel
from bayesfilter.protocols import Array

Values = NDArray[Any]

_LN2 = math.log(2)
# Sums go by blocks, which keeps their rounding error small in float32 too.
_BLOCK = 2048
_NEGLIGIBLE = 100

called, inner = helper(fastmath=False), helper(fastmath=False, forceinline=True)


@kernel(_nrt=False)
def copy_extremes(values: Values, out: Values) -> tuple[float, float]:
    """Copy. Returns the least entry but zero, or NaN unless all are finite; and the highest."""
    zero, whole = v.few(out), len(out) - len(out) % v.width(v.few(out))
    least, highest, check = v.fill(zero, np.inf), zero, zero
    for i in range(0, whole, v.width(zero)):
        lanes = v.load(zero, values, i)
        v.store(lanes, out, i)
        least, highest = v.least_nonzero(lanes, least), v.larger(lanes, highest)
        check = check + (lanes - lanes)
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
    many, one, whole = (
        v.many(values),
        v.one(values),
        len(values) - len(values) % v.width(v.many(values)),
    )
    scale, least = 1 / total, v.fill(many, 1.0)
    for i in range(0, whole, v.width(many)):
        scaled = v.fill(many, scale) * v.load(many, values, i)
        v.store(scaled, values, i)
        least = v.least_nonzero(scaled, least)
    rest = v.fill(one, v.lowest(least))
    for i in range(whole, len(values)):
        last = v.fill(one, scale) * v.load(one, values, i)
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


@kernel(_nrt=False, fastmath=REORDER)
def _total_below(values: Array, start: int, stop: int, top: float) -> float:
    total = 0.0
    for i in range(np.uint64(start), np.uint64(stop)):
        total += values[0, i] * v.power_of_two(values[1, i] - top)
    return total


@called
def _lower(values: Array, scale: float, top: float, extra: float) -> None:
    for i in range(values.shape[1]):
        values[0, i] *= scale
    for i in range(values.shape[1]):
        values[1, i] = values[1, i] - top - extra


@inner
def _product(zero: Any, values: Array, factor: Array, out: Array, i: int) -> Any:
    """One vector of wide products, from cell i on. Returns their exponents."""
    cells = out.shape[1]
    share, power = v.load(zero, values, i), v.load(zero, values, cells + i)
    if factor.ndim == 2:
        share = share * v.load(zero, factor, i)
        power += v.load(zero, factor, cells + i)
    elif len(factor):
        share = share * v.lifted(v.load(zero, factor, i))
        power = power - v.fill(zero, v.LIFT)
    power += v.exponent(share)
    v.store(v.mantissa(share), out, i)
    v.store(power, out, cells + i)
    return power


@inner
def _products(
    values: Array, factor: Array, out: Array, start: int, stop: int
) -> tuple[float, float]:
    """Returns the highest exponent among the products of these cells, and the least finite one."""
    few = v.few(out)
    highs, lows = v.fill(few, -np.inf), v.fill(few, np.inf)
    while start + v.width(few) <= stop:
        powers, start = _product(few, values, factor, out, start), start + v.width(few)
        highs, lows = v.larger(powers, highs), v.least_finite(powers, lows)
    high, low = v.highest(highs), -v.highest(few - lows)
    for i in range(start, stop):
        power = v.highest(_product(v.one(out), values, factor, out, i))
        high, low = v.larger(power, high), v.least_finite(power, low)
    return high, low


@kernel(_nrt=False, fastmath=False)
def weigh_wide(values: Array, factor: Array, out: Array) -> tuple[float, float]:
    """out = values factor / total, for a factor that is wide, plain or empty. May be in place.

    Returns log total and a bound on the least finite exponent.
    """
    top, total, least, cells = -np.inf, 0.0, np.inf, out.shape[1]
    for start in range(0, cells, _BLOCK // 4):
        stop = min(start + _BLOCK // 4, cells)
        high, low = _products(values, factor, out, start, stop)
        least = min(least, low)
        # A block this far below the highest so far adds nothing to the total.
        if high > -np.inf and high >= top - _NEGLIGIBLE:
            total, top = total * v.power_of_two(min(top - high, 0.0)), max(top, high)
            total += _total_below(out, start, stop, top)
    if top == -np.inf:
        return top, 0.0
    extra = v.exponent(total)
    _lower(out, 1 / v.mantissa(total), top, extra)
    return math.log(total) + top * _LN2, least - top - extra - 1


@kernel(_nrt=False)
def widen(values: Array, out: Array) -> None:
    """Plain floats as wide values."""
    for i in range(len(values)):
        value, lift = values[i], 0.0
        if value < 1:
            value, lift = v.lifted(value), float(v.LIFT)
        out[0, i], out[1, i] = v.mantissa(value), v.exponent(value) - lift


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
