"""The linear maps that moves come down to. Each is a `mass.Spread`."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesfilter._grid import buffers
from bayesfilter._grid.arithmetic import Values, scatter
from bayesfilter._grid.convolution import BATCH, PITCH, SLAB, convolve
from bayesfilter._grid.edges import CLAMP, DROP, EXTEND, WRAP
from bayesfilter._grid.landing import land
from bayesfilter._grid.mass import Spread
from bayesfilter.protocols import Array

# Links are made about this many at a time, and kept for the next step up to `KEPT_LINKS`.
CHUNK_LINKS = 100_000
KEPT_LINKS = 8_000_000
MAX_MATRIX_ENTRIES = 50_000_000
# Short rows are convolved in batches of about this many cells, which fit the first-level cache.
_BATCH_CELLS = 1024

Chunk = tuple[NDArray[np.int32], NDArray[np.int32], Array]


class Taps(NamedTuple):
    """Along one axis, the share of each cell's mass that moves by each offset."""

    shares: Iterable[tuple[int, float]]
    size_in: int
    size_out: int
    edge: int

    def merged(self) -> "Taps":
        """The same map, with rising offsets that are distinct and no longer than the axis."""
        shares: dict[int, float] = {}
        size = self.size_in
        for offset, share in self.shares:
            if self.edge == WRAP:
                offset = (offset + size // 2) % size - size // 2
            elif not -size <= offset <= self.size_out:
                offset = -size if offset < 0 else self.size_out
            if share > 0:
                shares[offset] = shares.get(offset, 0.0) + share
        return Taps(sorted(shares.items()), size, self.size_out, self.edge)


class Blur:
    """Independent moves along each axis: a separable convolution."""

    def __init__(self, axes: Iterable[Taps]) -> None:
        self._axes = [taps.merged() for taps in axes]
        self.least, self.lossless, self._size, self._terms = 1.0, True, 1, 0
        self._witness: int | None = 0
        offsets: list[int] = []
        shares: list[float] = []
        plan = []
        stride = math.prod([taps.size_in for taps in self._axes])
        for pairs, size_in, size_out, edge in self._axes:
            steps, weights = zip(*pairs, strict=True)
            stride //= size_in
            first, batch = len(offsets), 4 * max(1, _BATCH_CELLS // stride // 4)
            plan.append(
                [
                    size_in,
                    size_out,
                    edge,
                    first,
                    first + len(steps),
                    stride,
                    min(batch, size_out),
                    stride,
                    0,
                ]
            )
            offsets += steps
            shares += weights
            before, after = max(0, steps[-1]), max(0, size_out - size_in - steps[0])
            # The most that one cell gathers: its taps, and all that piles up at either edge.
            piled = max(0, -steps[0]) + max(0, steps[-1] + size_in - size_out)
            self._terms += 4 * (len(steps) + piled * (edge == CLAMP))
            self.least *= min(weights)
            self.lossless &= edge in (WRAP, CLAMP)
            self._size *= size_out
            stays = edge != DROP or 0 <= size_in // 2 + steps[len(steps) // 2] < size_out
            self._witness = (
                self._witness + size_in // 2 * stride
                if stays and self._witness is not None
                else None
            )
        if len(plan) > 1:
            plan[-2][PITCH] += before + after
        self._scratch = before
        for row in reversed(plan[:-1]):
            row[SLAB] = self._scratch
            self._scratch += row[BATCH] * row[PITCH]
        if len(plan) == 1:
            self._scratch = max(before, after, 16) + steps[-1] - steps[0]
        self._plan, self._offsets = np.array(plan, np.int64), np.array(offsets, np.int64)
        self._shares = np.array(shares)

    def __call__(self, values: Values, /) -> Values:
        return self.weighing(values, None)[0]

    def keeps_some(self, values: Values) -> bool:
        """True only if some of these plain values are sure to stay, judging by the middle cell."""
        return self.lossless or (self._witness is not None and values[self._witness] > 0)

    def weighing(self, values: Values, factor: Values | None) -> tuple[Values, tuple[float, float]]:
        """The map, and in the same pass `weigh_plain` if there is a factor."""
        dtype, size, room = values.dtype, self._size, self._scratch
        if values.ndim == 1:
            out, scratch = buffers.empty((size,), dtype), np.empty(room, dtype)
        else:
            out, scratch = buffers.empty((2, size), dtype), np.empty((2, room))
        starts, weights = np.empty(self._terms, np.int64), np.empty(self._terms, dtype)
        factor = weights[:0] if factor is None else factor
        return out, convolve(
            values, out, factor, self._plan, self._offsets, self._shares, scratch, starts, weights
        )

    def transposed(self) -> Spread:
        blur = Blur(
            Taps([(-offset, share) for offset, share in pairs], to, size, _TRANSPOSED[edge])
            for pairs, size, to, edge in self._axes
        )
        blur.lossless = False
        return blur

    def matrix(self) -> Any:
        from scipy import sparse

        _require_entries(math.prod(len(list(taps.shares)) * taps.size_in for taps in self._axes))
        factors = []
        for pairs, size_in, size_out, edge in self._axes:
            offsets, shares = map(np.array, zip(*pairs, strict=True))
            sources = np.arange(size_in, dtype=np.int32).repeat(len(offsets))
            goals = (sources + np.tile(offsets, size_in))[:, None]
            targets = land(goals, np.array([size_out]), np.array([edge]))
            chunk = without_dropped(sources, targets, np.tile(shares, size_in))
            factors.append(Links([chunk], size_in, size_out, lossless=False).matrix())
        return reduce(lambda left, right: sparse.kron(left, right, format="csr"), factors)


_TRANSPOSED = {WRAP: WRAP, DROP: DROP, CLAMP: EXTEND, EXTEND: CLAMP}


class Links:
    """Any map, as chunks of (sources, targets, weights) that can be read again and again."""

    def __init__(
        self, chunks: Iterable[Chunk], size_in: int, size_out: int, lossless: bool
    ) -> None:
        self._chunks, self._size_in, self._size_out = chunks, size_in, size_out
        self.lossless = lossless
        # Links that are made on demand are not worth making twice, so they count as unbounded.
        kept = isinstance(chunks, list)
        self.least = min(float(chunk[2].min(initial=1.0)) for chunk in chunks) if kept else 0.0

    def __call__(self, values: Values, /) -> Values:
        out = np.zeros((*values.shape[:-1], self._size_out))
        if values.ndim == 2:
            out[1] = -np.inf
        for chunk in self._chunks:
            scatter(values.astype(np.float64, copy=False), out, *chunk)
        return out

    def transposed(self) -> Spread:
        swapped = Repeatable(lambda: ((to, at, weights) for at, to, weights in self._chunks))
        links = Links(swapped, self._size_out, self._size_in, lossless=False)
        links.least = self.least
        return links

    def matrix(self) -> Any:
        from scipy import sparse

        result = sparse.csr_array((self._size_in, self._size_out))
        for sources, targets, weights in self._chunks:
            _require_entries(result.nnz + len(weights))
            result = result + sparse.coo_array((weights, (sources, targets)), shape=result.shape)
        return result


class Matrix:
    """A dense map [from, to]."""

    def __init__(self, entries: Array, lossless: bool = True) -> None:
        self.entries, self.lossless = entries, lossless
        self.least = float(entries.min(where=entries > 0, initial=1.0))

    @cached_property
    def chunk(self) -> Chunk:
        """The entries above zero."""
        sources, targets = np.nonzero(self.entries)
        return sources.astype(np.int32), targets.astype(np.int32), self.entries[sources, targets]

    @cached_property
    def _links(self) -> Links:
        return Links([self.chunk], len(self.entries), len(self.entries), self.lossless)

    def __call__(self, values: Values, /) -> Values:
        return np.dot(values, self.entries) if values.ndim == 1 else self._links(values)

    def transposed(self) -> "Matrix":
        return Matrix(np.ascontiguousarray(self.entries.T), lossless=False)

    def matrix(self) -> Any:
        return self._links.matrix()


class Chain:
    """One map, then another."""

    def __init__(self, first: Spread, second: Spread) -> None:
        self._first, self._second = first, second
        self.least, self.lossless = first.least * second.least, first.lossless and second.lossless

    def __call__(self, values: Values, /) -> Values:
        return self._second(self._first(values))

    def transposed(self) -> Spread:
        return Chain(self._second.transposed(), self._first.transposed())

    def matrix(self) -> Any:
        first, second = self._first.matrix(), self._second.matrix()
        reached = np.add.reduceat(
            np.append(np.diff(second.indptr)[first.indices], 0), first.indptr[:-1]
        )
        _require_entries(int(reached.clip(max=second.shape[1]).sum()))
        return first @ second


class Repeatable:
    """Chunks that are made anew for each reader."""

    def __init__(self, make: Callable[[], Iterator[Chunk]]) -> None:
        self._make = make

    def __iter__(self) -> Iterator[Chunk]:
        return self._make()


def linked(
    make: Callable[[], Iterator[Chunk]], size_in: int, size_out: int, lossless: bool
) -> Links:
    """Links that are kept in memory if they are few enough, and otherwise made at each use."""
    chunks, count = [], 0
    for chunk in make():
        chunks.append(chunk)
        count += len(chunk[2])
        if count > KEPT_LINKS:
            return Links(Repeatable(make), size_in, size_out, lossless)
    return Links(chunks, size_in, size_out, lossless)


def without_dropped(
    sources: NDArray[np.int32], targets: NDArray[np.int32], weights: Array
) -> Chunk:
    kept = targets >= 0
    return (
        (sources, targets, weights) if kept.all() else (sources[kept], targets[kept], weights[kept])
    )


def _require_entries(count: int) -> None:
    if count > MAX_MATRIX_ENTRIES:
        raise ValueError(
            f"motion must link at most {MAX_MATRIX_ENTRIES:,} pairs of cells for a most likely"
            f" path, but links about {count:,}; use fewer cells"
        )
