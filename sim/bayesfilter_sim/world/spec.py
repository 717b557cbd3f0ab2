"""The `[world]` and `[robot]` tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, model_validator
from typing_extensions import Self

from bayesfilter.robot import OccupancyMap, read_bag_map, read_map
from bayesfilter.robot.maps.files import is_image, read_plan
from bayesfilter.robot.maps.occupancy import UNKNOWN
from bayesfilter_sim.config import limits
from bayesfilter_sim.config.files import Files
from bayesfilter_sim.config.section import ANY_CASE, ConfigError, Place, Section, within
from bayesfilter_sim.config.zone import Zone
from bayesfilter_sim.world.terrain import World, bounds_of, shared_world
from bayesfilter_sim.world.tiles import read_corridor, read_floor

Waypoints = Annotated[list[Place], Field(min_length=1, max_length=limits.WAYPOINTS)]


class RobotSpec(Section):
    """The robot, a disc. It follows its route exactly; only its sensors are noisy."""

    route: Annotated[Literal["wander", "still"], ANY_CASE] | Waypoints = "wander"
    """`"wander"` drives between random places (up and down a corridor, or round a ring).
    A list of `[x, y]` is visited in order, on paths planned around walls, and then the robot
    stops. In a corridor a place is `[x]`."""
    loop: bool = False
    """Start the list of waypoints again at its end."""
    start: Place | None = None
    """`[x, y, heading]`; a heading that is left out is 0. Default: a random place in the main
    drivable area."""
    speed: Annotated[float, Field(ge=0, le=100)] = 0.5
    """Metres per second. The robot slows down in bends."""
    turn_rate: Annotated[float, Field(ge=1e-3, le=100)] = 1.5
    """The fastest turn, in radians per second."""
    radius: Annotated[float, Field(ge=0, le=1.5)] = 0.2
    """Metres that it keeps from walls and unknown cells."""
    drive: Annotated[Literal["differential", "omni", "point"], ANY_CASE] = "differential"
    """The state is (x, y, heading), with sideways odometry noise too for `"omni"`. A `"point"`
    has no heading: its state is (x, y), and its odometry is in the world's axes."""

    def check(self, world: World) -> None:
        if self.start is not None:
            with within("start"):
                world.pose(self.start)
        places = self.route if isinstance(self.route, list) else []
        for index, place in enumerate(places):
            with within("route", index):
                x, y, _ = world.pose(place, heading=False)
                start = world.pose(self.start or places[0])[:2]
                if world.ground.component(start) != world.ground.component((x, y)):
                    raise ValueError(f"no way to {place} is wide enough for the robot")


class WorldSpec(Section):
    """Give one of `map`, `floor` and `corridor`, or a `log` that holds its own map."""

    map: str | None = None
    """The YAML file of a ROS map, whose unknown cells block the robot but not beams. Or an image
    such as `"plan.png"`, with `resolution`: dark pixels are walls, light or transparent ones are
    floor, and (0, 0) is its bottom left corner. `"bundled:maps/office.yaml"` is the map of the
    bundled scenarios."""
    resolution: Annotated[float, Field(ge=1e-3, le=10)] | None = None
    """Metres for each pixel, where `map` or `assumed_map` is an image."""
    floor: str | None = None
    """A floor drawn in text, seen from above, with (0, 0) at its bottom left corner. `#` is a
    wall, `.` or a space is plain floor, `D` is floor beside a door, and any other letter or digit
    is a colour. Spaces outside the walls are not floor."""
    corridor: str | None = None
    """One line of tiles drawn like `floor`, without walls. The state is x alone."""
    tile: Annotated[float, Field(ge=0.01, le=1000)] = 1.0
    """Metres for each character of `floor` or `corridor`."""
    ring: bool = False
    """Join the ends of the corridor."""
    log: str | None = None
    """A CARMEN log or a ROS bag recorded on `map`, replayed in place of the simulated robot. With
    no `map`, the bag's own is used."""
    reference: str | None = None
    """A TUM file of true poses for `log`. Errors are measured at the scans that have one within
    0.01 s."""
    scan_topic: str | list[str] | None = None
    """The laser's topic, for a bag with several, or a list of topics to use together."""
    odom: str | None = None
    """The odometry topic or `"parent:child"` transform, for a bag that leaves a choice. As
    in `localize`, it can also be an IMU's topic, `"none"` or `"scans"`."""
    assumed_map: str | None = None
    """The YAML file of the map that filters are given in place of the true one, such as an old
    map or another building's. The robot must have a heading."""
    assumed_floor: str | None = None
    """The same, drawn like `floor`."""
    mapped: Zone | None = None
    """Filters are given only this rectangle of their map, written like a fault's `region`."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        given = [key for key in ("map", "floor", "corridor") if getattr(self, key) is not None]
        if len(given) > 1 or not (given or self.log):
            found = " and ".join(given) or "none"
            raise ValueError(f"needs exactly one of map, floor and corridor, but has {found}")
        needs = {"ring": "corridor", "log": "map" if given else "log"}
        needs |= dict.fromkeys(("reference", "scan_topic", "odom"), "log")
        for key, needed in needs.items():
            if getattr(self, key) and getattr(self, needed) is None:
                raise ConfigError(key, f"applies only together with world.{needed}")
        if self.assumed_map is not None and self.assumed_floor is not None:
            raise ConfigError("assumed_floor", "cannot be given together with world.assumed_map")
        if (self.map or self.log) and not self.assumed_floor and "tile" in self.model_fields_set:
            raise ConfigError("tile", "applies only to a drawing; a map has its own resolution")
        if self.resolution and not any(map(is_image, (self.map or "", self.assumed_map or ""))):
            raise ConfigError("resolution", 'applies only to an image, such as map = "plan.png"')
        return self

    @property
    def scan_topics(self) -> tuple[str, ...]:
        """`scan_topic` as `read_log` takes it."""
        topics = self.scan_topic or ()
        return (topics,) if isinstance(topics, str) else tuple(topics)

    def build(self, robot: RobotSpec, files: Files) -> World:
        """Read or draw the world."""
        dimensions = 2 if robot.drive == "point" else 3
        for key in ("assumed_map", "assumed_floor", "mapped"):
            if getattr(self, key) is not None and (self.corridor is not None or dimensions < 3):
                raise ConfigError(key, "needs a robot with a heading")
        if self.corridor is not None:
            with within("corridor"):
                corridor = read_corridor(self.corridor, self.tile)
            return shared_world(1, None, corridor, robot.radius, self.ring)
        with within("floor"):
            tiles = None if self.floor is None else read_floor(self.floor, self.tile)
            drawn = tiles.floor if tiles else None
        floor = drawn or self._map(files)
        assumed = self._assumed(floor, files)
        return shared_world(dimensions, floor, tiles, robot.radius, False, assumed)

    def _map(self, files: Files) -> OccupancyMap:
        if self.map is not None:
            with within("map"):
                return self.read(self.map, files)
        with within("log"), naming_keys():
            return files.read(str(self.log), read_bag_map, scan_topics=self.scan_topics)

    def read(self, path: str, files: Files) -> OccupancyMap:
        """The map in a YAML file or an image."""
        if not is_image(path):
            return files.read(path, read_map)
        if self.resolution is None:
            raise ValueError(
                "is an image, so world.resolution must give its metres for each pixel, such as 0.05"
            )
        return files.read(path, read_plan, resolution=self.resolution)

    def _assumed(self, floor: OccupancyMap, files: Files) -> OccupancyMap:
        """The map that filters are given."""
        if self.assumed_map is not None:
            with within("assumed_map"):
                floor = self.read(self.assumed_map, files)
        if self.assumed_floor is not None:
            with within("assumed_floor"):
                floor = read_floor(self.assumed_floor, self.tile).floor
        if self.mapped is not None:
            with within("mapped"):
                floor = _cropped(floor, self.mapped)
        return floor


@contextmanager
def naming_keys() -> Iterator[None]:
    """Reword the log readers' errors, which name their arguments, to name keys of `[world]`."""
    try:
        yield
    except ValueError as error:
        text = str(error)
        for name, key in (("scan_topics", "scan_topic"), ("read_map", "map"), ("odom", "odom")):
            text = text.replace(f"`{name}`", f"world.{key}")
        raise ValueError(text) from error


def _cropped(floor: OccupancyMap, zone: Zone) -> OccupancyMap:
    zone.check(bounds_of(floor))
    inside = zone.cells(floor)
    if not (inside & floor.free).any():
        raise ValueError("holds no free floor")
    rows = np.flatnonzero(inside.any(axis=1))
    columns = np.flatnonzero(inside.any(axis=0))
    # The rectangle of a turned map has corners outside the zone.
    cells = np.where(inside, floor.occupancy, UNKNOWN)[np.ix_(rows, columns)]
    x, y = floor.to_world(rows[0] - 0.5, columns[0] - 0.5)
    return OccupancyMap(cells, floor.resolution, (float(x), float(y), floor.origin[2]))
