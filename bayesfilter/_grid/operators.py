"""Transition operators: the linear maps from the probabilities before a move to those after it.

A link is one nonzero entry of such a map: a source cell, a target cell and a weight.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, reduce
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.grid.extended import scatter
from bayesfilter._kernels.grid.plain import Values
from bayesfilter.protocols import Array

# Links are made about this many at a time, and kept for the next step up to `KEPT_LINKS`.
CHUNK_LINKS = 100_000
KEPT_LINKS = 8_000_000
MAX_MATRIX_ENTRIES = 50_000_000

Chunk = tuple[NDArray[np.int32], NDArray[np.int32], Array]


class Operator(Protocol):
    """p(x' | x) on the cells of one space."""

    @property
    def least(self) -> float:
        """A lower bound on the entries that are above zero."""

    @property
    def lossless(self) -> bool:
        """Whether the total stays the same."""

    def __call__(self, values: Values, /) -> Values:
        """The operator applied to plain or extended-range values."""

    def transposed(self) -> "Operator":
        """The operator that carries a likelihood back in time."""

    def matrix(self) -> Any:
        """The operator as a scipy sparse array [from, to]."""


class SparseOperator:
    """Links in chunks of (sources, targets, weights), which can be iterated over repeatedly."""

    def __init__(
        self, chunks: Iterable[Chunk], size_in: int, size_out: int, lossless: bool
    ) -> None:
        self._chunks = chunks
        self._size_in = size_in
        self._size_out = size_out
        self.lossless = lossless
        # Links made on demand are not worth making just to find the least, so their bound is 0.
        kept = isinstance(chunks, list)
        self.least = min(float(chunk[2].min(initial=1.0)) for chunk in chunks) if kept else 0.0

    def __call__(self, values: Values, /) -> Values:
        out = np.zeros((*values.shape[:-1], self._size_out))
        if values.ndim == 2:
            out[1] = -np.inf
        for chunk in self._chunks:
            scatter(values.astype(np.float64, copy=False), out, *chunk)
        return out

    def transposed(self) -> Operator:
        swapped = Repeatable(lambda: ((to, at, weights) for at, to, weights in self._chunks))
        links = SparseOperator(swapped, self._size_out, self._size_in, lossless=False)
        links.least = self.least
        return links

    def matrix(self) -> Any:
        from scipy import sparse

        result = sparse.csr_array((self._size_in, self._size_out))
        for sources, targets, weights in self._chunks:
            require_entries(result.nnz + len(weights))
            result = result + sparse.coo_array((weights, (sources, targets)), shape=result.shape)
        return result


class DenseOperator:
    """A transition matrix [from, to]."""

    def __init__(self, entries: Array, lossless: bool = True) -> None:
        self.entries = entries
        self.lossless = lossless
        self.least = float(entries.min(where=entries > 0, initial=1.0))

    @cached_property
    def chunk(self) -> Chunk:
        """The entries above zero."""
        sources, targets = np.nonzero(self.entries)
        return sources.astype(np.int32), targets.astype(np.int32), self.entries[sources, targets]

    @cached_property
    def _links(self) -> SparseOperator:
        return SparseOperator([self.chunk], len(self.entries), len(self.entries), self.lossless)

    def __call__(self, values: Values, /) -> Values:
        return np.dot(values, self.entries) if values.ndim == 1 else self._links(values)

    def transposed(self) -> "DenseOperator":
        return DenseOperator(np.ascontiguousarray(self.entries.T), lossless=False)

    def matrix(self) -> Any:
        return self._links.matrix()


class Composition:
    """Operators that are applied in turn."""

    def __init__(self, *operators: Operator) -> None:
        self._operators = operators
        self.least = math.prod([each.least for each in operators])
        self.lossless = all(each.lossless for each in operators)

    def __call__(self, values: Values, /) -> Values:
        for operator in self._operators:
            values = operator(values)
        return values

    def transposed(self) -> Operator:
        return Composition(*(each.transposed() for each in reversed(self._operators)))

    def matrix(self) -> Any:
        return reduce(_product, (each.matrix() for each in self._operators))


def _product(first: Any, second: Any) -> Any:
    """The product of two sparse arrays, unless it would be too large."""
    # An upper bound on the entries in each row of the product.
    reached = np.add.reduceat(
        np.append(np.diff(second.indptr)[first.indices], 0), first.indptr[:-1]
    )
    require_entries(int(reached.clip(max=second.shape[1]).sum()))
    return first @ second


class Repeatable:
    """Chunks that are made anew for each reader."""

    def __init__(self, make: Callable[[], Iterator[Chunk]]) -> None:
        self._make = make

    def __iter__(self) -> Iterator[Chunk]:
        return self._make()


def sparse_operator(
    make: Callable[[], Iterator[Chunk]], size_in: int, size_out: int, lossless: bool
) -> SparseOperator:
    """An operator that keeps its links if they are few enough, or else makes them at each use."""
    chunks = []
    count = 0
    for chunk in make():
        chunks.append(chunk)
        count += len(chunk[2])
        if count > KEPT_LINKS:
            return SparseOperator(Repeatable(make), size_in, size_out, lossless)
    return SparseOperator(chunks, size_in, size_out, lossless)


def without_dropped(
    sources: NDArray[np.int32], targets: NDArray[np.int32], weights: Array
) -> Chunk:
    """The links whose target is not -1, which stands for mass that leaves the space."""
    kept = targets >= 0
    return (
        (sources, targets, weights) if kept.all() else (sources[kept], targets[kept], weights[kept])
    )


def require_entries(count: int) -> None:
    if count > MAX_MATRIX_ENTRIES:
        raise ValueError(
            f"motion must link at most {MAX_MATRIX_ENTRIES:,} pairs of cells for a most likely"
            f" path, but links about {count:,}; use fewer cells"
        )
