"""A rough idea of where a robot starts."""

import math
from dataclasses import dataclass

import numpy as np

from bayesfilter import arguments
from bayesfilter.angles import wrap
from bayesfilter.protocols import Array


@dataclass(frozen=True)
class Region:
    """Anywhere within these (low, high) limits, in the world frame.

    `heading` runs counter-clockwise from its first value to its second.
    """

    x: tuple[float, float]
    y: tuple[float, float]
    heading: tuple[float, float] = (-math.pi, math.pi)

    def __post_init__(self) -> None:
        for name in ("x", "y", "heading"):
            low, high = arguments.vector(name, getattr(self, name), 2).tolist()
            if low > high and name != "heading":
                raise ValueError(f"{name} must be (low, high), but is ({low:g}, {high:g})")
            object.__setattr__(self, name, (low, high))

    def holds(self, states: Array, slack: tuple[float, float]) -> Array:
        """1 for each of states (N, 3) within `slack` (metres, radians) of the region, else 0."""
        first, last = self.heading
        arc = last - first if last >= first else (last - first) % math.tau
        inside = np.abs(wrap(states[:, 2] - first - arc / 2)) <= arc / 2 + slack[1]
        for axis, (low, high) in enumerate((self.x, self.y)):
            inside &= (states[:, axis] >= low - slack[0]) & (states[:, axis] <= high + slack[0])
        return inside.astype(np.float64)
