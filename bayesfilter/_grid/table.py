"""A user's numbers, one for each cell of a space that may not be known yet."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bayesfilter import arguments
from bayesfilter._grid.arithmetic import Values
from bayesfilter._grid.mass import Mass
from bayesfilter.spaces import Labels, Space

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


class Table:
    """A checked private copy of an array or of a dictionary by label."""

    __slots__ = ("labels", "mass", "name", "shape")

    def __init__(self, name: str, values: Any, read: Callable[[str, Values], Mass]) -> None:
        self.name, self.labels = name, None
        # `read` makes the copy. float32 stays so, which halves the memory that a step moves.
        if type(values) is not np.ndarray or values.dtype not in _FLOATS:
            if isinstance(values, Mapping):
                self.labels, values = tuple(values), list(values.values())
            values = arguments.floats(name, values)
        self.shape, self.mass = values.shape, read(name, values)

    def on(self, space: Space) -> Mass:
        """The numbers in the order of the space's cells."""
        if self.labels is not None:
            if not isinstance(space, Labels) or set(self.labels) != space.positions.keys():
                raise ValueError(f"{self.name} has the labels {list(self.labels)}, unlike {space}")
            order = np.argsort([space.positions[label] for label in self.labels])
            mass = self.mass
            values = mass.values.take(order, axis=-1)
            if self.shape == space.shape:
                return Mass(values, mass.least, mass.log_scale)
        elif self.shape == space.shape or self.shape in ((space.size,), (space.size, 1)):
            return self.mass
        raise ValueError(
            f"{self.name} must have the shape {space.shape} of {space}, but has shape {self.shape}"
        )
