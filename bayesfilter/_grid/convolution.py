"""Separable convolution in any number of dimensions, in one pass over memory.

Along each axis, out[j] = sum over k of weights[k] source[j - offsets[k]]. Arrays are flat, and
either plain (cells,) or wide (2, cells), as `mass` describes.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesfilter._grid import lanes as v
from bayesfilter._grid.edges import CLAMP, EXTEND, WRAP
from bayesfilter.compiling import kernel

Values = NDArray[Any]
Indices = NDArray[np.int64]

# The columns of a plan, which has one row for each axis. An axis's taps are FIRST to LAST, by
# rising offset. INNER source entries lie between its cells, and SLAB is its place in the scratch.
SIZE_IN, SIZE_OUT, EDGE, FIRST, LAST, INNER, SLAB = range(7)
# The last axis is done in pieces that stay in the first-level cache.
PIECE = 1024

# These allocate nothing, and counting references to their arrays would cost more than short rows.
_inner = kernel(_nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)


@_inner
def _block(
    zero: Any, out: Values, to: int, source: Values, at: int, terms: Any, first: int, last: int
) -> None:
    starts, weights = terms
    total = zero
    if source.ndim == 1:
        for k in range(np.uint64(first), np.uint64(last)):
            term = v.load(zero, source, at + starts[k])
            total = v.add(total, v.multiply(term, v.fill(zero, weights[k])))
        v.store(total, out, to)
    else:
        top, exponents = v.fill(zero, -np.inf), at + source.shape[1]
        for k in range(np.uint64(first), np.uint64(last)):
            top = v.larger(top, v.load(zero, source, exponents + starts[k]))
        for k in range(np.uint64(first), np.uint64(last)):
            scale = v.power_of_two(v.subtract(v.load(zero, source, exponents + starts[k]), top))
            term = v.multiply(v.load(zero, source, at + starts[k]), scale)
            total = v.add(total, v.multiply(term, v.fill(zero, weights[k])))
        v.store(v.mantissa(total), out, to)
        v.store(v.add(top, v.exponent(total)), out, to + out.shape[1])


@_inner
def combine(
    out: Values, to: int, count: int, source: Values, at: int, terms: Any, first: int, last: int
) -> None:
    """out[to + i] = sum of weights[k] source[at + starts[k] + i], for terms k and i < count."""
    width = v.width(v.many(out))
    if count >= width:
        for block in range(0, count, width):
            i = min(block, count - width)
            _block(v.many(out), out, to + i, source, at + i, terms, first, last)
    else:
        for i in range(count):
            _block(v.one(out), out, to + i, source, at + i, terms, first, last)


@kernel(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
def _gather(plan: Indices, axis: int, cell: int, taps: Any, terms: Any, count: int) -> int:
    """List the terms of one output cell from index `count` on, and return where they end."""
    (offsets, shares), (starts, weights) = taps, terms
    size, edge, inner = plan[axis, SIZE_IN], plan[axis, EDGE], plan[axis, INNER]
    first, last, end = plan[axis, FIRST], plan[axis, LAST], plan[axis, SIZE_OUT] - 1
    for k in range(first, last):
        i = cell - offsets[k]
        if not 0 <= i < size:
            if edge != WRAP and edge != EXTEND:
                continue
            i = i % size if edge == WRAP else 0 if i < 0 else size - 1
        starts[count], weights[count] = i * inner, shares[k]
        count += 1
    if edge == CLAMP and cell == 0:
        k, beyond = first, 0.0
        for i in range(min(size, -offsets[first]) - 1, -1, -1):
            while k < last and i + offsets[k] < 0:
                k, beyond = k + 1, beyond + shares[k]
            starts[count], weights[count] = i * inner, beyond
            count += 1
    if edge == CLAMP and cell == end:
        k, beyond = last - 1, 0.0
        for i in range(max(0, end + 1 - offsets[k]), size):
            while k >= first and i + offsets[k] > end:
                k, beyond = k - 1, beyond + shares[k]
            starts[count], weights[count] = i * inner, beyond
            count += 1
    return count


@_inner
def _pad(
    out: Values, to: int, count: int, source: Values, at: int, begin: int, size: int, edge: int
) -> None:
    """Copy `count` cells from `begin` on, of a row that is continued past its ends."""
    stop = to + count
    while to < stop:
        while edge == WRAP and not 0 <= begin < size:
            begin += size if begin < 0 else -size
        inside = 0 <= begin < size
        run = min(stop - to, size - begin if inside else -begin if begin < 0 else count)
        start = at + min(max(begin, 0), size - 1)
        for plane in range(source.ndim):
            here, there = to + plane * out.shape[-1], start + plane * source.shape[-1]
            few, one = v.few(out), v.one(out)
            if not inside:
                value = v.fill(one, -np.inf if plane else 0.0)
                value = v.load(one, source, there) if edge == EXTEND else value
                for i in range(run):
                    v.store(value, out, here + i)
            elif run >= v.width(few):
                for block in range(0, run, v.width(few)):
                    i = min(block, run - v.width(few))
                    v.store(v.load(few, source, there + i), out, here + i)
            else:
                for i in range(run):
                    v.store(v.load(one, source, there + i), out, here + i)
        to, begin = to + run, begin + run


@kernel(_nrt=False)
def convolve(
    source: Values,
    out: Values,
    plan: Indices,
    offsets: Indices,
    shares: Values,
    scratch: Values,
    starts: Indices,
    weights: Values,
) -> None:
    """Each axis but the last reduces a slab to one with an axis fewer, down to a single row."""
    taps, terms, rank = (offsets, shares), (starts, weights), len(plan) - 1
    size, length, edge = plan[rank, SIZE_IN], plan[rank, SIZE_OUT], plan[rank, EDGE]
    first, last, padded = plan[rank, FIRST], plan[rank, LAST], plan[rank, SLAB]
    reach, span = offsets[last - 1], offsets[last - 1] - offsets[first]
    # `starts` begins with the position on each axis, then the terms that every row shares.
    for axis in range(rank):
        starts[axis] = 0
    low = rank + last - first
    for k in range(last - first):
        starts[rank + k], weights[rank + k] = reach - offsets[first + k], shares[first + k]
    high = _gather(plan, rank, np.int64(0), taps, terms, low)
    spare = _gather(plan, rank, length - 1, taps, terms, high)

    changed = np.int64(0)
    for row in range(0, out.shape[-1], length):
        slab, at = (source, 0) if changed == 0 else (scratch, plan[changed - 1, SLAB])
        for axis in range(changed, rank):
            end = _gather(plan, axis, starts[axis], taps, terms, spare)
            combine(scratch, plan[axis, SLAB], plan[axis, INNER], slab, at, terms, spare, end)
            slab, at = scratch, plan[axis, SLAB]
        for cell in range(0, length, PIECE + span):
            count, begin = min(PIECE + span, length - cell), cell - reach
            piece, start = slab, at + begin
            if begin < 0 or begin + count + span > size:
                _pad(scratch, padded, count + span, slab, at, begin, size, edge)
                piece, start = scratch, padded
            combine(out, row + cell, count, piece, start, terms, rank, low)
        if edge == CLAMP:
            _block(v.one(out), out, row, slab, at, terms, low, high)
            _block(v.one(out), out, row + length - 1, slab, at, terms, high, spare)
        changed = rank - 1
        while changed > 0 and starts[changed] + 1 == plan[changed, SIZE_OUT]:
            starts[changed] = 0
            changed -= 1
        if changed >= 0:
            starts[changed] += 1
