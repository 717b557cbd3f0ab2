"""A sensor of the distance to the nearest wall, which does not say in which direction that is."""

import math
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bayesfilter.protocols import Array
from bayesfilter.robot import OccupancyMap
from bayesfilter.robot.poses import Pose
from bayesfilter_sim.config.section import Positive
from bayesfilter_sim.frames import Marks
from bayesfilter_sim.scene import Scene
from bayesfilter_sim.sensors.base import SensorSpec
from bayesfilter_sim.world.terrain import World


class Proximity(NamedTuple):
    """z = the distance to the nearest wall, or `range_max` if that is less, + N(0, std²)."""

    floor: OccupancyMap
    range_max: float
    std: float

    def __call__(self, values: Array) -> "ProximityReading":
        return ProximityReading(self, float(values[0]))

    def distances(self, states: Array) -> Array:
        """The reading without noise at each of states (N, n)."""
        pixels = np.rint(self.floor.to_cell(states[:, 0], states[:, 1])).astype(np.intp)
        table = _wall_distances(self.floor)
        nearest = table.take(np.ravel_multi_index(tuple(pixels), table.shape, mode="clip"))
        return np.asarray(nearest.clip(max=self.range_max))


class ProximityReading(NamedTuple):
    sensor: Proximity
    distance: float

    def log_likelihood(self, states: Array, /) -> Array:
        std = self.sensor.std
        distances = self.sensor.distances(states)
        deviations = (self.distance - distances) / std
        logs = -0.5 * deviations**2 - math.log(std * math.sqrt(math.tau))
        return np.where(distances > 0, logs, -np.inf)  # Nothing is read from inside a wall.


@lru_cache(maxsize=4)
def _wall_distances(floor: OccupancyMap) -> Array:
    """Metres from the centre of each pixel to the face of the nearest wall; 0 in a wall."""
    from scipy.ndimage import distance_transform_edt

    if not floor.walls.any():
        return np.full(floor.walls.shape, np.inf)
    pixels = np.asarray(distance_transform_edt(~floor.walls))
    return np.asarray((pixels - 0.5).clip(0) * floor.resolution)


class ProximitySpec(SensorSpec):
    """The distance to the nearest wall, furniture or person in any direction, as from one sonar
    that sounds all round. It needs no heading."""

    typical: ClassVar[dict[str, float]] = {"std": 0.2}
    least_dimensions: ClassVar[int] = 2
    gaussian: ClassVar[bool] = False

    range_max: Positive = 3.0
    """What it reads, apart from noise, when nothing is nearer."""

    def model(self, world: World, noise: Any) -> Proximity:
        assert world.floor is not None
        return Proximity(world.floor, self.range_max, noise.std)

    def assumed_model(self, world: World, assumed: Any) -> Proximity:
        assert world.assumed_floor is not None
        return Proximity(world.assumed_floor, self.range_max, assumed.std)

    def measure(
        self, model: Proximity, scene: Scene, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        actual = model._replace(floor=scene.layout.solid) if scene.layout else model
        discs = scene.discs(scene.furniture, scene.people)
        gaps = np.hypot(*(discs[:, :2] - scene.pose[:2]).T) - discs[:, 2]
        ideal = actual.distances(scene.state[None]).clip(max=gaps.clip(0).min(initial=np.inf))
        return ideal + rng.normal(0.0, model.std, 1), ideal

    def marks(self, model: Any, values: Array, pose: Pose) -> Marks:
        return Marks(np.array(pose[:2]), circles=np.array([[*pose[:2], max(values[0], 0.0)]]))

    def describe(self, model: Any, values: Array) -> str:
        return f"wall at {max(values[0], 0.0):.1f} m"
