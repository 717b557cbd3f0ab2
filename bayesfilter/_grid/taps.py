"""The taps of a convolution along each axis, and the plan by which `convolve` applies them."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bayesfilter._kernels.grid.bands import MEDIUM
from bayesfilter._kernels.grid.convolution import BATCH, PITCH, SHORTEST, SLAB
from bayesfilter._kernels.grid.edges import CLAMP, DROP, WRAP

# Short rows are convolved in batches of about this many cells, which fit the first-level cache.
_BATCH_CELLS = 1024
# Fewer cells than this gain too little from bands to pay for compiling their kernels.
_FEWEST_IN_BANDS = 8192
_MOST_WEIGHTS = 1 << 22
# The lanes of `vectors.long` in float32.
_LONGEST_VECTOR = 64

Pairs = Iterable[tuple[int, float]]


class Taps(NamedTuple):
    """Along one axis, the part `weights[k]` of each cell's mass moves by `offsets[k]`, rising."""

    offsets: list[int]
    weights: list[float]
    size_in: int
    size_out: int
    edge: int

    @property
    def span(self) -> range:
        """Every offset from the highest down, including gaps and what a clamped edge collects."""
        low, high = self.offsets[0], self.offsets[-1]
        if self.edge == CLAMP:
            low, high = min(low, self.size_out - self.size_in), max(high, 0)
        return range(high, low - 1, -1)

    @property
    def suits_bands(self) -> bool:
        """Whether the axis is long enough, and a weight for each cell and offset is affordable."""
        most = min(4 * len(self.offsets) + 32, 1000, _MOST_WEIGHTS // self.size_out)
        return min(self.size_in, self.size_out) >= MEDIUM and len(self.span) <= most


def taps(pairs: Pairs, size_in: int, size_out: int, edge: int) -> Taps:
    """From any (offset, weight) pairs. Offsets with the same effect on every cell are merged."""
    merged: dict[int, float] = {}
    half = size_in // 2
    for offset, weight in pairs:
        if edge == WRAP:
            offset = (offset + half) % size_in - half
        elif not -size_in <= offset <= size_out:
            offset = -size_in if offset < 0 else size_out
        if weight > 0:
            merged[offset] = merged[offset] + weight if offset in merged else weight
    offsets = sorted(merged)
    return Taps(offsets, list(map(merged.__getitem__, offsets)), size_in, size_out, edge)


class Layout:
    """All that a convolution needs but its weights."""

    def __init__(self, axes: list[Taps]) -> None:
        self.axes = axes
        self.size = math.prod([axis.size_out for axis in axes])
        self.lossless = all(axis.edge in (WRAP, CLAMP) for axis in axes)
        self.banded = len(axes) == 2 and self.size >= _FEWEST_IN_BANDS
        self.banded = self.banded and all(axis.suits_bands for axis in axes)
        # A cell that keeps some of its mass in the space: the middle one, or -1 if it may not.
        self.probe_cell = 0
        terms = 2
        for offsets, _, size_in, size_out, edge in axes:
            # The most terms in one cell's sum: its taps, and all that is clamped at either edge.
            clamped = (
                abs(offsets[0]) + abs(offsets[-1] + size_in - size_out) if edge == CLAMP else 0
            )
            terms += 4 * (len(offsets) + clamped)
            stays = edge != DROP or 0 <= size_in // 2 + offsets[len(offsets) // 2] < size_out
            self.probe_cell = self.probe_cell * size_in + size_in // 2 if stays else -1
        plan, room = _planned(axes)
        # The scratch needed in each storage, rounded up so that similar moves can share it.
        sizes = _round_up(room, 256), _round_up(terms, 64)
        self.needs = [(storage, len(axes) == 1, *sizes) for storage in range(3)]
        self.plan = np.array(plan, np.int64)
        self.offsets = np.array([step for axis in axes for step in axis.offsets], np.int64)


def _planned(axes: list[Taps]) -> tuple[list[list[int]], int]:
    """The plan that `convolve` follows, and the cells of scratch that it needs."""
    plan = []
    first = 0
    stride = math.prod([axis.size_in for axis in axes])
    for offsets, _, size_in, size_out, edge in axes:
        stride //= size_in
        last = first + len(offsets)
        batch = min(4 * (_BATCH_CELLS // stride // 4 or 1), size_out)
        plan.append([size_in, size_out, edge, first, last, stride, batch, stride, 0])
        first = last
    # The margins that the last axis's taps read, before and after a row.
    before, after = max(0, offsets[-1]), max(0, size_out - size_in - offsets[0])
    if len(plan) == 1:
        return plan, max(before, after, SHORTEST) + offsets[-1] - offsets[0]
    # In whole vectors, since a store that straddles two takes twice as long.
    plan[-2][PITCH] = _round_up(plan[-2][PITCH] + before + after, 8)
    room = _round_up(before, 8)
    for row in reversed(plan[:-1]):
        row[SLAB] = room
        room += row[BATCH] * row[PITCH]
    # The last row's last vector may read past its end.
    return plan, room + _LONGEST_VECTOR


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
