"""The map that a bag itself holds."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bayesfilter.errors import BadFile
from bayesfilter.robot.logs.bag_files import GRID, Bag, open_bag
from bayesfilter.robot.logs.bag_lasers import scan_topics
from bayesfilter.robot.logs.headers import leaf, transform_of
from bayesfilter.robot.logs.namespaces import Namespaces
from bayesfilter.robot.logs.options import BagOptions
from bayesfilter.robot.maps.occupancy import FREE, OCCUPIED, UNKNOWN, OccupancyMap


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
                latest = _map_of(message)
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
    grids = [topic for topic in bag.topics(GRID) if "costmap" not in topic and "mask" not in topic]
    maps = [topic for topic in grids if leaf(topic) == "map"] or grids
    if len(maps) > 1 and all(leaf(topic) == "map" for topic in maps):
        maps = Namespaces(bag, scan_topics(bag, options)).closest(maps) or maps
    if len(maps) != 1:
        held = f"several maps ({', '.join(maps)})" if maps else "no map"
        raise BadFile(f"{bag.path}: holds {held}; give a map's YAML file to `read_map`")
    return maps[0]


def _map_of(message: Any) -> OccupancyMap:
    info = message.info
    if len(message.data) != info.width * info.height:
        raise ValueError(f"it has {len(message.data):,} cells for {info.width} x {info.height}")
    corner = info.origin.position
    # Some publishers leave the orientation at all zeros, and mean no turn.
    origin = transform_of(corner, info.origin.orientation)
    cells = message.data.reshape(info.height, info.width)
    cells = np.where((cells >= FREE) & (cells <= OCCUPIED), cells, np.int8(UNKNOWN))
    # The resolution is sent as a float32, and 0.05 should stay 0.05.
    resolution = float(str(np.float32(info.resolution)))
    return OccupancyMap(cells, resolution, origin.flat() if origin else (corner.x, corner.y, 0.0))
