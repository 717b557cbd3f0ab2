"""Feeding one filter from the world's frames, late readings included."""

from collections.abc import Iterator
from typing import Any

from bayesfilter.history import History, Snapshot
from bayesfilter_sim.engine.models import SensorModels
from bayesfilter_sim.filters.base import FilterSpec, Inputs, Setup
from bayesfilter_sim.frames import FilterFrame, Frame, Innovation
from bayesfilter_sim.scenario.sources.base import Source
from bayesfilter_sim.scene import Scene, stream
from bayesfilter_sim.sensors.odometry import ODOMETRY
from bayesfilter_sim.world.settings import SettingsView

# The steps that may have to be repeated, since a reading from them is on its way. Usually None.
Pending = History[Inputs, FilterFrame] | None


class Feeder:
    """Steps one filter, with the noise that it assumes. Its state is passed in and out."""

    def __init__(self, name: str, source: Source, models: SensorModels) -> None:
        self.name = name
        self._source = source
        self._models = models
        self._adopt(source.settings)

    def start(self, scene: Scene) -> FilterFrame:
        """Step 0."""
        owner = self._spec.type if self._spec.shares_seed else self.name
        setup = Setup(
            scene.world,
            self._spec.gaussian_prior(scene.world, scene.state),
            scene.odometry,
            int(stream(scene.seed, f"filter {owner}").integers(2**62)),
            scene.settings.robot.drive,
            self._odometry,
            scene.settings.odometry.source if self._source.has_odometry(0) else "none",
            self._source.stamp(0),
        )
        return self._spec.start(setup)

    def step(
        self, previous: Frame, pending: Pending, frame: Frame, scene: Scene
    ) -> tuple[FilterFrame, Pending]:
        """The filter after `frame`, and the steps that it must remember."""
        if frame.settings is not self._settings:
            self._adopt(frame.settings)
        measured = self._source.has_odometry(frame.step)
        inputs = Inputs(
            scene.world,
            frame.time - previous.time,
            frame.odometry,
            frame.motion,
            frame.settings.robot.drive,
            self._odometry,
            readings=(),
            source=frame.settings.odometry.source if measured else "none",
            stamp=self._source.stamp(frame.step),
            relocalize=scene.search_step == frame.step,
        )
        before = Snapshot(previous.step, inputs, previous.filters[self.name])
        readings = list(self._readings(frame))
        events = [(step, inputs._replace(readings=(reading,))) for step, reading in readings]
        history = (pending or History((before,))).with_events(
            [(frame.step, inputs), *events], self._spec.step, _with_readings_of
        )
        state = history.newest.state
        if any(step < frame.step for step, _ in readings):
            arrived = {(step, sensor) for step, (sensor, _) in readings}
            state = state._replace(innovations=_innovations_of(arrived, history))
        waiting = [late.step for _, late in scene.in_transit if late.sensor in self._assumed]
        if waiting and self._spec.late == "replay":
            return state, history.since(min(waiting) - 1)
        return state, None

    def _readings(self, frame: Frame) -> Iterator[tuple[int, tuple[str, Any]]]:
        """The step at which to apply each reading, with its sensor and the library's reading."""
        for sensor, step, values, _, spec, _ in frame.readings:
            if sensor in self._assumed and not spec.is_empty(values):
                model = self._models.of(self.name, sensor, spec, self._assumed[sensor], step)
                yield step if self._spec.late == "replay" else frame.step, (sensor, model(values))

    def _adopt(self, settings: SettingsView) -> None:
        """Take the filter's assumed noise from `settings`, which a `set` action can replace."""
        self._settings = settings
        self._spec: FilterSpec = settings.filters[self.name]
        self._odometry = settings.assumed_by(self._spec, ODOMETRY)
        sensors = self._spec.uses(settings)
        self._assumed = {name: settings.assumed_by(self._spec, name) for name in sensors}


def _with_readings_of(inputs: Inputs, other: Inputs) -> Inputs:
    return inputs._replace(readings=inputs.readings + other.readings)


def _innovations_of(
    readings: set[tuple[int, str]], history: History[Inputs, FilterFrame]
) -> tuple[Innovation, ...]:
    """The innovations of the readings with these steps and sensors, oldest first."""
    return tuple(
        innovation
        for step, _, state in history.snapshots
        for innovation in state.innovations
        if (step, innovation.sensor) in readings
    )
