"""What every sensor of a scenario has, and what a new one must add."""

from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from bayesfilter.protocols import Array
from bayesfilter.robot.poses import Pose
from bayesfilter_sim.config import limits
from bayesfilter_sim.config.section import ConfigError
from bayesfilter_sim.frames import Marks, Observation
from bayesfilter_sim.scene import Scene
from bayesfilter_sim.sensors.noise import Assumed, Noise, NoisySection
from bayesfilter_sim.world.settings import SettingsView
from bayesfilter_sim.world.terrain import STATES, World


class SensorSpec(NoisySection):
    """Keys of every sensor."""

    typical: ClassVar[dict[str, float]] = {"std": 0.1}
    least_dimensions: ClassVar[int] = 1
    """The smallest state that it can read."""
    gaussian: ClassVar[bool] = True
    """Whether a reading is a function of the state plus Gaussian noise, as Kalman filters need."""
    linear: ClassVar[bool] = False
    """Whether that function is linear."""

    type: str
    """One of the types below, or a subclass of `SensorSpec` as `"module:Class"`."""
    rate: Annotated[float, Field(gt=0, le=limits.RATE)] | None = None
    """Readings per second, at most the scenario's `rate`. Default: one in every step."""
    enabled: bool = True
    """A sensor that is not enabled gives no readings."""
    noise: Noise
    """What the world does to its readings."""
    assumed: Assumed
    """What filters believe about them. Default: as in `noise`."""

    def model(self, world: World, noise: Any) -> Any:
        """The library model, given `noise` for the world and `assumed` for a filter.

        Like `bf.Sensor`, it has `sample(states, rng)` and, called with values, gives a reading.
        """
        raise ConfigError("type", f"{type(self).__name__} must define model(world, noise)")

    def assumed_model(self, world: World, assumed: Any) -> Any:
        """The model that a filter gets."""
        return self.model(world, assumed)

    @property
    def span(self) -> tuple[float, float]:
        """When a reading begins and ends, in seconds from the time that it is stamped with."""
        return 0.0, 0.0

    def measure(self, model: Any, scene: Scene, rng: np.random.Generator) -> tuple[Array, Array]:
        """The values with the model's own noise, and without any.

        The second is NaN for a reading with no `mean(states)`, which only Gaussian ones need.
        """
        if not hasattr(model, "sample"):
            raise TypeError(
                f"the model of {type(self).__name__} has no sample(states, rng); add it, or"
                " override measure(model, scene, rng)"
            )
        states = scene.state[None]
        values = np.array(model.sample(states, rng)[0], dtype=float, ndmin=1)
        reading = model(values)
        if hasattr(reading, "mean"):
            return values, reading.mean(states)[0]
        if getattr(self.noise, "tails", None):
            raise TypeError(
                f"noise.tails needs the noise-free reading of {type(self).__name__}; give its"
                " readings mean(states), or override measure(model, scene, rng)"
            )
        return values, np.full(values.shape, np.nan)

    def encoded(self, values: Array) -> Array:
        """The values, with all their noise, as the sensor's driver sends them."""
        return values

    def residuals(self, observation: Observation) -> dict[str, Array]:
        """The errors of a reading, under the key of `assumed` that is their standard deviation."""
        return {"std": observation.errors}

    def marks(self, model: Any, values: Array, pose: Pose) -> Marks:
        """How to draw a reading taken at `pose`."""
        return Marks(np.array(pose[:2]))

    def describe(self, model: Any, values: Array) -> str:
        """A reading in a few words."""
        return ", ".join(f"{value:.2f}" for value in values[:6])

    def is_empty(self, values: Array) -> bool:
        """Whether a reading holds nothing to give to a filter."""
        return bool(np.isnan(values).all())

    def check(self, settings: SettingsView, world: World) -> None:
        """Raise `ConfigError` if the sensor does not fit the world."""
        if world.dimensions < self.least_dimensions:
            state = STATES[world.dimensions]
            needed = STATES[self.least_dimensions]
            raise ConfigError(
                "type", f"{self.type} needs a state of {needed}, but here it is {state}"
            )
        self.assumed_model(world, self.assumed)
        if self.noise.latency * settings.rate > limits.LATENCY_STEPS:
            raise ConfigError(
                ("noise", "latency"), f"may be at most {limits.LATENCY_STEPS:,} steps"
            )

    def delivered(
        self, name: str, values: Array, ideal: Array, model: Any, scene: Scene
    ) -> Array | None:
        """Measured values with the rest of their noise and their faults, or None if they are lost.

        Noise is drawn even for a lost reading, so that later readings do not change.
        """
        noise = self.noise
        if isinstance(noise, Noise):
            values = noise.corrupted(values, ideal, model, name, scene)
        values = self.encoded(values)
        if name in scene.frozen:
            values = scene.last.get(name, values)
        scene.last[name] = values
        lost = noise.dropout and scene.rng(f"dropout of {name}").random() < noise.dropout
        return None if lost or not self.enabled or name in scene.muted else values
