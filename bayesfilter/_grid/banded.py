"""A separable convolution on two axes, prepared for the kernels of banded storage."""

from functools import lru_cache

import numpy as np

from bayesfilter._grid.mass import unpacked
from bayesfilter._grid.taps import Taps
from bayesfilter._kernels.grid import buffers
from bayesfilter._kernels.grid.band_convolution import LINES, Axis, convolve_bands
from bayesfilter._kernels.grid.bands import SHORT, Bands, pack
from bayesfilter._kernels.grid.edges import CLAMP, EXTEND, WRAP
from bayesfilter._kernels.grid.plain import Indices
from bayesfilter.protocols import Array

# Bands have 2**shift rows. Tall ones are quicker, and short ones fit more shapes of tail.
_SHIFTS: tuple[int, ...] = (5, 4, 3)


class BandConvolution:
    """`down` are the taps of the first axis, and `along` those of the second."""

    def __init__(self, down: Taps, along: Taps) -> None:
        self._down = _kernel_axis(down)
        self._along = _kernel_axis(along)
        self._shape_in = (down.size_in, along.size_in)
        self._shape = (down.size_out, along.size_out)
        self._needs = *self._shape_in, *self._shape, len(down.span), len(along.span), along.span[0]

    def __call__(self, source: Bands | Array, factor: Array) -> Bands | None:
        """The convolution times a plain or empty factor, or None if that may not be exact."""
        shifts = _SHIFTS
        if isinstance(source, tuple):
            if result := self._convolved(source, factor):
                return result
            # With fresh exponents, bands of the same height may fit again.
            shifts = shifts[shifts.index(source[3]) :]
            source = unpacked(source)
        for shift in shifts:
            bands = _empty(*self._shape_in, shift)
            if pack(source, bands) and (result := self._convolved(bands, factor)):
                return result
        return None

    def _convolved(self, source: Bands, factor: Array) -> Bands | None:
        out = _empty(*self._shape, source[3])
        scratch = buffers.scratch(self._needs, _scratch)
        return (
            out if convolve_bands(source, out, factor, self._down, self._along, scratch) else None
        )


def _empty(height: int, length: int, shift: int) -> Bands:
    cells = buffers.empty(height * length, buffers.FLOAT, (height, length))
    return cells, np.empty((3, height >> shift or 1, length)), np.empty((2, height)), shift


def _scratch(needs: tuple[int, ...]) -> buffers.Arrays:
    """The work arrays that `convolve_bands` takes, in its order."""
    sources, size, height, length, down, along, origin = needs
    # An odd number of vectors, so that the lines do not compete for one place in the cache.
    line = (max(height + down, max(size, length + along) + abs(origin)) // SHORT + 2 | 1) * SHORT
    return (
        buffers.aligned(LINES * line).reshape(LINES, line),
        np.empty((1, size)),
        buffers.aligned((sources >> _SHIFTS[-1]) * size),
        np.empty(down * (height + SHORT)),
        buffers.aligned(along * (length + SHORT)),
        np.empty((down + 3, 2), np.int64),
        np.full(size, 2.0**400),
        np.empty((4, length)),
    )


def _kernel_axis(axis: Taps) -> Axis:
    """The taps in the form that `band_convolution.Axis` describes."""
    span = axis.span
    by_offset = dict(zip(axis.offsets, axis.weights, strict=True))
    dense = np.array([by_offset.get(offset, 0.0) for offset in span])
    shares = np.empty((3, len(span), SHORT))
    shares[:] = dense[:, None]
    if axis.edge == CLAMP:
        # The first and the last cell also receive all that would have passed beyond them.
        shares[0, :, 0] = dense[::-1].cumsum()[::-1]
        shares[2, :, -1] = dense.cumsum()
    mantissas, exponents = np.frexp(shares)
    weights = np.empty((3, len(span), 2, SHORT))
    weights[:, :, 0] = mantissas
    weights[:, :, 1] = np.where(mantissas, exponents, -np.inf)
    return _sources(span, axis.size_in, axis.size_out, axis.edge), weights, span[0]


@lru_cache(maxsize=64)
def _sources(span: range, size_in: int, size_out: int, edge: int) -> Indices:
    """The cells that the taps read. The array is shared, and must not be changed."""
    cells = np.arange(-span[0], size_out - span[-1], dtype=np.int64)
    sources = cells % size_in if edge == WRAP else cells.clip(0, size_in - 1)
    if edge not in (WRAP, EXTEND):
        sources[sources != cells] = -1
    return sources
