"""Moves that are independent along each axis, laid out for `convolve`."""

import math
from collections.abc import Iterable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from bayesfilter._grid import buffers
from bayesfilter._grid.arithmetic import Values
from bayesfilter._grid.convolution import BATCH, PITCH, SHORTEST, SLAB, convolve
from bayesfilter._grid.edges import CLAMP, DROP, EXTEND, WRAP
from bayesfilter._grid.landing import land
from bayesfilter._grid.mass import Spread
from bayesfilter._grid.spreads import Links, require_entries, without_dropped

# Short rows are convolved in batches of about this many cells, which fit the first-level cache.
_BATCH_CELLS = 1024
_TRANSPOSED = {WRAP: WRAP, DROP: DROP, CLAMP: EXTEND}


class Taps(NamedTuple):
    """Along one axis, the share of each cell's mass that moves by each of the rising offsets."""

    offsets: list[int]
    shares: list[float]
    size_in: int
    size_out: int
    edge: int


def taps(pairs: Iterable[tuple[int, float]], size_in: int, size_out: int, edge: int) -> Taps:
    """From any (offset, share), merging those that end in the same cell wherever they start."""
    merged: dict[int, float] = {}
    half = size_in // 2
    for offset, share in pairs:
        if edge == WRAP:
            offset = (offset + half) % size_in - half
        elif not -size_in <= offset <= size_out:
            offset = -size_in if offset < 0 else size_out
        if share > 0:
            merged[offset] = merged[offset] + share if offset in merged else share
    offsets = sorted(merged)
    return Taps(offsets, list(map(merged.__getitem__, offsets)), size_in, size_out, edge)


class Blur:
    """A `Spread` that is a separable convolution."""

    def __init__(self, axes: list[Taps]) -> None:
        self._axes, self.least, self.lossless, self._size, self._terms = axes, 1.0, True, 1, 0
        # The middle cell, or -1 if that may lose all of its mass over an edge.
        self._witness = 0
        all_offsets, all_shares = [], []
        for offsets, shares, size_in, size_out, edge in axes:
            all_offsets += offsets
            all_shares += shares
            # The most that one cell gathers: its taps, and all that piles up at either edge.
            piled = abs(offsets[0]) + abs(offsets[-1] + size_in - size_out) if edge == CLAMP else 0
            self._terms += 4 * (len(offsets) + piled)
            self.least *= min(shares)
            self.lossless &= edge in (WRAP, CLAMP)
            self._size *= size_out
            stays = edge != DROP or 0 <= size_in // 2 + offsets[len(offsets) // 2] < size_out
            self._witness = self._witness * size_in + size_in // 2 if stays else -1
        plan, self._room = _planned(axes)
        self._layout = (
            np.array(plan, np.int64),
            np.array(all_offsets, np.int64),
            np.array(all_shares),
        )

    def __call__(self, values: Values, /) -> Values:
        return self.weighing(values, None)[0]

    def keeps_some(self, values: Values) -> bool:
        """True only if some of these plain values are sure to stay."""
        return self.lossless or (self._witness >= 0 and values[self._witness] > 0)

    def weighing(self, values: Values, factor: Values | None) -> tuple[Values, tuple[float, float]]:
        """The map, and in the same pass `weigh_plain` if there is a factor."""
        dtype, size, room = values.dtype, self._size, self._room
        if values.ndim == 1:
            out, scratch = buffers.empty(size, dtype), np.empty(room, dtype)
        else:
            out, scratch = buffers.empty(2 * size, dtype).reshape(2, size), np.empty((2, room))
        starts, weights = np.empty(self._terms, np.int64), np.empty(self._terms, dtype)
        factor = weights[:0] if factor is None else factor
        plan, offsets, shares = self._layout
        return out, convolve(values, out, factor, plan, offsets, shares, scratch, starts, weights)

    def transposed(self) -> Spread:
        blur = Blur(
            [
                Taps([-step for step in offsets[::-1]], shares[::-1], to, size, _TRANSPOSED[edge])
                for offsets, shares, size, to, edge in self._axes
            ]
        )
        blur.lossless = False
        return blur

    def matrix(self) -> Any:
        from scipy import sparse

        require_entries(math.prod(len(axis.offsets) * axis.size_in for axis in self._axes))
        factors = []
        for offsets, shares, size_in, size_out, edge in self._axes:
            sources = np.arange(size_in, dtype=np.int32).repeat(len(offsets))
            goals = (sources + np.tile(offsets, size_in))[:, None]
            targets = land(goals, np.array([size_out]), np.array([edge]))
            chunk = without_dropped(sources, targets, np.tile(shares, size_in))
            factors.append(Links([chunk], size_in, size_out, lossless=False).matrix())
        return reduce(lambda left, right: sparse.kron(left, right, format="csr"), factors)


def _planned(axes: list[Taps]) -> tuple[list[list[int]], int]:
    """The plan that `convolve` follows, and the cells of scratch that it needs."""
    plan, first, stride = [], 0, math.prod([axis.size_in for axis in axes])
    for offsets, _, size_in, size_out, edge in axes:
        stride //= size_in
        last, batch = first + len(offsets), min(4 * (_BATCH_CELLS // stride // 4 or 1), size_out)
        plan.append([size_in, size_out, edge, first, last, stride, batch, stride, 0])
        first = last
    before, after = max(0, offsets[-1]), max(0, size_out - size_in - offsets[0])
    if len(plan) == 1:
        return plan, max(before, after, SHORTEST) + offsets[-1] - offsets[0]
    plan[-2][PITCH] += before + after
    room = before
    for row in reversed(plan[:-1]):
        row[SLAB], room = room, room + row[BATCH] * row[PITCH]
    return plan, room
