"""Sensors that measure the distance to walls along beams."""

import math
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from bayesfilter.protocols import Array
from bayesfilter.robot import Laser, LaserGeometry
from bayesfilter.robot.poses import STILL, Pose, compose, relative
from bayesfilter_sim.frames import Marks, Observation
from bayesfilter_sim.scenario import limits
from bayesfilter_sim.scenario.section import WHOLE, Amount, Mount, Refusal, radians
from bayesfilter_sim.sensors.base import SensorSpec
from bayesfilter_sim.world.scene import Scene
from bayesfilter_sim.world.terrain import World

if TYPE_CHECKING:
    from bayesfilter_sim.scenario.settings import Settings

Beams = Annotated[int, Field(ge=1, le=limits.BEAMS), WHOLE]
Range = Annotated[float, Field(gt=0, le=1000)]
# A full turn may be typed as 6.28 or 6.2832.
FULL_TURN = 0.005
Fov = Annotated[float, Field(gt=0, le=math.tau + FULL_TURN), radians(math.tau + FULL_TURN)]
# The beam model expects some ranges to be wild, so errors above this many metres are not noise.
WILD = 1.0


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

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.range_min >= self.range_max:
            raise Refusal("range_min", f"must be below range_max, which is {self.range_max:g}")
        return self

    def check(self, settings: "Settings", world: World) -> None:
        super().check(settings, world)
        if world.log:
            for key in sorted(self.model_fields_set - set(SensorSpec.model_fields)):
                raise Refusal(key, "does not apply: the log says how its laser is built")

    def model(self, world: World, noise: Any) -> Laser:
        assert world.floor is not None
        gaps = self.beams if self.fov > math.tau - FULL_TURN else self.beams - 1
        first, increment = (-self.fov / 2, self.fov / gaps) if self.beams > 1 else (0.0, 0.0)
        reach = self.range_min, self.range_max
        return Laser(
            world.floor, first, increment, *reach, self.mount, std=noise.std, beams=self.beams
        )

    def logged_model(self, world: World, noise: Any, geometry: LaserGeometry) -> Laser:
        assert world.floor is not None
        return Laser(world.floor, *geometry, std=noise.std)

    def measure(self, model: Laser, scene: Scene, rng: np.random.Generator) -> tuple[Array, Array]:
        if log := scene.world.log:
            ideal = log.scans[scene.step - 1].ranges
            hits = (ideal > model.range_min) & (ideal < model.range_max)
            return ideal + hits * rng.normal(0.0, model.std, len(ideal)), ideal
        ideal = self._ranges(model, scene.pose, scene.discs(scene.furniture, scene.people))
        return ideal + rng.normal(0.0, model.std, len(ideal)), ideal

    def _ranges(self, model: Laser, pose: Pose, discs: Array) -> Array:
        return model.ranges(pose, discs)

    def residuals(self, observation: Observation) -> dict[str, Array]:
        errors = observation.errors
        return {"std": errors[abs(errors) < WILD]}

    def marks(self, model: Laser, values: Array, pose: Pose) -> Marks:
        return Marks(np.array(compose(pose, model.mount)[:2]), model(values).endpoints(pose))

    def describe(self, model: Laser, values: Array) -> str:
        return f"{len(model(values).points)} of {len(values)} beams hit something"


class SonarSpec(LaserSpec):
    """A ring of sonars, each of which reads the nearest thing in its cone. Filters take each for
    a thin beam."""

    typical: ClassVar[dict[str, float]] = {"std": 0.05}

    beams: Beams = 16
    """The number of sonars, spread evenly."""
    range_max: Range = 5.0
    """Beyond this there is no echo."""
    cone: Annotated[float, Field(ge=0, le=math.pi), radians(math.pi)] = 0.2
    """The full width of each cone, in radians."""

    def logged_model(self, world: World, noise: Any, geometry: LaserGeometry) -> Any:
        return SensorSpec.logged_model(self, world, noise, geometry)

    def _ranges(self, model: Laser, pose: Pose, discs: Array) -> Array:
        x, y, facing = compose(pose, model.mount)
        back = relative(model.mount, STILL)
        turns = np.linspace(-self.cone / 2, self.cone / 2, 5).tolist()
        fans = [model.ranges(compose((x, y, facing + turn), back), discs) for turn in turns]
        return np.asarray(np.min(fans, axis=0))
