"""One interface to ROS 1 and ROS 2 bags: their topics and decoded messages."""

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

SCAN = ("sensor_msgs/msg/LaserScan",)
ODOMETRY = ("nav_msgs/msg/Odometry",)
IMU = ("sensor_msgs/msg/Imu",)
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
        """The bag's topics with their counts and types, for an error message."""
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
    if path.is_dir() and not _has_metadata(path):
        path = _only_file(path)
    _refuse_unmerged(path)
    with _reading(path):
        reader = rosbag1.Reader(path) if _is_ros1(path) else rosbag2.Reader(_UriPath(path))
        reader.open()
    try:
        yield Bag(path, reader)
    finally:
        reader.close()


class _UriPath(type(Path())):  # type: ignore[misc]  # Python 3.11 cannot subclass Path itself
    """rosbags formats a path into an SQLite URI, where "run #2" would end at the "#"."""

    def __format__(self, spec: str) -> str:
        return str(self).replace("%", "%25").replace("#", "%23").replace("?", "%3F")


def _refuse_unmerged(path: Path) -> None:
    """Refuse a bag with messages left in SQLite's write-ahead log, which rosbags would skip."""
    for log in path.glob("*.db3-wal") if path.is_dir() else [Path(f"{path}-wal")]:
        if log.exists() and log.stat().st_size:
            raise BadFile(
                f"{log.with_suffix('.db3')}: its recording was cut off or is still going on, so its"
                f" last messages are in {log.name}. Once it has stopped, merge them with"
                ' `sqlite3 FILE "PRAGMA wal_checkpoint(TRUNCATE)"`'
            )


def _is_ros1(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in (".bag", ".active")


def _has_metadata(folder: Path) -> bool:
    """A killed recorder leaves no metadata.yaml, and a power cut can leave an empty one."""
    metadata = folder / "metadata.yaml"
    return metadata.exists() and metadata.stat().st_size > 0


def _only_file(folder: Path) -> Path:
    parts = sorted(file.name for file in folder.iterdir() if file.suffix in (".db3", ".mcap"))
    if len(parts) == 1:
        return folder / parts[0]
    names = parts + sorted(file.name for file in folder.glob("*.bag"))
    names += sorted(file.parent.name for file in folder.glob("*/metadata.yaml"))
    choice = f"; name one of the bags in it: {', '.join(names)}" if names else ""
    if parts:
        choice += ". If they are parts of one recording, run `ros2 bag reindex` on the folder"
    raise BadFile(f"{folder}: the folder has no metadata.yaml, so is no ROS 2 bag{choice}")


def topic_name(name: str) -> str:
    """A topic's name with one leading slash."""
    return "/" + name.lstrip("/")


@cache
def _types(ros1: bool) -> Typestore:
    """Message definitions. Those used here are the same in every ROS release."""
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    for name in set(TF) - set(store.types):
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", name))
    return store


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (MemoryError, PermissionError):
        raise
    except Exception as error:  # a damaged bag fails in whichever decoder meets the damage
        detail = str(error).rstrip(".") or type(error).__name__
        raise BadFile(
            f"{path}: the bag cannot be read. Most often its recording was cut off before the index"
            f" was written, by a killed recorder or a power cut. {_remedy(path)}. ({detail})"
        ) from error


def _remedy(path: Path) -> str:
    if _is_ros1(path):
        return "Repair it with `rosbag reindex FILE`"
    then = ", then `ros2 bag reindex` on a folder of the repaired files" * path.is_dir()
    if path.suffix.lower() == ".mcap" or any(path.glob("*.mcap")):
        return f"Repair it with `mcap recover FILE -o NEW.mcap`{then}"
    unguarded = '".dbconfig defensive off" "PRAGMA writable_schema=ON"'
    return f'Repair it with `sqlite3 FILE {unguarded} ".clone NEW.db3"`{then}'
