"""Kernels over wide values (2, cells), as `mass` describes them.

A factor is a flat array: empty for none, plain values, or the two rows of wide ones end to end.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import kernel
from bayesfilter._kernels.grid import lanes as v
from bayesfilter._kernels.grid.arithmetic import inner, total_of
from bayesfilter.protocols import Array

LN2 = math.log(2)
# What that float leaves out.
_LN2_REST = 2.3190468138462996e-17
_SERIES = 1 / np.cumprod([1.0, *range(1, 14)])[::-1]
# Enough to make every subnormal normal.
_LIFT = 64
_RUN = 128
# Cells this many powers of two below the highest add nothing to the total, and show as zero.
NEGLIGIBLE, INVISIBLE = 100, 1100


@inner
def put(share: Any, power: Any, factor: Array, out: Array, at: int) -> None:
    """Store share 2**power times the factor. That product of floats must be normal or zero."""
    cells = out.shape[1]
    if len(factor):
        share = share * v.load(share, factor, at)
    if len(factor) > cells:
        power += v.load(share, factor, cells + at)
    v.store(v.mantissa(share), out, at)
    v.store(power + v.exponent(share), out, cells + at)


@kernel(_nrt=False, fastmath=False)
def multiply(values: Array, factor: Array, out: Array) -> None:
    """out = values factor, which may be in place."""
    cells = out.shape[1]
    for i in range(cells):
        share = factor[i] if len(factor) else 1.0
        power = factor[np.uint64(cells + i)] if len(factor) > cells else 0.0
        share = share * 2.0**_LIFT * values[0, i]
        out[0, i], out[1, i] = v.mantissa(share), values[1, i] + power + (v.exponent(share) - _LIFT)


@kernel(_nrt=False, fastmath=False)
def normalize(values: Array, plain: Array) -> tuple[float, float, float]:
    """plain = values / total, with 0 for what is too small. Far tails are only glanced at.

    Returns the total as a mantissa and an exponent, and the least finite exponent of the values.
    """
    cells, zero = len(plain), v.some(plain)
    top, least, lows = -np.inf, np.inf, v.fill(zero, np.inf)
    for start in range(0, cells, _RUN):
        i, stop, highs = start, min(start + _RUN, cells), v.fill(zero, -np.inf)
        while i + v.width(zero) <= stop:
            powers, i = v.load(zero, values, cells + i), i + v.width(zero)
            highs, lows = v.larger(powers, highs), v.least_finite(powers, lows)
        high = v.highest(highs)
        for j in range(np.uint64(i), np.uint64(stop)):
            high, least = v.larger(values[1, j], high), v.least_finite(values[1, j], least)
        plain[start], top = high, v.larger(high, top)
    total = 0.0
    for start in range(0, cells, _RUN):
        if plain[start] - top > -NEGLIGIBLE:
            high, stop = plain[start], min(start + _RUN, cells)
            narrow(values, plain, start, stop, 1.0, top)
            total, plain[start] = total + total_of(plain, start, stop), high
    for start in range(0, cells, _RUN):
        stop = min(start + _RUN, cells)
        if plain[start] - top > -INVISIBLE:
            narrow(values, plain, start, stop, 1 / total, top)
        else:
            for j in range(np.uint64(start), np.uint64(stop)):
                plain[j] = 0.0
    lowest = v.least_finite(least, v.lowest(lows))
    return v.mantissa(total) if total else 0.0, top + v.exponent(total), lowest


@kernel(_nrt=False, fastmath=False)
def narrow(values: Array, out: Array, start: int, stop: int, scale: float, top: float) -> None:
    """These cells times scale 2**-top as plain floats, with 0 for those that are too small."""
    for i in range(np.uint64(start), np.uint64(stop)):
        out[i] = values[0, i] * scale * v.power_of_two(values[1, i] - top, 0)


@kernel(_nrt=False, fastmath={"contract"})
def exponentiate(logs: Array, top: float, out: Array) -> None:
    """exp(logs - top), as plain values if `out` is as long as `logs`, or else as a wide factor.

    numpy's `exp` takes one number at a time on most processors.
    """
    cells = len(logs)
    for i in range(cells):
        power = np.rint((logs[i] - top) * (1 / LN2))
        rest = logs[i] - top - power * LN2 - power * _LN2_REST
        # Only where the logarithm is so large that its own rounding is larger than this.
        rest, share = v.smaller(v.larger(rest, -0.5), 0.5), 0.0
        for k in range(14):
            share = share * rest + _SERIES[k]
        if len(out) == cells:
            out[i] = share * v.power_of_two(power, 0)
        else:
            out[i], out[np.uint64(cells + i)] = share, power


@kernel(_nrt=False)
def scatter(
    values: Array,
    out: Array,
    sources: NDArray[np.int32],
    targets: NDArray[np.int32],
    weights: Array,
) -> None:
    """out[targets] += weights values[sources], plain or wide. Wide mantissas may end above 2."""
    for k in range(len(weights)):
        i, j = np.uint32(sources[k]), np.uint32(targets[k])
        if values.ndim == 1:
            out[j] += weights[k] * values[i]
        else:
            term = weights[k] * 2.0**_LIFT * values[0, i]
            power = values[1, i] + v.exponent(term) - _LIFT
            top = v.larger(power, out[1, j])
            kept = out[0, j] * v.power_of_two(out[1, j] - top, 0)
            out[0, j], out[1, j] = kept + v.mantissa(term) * v.power_of_two(power - top, 0), top
