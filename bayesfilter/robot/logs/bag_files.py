"""ROS 1 and ROS 2 bags as one kind of thing: topics, and their decoded messages."""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from bayesfilter.errors import BadFile
from bayesfilter.robot.logs.limits import MAX_COORDINATE
from bayesfilter.robot.transforms import Transform

SCAN = ("sensor_msgs/msg/LaserScan",)
ODOMETRY = ("nav_msgs/msg/Odometry",)
TF = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")


class Bag:
    """An open bag. Topic names all begin with a slash, whether or not they were recorded so."""

    def __init__(self, path: Path, reader: rosbag1.Reader | rosbag2.Reader) -> None:
        self.path = path
        self._reader = reader
        self._connections = [each for each in reader.connections if each.msgcount]
        self.counts: Counter[str] = Counter()
        self.types: dict[str, str] = {}
        for connection in self._connections:
            self.counts[topic_name(connection.topic)] += connection.msgcount
            self.types[topic_name(connection.topic)] = connection.msgtype

    def topics(self, types: Collection[str]) -> list[str]:
        """The topics that have messages of one of these types."""
        return sorted(topic for topic, kind in self.types.items() if kind in types)

    def contents(self) -> str:
        """What the bag holds, for a message."""
        topics = [
            f"{topic} ({self.counts[topic]:,} {kind.replace('/msg/', '/')})"
            for topic, kind in sorted(self.types.items())
        ]
        return ", ".join(topics) or "no messages"

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, Any]]:
        """(topic, message) in the order of recording."""
        chosen = [
            each
            for each in self._connections
            if topic_name(each.topic) in topics
            and each.msgtype == self.types[topic_name(each.topic)]
        ]
        if not chosen:  # rosbags would take that to mean every topic
            return
        ros1 = isinstance(self._reader, rosbag1.Reader)
        decode = _types(True).deserialize_ros1 if ros1 else _types(False).deserialize_cdr
        with _reading(self.path):
            for connection, _, data in self._reader.messages(chosen):
                yield topic_name(connection.topic), decode(data, connection.msgtype)


@contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    """Open a .bag, .db3 or .mcap file, or a ROS 2 bag's folder."""
    if path.is_dir() and not (path / "metadata.yaml").exists():
        # A recorder that was killed leaves no metadata.
        files = sorted(file.name for file in path.iterdir() if file.suffix in (".db3", ".mcap"))
        if len(files) != 1:
            files += sorted(file.name for file in path.glob("*.bag"))
            files += sorted(file.parent.name for file in path.glob("*/metadata.yaml"))
            choice = f"; name one of the bags in it: {', '.join(files)}" if files else ""
            raise BadFile(f"{path}: the folder has no metadata.yaml, so is no ROS 2 bag{choice}")
        path /= files[0]
    with _reading(path):
        ros1 = path.is_file() and path.suffix.lower() == ".bag"
        reader = rosbag1.Reader(path) if ros1 else rosbag2.Reader(path)
        reader.open()
    try:
        yield Bag(path, reader)
    finally:
        reader.close()


def topic_name(name: str) -> str:
    """A topic's name with one leading slash."""
    return "/" + name.lstrip("/")


def frame_name(name: str) -> str:
    """A frame's name with no leading slash."""
    return name.lstrip("/")


def stamp_of(message: Any) -> float:
    """The header's stamp in seconds, rounded to the microsecond before a float can blur it."""
    stamp = message.header.stamp
    return float((stamp.sec * 1_000_000 + (stamp.nanosec + 500) // 1000) / 1_000_000)


def transform_of(position: Any, turn: Any) -> Transform | None:
    """A message's position and quaternion, or None where they are invalid, which tf ignores too."""
    length = math.hypot(turn.x, turn.y, turn.z, turn.w)
    if not (0.5 < length < 2 and math.hypot(position.x, position.y, position.z) < MAX_COORDINATE):
        return None
    quaternion = turn.x / length, turn.y / length, turn.z / length, turn.w / length
    return Transform(position.x, position.y, position.z, *quaternion)


@cache
def _types(ros1: bool) -> Typestore:
    """The three messages that we read are the same in every release, so a bag need not say."""
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    for name in set(TF) - set(store.types):
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", name))
    return store


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a damaged bag fails in whichever decoder meets the damage
        raise BadFile(
            f"{path}: the bag cannot be read ({str(error).rstrip('.') or type(error).__name__})."
            " If its recording was cut off, repair it with"
            " `rosbag reindex`, `ros2 bag reindex` or `mcap recover`"
        ) from error
