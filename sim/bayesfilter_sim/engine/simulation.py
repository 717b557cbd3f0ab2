"""One step of the world: commands, motion, faults, odometry and readings."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from bayesfilter.protocols import Array
from bayesfilter.robot.poses import STILL, Pose, compose, relative
from bayesfilter_sim.engine.models import SensorModels
from bayesfilter_sim.faults.base import Action, Fault
from bayesfilter_sim.frames import Event, Frame, Observation
from bayesfilter_sim.scenario.sources.base import TIME_TOLERANCE, Source
from bayesfilter_sim.scene import Scene
from bayesfilter_sim.sensors.base import SensorSpec


class Simulation:
    """A source with its faults, actions and noise. All that changes is in `scene`."""

    def __init__(self, source: Source, seed: int) -> None:
        settings = source.settings
        self._source = source
        self.models = SensorModels(source)
        self.scene = Scene(source.world, settings, seed)
        source.start(self.scene)
        # A sweeping laser needs the robot's path for this many steps back and ahead.
        spans = [spec.span for spec in settings.sensors.values()]
        self._steps_back = settings.steps_in(-min([0.0, *(first for first, _ in spans)]))
        self._steps_ahead = settings.steps_in(max([0.0, *(last for _, last in spans)]))
        self.scene.recent_motions = (STILL,) * self._steps_back
        self.schedule([])

    def schedule(self, added: list[Fault | Action]) -> None:
        """Run the scenario's faults and actions, and then `added`."""
        entries = [*self._source.settings.faults, *self._source.settings.actions, *added]
        self._faults = [entry for entry in entries if isinstance(entry, Fault)]
        self._actions: dict[int, list[Action]] = defaultdict(list)
        for entry in entries:
            if isinstance(entry, Action):
                self._actions[self._source.step_at(entry.at)].append(entry)

    def first_frame(self) -> Frame:
        """Step 0."""
        return self._frame(STILL, STILL, (), ())

    def step(self) -> Frame:
        """Advance by one step."""
        scene = self.scene
        before = scene.time
        driven = self._advance(scene)
        seconds = scene.time - before
        true_motion = scene.wheel_motion = scene.settings.odometry.sensed(driven)
        events = tuple(self._apply_faults(seconds)) if self._faults else ()
        if self._steps_back or self._steps_ahead:
            scene.recent_motions = (*scene.recent_motions, driven)[1:]
            scene.trajectory = self._trajectory()
        motion = self._reported(scene.settings.odometry.measure(scene, seconds))
        scene.odometry = self._source.odometry(scene, motion)
        return self._frame(motion, true_motion, self._sense(before), events)

    def _advance(self, scene: Scene) -> Pose:
        """Go to the next step's time, carry out its actions and move. Returns the true motion."""
        scene.step += 1
        scene.time = self._source.time_of(scene.step)
        for action in self._actions.get(scene.step, ()):
            action.apply(scene)
        return self._source.move(scene)

    def _reported(self, motion: Pose) -> Pose:
        """The motion that odometry reports: none in a stall, and then any that was held back."""
        scene = self.scene
        if scene.unreported_motion != STILL:
            motion = compose(scene.unreported_motion, motion)
        scene.unreported_motion = motion if scene.stalled else STILL
        return STILL if scene.stalled else motion

    def _trajectory(self) -> Array:
        """The robot's poses just before and after now, as `Scene.trajectory`, without kidnaps."""
        poses = [self.scene.pose]
        for motion in reversed(self.scene.recent_motions):
            poses.insert(0, compose(poses[0], relative(motion, STILL)))
        future = self.scene.for_looking_ahead()
        for _ in range(self._steps_ahead):
            self._advance(future)
            poses.append(future.pose)
        x, y, heading = np.transpose(poses)
        seconds = np.arange(-self._steps_back, self._steps_ahead + 1) / self._source.settings.rate
        return np.column_stack([seconds, x, y, np.unwrap(heading)])

    def _apply_faults(self, seconds: float) -> Iterator[Event]:
        scene = self.scene
        scene.muted.clear()
        scene.frozen.clear()
        scene.defects.clear()
        scene.stalled = False
        for index, fault in enumerate(self._faults):
            holds = fault.holds(scene.time + TIME_TOLERANCE, scene.pose)
            if holds != (index in scene.active):
                scene.active ^= {index}
                (fault.begin if holds else fault.end)(scene, index)
                if holds or fault.passing:
                    yield Event(index, fault.type, holds, fault.passing)
            if holds:
                fault.during(scene, index, seconds)

    def _sense(self, before: float) -> tuple[Observation, ...]:
        """Take the readings that fell due since the time `before`, and give those that arrive."""
        scene = self.scene
        now = self.scene.time + TIME_TOLERANCE
        for name, spec in scene.settings.sensors.items():
            rate = spec.rate
            if rate is None or math.floor(now * rate) > math.floor(
                (before + TIME_TOLERANCE) * rate
            ):
                self._take_reading(name, spec)
        arrived = tuple([reading for time, reading in scene.in_transit if time <= now])
        scene.in_transit = [entry for entry in scene.in_transit if entry[0] > now]
        return arrived

    def _take_reading(self, name: str, spec: SensorSpec) -> None:
        """Measure, and send the reading on its way to the filters unless it is lost."""
        scene = self.scene
        scene.measuring = name
        model = self.models.of(None, name, spec, spec.noise, scene.step)
        measured, ideal = self._source.measure(spec, model, scene, scene.rng(f"sensor {name}"))
        values = spec.delivered(name, measured, ideal, model, scene)
        if values is not None:
            known = ideal if self._source.simulated else None
            observation = Observation(name, scene.step, values, known, spec, model)
            scene.in_transit.append((scene.time + spec.noise.latency, observation))

    def _frame(
        self,
        motion: Pose,
        true_motion: Pose,
        readings: tuple[Observation, ...],
        events: tuple[Event, ...],
    ) -> Frame:
        scene = self.scene
        faults = [self._faults[index] for index in sorted(scene.active)]
        return Frame(
            scene.step,
            scene.time,
            self._source.truth(scene),
            scene.odometry,
            motion,
            true_motion if self._source.simulated else None,
            readings,
            events,
            tuple([fault.type for fault in faults if not fault.instant]),
            scene.discs(scene.people),
            scene.discs(scene.furniture),
            scene.driver.path.points if scene.driver.path else None,
            scene.settings,
            {},
            scene.layout,
        )
