"""The odometry motion model."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from bayesfilter._checks import arguments
from bayesfilter._kernels.robot.odometry import advance
from bayesfilter.models.noisy import Noisy
from bayesfilter.protocols import Array
from bayesfilter.robot.poses import Pose, as_pose


@dataclass(frozen=True)
class Odometry:
    """How far odometry can be trusted. Call it with a step (ahead, left, turn) in the robot frame.

    Each noise is a standard deviation that grows with the square root of the motion, so cutting a
    drive into more steps does not change it:

    - `travel`: of the distance, in metres, after 1 m. An "omni" drive has it sideways too.
    - `turn`: of the heading, in radians, after turning 1 rad.
    - `veer`: of the heading, in radians, after 1 m. Half of `turn` unless given.
    """

    travel: float = 0.1
    turn: float = 0.15
    veer: float | None = None
    drive: Literal["differential", "omni"] = "differential"

    def __post_init__(self) -> None:
        for name in ("travel", "turn") if self.veer is None else ("travel", "turn", "veer"):
            object.__setattr__(self, name, arguments.number(name, getattr(self, name), 0))
        if self.drive not in ("differential", "omni"):
            raise ValueError(f"drive must be 'differential' or 'omni', but is {self.drive!r}")

    def __call__(self, step: ArrayLike) -> "OdometryStep":
        pose = as_pose("step", step)
        return OdometryStep(pose, self.std(pose))

    def std(self, step: Pose) -> Pose:
        """The standard deviations of a step's error: along it, across it, and in heading."""
        distance = math.hypot(step[0], step[1])
        veer = self.turn / 2 if self.veer is None else self.veer
        along = self.travel * math.sqrt(distance)
        heading = math.sqrt(self.turn**2 * abs(step[2]) + veer**2 * distance)
        # A heading error that builds up evenly over the step carries the robot sideways.
        across = distance * heading / math.sqrt(3)
        return along, math.hypot(across, along) if self.drive == "omni" else across, heading


class OdometryStep(Noisy):
    """x' = compose(x, step + noise), for states (x, y, heading).

    The noise is Gaussian, with the standard deviations `stds` along the step, across it, and in
    heading.
    """

    __slots__ = ("stds", "step")

    angles = state_angles = noise_axes = (2,)
    allows_smoothing = False

    def __init__(self, step: Pose, stds: Pose) -> None:
        self.step = step
        self.stds = stds

    def mean(self, states: Array, /) -> Array:
        return advance(_poses(states), self.step, np.zeros((len(states), 3)))

    def sample(self, states: Array, rng: np.random.Generator, /) -> Array:
        errors = arguments.generator(rng).standard_normal((len(states), 3)) * self.stds
        return advance(_poses(states), self.step, errors)

    def jacobian(self, state: Array, /) -> Array:
        dx, dy, _ = self.mean(state[None])[0] - state
        return np.array([[1.0, 0.0, -dy], [0.0, 1.0, dx], [0.0, 0.0, 1.0]])

    def noise_root(self, state: Array, /) -> Array:
        along, across, heading = self.stds
        course = state[2] + math.atan2(self.step[1], self.step[0])
        cos, sin = math.cos(course), math.sin(course)
        return np.array(
            [[cos * along, -sin * across, 0.0], [sin * along, cos * across, 0.0], [0, 0, heading]]
        )


def _poses(states: Array) -> Array:
    states = arguments.states(states)
    if states.shape[1:] != (3,):
        raise ValueError(f"odometry moves states (x, y, heading), but got shape {states.shape}")
    return np.array(states, dtype=np.float64, order="C")
