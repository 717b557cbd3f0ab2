"""A blur on two axes, laid out for the kernels in `band_blur`."""

import numpy as np

from bayesfilter._grid.mass import unpacked
from bayesfilter._grid.taps import Taps
from bayesfilter._kernels.grid import buffers
from bayesfilter._kernels.grid.band_blur import LINES, Axis, blur
from bayesfilter._kernels.grid.bands import FEW, Bands, pack
from bayesfilter._kernels.grid.edges import CLAMP, EXTEND, WRAP
from bayesfilter.protocols import Array

# Bands have 2**shift rows. Deep ones are quicker, and shallow ones hold more shapes of tail.
_SHIFTS: tuple[int, ...] = (5, 4, 3)


class BandBlur:
    def __init__(self, down: Taps, along: Taps) -> None:
        self._down, self._along = _laid_out(down), _laid_out(along)
        self._shape_in, self._shape = (down.size_in, along.size_in), (down.size_out, along.size_out)
        self._needs = *self._shape_in, *self._shape, len(down.span), len(along.span), along.span[0]

    def __call__(self, source: Bands | Array, factor: Array) -> Bands | None:
        """Bands or wide values, blurred and times a plain or empty factor; None if not exact."""
        shifts = _SHIFTS
        if isinstance(source, tuple):
            if blurred := self._blurred(source, factor):
                return blurred
            # Packed afresh, bands as deep as these may fit again.
            source, shifts = unpacked(source), shifts[shifts.index(source[3]) :]
        for shift in shifts:
            bands = _empty(*self._shape_in, shift)
            if pack(source, bands) and (blurred := self._blurred(bands, factor)):
                return blurred
        return None

    def _blurred(self, source: Bands, factor: Array) -> Bands | None:
        out, scratch = _empty(*self._shape, source[3]), buffers.scratch(self._needs, _scratch)
        return out if blur(source, out, factor, self._down, self._along, scratch) else None


def _empty(height: int, length: int, shift: int) -> Bands:
    cells = buffers.empty(height * length, buffers.FLOAT, (height, length))
    return cells, np.empty((3, height >> shift or 1, length)), np.empty((2, height)), shift


def _scratch(needs: tuple[int, ...]) -> buffers.Arrays:
    sources, size, height, length, down, along, origin = needs
    # An odd number of vectors, so that the lines do not compete for one place in the cache.
    line = (max(height + down, max(size, length + along) + abs(origin)) // FEW + 2 | 1) * FEW
    return (
        buffers.aligned(LINES * line).reshape(LINES, line),
        np.empty((1, size)),
        buffers.aligned((sources >> _SHIFTS[-1]) * size),
        np.empty(down * (height + FEW)),
        buffers.aligned(along * (length + FEW)),
        np.empty((down + 3, 2), np.int64),
        np.full(size, 2.0**400),
        np.empty((4, length)),
    )


def _laid_out(axis: Taps) -> Axis:
    span = axis.span
    dense, shares = np.zeros(len(span)), np.empty((3, len(span), 2, FEW))
    dense[np.subtract(span[0], axis.offsets)] = axis.shares
    shares[:, :, 0] = dense[:, None]
    if axis.edge == CLAMP:
        shares[0, :, 0, 0], shares[2, :, 0, -1] = dense[::-1].cumsum()[::-1], dense.cumsum()
    mantissas, powers = np.frexp(shares[:, :, 0])
    shares[:, :, 0], shares[:, :, 1] = mantissas, np.where(mantissas, powers, -np.inf)
    cells = np.arange(-span[0], axis.size_out - span[-1], dtype=np.int64)
    sources = cells % axis.size_in if axis.edge == WRAP else cells.clip(0, axis.size_in - 1)
    if axis.edge not in (WRAP, EXTEND):
        sources[sources != cells] = -1
    return sources, shares, span[0]
