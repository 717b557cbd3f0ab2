"""The `[odometry]` table, and the motion models that it makes."""

import math
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from bayesfilter.models.linear import LinearMove
from bayesfilter.robot import Odometry
from bayesfilter.robot.poses import STILL, Pose
from bayesfilter_sim.config.section import ANY_CASE, ConfigError, Section
from bayesfilter_sim.scene import Scene
from bayesfilter_sim.sensors.noise import NoisySection
from bayesfilter_sim.world.terrain import World

ODOMETRY = "odometry"
OdometryStd = Annotated[float, Field(ge=0, le=100)]


class OdometryAssumed(Section):
    """What filters are told of odometry. Each error grows with the square root of the motion, so
    `rate` does not change it."""

    travel: OdometryStd
    """The standard deviation of the distance error after 1 m. A point robot has it on each
    axis."""
    turn: OdometryStd
    """The standard deviation of the heading error after turning 1 rad."""
    veer: OdometryStd
    """The standard deviation of the heading error after driving 1 m."""

    def model(self, drive: Any) -> Odometry:
        """The library's model, for a robot with a heading."""
        return Odometry(self.travel, self.turn, self.veer, drive)

    def move(self, world: World, drive: str, motion: Pose) -> Any:
        """One step of odometry as a move that any belief can predict with."""
        if world.angles:
            return self.model(drive)(motion)
        identity = np.eye(world.dimensions)
        std = self.travel * math.sqrt(math.hypot(motion[0], motion[1]))
        return LinearMove(identity, std * identity, np.array(motion[: world.dimensions]))


class OdometryNoise(OdometryAssumed):
    """What the world does to odometry: the keys of `assumed`, and errors that never average out."""

    scale_error: Annotated[float, Field(ge=-10, le=10)] = 0.0
    """The share by which every distance reads too long, as with a wrong wheel radius."""
    pull: Annotated[float, Field(ge=-10, le=10)] = 0.0
    """Radians to the left that it reads in every metre, as with unequal wheels."""
    drift: Annotated[float, Field(ge=-10, le=10)] = 0.0
    """Radians to the left that it reads in every second, as with a gyro's bias."""


class OdometrySpec(NoisySection):
    """The robot's measurement of its own motion, with which every filter predicts."""

    typical: ClassVar[dict[str, float]] = {"travel": 0.05, "turn": 0.05, "veer": 0.0}
    typical_logged: ClassVar[dict[str, float]] = {
        "travel": Odometry.travel,
        "turn": Odometry.turn,
        "veer": Odometry.turn / 2,
    }
    least_assumed: ClassVar[float] = 0.0

    source: Annotated[Literal["wheels", "gyro", "none"], ANY_CASE] = "wheels"
    """A `"gyro"` measures only turns. With that or `"none"`, `grid` and `particles` follow the
    robot by its scans, and other filters cannot be used."""
    noise: OdometryNoise
    """What the world does."""
    assumed: OdometryAssumed
    """What filters believe. Default: as in `noise`."""

    def check(self, world: World) -> None:
        """Raise `ConfigError` if it does not fit the world."""
        if self.source != "wheels" and not world.angles:
            raise ConfigError("source", "needs a robot with a heading")

    def sensed(self, motion: Pose) -> Pose:
        """The part of a motion that the source can measure."""
        if self.source == "wheels":
            return motion
        return (0.0, 0.0, motion[2]) if self.source == "gyro" else STILL

    def measure(self, scene: Scene, seconds: float) -> Pose:
        """The reading for this step, which took `seconds`."""
        noise = self.noise
        world = scene.world
        ahead, left, turn = scene.wheel_motion
        if world.angles:
            turn += noise.pull * math.hypot(ahead, left) + noise.drift * seconds
        scale = 1 + noise.scale_error
        move = noise.move(world, scene.settings.robot.drive, (ahead * scale, left * scale, turn))
        drawn = move.sample(np.zeros((1, world.dimensions)), scene.rng("odometry"))
        ahead, left, turn = (*drawn[0].tolist(), 0.0, 0.0)[:3]
        return self.sensed((ahead, left, turn))
