"""One interface to ROS 1 and ROS 2 bags of any number of files: topics and decoded messages."""

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import zstandard
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from bayesfilter.robot.logs.bag_formats import ZSTD_MAGIC, open_storage
from bayesfilter.robot.logs.bag_parts import find_parts
from bayesfilter.robot.logs.bag_storage import Channel, Storage, as_bad_file
from bayesfilter.robot.logs.messages import topic_name

SCAN = "sensor_msgs/msg/LaserScan"
ECHOES = "sensor_msgs/msg/MultiEchoLaserScan"
CLOUD = "sensor_msgs/msg/PointCloud2"
LASERS = (SCAN, ECHOES, CLOUD)
ODOMETRY = ("nav_msgs/msg/Odometry",)
IMU = ("sensor_msgs/msg/Imu",)
GRID = ("nav_msgs/msg/OccupancyGrid",)
TF = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")


Received = tuple[str, float, Any]
"""A topic, the time of recording in seconds, and a message."""


class Bag:
    """An open bag. Topic names all begin with a slash, whether or not they were recorded so."""

    def __init__(
        self, paths: Sequence[Path], stack: ExitStack, warn: Callable[[str], object]
    ) -> None:
        self.path = paths[0]
        self.stack = stack
        """Holds its files, and whatever else is to close with them."""
        files, self._listed = find_parts(paths, stack, warn)
        self._storages = [open_storage(path, name, stack, warn) for path, name in files.items()]
        self.counts: Counter[str] = Counter()
        self.types: dict[str, str] = {}
        self.losses: dict[str, str] = {}
        """A warning for each topic that was read to its end, and lacked messages."""
        for storage in self._storages:
            for channel in storage.channels.values():
                if channel.size:
                    self.counts[topic_name(channel.topic)] += channel.size
                    self.types[topic_name(channel.topic)] = _type_of(channel)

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

    def messages(self, topics: Collection[str]) -> Iterator[Received]:
        """The messages that can be decoded, in the order of recording."""
        read: Counter[str] = Counter()
        broken: Counter[str] = Counter()
        streams = [self._decoded(storage, topics, broken) for storage in self._storages]
        for received in heapq.merge(*streams, key=itemgetter(1)):
            read[received[0]] += 1
            yield received
        for topic in topics:
            expected = max(self.counts[topic], self._listed[topic])
            if read[topic] < expected:
                cause = f"; {broken[topic]:,} cannot be decoded" if broken[topic] else ""
                self.losses[topic] = (
                    f"{self.path}: lists {expected:,} messages on {topic}, but only"
                    f" {read[topic]:,} can be read{cause}"
                )

    def _decoded(
        self, storage: Storage, topics: Collection[str], broken: Counter[str]
    ) -> Iterator[Received]:
        chosen = {}
        for number, channel in storage.channels.items():
            topic = topic_name(channel.topic)
            if topic in topics and _type_of(channel) == self.types.get(topic):
                chosen[number] = topic, _decoder(channel)
        if not chosen:
            return
        with as_bad_file(storage.name):
            for nanoseconds, number, data in storage.records(chosen):
                topic, decode = chosen[number]
                try:
                    message = decode(data)
                except Exception:  # a damaged message fails wherever its decoder meets the damage
                    broken[topic] += 1
                else:
                    yield topic, nanoseconds / 1e9, message


@contextmanager
def open_bag(paths: Sequence[Path], warn: Callable[[str], object]) -> Iterator[Bag]:
    """Open the files, folders or zip archives that hold one recording."""
    with ExitStack() as stack:
        bag = Bag(paths, stack, warn)
        try:
            yield bag
        except GeneratorExit:  # The caller has stopped reading.
            bag.losses.clear()
            raise
        finally:
            for warning in bag.losses.values():
                warn(warning)


def _type_of(channel: Channel) -> str:
    """The type as ROS 2 writes it. One in a foreign encoding matches none that is read here."""
    if channel.encoding not in ("ros1", "cdr"):
        return f"{channel.kind} as {channel.encoding}"
    return channel.kind if channel.kind.count("/") > 1 else channel.kind.replace("/", "/msg/")


def _decoder(channel: Channel) -> Callable[[bytes], Any]:
    kind = _type_of(channel)
    if channel.encoding == "ros1":
        return partial(_types(True).deserialize_ros1, typename=kind)

    def decode(data: bytes) -> Any:
        # ROS 2 can compress each message. One that is not compressed begins with a zero byte.
        if data.startswith(ZSTD_MAGIC):
            data = zstandard.ZstdDecompressor().decompressobj().decompress(data)
        return _types(False).deserialize_cdr(data, kind)

    return decode


@cache
def _types(ros1: bool) -> Typestore:
    """Message definitions. Those used here are the same in every ROS release."""
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    for name in set(TF) - set(store.types):
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", name))
    return store
