"""What every fault and every action has."""

from typing import ClassVar

from pydantic import model_validator
from typing_extensions import Self

from bayesfilter.robot.poses import Pose
from bayesfilter_sim.config.section import ConfigError, Seconds, Section, within
from bayesfilter_sim.config.zone import Zone
from bayesfilter_sim.scene import Scene
from bayesfilter_sim.world.settings import SettingsView
from bayesfilter_sim.world.terrain import STATES, World


class Entry(Section):
    """Something that happens at a time."""

    simulated: ClassVar[bool] = True
    """Whether it moves the robot or what the robot sees, which in a log cannot be done."""
    least_dimensions: ClassVar[int] = 1

    type: str
    """One of the types below."""
    at: Seconds = 0.0
    """It takes effect in the first step at or after this time."""

    def check(self, settings: SettingsView, world: World) -> None:
        """Raise `ConfigError` if it does not fit the scenario."""
        if world.dimensions < self.least_dimensions:
            raise ConfigError("type", f"{self.type} needs a floor; the state is {STATES[1]}")


class Action(Entry):
    """Keys of every action."""

    def apply(self, scene: Scene) -> None:
        """Called before the robot moves."""
        raise NotImplementedError


class Fault(Entry):
    """Keys of every fault."""

    instant: ClassVar[bool] = False
    """Whether it is over as soon as it has begun."""

    until: Seconds | None = None
    """When it ends. Default: never."""
    region: Zone | None = None
    """It applies only while the robot is in here, and begins anew at each entry."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.until is not None and self.until <= self.at:
            raise ConfigError("until", f"must be after at, which is {self.at:g}")
        return self

    def check(self, settings: SettingsView, world: World) -> None:
        super().check(settings, world)
        if self.region:
            with within("region"):
                self.region.check(world.bounds)

    @property
    def passing(self) -> bool:
        """Whether it lasts for a time and then ends."""
        return not self.instant and (self.until is not None or self.region is not None)

    def holds(self, time: float, pose: Pose) -> bool:
        """Whether it is in force."""
        during = self.at <= time and (self.until is None or time < self.until)
        return during and (self.region is None or self.region.holds(pose[0], pose[1]))

    # These are called after the robot has moved and before anything is measured. `index` tells
    # this fault from the others.

    def begin(self, scene: Scene, index: int) -> None:
        """Called in the first step in which it holds."""

    def during(self, scene: Scene, index: int, seconds: float) -> None:
        """Called in every step in which it holds."""

    def end(self, scene: Scene, index: int) -> None:
        """Called in the first step in which it no longer holds."""
