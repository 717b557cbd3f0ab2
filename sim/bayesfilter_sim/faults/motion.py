"""Faults that make odometry disagree with the robot's true motion."""

import math
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from bayesfilter.robot.poses import STILL
from bayesfilter_sim.config.section import ConfigError, Place, within
from bayesfilter_sim.faults.base import Fault
from bayesfilter_sim.scene import Scene
from bayesfilter_sim.world.settings import SettingsView
from bayesfilter_sim.world.terrain import World

# A random kidnap goes at least this many metres, in a world that is large enough.
FAR_ENOUGH = 5.0
TRIES = 30


class Kidnap(Fault):
    """The robot is carried somewhere else, and its odometry notices nothing."""

    instant: ClassVar[bool] = True

    to: Place | None = None
    """`[x, y, heading]`; without a heading it keeps its own. Default: a random pose, at least 5 m
    away if there is room."""

    def check(self, settings: SettingsView, world: World) -> None:
        super().check(settings, world)
        if self.to is not None:
            with within("to"):
                world.pose(self.to)

    def begin(self, scene: Scene, index: int) -> None:
        world = scene.world
        rng = scene.rng(f"fault {index}")
        if self.to is not None:
            x, y, heading = world.pose(self.to)
            x, y = scene.ground.nearest((x, y))
            scene.pose = x, y, heading if len(self.to) == 3 else scene.pose[2]
        else:
            spots = np.array([scene.ground.random(rng, scene.pose[:2]) for _ in range(TRIES)])
            offsets = world.difference(
                np.pad(spots, ((0, 0), (0, 1)))[:, : world.dimensions], scene.state
            )
            distances = np.linalg.norm(offsets[:, :2], axis=1).clip(max=FAR_ENOUGH)
            distances[~scene.clear_of_furniture(spots, world.radius)] = 0
            x, y = spots[distances.argmax()].tolist()
            scene.pose = x, y, rng.uniform(-math.pi, math.pi) if world.angles else 0.0
        scene.driver.replan()


class Slip(Fault):
    """The wheels slip, so odometry reads a motion that did not happen."""

    simulated: ClassVar[bool] = False

    factor: Annotated[float, Field(ge=-100, le=100)] = 2.0
    """Odometry reads this many times the true distance: 0 for a skid, -1 for the wrong sign."""
    pull: Annotated[float, Field(ge=-10, le=10)] = 0.0
    """Radians to the left that it reads in every true metre."""

    def check(self, settings: SettingsView, world: World) -> None:
        super().check(settings, world)
        if settings.odometry.source != "wheels":
            raise ConfigError("type", "slip needs wheel odometry")
        if self.pull and not world.angles:
            raise ConfigError("pull", "needs a robot with a heading")

    def during(self, scene: Scene, index: int, seconds: float) -> None:
        ahead, left, turn = scene.wheel_motion
        turn += self.pull * math.hypot(ahead, left)
        scene.wheel_motion = ahead * self.factor, left * self.factor, turn


class Stalled(Fault):
    """Odometry repeats its last pose while the robot drives on."""

    simulated: ClassVar[bool] = False

    catch_up: bool = False
    """When the fault ends, odometry jumps by all the motion that it missed, as when only its
    messages were lost. Otherwise that motion is never counted."""

    def check(self, settings: SettingsView, world: World) -> None:
        super().check(settings, world)
        if settings.odometry.source == "none":
            raise ConfigError("type", "stalled needs odometry, and this robot has none")

    def during(self, scene: Scene, index: int, seconds: float) -> None:
        scene.stalled = True

    def end(self, scene: Scene, index: int) -> None:
        if not self.catch_up:
            scene.unreported_motion = STILL
