"""The frames, stamps and poses in ROS messages, whether they come from a bag or from rclpy."""

import math
from typing import Any

from bayesfilter.robot.logs.limits import MAX_COORDINATE
from bayesfilter.robot.logs.transforms import Transform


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
