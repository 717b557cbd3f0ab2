"""Opening one file of a bag, whatever its name says: ROS 1's format, SQLite or MCAP."""

import shutil
import sqlite3
import struct
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import zstandard
from rosbags import rosbag1

from bayesfilter.errors import BadFile
from bayesfilter.robot.logs.bag_mcap import MCAP_MAGIC, open_mcap
from bayesfilter.robot.logs.bag_storage import (
    Channel,
    Record,
    Storage,
    as_bad_file,
    cut_off,
    scratch_folder,
)

ROS1_MAGIC = b"#ROSBAG"
SQLITE_MAGIC = b"SQLite format 3\0"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
# The headers of all three formats are within this many bytes.
HEAD_BYTES = 4096


def open_storage(path: Path, name: str, stack: ExitStack, warn: Callable[[str], object]) -> Storage:
    """Open a file until `stack` closes. Messages call it `name`."""
    with as_bad_file(name):
        if _head(path).startswith(ZSTD_MAGIC):
            packed = path
            path = scratch_folder(stack) / "unpacked"
            with packed.open("rb") as source, path.open("wb") as target:
                zstandard.ZstdDecompressor().copy_stream(source, target)
            if not path.stat().st_size:
                raise BadFile(f"{name}: its compressed data is cut off")
        head = _head(path)
        if head.startswith(ROS1_MAGIC):
            return _ros1(path, name, stack)
        if head.startswith(SQLITE_MAGIC):
            return _sqlite(path, name, stack)
        if head.startswith(MCAP_MAGIC):
            return open_mcap(path, name, stack, warn)
    if not head:
        raise BadFile(f"{name}: the file is empty")
    raise BadFile(f"{name}: is no ROS 1, SQLite or MCAP bag; it begins with {head[:24]!r}")


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)


def _ros1(path: Path, name: str, stack: ExitStack) -> Storage:
    _, field, after = _head(path).partition(b"index_pos=")
    if field and not 0 < int.from_bytes(after[:8], "little") <= path.stat().st_size:
        raise cut_off(name, "rosbag reindex FILE")
    reader = stack.enter_context(rosbag1.Reader(path))

    def read(numbers: Collection[int]) -> Iterator[Record]:
        chosen = [each for each in reader.connections if each.id in numbers]
        return ((time, each.id, data) for each, time, data in reader.messages(chosen))

    channels = {
        each.id: Channel(each.topic, each.msgtype, "ros1", each.msgcount)
        for each in reader.connections
    }
    return Storage(name, channels, read)


def _sqlite(path: Path, name: str, stack: ExitStack) -> Storage:
    log = Path(f"{path}-wal")
    if log.exists() and log.stat().st_size:
        # The last messages are in the write-ahead log. Opening merges it, so a copy is opened.
        copy = scratch_folder(stack) / "copy"
        shutil.copyfile(path, copy)
        shutil.copyfile(log, f"{copy}-wal")
        address = copy.as_uri()
    else:
        page_size, pages = struct.unpack_from(">H10xI", _head(path), 16)
        if page_size * pages > path.stat().st_size:
            unguarded = '".dbconfig defensive off" "PRAGMA writable_schema=ON"'
            raise cut_off(name, f'sqlite3 FILE {unguarded} ".clone NEW.db3"')
        address = f"{path.absolute().as_uri()}?immutable=1"
    # A stream of scans may be handed from one thread to another.
    database = sqlite3.connect(address, uri=True, check_same_thread=False)
    stack.enter_context(closing(database))

    def read(numbers: Collection[int]) -> Iterator[Record]:
        return database.execute(
            "SELECT timestamp, topic_id, data FROM messages"
            f" WHERE topic_id IN ({','.join('?' * len(numbers))}) ORDER BY timestamp",
            tuple(numbers),
        )

    sizes = dict(database.execute("SELECT topic_id, count(*) FROM messages GROUP BY topic_id"))
    topics = database.execute("SELECT id, name, type, serialization_format FROM topics")
    channels = {
        number: Channel(topic, kind, encoding, sizes.get(number, 0))
        for number, topic, kind, encoding in topics
    }
    return Storage(name, channels, read)
