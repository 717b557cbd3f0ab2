"""The top level of a scenario file."""

import math
import re
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator, WithJsonSchema, model_validator
from typing_extensions import Self

from bayesfilter_sim.config import limits
from bayesfilter_sim.config.section import WHOLE, ConfigError, Section, within
from bayesfilter_sim.config.validation import validated
from bayesfilter_sim.faults import ACTIONS, FAULTS
from bayesfilter_sim.faults.base import Action, Fault
from bayesfilter_sim.filters import FILTERS
from bayesfilter_sim.filters.base import FilterSpec
from bayesfilter_sim.sensors import SENSORS
from bayesfilter_sim.sensors.base import SensorSpec
from bayesfilter_sim.sensors.odometry import ODOMETRY, OdometrySpec
from bayesfilter_sim.world.spec import RobotSpec, WorldSpec
from bayesfilter_sim.world.terrain import World

MAX_SEED = 2**63 - 1

AnySensor = Annotated[
    SensorSpec, PlainValidator(SENSORS.validate), WithJsonSchema(SENSORS.reference)
]
AnyFilter = Annotated[
    FilterSpec, PlainValidator(FILTERS.validate), WithJsonSchema(FILTERS.reference)
]
AnyFault = Annotated[Fault, PlainValidator(FAULTS.validate), WithJsonSchema(FAULTS.reference)]
AnyAction = Annotated[Action, PlainValidator(ACTIONS.validate), WithJsonSchema(ACTIONS.reference)]


class Settings(Section):
    """A scenario. Units are metres, seconds and radians; paths are relative to the file."""

    version: Annotated[Literal[1], WHOLE] = 1
    """The version of this format."""
    extends: str | None = None
    """A scenario to start from: a path, or a bundled name. Tables merge key by key; any other
    value, a list of faults included, replaces the one it inherits. So does a `world` of another
    kind."""
    without: list[str] = Field(default=[])
    """Dotted keys of the extended scenario to leave out, such as `"sensors.lidar"`."""
    description: str = ""
    """What the scenario shows, for `list`, the window and reports."""
    seed: Annotated[int, Field(ge=0, le=MAX_SEED), WHOLE] = 0
    """Fixes everything random. The same file and seed give the same run."""
    duration: Annotated[float, Field(gt=0, le=1e9)] | None = None
    """Seconds to run. Default: 60, or the whole of a log."""
    rate: Annotated[float, Field(ge=1e-3, le=limits.RATE)] = 10.0
    """Steps per second. In each step the robot moves, and then its sensors read. A log takes
    one step for each scan instead."""
    world: WorldSpec
    """Where the robot is."""
    robot: RobotSpec = Field(default_factory=RobotSpec)
    """How it moves."""
    odometry: OdometrySpec
    """How well it measures its own motion."""
    sensors: dict[str, AnySensor] = Field(max_length=limits.SENSORS)
    """Sensors by name. Default: a `door` sensor in a corridor, a `position` fix on a point
    robot, and otherwise a `laser` called lidar."""
    faults: list[AnyFault] = Field(default=[], max_length=limits.FAULTS)
    """What goes wrong, and when or where."""
    actions: list[AnyAction] = Field(default=[], max_length=limits.ACTIONS)
    """Timed commands, as the window records them."""
    filters: dict[str, AnyFilter] = Field(min_length=1, max_length=limits.FILTERS)
    """Filters by name, all run on the same readings. Default: one `grid` called grid."""

    @model_validator(mode="before")
    @classmethod
    def _with_defaults(cls, table: Any) -> Any:
        world = table.get("world")
        robot = table.get("robot")
        sensors = {"lidar": {"type": "laser"}}
        if isinstance(world, dict) and "corridor" in world:
            sensors = {"door": {"type": "door"}}
        elif isinstance(robot, dict) and str(robot.get("drive")).strip().lower() == "point":
            sensors = {"position": {"type": "position"}}
        return {ODOMETRY: {}, "sensors": sensors, "filters": {"grid": {"type": "grid"}}, **table}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for group, names in (("sensors", self.sensors), ("filters", self.filters)):
            for name in names:
                if not re.fullmatch(r"[^.\[\]\x00-\x1f]{1,80}", name):
                    cause = "a name has 1 to 80 characters, with no dot or square bracket"
                    raise ConfigError((group, name), cause)
        if ODOMETRY in self.sensors:
            raise ConfigError(("sensors", ODOMETRY), "has a table of its own: write [odometry]")
        return self

    def check(self, world: World) -> None:
        """Refuse a robot, a sensor or a filter that does not fit this world or the other tables."""
        with within("robot"):
            self.robot.check(world)
        with within(ODOMETRY):
            self.odometry.check(world)
        for name, sensor in self.sensors.items():
            with within("sensors", name):
                sensor.check(self, world)
        for name, spec in self.filters.items():
            with within("filters", name):
                spec.check(self, world)
                with within("expect"):
                    spec.expect.check(name, self, world)

    def steps_in(self, seconds: float) -> int:
        """The number of steps that it takes for `seconds` to pass."""
        return math.ceil(seconds * self.rate - 1e-6)

    def assumed_by(self, spec: FilterSpec, source: str) -> Any:
        """The noise that a filter assumes of a sensor, or of ``"odometry"``."""
        shared = (self.odometry if source == ODOMETRY else self.sensors[source]).assumed
        if source not in spec.assumed:
            return shared
        return validated(type(shared), {**dict(shared), **spec.assumed[source]})
