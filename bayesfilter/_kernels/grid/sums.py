"""Weighted sums of shifted copies of a flat array: the inner loops of convolution.

Arrays are plain (cells,) or extended-range (2, cells). `terms` is (starts, weights, first, last):
the terms of a sum are entries `first` to `last` of those two arrays.
"""

from typing import Any

import numpy as np

from bayesfilter._kernels.compiling import variable
from bayesfilter._kernels.grid import vectors as vec
from bayesfilter._kernels.grid.extended import store_product
from bayesfilter._kernels.grid.plain import Values, inlined
from bayesfilter._kernels.primitives import min

# Extended-range terms are scaled so that the largest is near 2**_LIFT before they are summed.
_LIFT = 940.0
# With weights of at least this, such a sum stays normal when multiplied by any float.
LEAST_FUSED_WEIGHT = 1e-260


@inlined
def sum_vector(
    zero: Any, out: Values, to: int, source: Values, at: int, terms: Any, factor: Any
) -> None:
    """One vector of `weighted_sum`, as wide as `zero`."""
    starts, weights, first, last = terms
    total = zero
    if source.ndim == 1:
        for k in range(np.uint64(first), np.uint64(last)):
            total += weights[k] * vec.load(zero, source, at + starts[k])
        vec.store(total * vec.load(zero, factor, to) if len(factor) else total, out, to)
    else:
        top = vec.fill(zero, -np.inf)
        exponents = at + source.shape[1]
        for k in range(np.uint64(first), np.uint64(last)):
            top = vec.maximum(top, vec.load(zero, source, exponents + starts[k]))
        # Zeros are common where a likelihood has underflowed, and need no sum.
        stop = last if vec.highest(top) > -np.inf else first
        for k in range(np.uint64(first), np.uint64(stop)):
            scale = vec.power_of_two(vec.load(zero, source, exponents + starts[k]) - top, _LIFT)
            total += weights[k] * (scale * vec.load(zero, source, at + starts[k]))
        store_product(total, top - _LIFT, factor, out, to)


@inlined
def weighted_sum(
    count: int, out: Values, to: int, source: Values, at: int, terms: Any, factor: Any
) -> None:
    """out[to + i] = sum over k of weights[k] source[at + starts[k] + i], for each i < count.

    Results are multiplied by factor[to + i], unless `factor` is empty.
    """
    long = vec.long(out)
    short = vec.short(out)
    done = variable(0)
    while done + vec.width(long) <= count:
        sum_vector(long, out, to + done, source, at + done, terms, factor)
        done += vec.width(long)
    while done < count and count >= vec.width(short):
        # The last vector overlaps the one before, rather than pass the end.
        done = min(done, count - vec.width(short))
        sum_vector(short, out, to + done, source, at + done, terms, factor)
        done += vec.width(short)
    for i in range(done, count):
        sum_vector(vec.single(out), out, to + i, source, at + i, terms, factor)


@inlined
def four_rows(
    count: int,
    out: Values,
    source: Values,
    at: int,
    weights: Values,
    first: int,
    last: int,
    to: int,
    pitch: int,
) -> None:
    """Convolve down the columns: row r of four is Σ weights[last - 1 - k] source row r + k.

    Each source row is loaded once for all four. Rows are `count` long, which is at least a short
    vector. The source starts at `at`. The result starts at `to`, and its rows lie `pitch` apart.
    """
    zero = vec.short(out)
    for start in range(0, count, vec.width(zero)):
        i = min(start, count - vec.width(zero))
        # a, b and c are a sliding window of three source rows.
        a = vec.load(zero, source, at + i)
        b = vec.load(zero, source, at + i + count)
        c = vec.load(zero, source, at + i + 2 * count)
        ahead = at + i + 3 * count
        sum_a = sum_b = sum_c = sum_d = zero
        for k in range(last - 1, first - 1, -1):
            weight = weights[np.uint64(k)]
            sum_a, sum_b = sum_a + weight * a, sum_b + weight * b
            a = b
            b = c
            c = vec.load(zero, source, ahead)
            ahead += count
            sum_c, sum_d = sum_c + weight * b, sum_d + weight * c
        vec.store(sum_a, out, to + i)
        vec.store(sum_b, out, to + i + pitch)
        vec.store(sum_c, out, to + i + 2 * pitch)
        vec.store(sum_d, out, to + i + 3 * pitch)
