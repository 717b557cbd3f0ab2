"""Timed commands: what a person does in the window, written down."""

from fnmatch import fnmatchcase
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, Field

from bayesfilter_sim.config import tables
from bayesfilter_sim.config.section import ConfigError, Key, Place, within
from bayesfilter_sim.config.validation import validated
from bayesfilter_sim.faults.base import Action
from bayesfilter_sim.scene import Scene
from bayesfilter_sim.world.settings import SettingsView
from bayesfilter_sim.world.terrain import World

Speed = Annotated[float, Field(ge=-100, le=100)]
SETTABLE = (
    "odometry.noise.*",
    "odometry.assumed.*",
    "sensors.*.noise.*",
    "sensors.*.assumed.*",
    "sensors.*.enabled",
    "filters.*.assumed.*.*",
    "robot.speed",
)


class Drive(Action):
    """Drive by hand, until the next `drive`, `goal` or `resume`. Walls stop the robot."""

    speed: Speed = 0.0
    """Metres per second ahead; along x for a robot with no heading."""
    left: Speed = 0.0
    """Metres per second to the left, for an omni drive; along y for a point."""
    turn: Speed = 0.0
    """Radians per second to the left."""

    def check(self, settings: SettingsView, world: World) -> None:
        super().check(settings, world)
        if self.turn and not world.angles:
            raise ConfigError("turn", "needs a robot with a heading")
        if self.left and (world.dimensions == 1 or settings.robot.drive == "differential"):
            raise ConfigError("left", 'needs a floor, and drive = "omni" or "point"')

    def apply(self, scene: Scene) -> None:
        scene.driver.manual = (self.speed, self.left, self.turn)
        scene.driver.goal = None
        scene.driver.replan()


class Resume(Action):
    """Go back to following the route."""

    def apply(self, scene: Scene) -> None:
        scene.driver.manual = scene.driver.goal = None
        scene.driver.replan()


class Goal(Resume):
    """Drive to a place, or as near as possible, and then carry on with the route."""

    to: Place
    """`[x, y]`, or `[x]` in a corridor."""

    def check(self, settings: SettingsView, world: World) -> None:
        super().check(settings, world)
        if len(self.to) != len(world.axes):
            raise ConfigError("to", f"must have {len(world.axes)} entries, but is {self.to}")

    def apply(self, scene: Scene) -> None:
        super().apply(scene)
        scene.driver.goal = self.to[0], (*self.to, 0.0)[1]


class Set(Action):
    """Change one key from now on. Changing `noise` leaves `assumed` as it was."""

    simulated: ClassVar[bool] = False

    key: str
    """A dotted key under `noise` or `assumed`, a sensor's `enabled`, or `robot.speed`."""
    value: float | bool
    """Its new value."""

    def check(self, settings: SettingsView, world: World) -> None:
        key = tables.split(self.key)
        if not any(_matches(key, pattern) for pattern in SETTABLE):
            raise ConfigError("key", f"must be one of {', '.join(SETTABLE)}, but is {self.key!r}")
        try:
            tables.lookup(settings, key[:2])
            changed = _changed(settings, key, self.value)
            if key[0] in ("sensors", "filters"):
                with within(*key[:2]):
                    tables.lookup(changed, key[:2]).check(changed, world)
        except ConfigError as problem:
            raise ValueError(f"cannot set {problem}") from None

    def apply(self, scene: Scene) -> None:
        scene.settings = _changed(scene.settings, tables.split(self.key), self.value)


class Relocalize(Action):
    """Ask each `grid` and `particles` filter to search for the robot again."""

    simulated: ClassVar[bool] = False

    def check(self, settings: SettingsView, world: World) -> None:
        if not world.angles:
            raise ConfigError("type", "relocalize needs a robot with a heading")

    def apply(self, scene: Scene) -> None:
        scene.search_step = scene.step


def _matches(key: Key, pattern: str) -> bool:
    parts = pattern.split(".")
    return len(key) == len(parts) and all(map(fnmatchcase, map(str, key), parts))


def _changed(node: Any, key: Key, value: Any) -> Any:
    """A copy of nested sections with one value replaced, and that value checked."""
    name = str(key[0])
    rest = key[1:]
    if rest:
        with within(name):
            value = _changed(dict(node).get(name, {}), rest, value)
    if not isinstance(node, BaseModel):
        return {**node, name: value}
    if rest:
        return node.model_copy(update={name: value})
    kept = {field: getattr(node, field) for field in node.model_fields_set}
    return validated(type(node), {**kept, name: value})
