"""The library models behind a run's sensors, rebuilt only when their noise or geometry changes."""

from typing import Any

from bayesfilter_sim.scenario.sources.base import Source


class SensorModels:
    """Keeps the latest model of each sensor for the world, and for each filter."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._kept: dict[tuple[str | None, str], tuple[Any, Any]] = {}

    def of(self, filter: str | None, sensor: str, spec: Any, noise: Any, step: int) -> Any:
        """The model of a sensor with this noise, for a filter or, with None, for the world."""
        wanted = noise, self._source.geometry(step)
        built_for, model = self._kept.get((filter, sensor), (None, None))
        if built_for != wanted:
            model = self._source.model(spec, noise, step, assumed=filter is not None)
        self._kept[filter, sensor] = wanted, model
        return model
