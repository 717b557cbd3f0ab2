"""A user's numbers, one for each cell of a space that may not be known yet."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike, NDArray

from bayesfilter._checks import arguments, labelled
from bayesfilter._grid.mass import Mass
from bayesfilter._kernels.grid.plain import Values
from bayesfilter.spaces import Labels, Space, require_space

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))

# The name of an argument in errors, and the function that checks and copies it.
Reader = tuple[str, Callable[[str, Values], Mass]]


class Table:
    """A checked private copy of an array, or of a dictionary or a Series by label."""

    __slots__ = ("_indexes", "_labels", "_mass", "_shape", "_space")
    _reader: ClassVar[Reader] = "probabilities", Mass.of

    def __init__(self, values: ArrayLike | Mapping[Any, float], space: Space | None = None) -> None:
        name, read = self._reader
        self._labels = None
        self._space = None if space is None else require_space(space)
        self._indexes: Sequence[Any] = ()
        # A float32 array keeps its type, which halves the memory that a step moves.
        if type(values) is not ndarray or values.dtype not in _FLOATS:
            if isinstance(values, Mapping):
                self._labels = tuple(values)
                values = list(values.values())
            elif labelled.is_pandas(values):
                self._indexes = values.axes  # type: ignore[union-attr]
            values = arguments.floats(name, values)
        self._shape = values.shape
        self._mass = read(name, values)

    def on_cells(self, space: Space, /) -> Mass:
        """The numbers in the order of the space's cells."""
        mass = self._mass
        labels = self._labels
        if labels is None:
            if self._shape == space.shape or self._shape in ((space.size,), (space.size, 1)):
                return self._by_index(space) if self._indexes else mass
        elif not isinstance(space, Labels) or set(labels) != space.positions.keys():
            raise ValueError(f"{self._reader[0]} has the labels {list(labels)}, unlike {space}")
        elif self._shape == space.shape:
            return self._taken(np.argsort([space.positions[label] for label in labels]))
        raise ValueError(
            f"{self._reader[0]} must have the shape {space.shape} of {space},"
            f" but has shape {self._shape}"
        )

    def _by_index(self, space: Space | None) -> Mass:
        """The numbers of a pandas object, matched to the cells by its index."""
        name = self._reader[0]
        for columns in self._indexes[1:]:
            labelled.require_ascending(name, columns)
        order = cell_order(name, self._indexes[0], space)
        return self._mass if order is None else self._taken(order)

    def _taken(self, order: NDArray[np.intp]) -> Mass:
        mass = self._mass
        return Mass(mass.values.take(order, axis=-1), mass.least, mass.log_scale)


def cell_order(name: str, index: Any, space: Space | None) -> NDArray[np.intp] | None:
    """Where each cell of the space is in a pandas index, or None if they go by position."""
    if index is None:
        return None
    if isinstance(space, Labels):
        return labelled.positions(name, index, space.names)
    if space is None and index.dtype.kind not in "iuf":
        raise ValueError(f"space must be given, to put the labels of {name} in order")
    labelled.require_ascending(name, index)
    return None


class LogTable(Table):
    """A `Table` of logarithms."""

    __slots__ = ()
    _reader = "log_probabilities", Mass.of_logs
