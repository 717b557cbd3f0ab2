"""Kernels over extended-range floats: an array (2, cells) of mantissas m and exponents e.

A value is m 2**e. Exponents are whole numbers held as floats, and -inf stands for the value zero.
A `factor` is a flat array: empty for none, plain floats, or mantissas followed by exponents.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import kernel, variable
from bayesfilter._kernels.grid import vectors as vec
from bayesfilter._kernels.grid.plain import extremes, inlined, rescale, total_of
from bayesfilter.protocols import Array

LN2 = math.log(2)
# Multiplying by 2**_LIFT makes every subnormal float normal.
_LIFT = 64


@inlined
def store_product(mantissa: Any, exponent: Any, factor: Array, out: Array, at: int) -> None:
    """Store mantissa 2**exponent times the factor. The mantissas' product must not be subnormal."""
    cells = out.shape[1]
    if len(factor):
        mantissa = mantissa * vec.load(mantissa, factor, at)
    if len(factor) > cells:
        exponent += vec.load(mantissa, factor, cells + at)
    vec.store(vec.mantissa(mantissa), out, at)
    vec.store(exponent + vec.exponent(mantissa), out, cells + at)


@kernel(_nrt=False, fastmath=False)
def multiply(values: Array, factor: Array, out: Array) -> None:
    """out = values factor, which may be in place."""
    cells = out.shape[1]
    for i in range(cells):
        mantissa = factor[i] if len(factor) else 1.0
        exponent = factor[np.uint64(cells + i)] if len(factor) > cells else 0.0
        mantissa = mantissa * 2.0**_LIFT * values[0, i]
        out[0, i] = vec.mantissa(mantissa)
        out[1, i] = values[1, i] + exponent + (vec.exponent(mantissa) - _LIFT)


@kernel(_nrt=False, fastmath=False)
def normalize(values: Array, plain: Array) -> tuple[float, float, float]:
    """plain = values / total, with 0 for what underflows.

    Returns the total's mantissa and exponent, and the least finite exponent of the values.
    """
    lowest, top = extremes(values[1], -np.inf, plain[:0])
    to_plain(values, plain, top)
    total = total_of(plain, variable(0), len(plain))
    rescale(plain, total)
    return vec.mantissa(total) if total else 0.0, top + vec.exponent(total), lowest


@kernel(_nrt=False, fastmath=False)
def to_plain(values: Array, out: Array, top: float) -> None:
    """out = values / 2**top, with 0 for what underflows."""
    for i in range(len(out)):
        out[i] = values[0, i] * vec.power_of_two(values[1, i] - top, 0)


@kernel(_nrt=False)
def scatter(
    values: Array,
    out: Array,
    sources: NDArray[np.int32],
    targets: NDArray[np.int32],
    weights: Array,
) -> None:
    """A sparse matrix product: out[targets] += weights values[sources].

    The values are plain or extended-range. Mantissas may end above 2.
    """
    for k in range(len(weights)):
        i = np.uint32(sources[k])
        j = np.uint32(targets[k])
        if values.ndim == 1:
            out[j] += weights[k] * values[i]
        else:
            term = weights[k] * 2.0**_LIFT * values[0, i]
            exponent = values[1, i] + vec.exponent(term) - _LIFT
            top = vec.maximum(exponent, out[1, j])
            kept = out[0, j] * vec.power_of_two(out[1, j] - top, 0)
            out[0, j] = kept + vec.mantissa(term) * vec.power_of_two(exponent - top, 0)
            out[1, j] = top
