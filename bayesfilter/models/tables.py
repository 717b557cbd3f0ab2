"""Models that are tables of numbers over the cells of a space."""

import copy
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from operator import length_hint
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesfilter._checks import arguments, labelled
from bayesfilter._grid.mass import Mass
from bayesfilter._grid.operators import DenseOperator, Operator
from bayesfilter._grid.table import Reader, Table, cell_order
from bayesfilter.protocols import Array, CellMove, CellReading
from bayesfilter.spaces import Floor, Space, optional_space, positions_of

MAX_TRANSITION_CELLS = 10_000


class Likelihood(Table, CellReading):
    """A reading, given as p(z | cell) in the shape of the space or by label.

    `space` finds the cell of each state, for particles that were not drawn from a grid.
    """

    __slots__ = ()
    _reader: ClassVar[Reader] = "likelihood", Mass.of

    def given_space(self, space: Space) -> "Likelihood":
        reading = copy.copy(self)
        reading._space = self._space or space
        return reading

    def log_likelihood(self, states: Array, /) -> Array:
        """log p(z | x) for states (N, d), as (N,)."""
        if self._labels and not self._space:
            raise ValueError(
                "space must be given to a likelihood with labels, to put them in order"
            )
        if self._space:
            mass = self.on_cells(self._space)
        else:
            mass = self._by_index(None) if self._indexes else self._mass
        return mass.logs()[_cells(self._space, self._shape, states)] + mass.log_scale


class LogLikelihood(Likelihood):
    """A reading, given as log p(z | cell), with -inf for impossible."""

    __slots__ = ()
    _reader = "log_likelihood", Mass.of_logs


class Missing:
    """The reading of a sensor that said nothing."""

    def log_likelihood(self, states: Array, /) -> Array:
        return np.zeros(len(arguments.matrix("states", states)))


class TableSensor:
    """A sensor that reports one of a few symbols, with p(symbol | cell) from a table.

    `table` is a dictionary from each symbol to its probability in every cell, or an array
    (*shape, symbols) for the symbols 0, 1, 2 and so on, or for those in `symbols`. Each cell's
    probabilities sum to one. `space` lets `sample` and particles find the cell of each state.
    A DataFrame has a row for each cell and a column for each symbol, both matched by label.
    """

    def __init__(
        self,
        table: ArrayLike | Mapping[Any, Any],
        symbols: Iterable[Hashable] | None = None,
        space: Space | None = None,
    ) -> None:
        self.space = optional_space(space)
        if isinstance(table, Mapping):
            if symbols is not None:
                raise ValueError("symbols must be left out when the table's keys give them")
            symbols = list(table)
            columns = labelled.frame(table)
            if columns is None:
                columns = np.moveaxis(arguments.floats("table", list(table.values())), 0, -1)
            table = columns
            names = None
        else:
            names = labelled.index_of(table, -1)
        self._index = labelled.index_of(table)
        probabilities = arguments.floats("table", table)
        if probabilities.ndim < 2 or probabilities.size == 0:
            raise ValueError(f"table must have shape (*cells, symbols), not {probabilities.shape}")
        count = probabilities.shape[-1]
        if symbols is None:
            symbols = range(count) if names is None else names
        self._numbers = positions_of("symbols", symbols)
        self.symbols: tuple[Hashable, ...] = tuple(self._numbers)
        if len(self.symbols) != count:
            raise ValueError(
                f"symbols must number {count}, as in the table, but are {self.symbols}"
            )
        if names is not None:
            probabilities = probabilities[:, labelled.positions("table", names, self.symbols)]
        if isinstance(space, Floor) and probabilities[..., 0].shape in (space.shape, (space.size,)):
            probabilities[~space.free.reshape(probabilities.shape[:-1])] = 1 / count
        self.table = require_total("table", probabilities)
        self.table.flags.writeable = False
        self._readings = [
            Likelihood(labelled.series(column, self._index), space)
            for column in np.moveaxis(self.table, -1, 0)
        ]
        if space:
            self._readings[0].on_cells(space)

    def __call__(self, symbol: Any) -> Likelihood | Missing:
        """The reading of one symbol. None, NaN and `pandas.NA` are missing."""
        number = self._number("symbol", symbol)
        return self._readings[number] if number >= 0 else Missing()

    def numbers(self, symbols: NDArray[Any]) -> NDArray[np.int64]:
        """The position in `symbols` of each entry of an array, with -1 where it is missing."""
        if np.ma.isMaskedArray(symbols):
            symbols = np.where(np.ma.getmaskarray(symbols), np.array(None), np.asarray(symbols))
        count = len(self.symbols)
        # The symbols 0, 1, 2 and so on are their own positions, and need no loop.
        if symbols.dtype.kind in "iuf" and self.symbols == tuple(range(count)):
            missing = symbols != symbols
            known = np.where(missing, 0, symbols) if missing.any() else symbols
            if known.min() >= 0 and known.max() < count:
                numbers = known.astype(np.int64, order="C")
                if (numbers == known).all():
                    numbers[missing] = -1
                    return numbers
        found = self._numbers
        entries = symbols.ravel().tolist()
        try:
            listed = [
                found[z] if z in found else self._number("each symbol in zs", z) for z in entries
            ]
        except TypeError:
            raise ValueError(
                "zs must hold one symbol for each step, in tracks of one length"
            ) from None
        return np.array(listed, np.int64).reshape(symbols.shape)

    def sample(self, states: Array, rng: np.random.Generator, /) -> NDArray[Any]:
        """One symbol for each of states (N, d), as (N, 1)."""
        cells = _cells(self.space, self.table.shape[:-1], states)
        if (order := cell_order("table", self._index, self.space)) is not None:
            cells = order[cells]
        drawn = _drawn(self.table.reshape(-1, len(self.symbols))[cells], rng)
        alike = len(set(map(type, self.symbols))) == 1 and np.isscalar(self.symbols[0])
        symbols = np.array(self.symbols) if alike else np.fromiter(self.symbols, object)
        return symbols[drawn, None]

    def _number(self, name: str, symbol: Any) -> int:
        if isinstance(symbol, list) and len(symbol) == 1:
            return self._number(name, symbol[0])
        if isinstance(symbol, np.ndarray) and symbol.size == 1:
            symbol = None if np.ma.is_masked(symbol) else np.asarray(symbol).item()
        # A symbol may be unhashable, as a tuple that holds a list is.
        with suppress(TypeError):
            if symbol in self._numbers:
                return self._numbers[symbol]
            if labelled.is_missing(symbol):
                return -1
        raise ValueError(f"{name} must be one of {list(self.symbols[:20])}, but is {symbol!r}")


class Transition:
    """A Markov chain: `matrix[i, j]` is p(next cell is j | cell is i), so each row sums to one.

    Cells are counted in C order, or matched by label for a DataFrame. `space` lets `sample` find
    the cell of each state.
    """

    def __init__(self, matrix: ArrayLike, space: Space | None = None) -> None:
        rows = length_hint(matrix)
        if rows > MAX_TRANSITION_CELLS:
            raise ValueError(
                f"matrix must have at most {MAX_TRANSITION_CELLS:,} rows, not {rows:,}"
            )
        entries = arguments.matrix("matrix", matrix)
        if entries.shape[0] != entries.shape[1]:
            raise ValueError(f"matrix must be square, but has shape {entries.shape}")
        index = labelled.index_of(matrix)
        if index is not None:
            columns = labelled.index_of(matrix, -1)
            if labelled.is_default(index) and set(index) != set(columns):
                index = columns
            entries = entries[:, labelled.positions("matrix", columns, index.tolist())]
        chain = _LabelledMatrix(require_total("matrix's rows", entries), index)
        self._move = TransitionMove(chain, optional_space(space))

    def __call__(self) -> "TransitionMove":
        return self._move


class _LabelledMatrix:
    """A transition matrix, with the labels that its rows and columns share."""

    def __init__(self, entries: Array, index: Any) -> None:
        self.given = DenseOperator(entries)
        self._index = index
        self._latest: tuple[Space, DenseOperator] | None = None

    def on(self, space: Space | None) -> DenseOperator:
        """The matrix in the order of the space's cells."""
        latest = self._latest
        if latest and latest[0] is space:
            return latest[1]
        order = cell_order("matrix", self._index, space)
        if order is None or space is None:
            return self.given
        matrix = DenseOperator(self.given.entries[np.ix_(order, order)])
        self._latest = space, matrix
        return matrix


class TransitionMove(CellMove):
    """One step of a `Transition`."""

    # It goes from cell to cell, and not along a line that an edge or a wall could stop.
    jumps = True

    def __init__(self, matrix: _LabelledMatrix, space: Space | None) -> None:
        self._matrix = matrix
        self._space = space
        if space:
            self.on_cells(space)

    def transition_matrix(self, space: Space, /) -> Array:
        """The matrix, in the order of the space's cells."""
        return self._matrix.on(space).entries.copy()

    def given_space(self, space: Space) -> "TransitionMove":
        return self if self._space else TransitionMove(self._matrix, space)

    def on_cells(self, space: Space, /) -> Operator:
        entries = self._matrix.given.entries
        if len(entries) != space.size:
            raise ValueError(
                f"matrix has shape {entries.shape}, but {space} has {space.size} cells"
            )
        if (
            isinstance(space, Floor)
            and entries[np.ix_(space.free.ravel(), ~space.free.ravel())].any()
        ):
            raise ValueError(f"matrix must not move mass into the walls of {space}")
        return self._matrix.on(space)

    def sample(self, states: Array, rng: np.random.Generator, /) -> Array:
        """One next state for each of states (N, d)."""
        entries = self._matrix.on(self._space).entries
        drawn = _drawn(entries[_cells(self._space, entries.shape[:1], states)], rng)
        return self._space.to_states(drawn) if self._space else drawn[:, None].astype(np.float64)


def require_total(name: str, probabilities: Array) -> Array:
    """Check that probabilities sum to one along the last axis, and divide out any rounding."""
    if not (probabilities >= 0).all():
        raise ValueError(
            f"{name} must be probabilities from 0 to 1, but holds {probabilities.min()}"
        )
    totals = probabilities.sum(axis=-1, keepdims=True)
    wrong = np.argwhere(np.abs(totals - 1) > 1e-6)
    if len(wrong):
        place = f" at {wrong[0, :-1].tolist()}" if probabilities.ndim > 1 else ""
        raise ValueError(
            f"{name} must sum to 1, but the sum{place} is {totals[tuple(wrong[0])]:.8g}"
        )
    return np.ascontiguousarray(probabilities / totals)


def _cells(space: Space | None, shape: tuple[int, ...], states: Array) -> NDArray[np.intp]:
    """The flat cell of each state. With no space, a state must be the number of its cell."""
    if space:
        return space.index(states)
    states = arguments.matrix("states", states)
    if len(shape) > 1 or states.shape[1] > 1 or not np.isin(states, np.arange(shape[0])).all():
        raise ValueError("space must be given to the model for states that are not cell numbers")
    return states[:, 0].astype(np.intp)


def _drawn(probabilities: Array, rng: np.random.Generator) -> NDArray[np.intp]:
    """Draw one column index from each row of probabilities."""
    cumulative = probabilities.cumsum(axis=1)
    draws = arguments.generator(rng).random((len(probabilities), 1)) * cumulative[:, -1:]
    return np.asarray((cumulative <= draws).sum(axis=1))
