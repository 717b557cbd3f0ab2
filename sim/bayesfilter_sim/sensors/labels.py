"""Sensors whose reading is one of a few labels: door, floor colour and bumper."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesfilter.protocols import Array
from bayesfilter_sim.config.section import Amount, ConfigError
from bayesfilter_sim.frames import Observation
from bayesfilter_sim.scene import Scene
from bayesfilter_sim.sensors.fixes import MountedSpec
from bayesfilter_sim.sensors.noise import LabelAssumed, LabelNoise
from bayesfilter_sim.world.ground import Ground
from bayesfilter_sim.world.terrain import World
from bayesfilter_sim.world.tiles import DOOR, PLAIN, Tiles

COLOUR_NAMES = {
    PLAIN: "plain floor",
    DOOR: "a doorway",
    "b": "blue",
    "g": "green",
    "k": "black",
    "o": "orange",
    "p": "purple",
    "r": "red",
    "w": "white",
    "y": "yellow",
}


class LabelSensor:
    """z = the index of the label at the state, or with probability `error` of another one."""

    def __init__(
        self, labels: Callable[[Array], NDArray[Any]], names: Sequence[str], error: float
    ) -> None:
        self.labels = labels
        self.names = names
        self.error = error

    def __call__(self, values: Array) -> "LabelReading":
        return LabelReading(self, int(values[0]))

    def confused(self, labels: Array, rng: np.random.Generator) -> Array:
        """True labels as they are read."""
        wrong = rng.random(labels.shape) < self.error
        shifts = wrong * rng.integers(1, len(self.names), labels.shape)
        return np.asarray((labels + shifts) % len(self.names))


class LabelReading(NamedTuple):
    """A `LabelSensor` together with the label that it read."""

    sensor: LabelSensor
    label: int

    def log_likelihood(self, states: Array, /) -> Array:
        error = self.sensor.error
        others = len(self.sensor.names) - 1
        with np.errstate(divide="ignore"):
            right, wrong = np.log([1 - error, error / others])
        return np.asarray(np.where(self.sensor.labels(states) == self.label, right, wrong))


class LabelSpec(MountedSpec):
    """What the sensors of labels share."""

    typical: ClassVar[dict[str, float]] = {"error": 0.05}
    gaussian: ClassVar[bool] = False

    noise: LabelNoise  # type: ignore[assignment]
    """What the world does to its readings."""
    assumed: LabelAssumed  # type: ignore[assignment]
    """What filters believe about them."""

    def assumed_model(self, world: World, assumed: Any) -> Any:
        if world.assumed_floor is not world.floor:
            raise ConfigError("type", f"{self.type} cannot be used when filters have another map")
        return super().assumed_model(world, assumed)

    def measure(self, model: Any, scene: Scene, rng: np.random.Generator) -> tuple[Array, Array]:
        ideal = self._sensed(model, scene)
        return model.confused(ideal, rng), ideal

    def _sensed(self, model: LabelSensor, scene: Scene) -> Array:
        return model.labels(scene.state[None]).astype(np.float64)

    def residuals(self, observation: Observation) -> dict[str, Array]:
        return {}

    def describe(self, model: LabelSensor, values: Array) -> str:
        return model.names[int(values[0])]

    def _tiles(self, world: World) -> Tiles:
        if world.tiles is None:
            raise ConfigError("type", f"{self.type} needs a drawn floor or corridor, not a map")
        return world.tiles

    def _reading(self, world: World, table: NDArray[Any]) -> Callable[[Array], NDArray[Any]]:
        """The entry of `table` [row, column] for the tile under the sensor."""
        tiles = self._tiles(world)
        return lambda states: table[tiles.under(self.positions(states), bool(world.period))]


class DoorSpec(LabelSpec):
    """Whether the robot is on a `D` of the drawing."""

    def model(self, world: World, noise: Any) -> LabelSensor:
        doors = self._tiles(world).marks == DOOR
        return LabelSensor(self._reading(world, doors), ("no door", "a door"), noise.error)


class ColourSpec(LabelSpec):
    """The character of the drawing under the robot."""

    def model(self, world: World, noise: Any) -> LabelSensor:
        tiles = self._tiles(world)
        if len(tiles.colours) < 2:
            raise ConfigError(
                "type", "colour needs two or more colours; draw some tiles as letters"
            )
        table = np.searchsorted(tiles.colours, tiles.marks)
        names = [COLOUR_NAMES.get(mark, f"colour {mark}") for mark in tiles.colours]
        return LabelSensor(self._reading(world, table), names, noise.error)


class BumperSpec(LabelSpec):
    """Whiskers all round the robot, which feel walls, furniture and people."""

    least_dimensions: ClassVar[int] = 2

    reach: Amount = 0.3
    """How far they stick out beyond the robot's radius."""

    def model(self, world: World, noise: Any) -> LabelSensor:
        ground = world.ground
        reach = world.radius + self.reach
        assert isinstance(ground, Ground)
        if reach >= ground.max_clearance:
            raise ConfigError(
                "reach", f"plus the robot's radius must be below {ground.max_clearance:.2f}"
            )

        def touches(states: Array) -> NDArray[np.bool_]:
            return ground.clearance_at(self.positions(states)) < reach

        return LabelSensor(touches, ("no contact", "contact"), noise.error)

    def _sensed(self, model: LabelSensor, scene: Scene) -> Array:
        discs = scene.discs(scene.furniture, scene.people)
        gaps = np.hypot(*(discs[:, :2] - self.positions(scene.state[None])).T) - discs[:, 2]
        assert isinstance(scene.ground, Ground)
        clearance = scene.ground.clearance_at(self.positions(scene.state[None]))
        reach = scene.world.radius + self.reach
        return np.asarray((clearance < reach) | (gaps < reach).any(), dtype=float)
