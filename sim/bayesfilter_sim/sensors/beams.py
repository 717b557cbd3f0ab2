"""Sensors that measure the distance to walls along beams."""

import math
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, cast

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator
from typing_extensions import Self

from bayesfilter.protocols import Array
from bayesfilter.robot import Laser, OccupancyMap
from bayesfilter.robot.models.laser import Scan
from bayesfilter.robot.poses import Pose, compose
from bayesfilter_sim.config import limits
from bayesfilter_sim.config.section import ANY_CASE, WHOLE, Amount, ConfigError, Mount, radians
from bayesfilter_sim.frames import Marks, Observation
from bayesfilter_sim.scene import BeamDefects, Scene
from bayesfilter_sim.sensors.base import SensorSpec
from bayesfilter_sim.world.optics import NO_MIRRORS, cast_beams
from bayesfilter_sim.world.terrain import World

Beams = Annotated[int, Field(ge=1, le=limits.BEAMS), WHOLE]
Range = Annotated[float, Field(gt=0, le=1000)]
# A full turn may be typed as 6.28 or 6.2832.
FULL_TURN = 0.005
Fov = Annotated[float, Field(gt=0, le=math.tau + FULL_TURN), radians(math.tau + FULL_TURN)]
Visible = Annotated[Literal["walls", "furniture", "people"], ANY_CASE]
# The beam model expects some ranges to be wild, so errors above this many metres are not noise.
OUTLIER_METRES = 1.0
# What a sensor that sees no walls casts its beams through.
NO_WALLS = OccupancyMap([[0]], 1.0)


class LaserSpec(SensorSpec):
    """A planar laser scanner. It sees walls, furniture and people."""

    typical: ClassVar[dict[str, float]] = {"std": 0.02}
    typical_logged: ClassVar[dict[str, float]] = {"std": 0.03}
    least_dimensions: ClassVar[int] = 3
    gaussian: ClassVar[bool] = False

    beams: Beams = 180
    """The number of beams, spread evenly."""
    fov: Fov = math.tau
    """The field of view in radians, centred straight ahead."""
    range_min: Amount = 0.0
    """Nearer readings are discarded."""
    range_max: Range = 20.0
    """Beyond this there is no return."""
    mount: Mount = Field(default=[0.0, 0.0, 0.0])
    """Its pose on the robot: `[ahead, left, turn]`."""
    sees: Annotated[list[Visible], Field(min_length=1)] = Field(
        default=["walls", "furniture", "people"]
    )
    """Any of `"walls"`, which is all that is on the map, `"furniture"` and `"people"`. A low laser
    may see little but furniture, and a high one none. Default: all three."""
    sweep: Annotated[float, Field(ge=0, le=1)] = 0.0
    """Seconds from the first beam to the last. The robot moves meanwhile, which skews the scan.
    Filters are told, as `time_increment`."""
    clock_offset: Annotated[float, Field(ge=-1, le=1)] = 0.0
    """Seconds by which a scan's stamp is later than its first beam. Filters are not told. For a
    driver that stamps the last beam, give the same as `sweep`."""
    no_return: Annotated[Literal["inf", "range_max"], ANY_CASE] = "inf"
    """What a beam reads when it meets nothing."""
    float32: bool = False
    """Ranges have single precision, as in a ROS message."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.range_min >= self.range_max:
            raise ConfigError("range_min", f"must be below range_max, which is {self.range_max:g}")
        return self

    @property
    def span(self) -> tuple[float, float]:
        return -self.clock_offset, self.sweep - self.clock_offset

    def model(self, world: World, noise: Any) -> Laser:
        return self._laser(world.floor, noise)

    def assumed_model(self, world: World, assumed: Any) -> Laser:
        return self._laser(world.assumed_floor, assumed)

    def _laser(self, floor: OccupancyMap | None, noise: Any) -> Laser:
        assert floor is not None
        gaps = self.beams if self.fov > math.tau - FULL_TURN else self.beams - 1
        first, increment = (-self.fov / 2, self.fov / gaps) if self.beams > 1 else (0.0, 0.0)
        return self._kind(
            floor,
            first,
            increment,
            self.range_min,
            self.range_max,
            self.mount,
            time_increment=self.sweep / max(self.beams - 1, 1),
            std=noise.std,
            beams=self.beams,
        )

    @property
    def _kind(self) -> Callable[..., Laser]:
        return Laser

    def measure(self, model: Laser, scene: Scene, rng: np.random.Generator) -> tuple[Array, Array]:
        defects = scene.defects.get(scene.measuring) or BeamDefects()
        angles = model.angle_min + model.angle_increment * np.arange(self.beams)
        directions = np.column_stack([np.cos(angles), np.sin(angles)])
        if defects.mirrored:
            directions = directions * (1, -1)
        x, y, facing = model.mount
        ideal = self._ranges(scene, self._poses(scene, (x, y, facing + defects.turn)), directions)
        for first, width, distance in defects.blocked:
            inside = (angles - first) % math.tau <= width
            ideal[inside] = ideal[inside].clip(max=distance)
        return ideal + rng.normal(0.0, model.std, len(ideal)), ideal

    def _poses(self, scene: Scene, mount: Pose) -> Array:
        """Where the sensor is at each beam (beams, 3), or (1, 3) if they are all taken now."""
        if not any(self.span):
            return np.array([compose(scene.pose, mount)])
        seconds, *components = scene.trajectory.T
        times = np.linspace(*self.span, self.beams)
        robot = np.transpose([np.interp(times, seconds, each) for each in components])
        return np.array([compose(pose, mount) for pose in robot.tolist()])

    def _ranges(self, scene: Scene, poses: Array, directions: Array) -> Array:
        floor, mirrors = self._surfaces(scene) if "walls" in self.sees else (NO_WALLS, NO_MIRRORS)
        assert floor is not None
        groups = {"furniture": scene.furniture, "people": scene.people}
        discs = scene.discs(*[group for kind, group in groups.items() if kind in self.sees])
        return cast_beams(floor, poses, directions, self.range_max, discs.copy(), mirrors)

    def _surfaces(self, scene: Scene) -> tuple[OccupancyMap | None, Array]:
        """The walls that stop its beams, and the mirrors that turn them."""
        layout = scene.layout
        return (layout.opaque, layout.mirrors) if layout else (scene.world.floor, NO_MIRRORS)

    def encoded(self, values: Array) -> Array:
        if self.no_return == "range_max":
            values = values.clip(max=self.range_max)
        return cast(Array, values.astype(np.float32)) if self.float32 else values

    def is_empty(self, values: Array) -> bool:
        """A scan of invalid ranges still tells the localizer that its laser is blind."""
        return not len(values)

    def residuals(self, observation: Observation) -> dict[str, Array]:
        errors = observation.errors
        return {"std": errors[abs(errors) < OUTLIER_METRES]}

    def marks(self, model: Laser, values: Array, pose: Pose) -> Marks:
        return Marks(np.array(compose(pose, model.mount)[:2]), model(values).endpoints(pose))

    def describe(self, model: Laser, values: Array) -> str:
        return f"{len(model(values).points)} of {len(values)} beams hit something"


class Sonars(Laser):
    """Sonars as a laser whose beams turn, within their cones, to where each echo came from."""

    def __init__(self, *given: Any, cone: float, **named: Any) -> None:
        super().__init__(*given, **named)
        self.cone = cone

    def __call__(self, ranges: ArrayLike) -> Scan:
        scan = super().__call__(ranges)
        count = len(scan.ranges)
        if count < 2 or not self.cone:
            return scan
        # Along a flat wall, the log of the range changes with the bearing by the tangent of the
        # angle from the wall's normal. The echo comes from as near that normal as the cone allows.
        logs = np.log(np.where(scan.ranges > 0, scan.ranges, np.nan).clip(max=self.range_max))
        if abs(count * self.angle_increment - math.tau) <= FULL_TURN:
            slopes = np.gradient(np.pad(logs, 1, "wrap"), self.angle_increment)[1:-1]
        else:
            slopes = np.gradient(logs, self.angle_increment)
        turns = np.arctan(np.nan_to_num(slopes)).clip(-self.cone / 2, self.cone / 2)
        bearings = self.mount[2] + self.angle_min + self.angle_increment * np.arange(count) - turns
        scan.directions = np.column_stack([np.cos(bearings), np.sin(bearings)])
        return scan


class SonarSpec(LaserSpec):
    """A ring of sonars, each of which reads the nearest thing in its cone. Filters place each
    echo within its cone, from the slant of the surface that the neighbouring sonars show."""

    typical: ClassVar[dict[str, float]] = {"std": 0.05}

    beams: Beams = 16
    """The number of sonars, spread evenly."""
    range_max: Range = 5.0
    """Beyond this there is no echo."""
    cone: Annotated[float, Field(ge=0, le=math.pi), radians(math.pi)] = 0.2
    """The full width of each cone, in radians."""

    @property
    def _kind(self) -> Callable[..., Laser]:
        return partial(Sonars, cone=self.cone)

    def _ranges(self, scene: Scene, poses: Array, directions: Array) -> Array:
        along_axis = super()._ranges
        turns = np.outer(np.linspace(-self.cone / 2, self.cone / 2, 5), (0, 0, 1))
        return np.asarray(
            np.min([along_axis(scene, poses + turn, directions) for turn in turns], 0)
        )

    def _surfaces(self, scene: Scene) -> tuple[OccupancyMap | None, Array]:
        return scene.layout.solid if scene.layout else scene.world.floor, NO_MIRRORS
