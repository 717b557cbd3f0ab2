"""Separable convolution in any number of dimensions, in one pass over memory.

Along each axis, out[j] = sum over k of shares[k] source[j - offsets[k]]. Each axis but the last
turns a slab into a batch of slabs with an axis fewer, in scratch memory, down to a batch of rows.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import kernel, variable
from bayesfilter._kernels.grid import lanes as v
from bayesfilter._kernels.grid.arithmetic import Values, called, inner, rescale, total_of
from bayesfilter._kernels.grid.edges import CLAMP, EXTEND, WRAP
from bayesfilter._kernels.grid.sums import PAIR, block, combine, four_rows
from bayesfilter.protocols import Array

Indices = NDArray[np.int64]

# The columns of a plan, which has one row for each axis. An axis's taps are FIRST to LAST, by
# rising offset, and STRIDE source entries lie between its cells. It is done BATCH cells at a
# time, into slabs that lie PITCH apart in the scratch from SLAB on.
SIZE_IN, SIZE_OUT, EDGE, FIRST, LAST, STRIDE, BATCH, PITCH, SLAB = range(9)

# The fewest cells to pad at the start of a lone row: enough for one vector.
SHORTEST = 16


@called
def gather(plan: Indices, axis: int, cell: int, offsets: Indices, terms: Any, count: int) -> int:
    """List the terms of one output cell from index `count` on, and return where they end."""
    (starts, weights), _ = terms, v.rolled()
    size, edge, stride = plan[axis, SIZE_IN], plan[axis, EDGE], plan[axis, STRIDE]
    first, last, end = plan[axis, FIRST], plan[axis, LAST], plan[axis, SIZE_OUT] - 1
    for k in range(first, last):
        i = cell - offsets[k]
        if not 0 <= i < size:
            if edge != WRAP and edge != EXTEND:
                continue
            i = (i + size if i < 0 else i - size) if edge == WRAP else 0 if i < 0 else size - 1
        starts[count], weights[count] = i * stride, weights[k]
        count += 1
    if edge == CLAMP and cell == 0:
        k, beyond = first, 0.0
        for i in range(min(size, -offsets[first]) - 1, -1, -1):
            while k < last and i + offsets[k] < 0:
                k, beyond = k + 1, beyond + weights[k]
            starts[count], weights[count] = i * stride, beyond
            count += 1
    if edge == CLAMP and cell == end:
        k, beyond = last - 1, 0.0
        for i in range(max(0, end + 1 - offsets[k]), size):
            while k >= first and i + offsets[k] > end:
                k, beyond = k - 1, beyond + weights[k]
            starts[count], weights[count] = i * stride, beyond
            count += 1
    return count


@called
def row_terms(plan: Indices, offsets: Indices, shares: Array, terms: Any) -> Any:
    """The terms of the cells along a row, of its first and of its last; and where they end.

    Before them come every axis's shares, beside the position on each axis but the last.
    """
    (starts, weights), rank, _ = terms, len(plan) - 1, v.rolled()
    first, last = plan[rank, FIRST], plan[rank, LAST]
    for k in range(last):
        starts[k], weights[k] = 0, shares[k]
    paired, single = last, 2 * last - first
    for k in range(first, last):
        partner = k + PAIR if (k - first) & PAIR == 0 else k - PAIR
        if partner < last and offsets[partner] - offsets[k] == partner - k:
            if partner > k:
                starts[paired], starts[paired + 1] = -offsets[k], -offsets[partner]
                weights[paired], weights[paired + 1] = weights[k], weights[partner]
                paired += 2
        else:
            single -= 1
            starts[single], weights[single] = -offsets[k], weights[k]
    low = 2 * last - first
    high = gather(plan, rank, variable(0), offsets, terms, low)
    end = gather(plan, rank, plan[rank, SIZE_OUT] - 1, offsets, terms, high)
    return (*terms, last, paired, low), (*terms, low, low, high), (*terms, high, high, end), end


@called
def _pad(
    out: Values, to: int, source: Values, at: int, begin: int, stop: int, axis: Any, blank: float
) -> None:
    """Copy the cells `begin` to `stop` of the row at `at`, continued past its ends."""
    (size, edge), one, cell = axis, v.one(out), begin
    for i in range(to + begin, to + stop):
        while edge == WRAP and not 0 <= cell < size:
            cell += size if cell < 0 else -size
        value = v.fill(one, blank)
        if 0 <= cell < size or edge == EXTEND:
            value = v.load(one, source, at + min(max(cell, 0), size - 1))
        v.store(value, out, i)
        cell += 1


@called
def margins(line: Values, at: int, plan: Indices, offsets: Indices, blank: float) -> None:
    """Continue the row at `at` as far past each end as the taps of the last axis read."""
    rank, _ = len(plan) - 1, v.rolled()
    size, edge = plan[rank, SIZE_IN], plan[rank, EDGE]
    _pad(line, at, line, at, -offsets[len(offsets) - 1], variable(0), (size, edge), blank)
    end = plan[rank, SIZE_OUT] - offsets[plan[rank, FIRST]]
    _pad(line, at, line, at, size, end, (size, edge), blank)


@inner
def _batch(
    plan: Indices,
    axis: int,
    cell: int,
    offsets: Indices,
    terms: Any,
    spare: int,
    slab: Values,
    at: int,
    scratch: Values,
) -> None:
    """Convolve the slab at `at` along its first axis, for one batch from `cell` on."""
    first, last, stride = plan[axis, FIRST], plan[axis, LAST], plan[axis, STRIDE]
    stop = min(cell + plan[axis, BATCH], plan[axis, SIZE_OUT])
    low, high, to = offsets[first], offsets[last - 1], plan[axis, SLAB]
    # Clear of the edges, with no gap between the taps, four rows can share their loads.
    even = high - low == last - first - 1 and stride >= v.width(v.few(slab))
    clear = min(stop, plan[axis, SIZE_OUT] - 1, plan[axis, SIZE_IN] + low)
    while cell < stop:
        if slab.ndim == 1 and even and max(high, 1) <= cell and cell + 4 <= clear:
            start = at + (cell - high) * stride
            four_rows(stride, scratch, slab, start, terms[1], first, last, to, plan[axis, PITCH])
            cell, to = cell + 4, to + 4 * plan[axis, PITCH]
        else:
            end = gather(plan, axis, cell, offsets, terms, spare)
            combine(stride, scratch, to, slab, at, (*terms, spare, spare, end), terms[1][:0])
            cell, to = cell + 1, to + plan[axis, PITCH]


@inner
def _piece(
    plan: Indices, offsets: Indices, cell: int, source: Values, scratch: Values
) -> tuple[Values, int, int]:
    """Where a lone row is read from `cell` on, and for how many cells.

    It has no margins, so the cells near its ends read a padded copy.
    """
    size, length, before = plan[0, SIZE_IN], plan[0, SIZE_OUT], offsets[-1]
    clear = min(length, size + offsets[0])
    if before <= cell < clear:
        return source, cell, clear - cell
    count = min(max(before - cell, SHORTEST), length - cell) if cell < before else length - cell
    for plane in range(source.ndim):
        to, at = before - cell + plane * scratch.shape[-1], plane * source.shape[-1]
        stop, blank = cell + count - offsets[0], -np.inf if plane else 0.0
        _pad(scratch, to, source, at, cell - before, stop, (size, plan[0, EDGE]), blank)
    return scratch, before, count


@kernel(_nrt=False)
def convolve(
    source: Values,
    out: Values,
    factor: Values,
    plan: Indices,
    offsets: Indices,
    shares: Array,
    scratch: Values,
    starts: Indices,
    weights: Values,
) -> tuple[float, float]:
    """Unless `factor` is empty, go on as `weigh_plain` does with it, and return what it would."""
    terms, rank, total = (starts, weights), len(plan) - 1, 0.0
    length, edge = plan[rank, SIZE_OUT], plan[rank, EDGE]
    taps, low_end, high_end, spare = row_terms(plan, offsets, shares, terms)

    to = changed = zero = variable(0)
    while to < out.shape[-1]:
        slab, at, rows, pitch = source, zero, zero + 1, zero
        for axis in range(rank):
            cell, pitch = starts[axis], plan[axis, PITCH]
            within = cell % plan[axis, BATCH] if axis < rank - 1 else zero
            if axis >= changed and within == 0:
                _batch(plan, axis, cell, offsets, terms, spare, slab, at, scratch)
            slab, at = scratch, plan[axis, SLAB] + within * pitch
            rows = min(plan[axis, BATCH], plan[axis, SIZE_OUT] - cell)
        # Rows in the scratch have margins, in which zeros need to be written only once.
        if rank and (to == 0 or edge in (WRAP, EXTEND)):
            for row in range(at, at + rows * pitch, pitch):
                margins(scratch, row, plan, offsets, 0.0)
                if source.ndim == 2:
                    margins(scratch, row + scratch.shape[1], plan, offsets, -np.inf)
        start = to
        for _ in range(rows):
            cell = zero
            while cell < length:
                piece, origin, count = slab, at, length
                if not rank:
                    piece, origin, count = _piece(plan, offsets, cell, source, scratch)
                combine(count, out, to + cell, piece, origin, taps, factor)
                cell += count
            if edge == CLAMP:
                block(v.one(out), out, to, slab, at, low_end, factor)
                block(v.one(out), out, to + length - 1, slab, at, high_end, factor)
            at, to = at + pitch, to + length
        if source.ndim == 1 and len(factor):
            total += total_of(out, start, to)
        changed, step = rank - 1, rows
        while changed >= 0:
            starts[changed] += step
            if starts[changed] < plan[changed, SIZE_OUT]:
                break
            starts[changed], changed, step = 0, changed - 1, 1
    if source.ndim == 1 and len(factor):
        return total, rescale(out, total)
    return 0.0, 0.0
