"""What the engine asks of a source, so that it need not know which kind it has."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any, ClassVar

import numpy as np

from bayesfilter.protocols import Array
from bayesfilter.robot.poses import Pose
from bayesfilter_sim.config.section import ConfigError, within
from bayesfilter_sim.faults.base import Entry
from bayesfilter_sim.scenario.settings import Settings
from bayesfilter_sim.scene import Scene
from bayesfilter_sim.world.terrain import World

# Times that differ by less than this many seconds are the same.
TIME_TOLERANCE = 1e-9


class Source(ABC):
    """The clock, the motion and the raw readings of a run. All that changes is in a `Scene`."""

    simulated: ClassVar[bool]
    """Whether the robot can be steered, and its true motion and noise-free readings are known."""
    world: World
    settings: Settings
    steps: int
    """The length of a run, in steps."""
    last_step: float
    """The step beyond which a run cannot be continued; infinite if there is none."""
    has_truth: bool
    """Whether the true pose is known at any step."""

    @property
    def duration(self) -> float:
        """The length of a run, in seconds."""
        return self.time_of(self.steps)

    def check(self) -> None:
        """Refuse settings that do not fit this source, its world or one another."""
        self.settings.check(self.world)
        for name, spec in self.settings.filters.items():
            with within("filters", name):
                spec.check_stamps(self.stamp(1), self.stamp(self.steps))
        end = self.duration
        for group in ("faults", "actions"):
            for index, entry in enumerate(getattr(self.settings, group)):
                with within(group, index):
                    self.check_entry(entry)
                    entry.check(self.settings, self.world)
                    if entry.at > end + TIME_TOLERANCE:
                        cause = f"is {entry.at:g} s, but the run ends at {end:g} s"
                        raise ConfigError("at", f"{cause}; lower it or raise duration")

    @abstractmethod
    def check_entry(self, entry: Entry) -> None:
        """Refuse a fault or an action that this source cannot carry out."""

    @abstractmethod
    def time_of(self, step: int) -> float:
        """The time of a step from 1 on, in seconds from the start."""

    @abstractmethod
    def step_at(self, time: float) -> int:
        """The first step at or after `time`."""

    @abstractmethod
    def step_shown_at(self, time: float) -> int:
        """The step that stands for `time` on a timeline, which starts with step 0."""

    @abstractmethod
    def stamp(self, step: int) -> float | None:
        """The time of a step's odometry as filters are told it, or None if that is unknown."""

    @abstractmethod
    def start(self, scene: Scene) -> None:
        """Set the first pose and the first odometry."""

    @abstractmethod
    def move(self, scene: Scene) -> Pose:
        """Advance the pose by one step, and return that motion in the robot's frame."""

    @abstractmethod
    def odometry(self, scene: Scene, motion: Pose) -> Pose:
        """The odometry pose after it has reported `motion`."""

    def has_odometry(self, step: int) -> bool:
        """Whether a step's odometry was measured. In a gap, `odometry` holds its last pose."""
        return True

    @abstractmethod
    def truth(self, scene: Scene) -> Array | None:
        """The true state, if it is known at this step."""

    @abstractmethod
    def geometry(self, step: int) -> Hashable:
        """What a sensor's model depends on at this step, besides its noise."""

    @abstractmethod
    def model(self, spec: Any, noise: Any, step: int, assumed: bool) -> Any:
        """A sensor's library model: the one that filters are given if `assumed`."""

    @abstractmethod
    def measure(
        self, spec: Any, model: Any, scene: Scene, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """A sensor's values with the model's noise, and without it."""
