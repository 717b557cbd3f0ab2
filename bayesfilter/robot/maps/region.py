"""A rough idea of where a robot starts."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bayesfilter._checks import arguments
from bayesfilter._math.angles import wrap
from bayesfilter.protocols import Array
from bayesfilter.robot.poses import Pose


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

    @classmethod
    def around(cls, mean: Array, cov: Array, stds: float) -> "Region":
        """Within this many standard deviations of a Gaussian over (x, y, heading)."""
        reach = stds * np.sqrt(cov.diagonal())
        return cls(*zip(mean - reach, mean + reach, strict=True))

    @property
    def arc(self) -> float:
        """The angle that its headings span."""
        first, last = self.heading
        return last - first if last >= first else (last - first) % math.tau

    @property
    def volume(self) -> float:
        """In square metres times radians."""
        return (self.x[1] - self.x[0]) * (self.y[1] - self.y[0]) * min(self.arc, math.tau)

    def covers(self, states: Array, slack: float) -> NDArray[np.bool_]:
        """Which of states (N, 3) lie within `slack` metres of the region."""
        low, high = np.transpose([self.x, self.y])
        inside = (states[:, :2] >= low - slack) & (states[:, :2] <= high + slack)
        return np.asarray(inside.all(axis=1))

    def faces(self, headings: Array, slack: float) -> NDArray[np.bool_]:
        """Which headings lie within `slack` radians of the region's."""
        half = self.arc / 2
        return np.abs(wrap(headings - self.heading[0] - half)) <= half + slack

    def grown(self, step: Pose) -> "Region":
        """Where a robot in this region can be after a step."""
        far = 1.2 * math.hypot(step[0], step[1])
        return Region(
            (self.x[0] - far, self.x[1] + far),
            (self.y[0] - far, self.y[1] + far),
            (self.heading[0] + step[2], self.heading[1] + step[2]),
        )
