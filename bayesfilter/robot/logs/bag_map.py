"""The map that a bag itself holds."""

from collections.abc import Callable, Sequence
from pathlib import Path

from bayesfilter.errors import BadFile
from bayesfilter.robot.logs.bag_files import GRID, Bag, open_bag
from bayesfilter.robot.logs.bag_lasers import scan_topics
from bayesfilter.robot.logs.messages import leaf, map_of
from bayesfilter.robot.logs.namespaces import Namespaces
from bayesfilter.robot.logs.options import BagOptions
from bayesfilter.robot.maps.occupancy import OccupancyMap


def last_map(
    paths: Sequence[Path], options: BagOptions, warn: Callable[[str], object]
) -> OccupancyMap:
    """The last valid map, which from SLAM is the most complete."""
    with open_bag(paths, warn) as bag:
        topic = _map_topic(bag, options)
        floor = None
        changed = False
        cause = "cannot be decoded"
        for _, _, message in bag.messages([topic]):
            try:
                latest = map_of(message)
            except ValueError as error:
                cause = f"is malformed: {error}"
                continue
            changed = changed or not (floor is None or floor.matches(latest))
            floor = latest
        if floor is None:
            raise BadFile(f"{bag.path}: the map on {topic} {cause}")
        if changed:
            warn(f"{bag.path}: the map on {topic} changes during the recording; the last is used")
        return floor


def _map_topic(bag: Bag, options: BagOptions) -> str:
    # Costmaps and Nav2's filter masks have the type of a map, but do not show where walls are.
    grids = [topic for topic in bag.topics(GRID) if "costmap" not in topic]
    grids = [topic for topic in grids if "mask" not in leaf(topic)]
    maps = [topic for topic in grids if leaf(topic) == "map"] or grids
    if len(maps) > 1 and all(leaf(topic) == "map" for topic in maps):
        maps = Namespaces(bag, scan_topics(bag, options)).closest(maps) or maps
    if len(maps) != 1:
        held = f"several maps ({', '.join(maps)})" if maps else "no map"
        raise BadFile(f"{bag.path}: holds {held}; give a map's YAML file to `read_map`")
    return maps[0]
