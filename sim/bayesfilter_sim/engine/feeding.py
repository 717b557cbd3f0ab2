"""Feeding one filter from the world's frames, late readings included."""

from typing import NamedTuple

from bayesfilter_sim.engine.models import Models
from bayesfilter_sim.filters.base import FilterSpec, Inputs, Setup
from bayesfilter_sim.frames import FilterFrame, Frame
from bayesfilter_sim.scenario.sources.base import Source
from bayesfilter_sim.scene import Scene, stream
from bayesfilter_sim.sensors.odometry import ODOMETRY
from bayesfilter_sim.world.settings import SettingsView


class PastStep(NamedTuple):
    """A step that may have to be repeated, because a reading from it is still on its way."""

    step: int
    before: FilterFrame
    inputs: Inputs


History = tuple[PastStep, ...]


class Feeder:
    """Knows what one filter assumes. The filter's state is passed in and out, never kept."""

    def __init__(self, name: str, source: Source, models: Models) -> None:
        self.name = name
        self._source = source
        self._models = models
        self._adopt(source.settings)

    def start(self, scene: Scene) -> FilterFrame:
        """Step 0."""
        setup = Setup(
            scene.world,
            self._spec.gaussian_prior(scene.world, scene.state),
            scene.odometry,
            int(stream(scene.seed, f"filter {self.name}").integers(2**62)),
            scene.settings.robot.drive,
            self._odometry,
            scene.settings.odometry.source,
            self._source.stamp(0),
        )
        return self._spec.start(setup)

    def step(
        self, previous: Frame, history: History, frame: Frame, scene: Scene
    ) -> tuple[FilterFrame, History]:
        """The filter after `frame`, and the steps that it must remember."""
        if frame.settings is not self._settings:
            self._adopt(frame.settings)
        inputs = Inputs(
            scene.world,
            frame.time - previous.time,
            frame.odometry,
            frame.motion,
            frame.settings.robot.drive,
            self._odometry,
            readings=(),
            source=frame.settings.odometry.source,
            stamp=self._source.stamp(frame.step),
            relocalize=scene.search_step == frame.step,
        )
        steps = [*history, PastStep(frame.step, previous.filters[self.name], inputs)]
        first_changed = self._insert_readings(steps, frame)
        state = self._filter_from(first_changed, steps, frame)
        waiting = [late.step for _, late in scene.in_transit if late.sensor in self._assumed]
        if waiting and self._spec.late == "replay":
            return state, tuple(steps[min(waiting) - steps[0].step :])
        return state, ()

    def _insert_readings(self, steps: list[PastStep], frame: Frame) -> int:
        """Add each reading to its step. Returns the index of the first step that must be run."""
        first = newest = len(steps) - 1
        for sensor, step, values, _, spec, _ in frame.readings:
            if sensor in self._assumed and not spec.is_empty(values):
                model = self._models.of(self.name, sensor, spec, self._assumed[sensor], step)
                index = step - steps[0].step if self._spec.late == "replay" else newest
                inputs = steps[index].inputs
                inputs = inputs._replace(readings=(*inputs.readings, (sensor, model(values))))
                steps[index] = steps[index]._replace(inputs=inputs)
                first = min(first, index)
        return first

    def _filter_from(self, first: int, steps: list[PastStep], frame: Frame) -> FilterFrame:
        """Run the steps from `first` on. The result has the innovations of `frame`'s readings."""
        state = steps[first].before
        if first == len(steps) - 1:
            return self._spec.step(state, steps[first].inputs)
        arrived = {(reading.step, reading.sensor) for reading in frame.readings}
        innovations = []
        for index, (step, _, inputs) in enumerate(steps[first:], first):
            steps[index] = PastStep(step, state, inputs)
            state = self._spec.step(state, inputs)
            innovations += [each for each in state.innovations if (step, each.sensor) in arrived]
        return state._replace(innovations=tuple(innovations))

    def _adopt(self, settings: SettingsView) -> None:
        self._settings = settings
        self._spec: FilterSpec = settings.filters[self.name]
        self._odometry = settings.assumed_by(self._spec, ODOMETRY)
        sensors = self._spec.uses(settings)
        self._assumed = {name: settings.assumed_by(self._spec, name) for name in sensors}
