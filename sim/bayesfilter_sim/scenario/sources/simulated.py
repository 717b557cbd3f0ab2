"""A simulated robot, which steps at a fixed rate."""

import math
from typing import Any

import numpy as np

from bayesfilter.protocols import Array
from bayesfilter.robot.poses import Pose, compose, relative
from bayesfilter_sim.config import limits
from bayesfilter_sim.config.section import ConfigError, within
from bayesfilter_sim.faults.base import Entry, Fault
from bayesfilter_sim.scenario.settings import Settings
from bayesfilter_sim.scenario.sources.base import Source
from bayesfilter_sim.scene import Scene
from bayesfilter_sim.sensors.base import SensorSpec
from bayesfilter_sim.world.terrain import World

DEFAULT_DURATION = 60.0


class SimulatedSource(Source):
    """The robot drives its route, and its sensors are sampled from their models."""

    simulated = True
    last_step = math.inf
    has_truth = True

    def __init__(self, world: World, settings: Settings) -> None:
        self.world = world
        self.settings = settings
        self.steps = self.step_at(settings.duration or DEFAULT_DURATION)

    def check(self) -> None:
        rate = self.settings.rate
        if self.steps > limits.STEPS:
            raise ConfigError("duration", f"times rate may be at most {limits.STEPS:,} steps")
        with within("world", "floor" if self.world.tiles else "map"):
            _ = self.world.ground  # Building it refuses a floor with no room for the robot.
        for name, sensor in self.settings.sensors.items():
            if (sensor.rate or 0) > rate:
                cause = f"is above the scenario's rate of {rate:g}; raise that, or lower this"
                raise ConfigError(("sensors", name, "rate"), cause)
        super().check()

    def check_entry(self, entry: Entry) -> None:
        until = entry.until if isinstance(entry, Fault) else None
        if until is not None and self.step_at(until) <= self.step_at(entry.at):
            raise ConfigError("until", "leaves no step in which the fault holds; raise it, or rate")

    def time_of(self, step: int) -> float:
        return step / self.settings.rate

    def step_at(self, time: float) -> int:
        return max(1, self.settings.steps_in(time))

    def step_shown_at(self, time: float) -> int:
        return round(time * self.settings.rate)

    def stamp(self, step: int) -> float:
        return self.time_of(step)

    def start(self, scene: Scene) -> None:
        robot = self.settings.robot
        if robot.start is None:
            rng = scene.rng("start")
            beside = self.world.pose(robot.route[0])[:2] if isinstance(robot.route, list) else None
            x, y = self.world.ground.random(rng, beside)
            scene.pose = x, y, rng.uniform(-math.pi, math.pi) if self.world.angles else 0.0
        else:
            scene.pose = self.world.pose(robot.start)
        scene.odometry = scene.pose

    def move(self, scene: Scene) -> Pose:
        pose = scene.driver.move(scene, 1 / self.settings.rate)
        ahead, left, turn = relative(scene.pose, pose)
        if period := self.world.period:
            # The path may have gone round the ring already; the step itself is short.
            ahead = math.remainder(ahead, period)
            pose = (pose[0] % period, 0.0, 0.0)
        scene.pose = pose
        return ahead, left, turn

    def odometry(self, scene: Scene, motion: Pose) -> Pose:
        x, y, heading = compose(scene.odometry, motion)
        return x % self.world.period if self.world.period else x, y, heading

    def truth(self, scene: Scene) -> Array:
        return scene.state

    def geometry(self, step: int) -> None:
        return None

    def model(self, spec: SensorSpec, noise: Any, step: int, assumed: bool) -> Any:
        return (spec.assumed_model if assumed else spec.model)(self.world, noise)

    def measure(
        self, spec: SensorSpec, model: Any, scene: Scene, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        return spec.measure(model, scene, rng)
