"""The transition operator of a move that is the same at every cell, and independent by axis."""

import math
from collections.abc import Iterable
from functools import reduce
from itertools import islice
from typing import Any

import numba
import numpy as np
from typing_extensions import Self

from bayesfilter._grid.banded import BandConvolution
from bayesfilter._grid.mass import (
    EXTENDED,
    NO_FACTOR,
    SMALLEST,
    Mass,
    empty_extended,
    multiply,
    normalize,
    unpacked,
)
from bayesfilter._grid.operators import SparseOperator, require_entries, without_dropped
from bayesfilter._grid.taps import Layout, Pairs, Taps, taps
from bayesfilter._kernels.grid import buffers
from bayesfilter._kernels.grid.bands import Bands
from bayesfilter._kernels.grid.convolution import FIRST, convolve, convolve_line
from bayesfilter._kernels.grid.edges import CLAMP, DROP, EXTEND, WRAP
from bayesfilter._kernels.grid.landing import land
from bayesfilter._kernels.grid.plain import Values
from bayesfilter._kernels.grid.sums import LEAST_FUSED_WEIGHT
from bayesfilter.protocols import Array

# Where the tails do not fit in bands, bands are tried again after this many steps.
_BAND_RETRY_STEPS = 16
_TRANSPOSED = {WRAP: WRAP, DROP: DROP, CLAMP: EXTEND}


class Convolution:
    """An `Operator` that is a separable convolution.

    `weights` are those of every axis's taps, end to end. No product of one weight from each axis
    is below `least`.
    """

    __slots__ = ("_in_bands", "layout", "least", "lossless", "weights")

    def __init__(self, layout: Layout, weights: Array, least: float) -> None:
        self.layout = layout
        self.weights = weights
        self.least = least
        self.lossless = layout.lossless
        self._in_bands: BandConvolution | None = None

    @classmethod
    def of(cls, axes: list[Taps]) -> Self:
        weights = np.array([weight for axis in axes for weight in axis.weights], np.float64)
        return cls(Layout(axes), weights, math.prod([min(axis.weights) for axis in axes]))

    def __call__(self, values: Values, /) -> Values:
        if values.ndim == 1:
            out = buffers.empty(self.layout.size, values.dtype)
            self._convolve(values, out, values[:0], values.itemsize // 8)
            return out
        result = self._banded(values, NO_FACTOR) if self.layout.banded else None
        return self._extended(values, NO_FACTOR) if result is None else unpacked(result)

    def keeps_some(self, mass: Mass) -> bool:
        """True only if some of the mass is sure to stay."""
        return self.layout.probe_cell >= 0 and mass.is_positive(self.layout.probe_cell)

    def apply_times(self, mass: Mass, factor: Mass) -> Mass:
        """Convolve, multiply and normalize in one pass, in the narrowest storage that is exact."""
        storage = mass.storage
        least = self.least * factor.least
        log_scale = mass.log_scale + factor.log_scale
        if storage == factor.storage and mass.least * least > SMALLEST[storage]:
            values = mass.values
            other = factor.values
        else:
            if storage != EXTENDED:
                storage = max(mass.storage_for(least), factor.storage)
            other = factor.as_factor(storage)
            if storage == EXTENDED:
                return self._apply_times_extended(mass, other, log_scale)
            values = mass.stored_as(storage)
        out = buffers.empty(self.layout.size, values.dtype)
        total, least = self._convolve(values, out, other, storage)
        return Mass(out, least, log_scale + math.log(total) if total else -math.inf)

    def _apply_times_extended(self, mass: Mass, factor: Array, log_scale: float) -> Mass:
        raw, divisor = mass.undivided()
        if self.layout.banded and not mass.band_backoff:
            result = self._banded(raw, factor)
            if result is not None:
                return normalize(result, divisor, log_scale)
        backoff = (mass.band_backoff - 1) % _BAND_RETRY_STEPS
        return normalize(self._extended(raw, factor), divisor, log_scale, backoff)

    def _banded(self, source: Array | Bands, factor: Array) -> Array | Bands | None:
        """As `_extended`, by way of bands. None where those would not be exact."""
        convolution = self._in_bands = self._in_bands or BandConvolution(*self._axes)
        if len(factor) <= self.layout.size:
            return convolution(source, factor)
        # Bands take only a plain factor.
        result = convolution(source, NO_FACTOR)
        return multiply(result, factor) if result else None

    def _extended(self, source: Array | Bands, factor: Array) -> Array:
        """The convolution, times any factor, with an exponent for each cell."""
        source = unpacked(source)
        out = empty_extended(self.layout.size)
        if self.least < LEAST_FUSED_WEIGHT and self.weights.min() < LEAST_FUSED_WEIGHT:
            self._convolve(source, out, NO_FACTOR, EXTENDED)
            return multiply(out, factor)
        self._convolve(source, out, factor, EXTENDED)
        return out

    def _convolve(
        self, values: Values, out: Values, factor: Values, storage: int
    ) -> tuple[float, float]:
        layout = self.layout
        kernel, scratch, starts, weights = buffers.scratch(layout.needs[storage], _workspace)
        return kernel(  # type: ignore[no-any-return]
            values, out, factor, layout.plan, layout.offsets, self.weights, scratch, starts, weights
        )

    @property
    def _axes(self) -> list[Taps]:
        weights = iter(self.weights.tolist())
        return [
            Taps(offsets, list(islice(weights, len(offsets))), size_in, size_out, edge)
            for offsets, _, size_in, size_out, edge in self.layout.axes
        ]

    def transposed(self) -> "Convolution":
        convolution = Convolution.of(
            [
                Taps(
                    [-step for step in offsets[::-1]],
                    weights[::-1],
                    size_out,
                    size_in,
                    _TRANSPOSED[edge],
                )
                for offsets, weights, size_in, size_out, edge in self._axes
            ]
        )
        convolution.lossless = False
        return convolution

    def matrix(self) -> Any:
        from scipy import sparse

        require_entries(math.prod(len(axis.offsets) * axis.size_in for axis in self._axes))
        factors = []
        for offsets, weights, size_in, size_out, edge in self._axes:
            sources = np.arange(size_in, dtype=np.int32).repeat(len(offsets))
            goals = (sources + np.tile(offsets, size_in))[:, None]
            targets = land(goals, np.array([size_out]), np.array([edge]))
            chunk = without_dropped(sources, targets, np.tile(weights, size_in))
            factors.append(SparseOperator([chunk], size_in, size_out, lossless=False).matrix())
        # A separable operator is the Kronecker product of its axes' operators.
        return reduce(lambda left, right: sparse.kron(left, right, format="csr"), factors)


class ConvolutionBlend:
    """The convolutions for every command between two whole numbers of cells on each axis.

    They share one layout, and their weights are a linear blend of those for the whole commands.
    """

    def __init__(
        self,
        below: Iterable[Pairs],
        above: Iterable[Pairs],
        shape: Iterable[int],
        edges: Iterable[int],
    ) -> None:
        axes = list(zip(below, above, shape, edges, strict=True))
        layout = Layout([taps([*low, *high], n, n, edge) for low, high, n, edge in axes])
        self._layout = layout
        # A row for each tap, and two columns for each axis: its lower and its upper command.
        self._weights = np.zeros((len(layout.offsets), 2 * len(axes)))
        self._least = 1.0
        for axis, (low, high, size, edge) in enumerate(axes):
            ends = [taps(pairs, size, size, edge) for pairs in (low, high)]
            for column, end in enumerate(ends, 2 * axis):
                rows = np.searchsorted(layout.axes[axis].offsets, end.offsets)
                self._weights[layout.plan[axis, FIRST] + rows, column] = end.weights
            self._least *= min(*ends[0].weights, *ends[1].weights)

    def __call__(self, parts: list[float], least: float) -> Convolution:
        """`parts` weighs each axis's lower and upper command. `least` is their least product."""
        return Convolution(self._layout, self._weights.dot(parts), self._least * least)


def _workspace(needs: tuple[int, bool, int, int]) -> tuple[Any, ...]:
    """The kernel for this storage, and the work arrays that it takes: scratch, starts, weights."""
    storage, is_line, cells, terms = needs
    dtype = np.dtype(np.float64 if storage else np.float32)
    if storage == EXTENDED:
        room = buffers.aligned(2 * cells).reshape(2, -1)
    else:
        room = buffers.aligned(cells, dtype)
    work = room, np.empty(terms, np.int64), np.empty(terms, dtype)
    values, starts, weights = map(numba.typeof, work)
    plan = numba.int64[:, ::1], numba.int64[::1], numba.float64[::1]
    kernel: Any = convolve_line if is_line else convolve
    # Calling one compiled version skips numba's search for it, and also its check of the types.
    return kernel.compile((values, values, weights, *plan, values, starts, weights)), *work
