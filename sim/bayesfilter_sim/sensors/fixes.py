"""Sensors that read part of the state directly."""

import math
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

import bayesfilter as bf
from bayesfilter.protocols import Array
from bayesfilter.robot.poses import Pose
from bayesfilter_sim.config.section import ConfigError, Mount
from bayesfilter_sim.frames import Marks
from bayesfilter_sim.sensors.base import SensorSpec
from bayesfilter_sim.world.settings import SettingsView
from bayesfilter_sim.world.terrain import World


class MountedSpec(SensorSpec):
    """A sensor that may sit off the robot's centre."""

    mount: Mount = Field(default=[0.0, 0.0, 0.0])
    """Its pose on the robot: `[ahead, left, turn]`."""

    def check(self, settings: SettingsView, world: World) -> None:
        if any(self.mount) and not world.angles:
            raise ConfigError("mount", "needs a robot with a heading")
        super().check(settings, world)

    def positions(self, states: Array) -> Array:
        """Where the sensor is, for each of states (N, n)."""
        return np.column_stack(self._offset(states.T)) if any(self.mount[:2]) else states[:, :2]

    def _offset(self, pose: Array) -> tuple[Array, Array]:
        ahead, left, _ = self.mount
        cos = np.cos(pose[2])
        sin = np.sin(pose[2])
        return pose[0] + cos * ahead - sin * left, pose[1] + sin * ahead + cos * left


class PositionSpec(MountedSpec):
    """A position fix, as from GPS: (x, y), or x in a corridor."""

    typical: ClassVar[dict[str, float]] = {"std": 0.3}
    linear: ClassVar[bool] = True

    def model(self, world: World, noise: Any) -> Any:
        if world.period:
            raise ConfigError("type", "a position fix has no meaning in a ring; set ring = false")
        if any(self.mount[:2]):
            return bf.Sensor(self._offset, noise.std**2 * np.eye(2))
        return bf.PositionFix(noise.std, world.axes)

    def marks(self, model: Any, values: Array, pose: Pose) -> Marks:
        return Marks(np.array(pose[:2]), points=np.append(values, 0.0)[None, :2])

    def describe(self, model: Any, values: Array) -> str:
        return f"position ({super().describe(model, values)}) m"


class CompassSpec(SensorSpec):
    """The heading, in radians."""

    typical: ClassVar[dict[str, float]] = {"std": 0.05}
    least_dimensions: ClassVar[int] = 3

    def model(self, world: World, noise: Any) -> Any:
        return bf.Compass(noise.std)

    def marks(self, model: Any, values: Array, pose: Pose) -> Marks:
        origin = np.array(pose[:2])
        return Marks(origin, origin + np.array([[math.cos(values[0]), math.sin(values[0])]]))

    def describe(self, model: Any, values: Array) -> str:
        return f"heading {math.degrees(values[0]):.0f} degrees"
