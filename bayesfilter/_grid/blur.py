"""Moves that are independent along each axis, laid out for `convolve`."""

import math
from collections.abc import Iterable
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np

from bayesfilter._grid import buffers
from bayesfilter._grid.arithmetic import Values
from bayesfilter._grid.convolution import BATCH, FIRST, LAST, PITCH, SHORTEST, SLAB, convolve
from bayesfilter._grid.edges import CLAMP, DROP, EXTEND, WRAP
from bayesfilter._grid.landing import land
from bayesfilter._grid.mass import Mass, Spread
from bayesfilter._grid.spreads import Links, require_entries, without_dropped
from bayesfilter.protocols import Array

# Short rows are convolved in batches of about this many cells, which fit the first-level cache.
_BATCH_CELLS = 1024
_TRANSPOSED = {WRAP: WRAP, DROP: DROP, CLAMP: EXTEND}

Pairs = Iterable[tuple[int, float]]


class Taps(NamedTuple):
    """Along one axis, the share of each cell's mass that moves by each of the rising offsets."""

    offsets: list[int]
    shares: list[float]
    size_in: int
    size_out: int
    edge: int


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
        self.axes, self.rank, self.length = axes, len(axes), axes[-1].size_out
        self.size = math.prod([axis.size_out for axis in axes])
        self.lossless = all(axis.edge in (WRAP, CLAMP) for axis in axes)
        self.reach = max(-axes[-1].offsets[0], axes[-1].offsets[-1])
        # The middle cell, or -1 if that may lose all of its mass over an edge.
        self.witness, self.terms = 0, 2
        for offsets, _, size_in, size_out, edge in axes:
            # The most that one cell gathers: its taps, and all that piles up at either edge.
            piled = abs(offsets[0]) + abs(offsets[-1] + size_in - size_out) if edge == CLAMP else 0
            self.terms += 4 * (len(offsets) + piled)
            stays = edge != DROP or 0 <= size_in // 2 + offsets[len(offsets) // 2] < size_out
            self.witness = self.witness * size_in + size_in // 2 if stays else -1
        plan, self.room = _planned(axes)
        self.plan = np.array(plan, np.int64)
        self.offsets = np.array([step for axis in axes for step in axis.offsets], np.int64)


class Blur:
    """A `Spread` that is a separable convolution.

    `shares` are those of every axis end to end, and none of their products is below `least`.
    """

    __slots__ = ("layout", "least", "lossless", "shares")

    def __init__(self, layout: Layout, shares: Array, least: float) -> None:
        self.layout, self.shares, self.least, self.lossless = layout, shares, least, layout.lossless

    @classmethod
    def of(cls, axes: list[Taps]) -> Self:
        shares = np.array([share for axis in axes for share in axis.shares])
        return cls(Layout(axes), shares, math.prod([min(axis.shares) for axis in axes]))

    def __call__(self, values: Values, /) -> Values:
        return self.weighing(values, None)[0]

    def keeps_some(self, mass: Mass) -> bool:
        """True only if some of the mass is sure to stay."""
        return self.lossless or (self.layout.witness >= 0 and mass.holds(self.layout.witness))

    def weighing(self, values: Values, factor: Values | None) -> tuple[Values, tuple[float, float]]:
        """The map, and in the same pass `weigh_plain` if there is a factor."""
        layout = self.layout
        out = buffers.empty(layout.size * values.ndim, values.dtype)
        out = out if values.ndim == 1 else out.reshape(2, -1)
        scratch, starts, weights, nothing = buffers.work(values, layout.room, layout.terms)
        return out, convolve(
            values, out, nothing if factor is None else factor,
            layout.plan, layout.offsets, self.shares, scratch, starts, weights,
        )  # fmt: skip

    @property
    def _axes(self) -> list[Taps]:
        return [
            axis._replace(shares=self.shares[row[FIRST] : row[LAST]].tolist())
            for axis, row in zip(self.layout.axes, self.layout.plan, strict=True)
        ]

    def transposed(self) -> Spread:
        blur = Blur.of(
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


class Blend:
    """The blurs that lie between two sets of (offset, share) on each axis."""

    def __init__(
        self,
        below: Iterable[Pairs],
        above: Iterable[Pairs],
        shape: Iterable[int],
        edges: Iterable[int],
    ) -> None:
        axes, self._ends = [], []
        for lower, upper, size, edge in zip(below, above, shape, edges, strict=True):
            axes.append(taps([*lower, *upper], size, size, edge))
            low, high = (
                dict(zip(*taps(end, size, size, edge)[:2], strict=True)) for end in (lower, upper)
            )
            self._ends.append([(low.get(k, 0.0), high.get(k, 0.0)) for k in axes[-1].offsets])
        self._layout = Layout(axes)

    def __call__(self, fractions: list[float]) -> Blur:
        """The blur that has this share of the upper set on each axis."""
        shares, least = [], 1.0
        for axis, part in enumerate(fractions):
            rest, lowest = 1 - part, 1.0
            for low, high in self._ends[axis]:
                shares.append(share := rest * low + part * high)
                lowest = share if share < lowest else lowest
            least *= lowest
        return Blur(self._layout, np.array(shares), least)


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
