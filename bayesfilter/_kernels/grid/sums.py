"""Weighted sums of shifted copies of a flat array: the inner loops of convolution.

Arrays are plain (cells,) or wide (2, cells), as `mass` describes. `terms` is (starts, weights,
first, paired, last): entries `first` to `last` of the two arrays take part, and those before
`paired` come in twos, of which the second starts `PAIR` cells before the first.
"""

from typing import Any

import numpy as np

from bayesfilter._kernels.compiling import variable
from bayesfilter._kernels.grid import lanes as v
from bayesfilter._kernels.grid.arithmetic import Values, inner
from bayesfilter._kernels.grid.wide import put

PAIR = 4
# Wide terms are summed with the highest near 2**LIFT, so that a share as small as `FINEST` times
# the least of floats is still normal.
LIFT, FINEST = 940.0, 1e-260


@inner
def block(
    zero: Any, out: Values, to: int, source: Values, at: int, terms: Any, factor: Any
) -> None:
    """One vector of `combine`, as wide as `zero`."""
    starts, weights, first, paired, last = terms
    total = zero
    if source.ndim == 1:
        # The compiler sees that the two loads of a pair overlap, which nearly halves them.
        for k in range(np.uint64(first), np.uint64(paired), np.uint64(2)):
            total += weights[k] * v.load(zero, source, at + starts[k])
            behind = v.load(zero, source, at + starts[k] - PAIR)
            total += weights[k + np.uint64(1)] * behind
        for k in range(np.uint64(paired), np.uint64(last)):
            total += weights[k] * v.load(zero, source, at + starts[k])
        v.store(total * v.load(zero, factor, to) if len(factor) else total, out, to)
    else:
        top, powers = v.fill(zero, -np.inf), at + source.shape[1]
        for k in range(np.uint64(first), np.uint64(last)):
            top = v.larger(top, v.load(zero, source, powers + starts[k]))
        # Zeros are common where a likelihood has underflowed, and need no sum.
        for k in range(np.uint64(first), np.uint64(last if v.highest(top) > -np.inf else first)):
            scale = v.power_of_two(v.load(zero, source, powers + starts[k]) - top, LIFT)
            total += weights[k] * (scale * v.load(zero, source, at + starts[k]))
        put(total, top - LIFT, factor, out, to)


@inner
def combine(
    count: int, out: Values, to: int, source: Values, at: int, terms: Any, factor: Any
) -> None:
    """out[to + i] = sum over k of weights[k] source[at + starts[k] + i], for each i < count.

    Results are multiplied by factor[to + i], unless `factor` is empty.
    """
    many, few, done = v.many(out), v.few(out), variable(0)
    while done + v.width(many) <= count:
        block(many, out, to + done, source, at + done, terms, factor)
        done += v.width(many)
    while done < count and count >= v.width(few):
        # The last vector overlaps the one before, rather than pass the end.
        done = min(done, count - v.width(few))
        block(few, out, to + done, source, at + done, terms, factor)
        done += v.width(few)
    for i in range(done, count):
        block(v.one(out), out, to + i, source, at + i, terms, factor)


@inner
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
    """Row r of four is the sum over k of weights[last - 1 - k] times row r + k of the source.

    Each source row is loaded once for all four. Rows are `count` long, at least `few`, and those
    of the result lie `pitch` apart.
    """
    zero = v.few(out)
    for start in range(0, count, v.width(zero)):
        i = min(start, count - v.width(zero))
        a, b = v.load(zero, source, at + i), v.load(zero, source, at + i + count)
        c, ahead = v.load(zero, source, at + i + 2 * count), at + i + 3 * count
        sum_a = sum_b = sum_c = sum_d = zero
        for k in range(last - 1, first - 1, -1):
            weight = weights[np.uint64(k)]
            sum_a, sum_b = sum_a + weight * a, sum_b + weight * b
            a, b, c, ahead = b, c, v.load(zero, source, ahead), ahead + count
            sum_c, sum_d = sum_c + weight * b, sum_d + weight * c
        v.store(sum_a, out, to + i)
        v.store(sum_b, out, to + i + pitch)
        v.store(sum_c, out, to + i + 2 * pitch)
        v.store(sum_d, out, to + i + 3 * pitch)
