"""Feeding one filter from the world's frames, late readings included."""

from typing import NamedTuple

import numpy as np

from bayesfilter_sim.filters.base import Inputs, Setup
from bayesfilter_sim.frames import FilterFrame, Frame
from bayesfilter_sim.scenario.settings import ODOMETRY, Settings
from bayesfilter_sim.sensors.models import Models
from bayesfilter_sim.world.scene import Scene, stream


class Taken(NamedTuple):
    """A step that may have to be taken again, because a reading from it is still on its way."""

    step: int
    before: FilterFrame
    inputs: Inputs


History = tuple[Taken, ...]


class Feeder:
    """Knows what one filter assumes. Its state is passed in and out, never kept."""

    def __init__(self, name: str, models: Models) -> None:
        self.name, self._models = name, models
        self._settings: Settings | None = None

    def start(self, scene: Scene) -> FilterFrame:
        """Step 0."""
        self._adopt(scene.settings)
        seed = int(stream(scene.seed, f"filter {self.name}").integers(2**62))
        prior = self._spec.gaussian_prior(scene.world, scene.state)
        source = scene.settings.odometry.source_in(scene.world)
        setup = Setup(scene.world, prior, scene.odometry, seed, self._drive, self._odometry, source)
        return self._spec.start(setup)

    def step(
        self, previous: Frame, history: History, frame: Frame, scene: Scene
    ) -> tuple[FilterFrame, History]:
        """The filter after `frame`, and the steps that it must remember."""
        self._adopt(frame.settings)
        seconds, state = frame.time - previous.time, previous.filters[self.name]
        inputs = Inputs(
            scene.world,
            seconds,
            frame.odometry,
            frame.motion,
            self._drive,
            self._odometry,
            (),
            source=frame.settings.odometry.source_in(scene.world),
            stamp=scene.world.log.stamp(frame.step - 1) if scene.world.log else frame.time,
            relocalize=scene.search_step == frame.step,
        )
        steps, replays = [*history, Taken(frame.step, state, inputs)], self._spec.late == "replay"
        first = len(history)
        for name, step, values, _, spec, _ in frame.readings:
            if name in self._assumed and not np.isnan(values).all():
                reading = self._models.of(self.name, name, spec, self._assumed[name], step)(values)
                index = step - steps[0].step if replays else len(history)
                inputs = steps[index].inputs
                inputs = inputs._replace(readings=(*inputs.readings, (name, reading)))
                steps[index], first = steps[index]._replace(inputs=inputs), min(first, index)
        state, arrived = steps[first].before, []
        for index in range(first, len(steps)):
            steps[index] = steps[index]._replace(before=state)
            state = self._spec.step(state, steps[index].inputs)
            arrived += [(steps[index].step, innovation) for innovation in state.innovations]
        if first < len(history):
            fresh = {(reading.step, reading.sensor) for reading in frame.readings}
            own = [each for step, each in arrived if (step, each.sensor) in fresh]
            state = state._replace(innovations=tuple(own))
        waiting = [late.step for _, late in scene.in_transit if late.sensor in self._assumed]
        return state, tuple(steps[min(waiting) - steps[0].step :]) if waiting and replays else ()

    def _adopt(self, settings: Settings) -> None:
        if settings is not self._settings:
            self._settings, self._spec = settings, settings.filters[self.name]
            self._drive = settings.robot.drive
            self._odometry = settings.assumed_by(self._spec, ODOMETRY)
            names = self._spec.uses(settings)
            self._assumed = {name: settings.assumed_by(self._spec, name) for name in names}
