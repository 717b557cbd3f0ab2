"""Faults of sensors."""

from typing import TYPE_CHECKING, Annotated, ClassVar

from pydantic import Field

from bayesfilter_sim.faults.base import Fault, Zone
from bayesfilter_sim.scenario.section import Names, require_names
from bayesfilter_sim.world.scene import Scene
from bayesfilter_sim.world.terrain import World

if TYPE_CHECKING:
    from bayesfilter_sim.scenario.settings import Settings


class Outage(Fault):
    """Sensors give no readings."""

    simulated: ClassVar[bool] = False

    sensors: Annotated[Names, Field(min_length=1)] | None = None
    """Their names. Default: all of them."""

    def check(self, settings: "Settings", world: World) -> None:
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
