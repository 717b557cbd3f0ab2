"""One step of the world: commands, motion, faults, odometry and readings."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from bayesfilter.protocols import Array
from bayesfilter.robot.poses import STILL, Pose, compose, relative
from bayesfilter_sim.faults.base import Action, Fault
from bayesfilter_sim.frames import Event, Frame, Observation
from bayesfilter_sim.scenario.settings import Settings
from bayesfilter_sim.sensors.models import Models
from bayesfilter_sim.world.scene import Scene
from bayesfilter_sim.world.terrain import World

# Times that differ by less than this many seconds are the same.
SLACK = 1e-9


class Simulation:
    """A world with no filters. All that changes is in `scene`."""

    def __init__(self, world: World, settings: Settings, seed: int) -> None:
        self.world, self._settings = world, settings
        self.models = Models(world)
        self.scene = Scene(world, settings, seed)
        if world.log:
            self.scene.pose = world.log.start or STILL
            self.scene.odometry = world.log.odometry(0)
        else:
            self.scene.pose = self.scene.odometry = self._start()
        spans = [spec.span for spec in settings.sensors.values()]
        self._steps_back = settings.steps_in(-min([0.0, *(first for first, _ in spans)]))
        self._steps_ahead = settings.steps_in(max([0.0, *(last for _, last in spans)]))
        self.scene.recent_motions = (STILL,) * self._steps_back
        self.schedule([])

    def schedule(self, added: list[Fault | Action]) -> None:
        """Run the scenario's faults and actions, and then `added`."""
        entries = [*self._settings.faults, *self._settings.actions, *added]
        self._faults = [entry for entry in entries if isinstance(entry, Fault)]
        self._actions: dict[int, list[Action]] = defaultdict(list)
        for entry in entries:
            if isinstance(entry, Action):
                self._actions[self.step_at(entry.at)].append(entry)

    def time_of(self, step: int) -> float:
        """The time of a step from 1 on."""
        log = self.world.log
        return float(log.times[step - 1]) if log else step / self._settings.rate

    def step_at(self, time: float) -> int:
        """The first step at or after `time`."""
        log = self.world.log
        return log.steps_in(time - SLACK) + 1 if log else max(1, self._settings.steps_in(time))

    def first_frame(self) -> Frame:
        """Step 0."""
        return self._frame(STILL, STILL, (), ())

    def step(self) -> Frame:
        """Advance by one step."""
        scene, world = self.scene, self.world
        scene.step += 1
        before, scene.time = scene.time, self.time_of(scene.step)
        for action in self._actions.get(scene.step, ()):
            action.apply(scene)
        driven = self._replay() if world.log else self._drive(scene)
        true_motion = scene.counted = scene.settings.odometry.sensed(driven)
        events = tuple(self._apply_faults(scene.time - before)) if self._faults else ()
        if self._steps_back or self._steps_ahead:
            scene.recent_motions = (*scene.recent_motions, driven)[1:]
            scene.trajectory = self._trajectory()
        motion = self._reported(scene.settings.odometry.measure(scene, scene.time - before))
        x, y, heading = compose(scene.odometry, motion)
        scene.odometry = x % world.period if world.period else x, y, heading
        return self._frame(motion, true_motion, self._sense(before), events)

    def _start(self) -> Pose:
        robot, rng = self._settings.robot, self.scene.rng("start")
        if robot.start is not None:
            return self.world.pose(robot.start)
        beside = self.world.pose(robot.route[0])[:2] if isinstance(robot.route, list) else None
        x, y = self.world.ground.random(rng, beside)
        return x, y, rng.uniform(-math.pi, math.pi) if self.world.angles else 0.0

    def _reported(self, motion: Pose) -> Pose:
        """What odometry passes on of the motion that it has measured."""
        scene = self.scene
        if scene.withheld != STILL:
            motion = compose(scene.withheld, motion)
        scene.withheld = motion if scene.stalled else STILL
        return STILL if scene.stalled else motion

    def _trajectory(self) -> Array:
        """The way by which the robot came here and will go on, leaving out any kidnap."""
        poses = [self.scene.pose]
        for motion in reversed(self.scene.recent_motions):
            poses.insert(0, compose(poses[0], relative(motion, STILL)))
        future = self.scene.for_looking_ahead()
        for _ in range(self._steps_ahead):
            future.step += 1
            future.time = self.time_of(future.step)
            for action in self._actions.get(future.step, ()):
                action.apply(future)
            self._drive(future)
            poses.append(future.pose)
        x, y, heading = np.transpose(poses)
        seconds = np.arange(-self._steps_back, self._steps_ahead + 1) / self._settings.rate
        return np.column_stack([seconds, x, y, np.unwrap(heading)])

    def _drive(self, scene: Scene) -> Pose:
        period = self.world.period
        pose = scene.driver.move(scene, 1 / self._settings.rate)
        ahead, left, turn = relative(scene.pose, pose)
        if period:
            # The path may have gone round the ring already; the step itself is short.
            ahead = math.remainder(ahead, period)
            pose = (pose[0] % period, 0.0, 0.0)
        scene.pose = pose
        return ahead, left, turn

    def _replay(self) -> Pose:
        scene, log = self.scene, self.world.log
        assert log is not None
        index = scene.step - 1
        motion = relative(log.odometry(max(index - 1, 0)), log.odometry(index))
        scene.pose = log.truths.get(index) or compose(scene.pose, motion)
        return motion

    def _apply_faults(self, seconds: float) -> Iterator[Event]:
        scene = self.scene
        scene.muted.clear()
        scene.frozen.clear()
        scene.flaws.clear()
        scene.stalled = False
        for index, fault in enumerate(self._faults):
            holds = fault.holds(scene.time + SLACK, scene.pose)
            if holds != (index in scene.active):
                scene.active ^= {index}
                (fault.begin if holds else fault.end)(scene, index)
                if holds or fault.passing:
                    yield Event(index, fault.type, holds, fault.passing)
            if holds:
                fault.during(scene, index, seconds)

    def _sense(self, before: float) -> tuple[Observation, ...]:
        scene, now = self.scene, self.scene.time + SLACK
        for name, spec in scene.settings.sensors.items():
            rate = spec.rate
            if rate is None or math.floor(now * rate) > math.floor((before + SLACK) * rate):
                observation = spec.observe(name, self.models, scene)
                if observation is not None:
                    scene.in_transit.append((scene.time + spec.noise.latency, observation))
        arrived = tuple([reading for time, reading in scene.in_transit if time <= now])
        scene.in_transit = [entry for entry in scene.in_transit if entry[0] > now]
        return arrived

    def _frame(
        self,
        motion: Pose,
        true_motion: Pose,
        readings: tuple[Observation, ...],
        events: tuple[Event, ...],
    ) -> Frame:
        scene, log = self.scene, self.world.log
        faults = [self._faults[index] for index in sorted(scene.active)]
        return Frame(
            scene.step,
            scene.time,
            scene.state if not log or scene.step - 1 in log.truths else None,
            scene.odometry,
            motion,
            None if log else true_motion,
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
