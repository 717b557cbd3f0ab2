"""Separable convolution in any number of dimensions, in one pass over memory.

Along each axis, out[j] = Σ weights[k] source[j - offsets[k]], summed over that axis's taps k. A
slab is the part of the array at one index of each earlier axis. Convolving a slab along its first
axis gives a batch of slabs with one axis fewer, in scratch memory, and so on down to rows.

Throughout, `at` is a flat index into what is read and `to` is one into what is written. `terms` is
a pair of work arrays (starts, weights), in which the terms of the sums in `sums.py` are listed.
"""

from typing import Any

import numpy as np

from bayesfilter._kernels.compiling import kernel, variable
from bayesfilter._kernels.grid import vectors as vec
from bayesfilter._kernels.grid.edges import CLAMP, EXTEND, WRAP
from bayesfilter._kernels.grid.plain import Indices, Values, inlined, rescale, subroutine, total_of
from bayesfilter._kernels.grid.sums import four_rows, sum_vector, weighted_sum
from bayesfilter._kernels.primitives import max, min, no_unrolling
from bayesfilter.protocols import Array

# A plan has one row for each axis, and these columns:
#   SIZE_IN, SIZE_OUT, EDGE   the axis's length before and after, and its rule from `edges.py`
#   FIRST, LAST               the range of its taps in `offsets`, which rise
#   STRIDE                    the source entries from one of its cells to the next
#   BATCH                     how many of its cells are convolved at a time
#   PITCH, SLAB               how far apart the resulting slabs lie in scratch, and where they start
SIZE_IN, SIZE_OUT, EDGE, FIRST, LAST, STRIDE, BATCH, PITCH, SLAB = range(9)

# The fewest cells to pad at the start of a one-dimensional array: enough for one vector.
SHORTEST = 16


@subroutine
def _list_terms(
    plan: Indices, axis: int, cell: int, offsets: Indices, terms: Any, count: int
) -> int:
    """List the terms of one output cell from index `count` on, and return where they end."""
    starts, weights = terms
    no_unrolling()
    size = plan[axis, SIZE_IN]
    edge = plan[axis, EDGE]
    stride = plan[axis, STRIDE]
    first, last = plan[axis, FIRST], plan[axis, LAST]
    end = plan[axis, SIZE_OUT] - 1
    for k in range(first, last):
        i = cell - offsets[k]
        if not 0 <= i < size:
            if edge != WRAP and edge != EXTEND:
                continue
            if edge == WRAP:
                i += size if i < 0 else -size
            else:
                i = 0 if i < 0 else size - 1
        starts[count] = i * stride
        weights[count] = weights[k]
        count += 1
    # A clamped edge cell also receives all that would have passed beyond it.
    if edge == CLAMP and cell == 0:
        k = first
        overflow = 0.0
        for i in range(min(size, -offsets[first]) - 1, -1, -1):
            while k < last and i + offsets[k] < 0:
                overflow += weights[k]
                k += 1
            starts[count] = i * stride
            weights[count] = overflow
            count += 1
    if edge == CLAMP and cell == end:
        k = last - 1
        overflow = 0.0
        for i in range(max(0, end + 1 - offsets[k]), size):
            while k >= first and i + offsets[k] > end:
                overflow += weights[k]
                k -= 1
            starts[count] = i * stride
            weights[count] = overflow
            count += 1
    return count


@subroutine
def _row_terms(plan: Indices, offsets: Indices, tap_weights: Array, terms: Any) -> Any:
    """List the last axis's terms for an inner cell, for its first cell and for its last cell.

    Returns those three, and the first free index of `terms`. The lists come after a copy of every
    axis's weights, beside which `starts` is zeroed for `convolve` to count its position in.
    """
    no_unrolling()
    starts, weights = terms
    axis = len(plan) - 1
    first, last = plan[axis, FIRST], plan[axis, LAST]
    for k in range(last):
        starts[k] = 0
        weights[k] = tap_weights[k]
    low = last
    for k in range(first, last):
        starts[low] = -offsets[k]
        weights[low] = weights[k]
        low += 1
    high = _list_terms(plan, axis, variable(0), offsets, terms, low)
    end = _list_terms(plan, axis, plan[axis, SIZE_OUT] - 1, offsets, terms, high)
    return (*terms, last, low), (*terms, low, high), (*terms, high, end), end


@subroutine
def _pad(
    out: Values, to: int, source: Values, at: int, begin: int, stop: int, axis: Any, blank: float
) -> None:
    """Copy the cells `begin` to `stop` of the row at `at`, continued past its ends."""
    size, edge = axis
    one = vec.single(out)
    cell = begin
    for i in range(to + begin, to + stop):
        while edge == WRAP and not 0 <= cell < size:
            cell += size if cell < 0 else -size
        value = vec.fill(one, blank)
        if 0 <= cell < size or edge == EXTEND:
            value = vec.load(one, source, at + min(max(cell, 0), size - 1))
        vec.store(value, out, i)
        cell += 1


@inlined
def _convolve_batch(
    plan: Indices,
    axis: int,
    cell: int,
    offsets: Indices,
    terms: Any,
    free: int,
    slab: Values,
    at: int,
    scratch: Values,
) -> None:
    """Convolve the slab at `at` along its first axis, for one batch from `cell` on."""
    first, last = plan[axis, FIRST], plan[axis, LAST]
    stride = plan[axis, STRIDE]
    stop = min(cell + plan[axis, BATCH], plan[axis, SIZE_OUT])
    low, high = offsets[first], offsets[last - 1]
    to = plan[axis, SLAB]
    # Away from the edges, and with no gap between the taps, four rows can share their loads.
    contiguous = high - low == last - first - 1 and stride >= vec.width(vec.short(slab))
    interior_end = min(stop, plan[axis, SIZE_OUT] - 1, plan[axis, SIZE_IN] + low)
    while cell < stop:
        if slab.ndim == 1 and contiguous and max(high, 1) <= cell and cell + 4 <= interior_end:
            start = at + (cell - high) * stride
            four_rows(stride, scratch, slab, start, terms[1], first, last, to, plan[axis, PITCH])
            cell += 4
            to += 4 * plan[axis, PITCH]
        else:
            end = _list_terms(plan, axis, cell, offsets, terms, free)
            weighted_sum(stride, scratch, to, slab, at, (*terms, free, end), terms[1][:0])
            cell += 1
            to += plan[axis, PITCH]


@inlined
def _row_segment(
    plan: Indices, offsets: Indices, cell: int, source: Values, scratch: Values
) -> tuple[Values, int, int]:
    """For a one-dimensional source: the array, start and length to read for outputs from `cell`.

    The source has no margins, so the cells near its ends read a padded copy in `scratch`.
    """
    size = plan[0, SIZE_IN]
    length = plan[0, SIZE_OUT]
    before = offsets[-1]
    interior_end = min(length, size + offsets[0])
    if before <= cell < interior_end:
        return source, cell, interior_end - cell
    count = min(max(before - cell, SHORTEST), length - cell) if cell < before else length - cell
    for plane in range(source.ndim):
        to = before - cell + plane * scratch.shape[-1]
        at = plane * source.shape[-1]
        stop = cell + count - offsets[0]
        blank = -np.inf if plane else 0.0
        _pad(scratch, to, source, at, cell - before, stop, (size, plan[0, EDGE]), blank)
    return scratch, before, count


@kernel(_nrt=False)
def convolve_line(
    source: Values,
    out: Values,
    factor: Values,
    plan: Indices,
    offsets: Indices,
    tap_weights: Array,
    scratch: Values,
    starts: Indices,
    weights: Values,
) -> tuple[float, float]:
    """As `convolve`, for one axis. That needs no slabs, and so compiles in half the time."""
    length = plan[0, SIZE_OUT]
    taps, low_end, high_end, _ = _row_terms(plan, offsets, tap_weights, (starts, weights))
    cell = zero = variable(0)
    while cell < length:
        piece, at, count = _row_segment(plan, offsets, cell, source, scratch)
        weighted_sum(count, out, cell, piece, at, taps, factor)
        cell += count
    if plan[0, EDGE] == CLAMP:
        sum_vector(vec.single(out), out, zero, source, zero, low_end, factor)
        sum_vector(vec.single(out), out, length - 1, source, zero, high_end, factor)
    if source.ndim == 1 and len(factor):
        total = total_of(out, zero, length)
        return total, rescale(out, total)
    return 0.0, 0.0


@kernel(_nrt=False)
def convolve(
    source: Values,
    out: Values,
    factor: Values,
    plan: Indices,
    offsets: Indices,
    tap_weights: Array,
    scratch: Values,
    starts: Indices,
    weights: Values,
) -> tuple[float, float]:
    """out = source convolved along two axes or more, times `factor` unless that is empty.

    A plain result with a factor is also divided by its total. That total and the least entry above
    zero are then returned, and otherwise two zeros.
    """
    terms = (starts, weights)
    last_axis = len(plan) - 1
    total = 0.0
    length = plan[last_axis, SIZE_OUT]
    # A row's length in whole vectors: long ones if that wastes under half of one, or else short.
    long, short = vec.width(vec.long(out)), vec.width(vec.short(out))
    lanes = long if (-length & (long - 1)) < long // 2 else short
    padded = (length + lanes - 1) & -lanes
    size = plan[last_axis, SIZE_IN]
    edge = plan[last_axis, EDGE]
    # The last axis's taps read the cells from `before` up to `after`.
    before = -offsets[plan[last_axis, LAST] - 1]
    after = length - offsets[plan[last_axis, FIRST]]
    taps, low_end, high_end, free = _row_terms(plan, offsets, tap_weights, terms)

    zero = variable(0)
    to = zero
    # Rows in the scratch have margins, which stay blank unless the edge continues the row.
    blank = vec.short(scratch)
    end = plan[last_axis - 1, SLAB] + plan[last_axis - 1, BATCH] * plan[last_axis - 1, PITCH]
    for i in range(0, end, vec.width(blank)):
        vec.store(blank, scratch, i)
        if source.ndim == 2:
            vec.store(vec.fill(blank, -np.inf), scratch, scratch.shape[1] + i)
    # `starts` begins with the position on each axis but the last. This is the first that changed.
    changed = zero
    while to < out.shape[-1]:
        slab = source
        at = zero
        rows = zero + 1
        pitch = zero
        for axis in range(last_axis):
            cell = starts[axis]
            pitch = plan[axis, PITCH]
            within = cell % plan[axis, BATCH] if axis < last_axis - 1 else zero
            if axis >= changed and within == 0:
                _convolve_batch(plan, axis, cell, offsets, terms, free, slab, at, scratch)
            slab = scratch
            at = plan[axis, SLAB] + within * pitch
            rows = min(plan[axis, BATCH], plan[axis, SIZE_OUT] - cell)
        if edge in (WRAP, EXTEND):
            for plane in range(at, scratch.size, scratch.shape[-1]):
                for row in range(plane, plane + rows * pitch, pitch):
                    _pad(scratch, row, scratch, row, before, zero, (size, edge), 0.0)
                    _pad(scratch, row, scratch, row, size, after, (size, edge), 0.0)
        start = to
        for _ in range(rows):
            # Whole vectors are quicker. What they write past the row's end, later rows overwrite.
            count = padded if to + padded <= out.shape[-1] else length
            weighted_sum(count, out, to, scratch, at, taps, factor)
            if edge == CLAMP:
                sum_vector(vec.single(out), out, to, scratch, at, low_end, factor)
                sum_vector(vec.single(out), out, to + length - 1, scratch, at, high_end, factor)
            at += pitch
            to += length
        if source.ndim == 1 and len(factor):
            total += total_of(out, start, to)
        # Advance the position, carrying into earlier axes.
        changed = last_axis - 1
        step = rows
        while changed >= 0:
            starts[changed] += step
            if starts[changed] < plan[changed, SIZE_OUT]:
                break
            starts[changed] = 0
            changed = changed - 1
            step = 1
    if source.ndim == 1 and len(factor):
        return total, rescale(out, total)
    return 0.0, 0.0
