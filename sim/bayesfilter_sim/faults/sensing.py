"""Faults of sensors."""

import math
from typing import Annotated, ClassVar

from pydantic import Field

from bayesfilter_sim.config.section import ConfigError, Names, radians, require_names
from bayesfilter_sim.config.zone import Zone
from bayesfilter_sim.faults.base import Fault
from bayesfilter_sim.scene import Scene
from bayesfilter_sim.sensors.beams import LaserSpec
from bayesfilter_sim.world.settings import SettingsView
from bayesfilter_sim.world.terrain import World

Angle = Annotated[float, Field(ge=-math.tau, le=math.tau), radians(math.tau)]


class Outage(Fault):
    """Sensors give no readings."""

    simulated: ClassVar[bool] = False

    sensors: Annotated[Names, Field(min_length=1)] | None = None
    """Their names. Default: all of them."""

    def check(self, settings: SettingsView, world: World) -> None:
        super().check(settings, world)
        require_names("sensors", self.sensors or (), settings.sensors, "sensor")

    def during(self, scene: Scene, index: int, seconds: float) -> None:
        scene.muted.update(self.sensors or scene.settings.sensors)


class Denied(Outage):
    """A zone in which sensors give no readings, as GPS gives none in a tunnel."""

    region: Zone
    """The zone."""


class Stuck(Outage):
    """Sensors repeat their last reading."""

    def during(self, scene: Scene, index: int, seconds: float) -> None:
        scene.frozen.update(self.sensors or scene.settings.sensors)


class BeamFault(Fault):
    """A fault of lasers and sonars."""

    sensors: Annotated[Names, Field(min_length=1)] | None = None
    """Their names. Default: every laser and sonar."""

    def check(self, settings: SettingsView, world: World) -> None:
        super().check(settings, world)
        require_names("sensors", self.sensors or (), _scanners(settings), "laser or sonar")
        if not _scanners(settings):
            raise ConfigError("type", f"{self.type} needs a laser or a sonar")

    def affected(self, scene: Scene) -> list[str]:
        """The names of the sensors that have the fault."""
        return self.sensors or _scanners(scene.settings)


def _scanners(settings: SettingsView) -> list[str]:
    return [name for name, spec in settings.sensors.items() if isinstance(spec, LaserSpec)]


class Misaligned(BeamFault):
    """A laser is not mounted as filters are told."""

    turn: Angle = 0.0
    """Radians to the left of where `mount` says that it faces; 3.1416 is backwards."""
    mirrored: bool = False
    """It is upside down, so its beams run clockwise."""

    def check(self, settings: SettingsView, world: World) -> None:
        super().check(settings, world)
        if not (self.turn or self.mirrored):
            raise ValueError("needs a turn, or mirrored = true")

    def during(self, scene: Scene, index: int, seconds: float) -> None:
        for name in self.affected(scene):
            defects = scene.defects[name]
            defects.turn += self.turn
            defects.mirrored ^= self.mirrored


class Blocked(BeamFault):
    """Some beams hit the robot's own body, its load, or a cover over the laser."""

    angles: Annotated[list[Angle], Field(min_length=2, max_length=2)] = Field(
        default=[-math.pi, math.pi]
    )
    """The beams from the first angle counter-clockwise to the second, measured from the laser's
    own front. Default: all of them."""
    distance: Annotated[float, Field(gt=0, le=100)] = 0.2
    """Metres from the laser to what they hit."""

    def during(self, scene: Scene, index: int, seconds: float) -> None:
        first, last = self.angles
        width = last - first if last >= first else (last - first) % math.tau
        for name in self.affected(scene):
            scene.defects[name].blocked.append((first, width, self.distance))
