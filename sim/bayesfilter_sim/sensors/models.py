"""The library models behind a run's sensors, rebuilt only when their noise changes."""

from typing import TYPE_CHECKING, Any

from bayesfilter.robot import LaserGeometry
from bayesfilter_sim.config.section import Section
from bayesfilter_sim.world.terrain import World

if TYPE_CHECKING:
    from bayesfilter_sim.sensors.base import SensorSpec


class Models:
    """Keeps the latest model for each user: the world, or one filter."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._kept: dict[tuple[str | None, str], tuple[Section, LaserGeometry | None, Any]] = {}

    def of(self, user: str | None, name: str, spec: "SensorSpec", noise: Section, step: int) -> Any:
        """The model of a sensor with this noise. In a log, each scan has its own geometry."""
        log = self._world.log
        geometry = log.scans[step - 1].geometry if log else None
        kept = self._kept.get((user, name))
        if kept is None or (kept[0] is not noise and kept[0] != noise) or kept[1] != geometry:
            if geometry:
                model = spec.logged_model(self._world, noise, geometry)
            elif user is None:
                model = spec.model(self._world, noise)
            else:
                model = spec.assumed_model(self._world, noise)
            kept = self._kept[user, name] = noise, geometry, model
        return kept[2]
