"""Sensors that measure to known points."""

import math
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

import bayesfilter as bf
from bayesfilter._kernels.robot.rays import cast_fans
from bayesfilter.protocols import Array
from bayesfilter.robot import OccupancyMap
from bayesfilter.robot.maps.distance_field import field_of
from bayesfilter.robot.models.laser import NO_DISCS
from bayesfilter.robot.poses import Pose, compose
from bayesfilter_sim.config import limits
from bayesfilter_sim.config.section import Point, Positive
from bayesfilter_sim.frames import Marks, Observation
from bayesfilter_sim.scene import Scene
from bayesfilter_sim.sensors.beams import FULL_TURN, Fov
from bayesfilter_sim.sensors.fixes import MountedSpec
from bayesfilter_sim.sensors.noise import SightingAssumed, SightingNoise
from bayesfilter_sim.world.terrain import World

# A landmark may hang on a wall, so the last metres of the line of sight are not checked.
ON_WALL = 0.15
AHEAD = np.array([[1.0, 0.0]])


class BeaconsSpec(MountedSpec):
    """The distance to radio beacons, which are heard through walls."""

    least_dimensions: ClassVar[int] = 2

    points: Annotated[list[Point], Field(min_length=1, max_length=limits.POINTS)]
    """Where they are: a list of `[x, y]`."""
    range_max: Positive = 20.0
    """Those further away give no reading."""

    def model(self, world: World, noise: Any) -> Any:
        return bf.RangeOnly(self.points, noise.std, mount=self.mount)

    def measure(self, model: Any, scene: Scene, rng: np.random.Generator) -> tuple[Array, Array]:
        values, ideal = super().measure(model, scene, rng)
        return np.where(self._seen(ideal, scene), values, np.nan), ideal

    def _seen(self, ideal: Array, scene: Scene) -> Any:
        return ideal <= self.range_max

    def marks(self, model: Any, values: Array, pose: Pose) -> Marks:
        circles = np.column_stack([self.points, values])[np.isfinite(values)]
        return Marks(self.positions(np.array([pose]))[0], circles=circles)

    def describe(self, model: Any, values: Array) -> str:
        return f"{np.isfinite(values).sum()} of {len(values)} beacons in range"


class LandmarksSpec(BeaconsSpec):
    """The range and bearing of landmarks that can be told apart. Walls hide them."""

    typical: ClassVar[dict[str, float]] = {"std": 0.1, "bearing_std": 0.03}
    least_dimensions: ClassVar[int] = 3

    noise: SightingNoise
    """What the world does to its readings."""
    assumed: SightingAssumed
    """What filters believe about them."""
    fov: Fov = math.tau
    """The field of view in radians, centred straight ahead."""

    def model(self, world: World, noise: Any) -> Any:
        return bf.RangeBearing(self.points, noise.std, noise.bearing_std, mount=self.mount)

    def _seen(self, ideal: Array, scene: Scene) -> Any:
        floor = scene.layout.opaque if scene.layout else scene.world.floor
        assert floor is not None
        seen = (ideal[::2] <= self.range_max) & (abs(ideal[1::2]) <= self.fov / 2 + FULL_TURN)
        origin = self.positions(scene.state[None])[0]
        for index in np.flatnonzero(seen):
            seen[index] = _in_sight(floor, origin, np.array(self.points[index]))
        return seen.repeat(2)

    def residuals(self, observation: Observation) -> dict[str, Array]:
        errors = observation.errors
        return {"std": errors[::2], "bearing_std": errors[1::2]}

    def marks(self, model: Any, values: Array, pose: Pose) -> Marks:
        x, y, facing = compose(pose, (self.mount[0], self.mount[1], self.mount[2]))
        ranges, bearings = values.reshape(-1, 2)[np.isfinite(values[::2])].T
        ends = [x + ranges * np.cos(facing + bearings), y + ranges * np.sin(facing + bearings)]
        return Marks(np.array([x, y]), np.column_stack(ends))

    def describe(self, model: Any, values: Array) -> str:
        return f"{np.isfinite(values[::2]).sum()} of {len(self.points)} landmarks in sight"


def _in_sight(floor: OccupancyMap, origin: Array, point: Array) -> bool:
    dx, dy = (point - origin).tolist()
    eye = np.array([(origin[0], origin[1], math.atan2(dy, dx))])
    reach = math.hypot(dx, dy) - ON_WALL
    return bool(cast_fans(field_of(floor), eye, AHEAD, reach, NO_DISCS)[0] == math.inf)
