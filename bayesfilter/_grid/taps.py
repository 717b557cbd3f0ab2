"""Moves along one axis, and how `convolve` is to go through those of every axis."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bayesfilter._kernels.grid.bands import SOME
from bayesfilter._kernels.grid.convolution import BATCH, PITCH, SHORTEST, SLAB
from bayesfilter._kernels.grid.edges import CLAMP, DROP, WRAP

# Short rows are convolved in batches of about this many cells, which fit the first-level cache.
_BATCH_CELLS = 1024
# Fewer cells than this gain too little from bands to pay for compiling their kernels.
_FEWEST_IN_BANDS = 8192
_MOST_WEIGHTS = 1 << 22

Pairs = Iterable[tuple[int, float]]


class Taps(NamedTuple):
    """Along one axis, the share of each cell's mass that moves by each of the rising offsets."""

    offsets: list[int]
    shares: list[float]
    size_in: int
    size_out: int
    edge: int

    @property
    def span(self) -> range:
        """Every offset from the highest down, with the gaps and those that pile up at an edge."""
        low, high = self.offsets[0], self.offsets[-1]
        if self.edge == CLAMP:
            low, high = min(low, self.size_out - self.size_in), max(high, 0)
        return range(high, low - 1, -1)

    @property
    def suits_bands(self) -> bool:
        """Whether the axis is long enough, and a weight for each cell and offset is affordable."""
        most = min(4 * len(self.offsets) + 32, 1000, _MOST_WEIGHTS // self.size_out)
        return min(self.size_in, self.size_out) >= SOME and len(self.span) <= most


def taps(pairs: Pairs, size_in: int, size_out: int, edge: int) -> Taps:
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


class Layout:
    """All that a blur needs but its shares."""

    def __init__(self, axes: list[Taps]) -> None:
        self.axes, self.size = axes, math.prod([axis.size_out for axis in axes])
        self.lossless = all(axis.edge in (WRAP, CLAMP) for axis in axes)
        self.banded = len(axes) == 2 and self.size >= _FEWEST_IN_BANDS
        self.banded = self.banded and all(axis.suits_bands for axis in axes)
        # The middle cell, or -1 if that may lose all of its mass over an edge.
        self.witness, terms = 0, 2
        for offsets, _, size_in, size_out, edge in axes:
            # The most that one cell gathers: its taps, and all that piles up at either edge.
            piled = abs(offsets[0]) + abs(offsets[-1] + size_in - size_out) if edge == CLAMP else 0
            terms += 4 * (len(offsets) + piled)
            stays = edge != DROP or 0 <= size_in // 2 + offsets[len(offsets) // 2] < size_out
            self.witness = self.witness * size_in + size_in // 2 if stays else -1
        plan, room = _planned(axes)
        # What `convolve` needs for each kind of storage, rounded up so that like moves share it.
        self.needs = [(kind, -(-room // 256) * 256, -(-terms // 64) * 64) for kind in range(3)]
        self.plan = np.array(plan, np.int64)
        self.offsets = np.array([step for axis in axes for step in axis.offsets], np.int64)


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
    # In whole vectors, since a store that straddles two takes twice as long.
    plan[-2][PITCH], room = (plan[-2][PITCH] + before + after + 7) & -8, (before + 7) & -8
    for row in reversed(plan[:-1]):
        row[SLAB], room = room, room + row[BATCH] * row[PITCH]
    return plan, room
