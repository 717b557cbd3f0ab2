"""A user's numbers, one for each cell of a space that may not be known yet."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from bayesfilter import arguments
from bayesfilter._grid.arithmetic import Values
from bayesfilter._grid.mass import Mass
from bayesfilter.spaces import Labels, Space, require_space

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


class Table:
    """A checked private copy of an array or of a dictionary by label."""

    __slots__ = ("_labels", "_mass", "_shape", "_space")
    # What messages call the numbers, and what checks and copies them.
    _reader: ClassVar[tuple[str, Callable[[str, Values], Mass]]] = "probabilities", Mass.of

    def __init__(self, values: ArrayLike | Mapping[Any, float], space: Space | None = None) -> None:
        name, read = self._reader
        self._labels, self._space = None, None if space is None else require_space(space)
        # float32 stays so, which halves the memory that a step moves.
        if type(values) is not np.ndarray or values.dtype not in _FLOATS:
            if isinstance(values, Mapping):
                self._labels, values = tuple(values), list(values.values())
            values = arguments.floats(name, values)
        self._shape, self._mass = values.shape, read(name, values)

    def factor(self, space: Space) -> Mass:
        """The numbers in the order of the space's cells."""
        mass, labels = self._mass, self._labels
        if labels is None:
            if self._shape == space.shape or self._shape in ((space.size,), (space.size, 1)):
                return mass
        elif not isinstance(space, Labels) or set(labels) != space.positions.keys():
            raise ValueError(f"{self._reader[0]} has the labels {list(labels)}, unlike {space}")
        elif self._shape == space.shape:
            order = np.argsort([space.positions[label] for label in labels])
            return Mass(mass.values.take(order, axis=-1), mass.least, mass.log_scale)
        raise ValueError(
            f"{self._reader[0]} must have the shape {space.shape} of {space},"
            f" but has shape {self._shape}"
        )


class LogTable(Table):
    __slots__ = ()
    _reader = "log_probabilities", Mass.of_logs
