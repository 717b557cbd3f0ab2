"""The frames, stamps, poses and maps in ROS messages, whether from a bag or from rclpy."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from bayesfilter.protocols import Array
from bayesfilter.robot.logs.limits import MAX_COORDINATE, check_angles
from bayesfilter.robot.logs.scans import LaserGeometry
from bayesfilter.robot.logs.transforms import Link, Transform
from bayesfilter.robot.maps.occupancy import FREE, OCCUPIED, UNKNOWN, OccupancyMap
from bayesfilter.robot.models.laser import MAX_BEAMS


def topic_name(name: str) -> str:
    """A topic's name with one leading slash."""
    return "/" + name.lstrip("/")


def leaf(name: str) -> str:
    """A topic's or frame's name without its namespace."""
    return name.rpartition("/")[2]


def frame_name(name: str) -> str:
    """A frame's name with no leading slash."""
    return name.lstrip("/")


def stamp_of(message: Any) -> float:
    """The header's stamp in seconds, rounded to the microsecond while it is still an integer."""
    stamp = message.header.stamp
    return float((stamp.sec * 1_000_000 + (stamp.nanosec + 500) // 1000) / 1_000_000)


def transform_of(position: Any, rotation: Any) -> Transform | None:
    """A message's position and quaternion, or None if they are invalid. tf skips those too."""
    norm = math.hypot(rotation.x, rotation.y, rotation.z, rotation.w)
    if not (0.5 < norm < 2 and math.hypot(position.x, position.y, position.z) < MAX_COORDINATE):
        return None
    quaternion = rotation.x / norm, rotation.y / norm, rotation.z / norm, rotation.w / norm
    return Transform(position.x, position.y, position.z, *quaternion)


def links_of(message: Any) -> Iterator[tuple[Link, Any, Transform]]:
    """(link, TransformStamped, transform) for each valid transform in a tf2_msgs/TFMessage."""
    for each in message.transforms:
        parent = frame_name(each.header.frame_id)
        child = frame_name(each.child_frame_id)
        transform = transform_of(each.transform.translation, each.transform.rotation)
        if transform and parent and child and parent != child:
            yield (parent, child), each, transform


def map_of(message: Any) -> OccupancyMap:
    """The map in a nav_msgs/OccupancyGrid. A malformed one raises ValueError."""
    info = message.info
    if len(message.data) != info.width * info.height:
        raise ValueError(f"it has {len(message.data):,} cells for {info.width} x {info.height}")
    corner = info.origin.position
    # Some publishers leave the orientation at all zeros, and mean no turn.
    origin = transform_of(corner, info.origin.orientation)
    cells = np.asarray(message.data).reshape(info.height, info.width)
    cells = np.where((cells >= FREE) & (cells <= OCCUPIED), cells, np.int8(UNKNOWN))
    # The resolution is sent as a float32, and 0.05 should stay 0.05.
    resolution = float(str(np.float32(info.resolution)))
    return OccupancyMap(cells, resolution, origin.flat() if origin else (corner.x, corner.y, 0.0))


def geometry_of(message: Any, mount: Transform, longest: float) -> LaserGeometry:
    """The geometry of a sensor_msgs/LaserScan. Fields that make no sense raise ValueError.

    A scan that would last over `longest` seconds is taken as instantaneous.
    """
    start, step = message.angle_min, message.angle_increment
    low, high = message.range_min, message.range_max
    beams = len(message.ranges)
    if beams > MAX_BEAMS:
        raise ValueError(f"has {beams:,} beams; the limit is {MAX_BEAMS:,}")
    if beams:
        check_angles(start, step, beams)
        if not 0 <= low < high:
            raise ValueError(f"has range_min {low:g} and range_max {high:g}")
    # Rounded, so that jitter makes few different geometries.
    tick = float(f"{message.time_increment:.3g}") if duration_of(message) <= longest else 0.0
    return LaserGeometry(start, step, low, high, mount.flat(), mount.upright() < 0, tick)


def duration_of(message: Any) -> float:
    """Seconds that a sensor_msgs/LaserScan says it took."""
    return float(abs(message.time_increment) * max(len(message.ranges) - 1, 1))


def ranges_of(message: Any) -> Array:
    """The ranges of a sensor_msgs/LaserScan."""
    with np.errstate(invalid="ignore"):  # some drivers send signalling NaNs
        return np.array(message.ranges, dtype=np.float64)
