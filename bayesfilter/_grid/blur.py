"""Moves that are independent along each axis."""

import math
from collections.abc import Iterable
from functools import reduce
from typing import Any, Self

import numpy as np

from bayesfilter._grid.banded import BandBlur
from bayesfilter._grid.mass import (
    FLOORS,
    NOTHING,
    WIDE,
    Mass,
    multiplied,
    normalized,
    room_for,
    unpacked,
)
from bayesfilter._grid.spreads import Links, require_entries, without_dropped
from bayesfilter._grid.taps import Layout, Pairs, Taps, taps
from bayesfilter._kernels.grid import buffers
from bayesfilter._kernels.grid.arithmetic import Values
from bayesfilter._kernels.grid.bands import Bands
from bayesfilter._kernels.grid.convolution import FIRST, LAST, convolve
from bayesfilter._kernels.grid.edges import CLAMP, DROP, EXTEND, WRAP
from bayesfilter._kernels.grid.landing import land
from bayesfilter._kernels.grid.sums import FINEST
from bayesfilter.protocols import Array

_TRANSPOSED = {WRAP: WRAP, DROP: DROP, CLAMP: EXTEND}


class Blur:
    """A `Spread` that is a separable convolution.

    `shares` are those of every axis end to end, and none of their products is below `least`.
    """

    __slots__ = ("_in_bands", "layout", "least", "lossless", "shares")

    def __init__(self, layout: Layout, shares: Array, least: float) -> None:
        self.layout, self.shares, self.least, self.lossless = layout, shares, least, layout.lossless
        self._in_bands: BandBlur | None = None

    @classmethod
    def of(cls, axes: list[Taps]) -> Self:
        shares = np.array([share for axis in axes for share in axis.shares])
        return cls(Layout(axes), shares, math.prod([min(axis.shares) for axis in axes]))

    def __call__(self, values: Values, /) -> Values:
        if values.ndim == 1:
            out = buffers.empty(self.layout.size, values.dtype)
            self._convolve(values, out, values[:0], values.itemsize >> 3)
            return out
        blurred = self._banded(values, NOTHING) if self.layout.banded else None
        return self._wide(values, NOTHING) if blurred is None else unpacked(blurred)

    def keeps_some(self, mass: Mass) -> bool:
        """True only if some of the mass is sure to stay."""
        return self.layout.witness >= 0 and mass.holds(self.layout.witness)

    def step(self, mass: Mass, factor: Mass) -> Mass:
        """`mass.spread(self).weighed(factor)` in one pass, on the quickest exact storage."""
        kind, least = mass.kind, self.least * factor.least
        log_scale = mass.log_scale + factor.log_scale
        if kind == factor.kind and mass.least * least > FLOORS[kind]:
            values, other = mass.values, factor.values
        elif kind == WIDE or (kind := max(mass.kind_for(least), factor.kind)) == WIDE:
            (parts, unit), other = mass.unscaled(), factor.as_factor(WIDE)
            blurred = self._banded(parts, other) if self.layout.banded and not mass.wait else None
            if blurred is None:
                return normalized(self._wide(parts, other), unit, log_scale, (mass.wait - 1) % 16)
            return normalized(blurred, unit, log_scale)
        else:
            values, other = mass.held_as(kind), factor.as_factor(kind)
        out = buffers.empty(self.layout.size, values.dtype)
        total, least = self._convolve(values, out, other, kind)
        return Mass(out, least, log_scale + math.log(total) if total else -math.inf)

    def _banded(self, source: Array | Bands, factor: Array) -> Array | Bands | None:
        """As `_wide`, by way of bands. None where those would not be exact."""
        blur = self._in_bands = self._in_bands or BandBlur(*self._axes)
        if len(factor) <= self.layout.size:
            return blur(source, factor)
        blurred = blur(source, NOTHING)
        return multiplied(blurred, factor) if blurred else None

    def _wide(self, source: Array | Bands, factor: Array) -> Array:
        """Wide values or bands after the move, times any factor."""
        source, out = unpacked(source), room_for(self.layout.size)
        if self.least < FINEST and self.shares.min() < FINEST:
            self._convolve(source, out, NOTHING, WIDE)
            return multiplied(out, factor)
        self._convolve(source, out, factor, WIDE)
        return out

    def _convolve(
        self, values: Values, out: Values, factor: Values, kind: int
    ) -> tuple[float, float]:
        layout = self.layout
        scratch, starts, weights = buffers.scratch(layout.needs[kind], _scratch)
        return convolve(
            values, out, factor, layout.plan, layout.offsets, self.shares, scratch, starts, weights
        )

    @property
    def _axes(self) -> list[Taps]:
        return [
            axis._replace(shares=self.shares[row[FIRST] : row[LAST]].tolist())
            for axis, row in zip(self.layout.axes, self.layout.plan, strict=True)
        ]

    def transposed(self) -> "Blur":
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
        sets = list(zip(below, above, shape, edges, strict=True))
        self._layout = Layout([taps([*low, *high], n, n, edge) for low, high, n, edge in sets])
        self._ends, self._least = np.zeros((len(self._layout.offsets), 2 * len(sets))), 1.0
        for axis, (*pairs, size, edge) in enumerate(sets):
            ends, offsets = (
                [taps(end, size, size, edge) for end in pairs],
                self._layout.axes[axis].offsets,
            )
            for column, end in enumerate(ends, 2 * axis):
                rows = self._layout.plan[axis, FIRST] + np.searchsorted(offsets, end.offsets)
                self._ends[rows, column] = end.shares
            self._least *= min(*ends[0].shares, *ends[1].shares)

    def __call__(self, parts: list[float], least: float) -> Blur:
        """From the parts of the lower and the upper set on each axis, and their least product."""
        return Blur(self._layout, self._ends.dot(parts), self._least * least)


def _scratch(needs: tuple[int, int, int]) -> buffers.Arrays:
    kind, cells, terms = needs
    dtype = np.dtype(np.float64 if kind else np.float32)
    room = (
        buffers.aligned(2 * cells).reshape(2, -1) if kind == WIDE else buffers.aligned(cells, dtype)
    )
    return room, np.empty(terms, np.int64), np.empty(terms, dtype)
