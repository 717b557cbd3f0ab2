"""A recorded robot, which takes one step for each scan of its log."""

import math
from typing import Any

import numpy as np

from bayesfilter.protocols import Array
from bayesfilter.robot import Laser, LaserGeometry
from bayesfilter.robot.poses import Pose, compose, relative
from bayesfilter_sim.config.section import ConfigError, within
from bayesfilter_sim.faults.base import Entry, Fault
from bayesfilter_sim.replay import lasers_on
from bayesfilter_sim.scenario.settings import Settings
from bayesfilter_sim.scenario.sources.base import TIME_TOLERANCE, Source
from bayesfilter_sim.scenario.sources.log import Log
from bayesfilter_sim.scene import Scene
from bayesfilter_sim.sensors.base import SensorSpec
from bayesfilter_sim.sensors.beams import LaserSpec, SonarSpec
from bayesfilter_sim.world.terrain import World

# Odometry poses that differ by less than this, in metres and radians, differ only by rounding.
ROUNDING = 1e-8


class RecordedSource(Source):
    """The log gives the odometry and the scans, to which a scenario may add noise and faults."""

    simulated = False

    def __init__(self, world: World, settings: Settings, log: Log) -> None:
        self._log = log
        if not any(scan.odometry for scan in self._log.scans):
            odometry = settings.odometry.model_copy(update={"source": "none"})
            settings = settings.model_copy(update={"odometry": odometry})
        self.world = world
        self.settings = settings
        self.steps = self._log.scans_within(settings.duration or math.inf)
        self.last_step = len(self._log.scans)
        self.has_truth = bool(self._log.truths)
        assert world.assumed_floor is not None
        self._lasers = lasers_on(world.assumed_floor)

    def check(self) -> None:
        for key in sorted(self.settings.robot.model_fields_set - {"drive", "radius"}):
            cause = "does not apply: in a log, the robot goes where it went"
            raise ConfigError(("robot", key), cause)
        for name, sensor in self.settings.sensors.items():
            with within("sensors", name):
                self._check_sensor(sensor)
        if len(self.settings.sensors) > 1:
            raise ConfigError(
                "sensors", "one sensor stands for all of a log's lasers, so give only one"
            )
        super().check()
        if not self.has_truth:
            self._check_no_filter_needs_truth()

    def _check_sensor(self, sensor: SensorSpec) -> None:
        if not isinstance(sensor, LaserSpec) or isinstance(sensor, SonarSpec):
            raise ConfigError("type", 'must be "laser": a log holds nothing else')
        for key in sorted(sensor.model_fields_set - set(SensorSpec.model_fields)):
            raise ConfigError(key, "does not apply: the log says how its laser is built")
        self.model(sensor, sensor.assumed, 1, assumed=True)

    def _check_no_filter_needs_truth(self) -> None:
        for name, spec in self.settings.filters.items():
            if spec.prior == "start":
                cause = 'is "start", which needs world.reference; or give a pose'
                raise ConfigError(("filters", name, "prior"), cause)
            for key, expectation in spec.expect.stated.items():
                if expectation.needs_truth:
                    cause = "needs world.reference, a TUM file of the true poses"
                    raise ConfigError(("filters", name, "expect", key), cause)

    def check_entry(self, entry: Entry) -> None:
        if entry.simulated:
            cause = f"{entry.type} needs a simulated robot, but the world is a log"
            raise ConfigError("type", cause)
        if isinstance(entry, Fault) and entry.region and not self.has_truth:
            raise ConfigError("region", "needs world.reference, to know where the robot is")

    def time_of(self, step: int) -> float:
        return float(self._log.times[step - 1])

    def step_at(self, time: float) -> int:
        return self._log.scans_within(time - TIME_TOLERANCE) + 1

    def step_shown_at(self, time: float) -> int:
        return self._log.scans_within(time) if time else 0

    def stamp(self, step: int) -> float | None:
        return self._log.scans[step - 1].stamp if step and self._log.stamped else None

    def start(self, scene: Scene) -> None:
        scene.odometry = self._logged_odometry(0)
        if self.has_truth:
            # The first reference pose, carried back to the first scan by odometry.
            step = min(self._log.truths)
            back = relative(self._logged_odometry(step), scene.odometry)
            scene.pose = compose(self._log.truths[step], back)

    def move(self, scene: Scene) -> Pose:
        motion = relative(self._logged_odometry(scene.step - 1), self._logged_odometry(scene.step))
        scene.pose = self._log.truths.get(scene.step) or compose(scene.pose, motion)
        return motion

    def odometry(self, scene: Scene, motion: Pose) -> Pose:
        """Without added noise or faults this is the logged pose to the last bit, as `localize`
        gives it to the localizer."""
        pose = compose(scene.odometry, motion)
        logged = self._logged_odometry(scene.step)
        return logged if math.hypot(*relative(logged, pose)) < ROUNDING else pose

    def has_odometry(self, step: int) -> bool:
        return self._log.scans[max(step - 1, 0)].odometry is not None

    def truth(self, scene: Scene) -> Array | None:
        return scene.state if scene.step in self._log.truths else None

    def geometry(self, step: int) -> LaserGeometry:
        return self._log.scans[step - 1].geometry

    def model(self, spec: SensorSpec, noise: Any, step: int, assumed: bool) -> Laser:
        return self._lasers(self.geometry(step), std=noise.std)

    def measure(
        self, spec: SensorSpec, model: Laser, scene: Scene, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        ranges = self._log.scans[scene.step - 1].ranges
        hits = (ranges > model.range_min) & (ranges < model.range_max)
        return ranges + hits * rng.normal(0.0, model.std, len(ranges)), ranges

    def _logged_odometry(self, step: int) -> Pose:
        """Step 0 has the odometry of the first scan."""
        return self._log.odometry[max(step - 1, 0)]
