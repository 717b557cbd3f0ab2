"""MCAP files of either ROS profile, with or without an index."""

import struct
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

import zstandard
from mcap import records
from mcap.exceptions import McapError
from mcap.reader import SeekingReader
from mcap.stream_reader import StreamReader
from mcap.writer import CompressionType, Writer

from bayesfilter.robot.logs.bag_storage import (
    CUT_OFF,
    Channel,
    Record,
    Storage,
    cut_off,
    scratch_folder,
)

MCAP_MAGIC = b"\x89MCAP0\r\n"
# What reading a record that ends early can raise. The lz4 package raises `RuntimeError`.
SIGNS_OF_A_CUT = McapError, struct.error, ValueError, RuntimeError, zstandard.ZstdError


def open_mcap(path: Path, name: str, stack: ExitStack, warn: Callable[[str], object]) -> Storage:
    """Open a file until `stack` closes. One that was cut off is read up to the cut."""
    file: IO[bytes] = stack.enter_context(path.open("rb"))
    file.seek(-len(MCAP_MAGIC), 2)
    whole = file.read() == MCAP_MAGIC and file.tell() > len(MCAP_MAGIC)
    file.seek(0)
    summary = None
    if whole:
        reader = SeekingReader(file, validate_crcs=True)
        summary = reader.get_summary()
    if not (summary and summary.statistics and summary.channels and summary.chunk_indexes):
        file.seek(0)
        reader = SeekingReader(_indexed_copy(file, whole, stack))
        summary = reader.get_summary()
    assert summary is not None and summary.statistics is not None
    if not whole:
        if not summary.statistics.message_count:
            raise cut_off(name, "mcap recover FILE -o NEW.mcap")
        end = summary.statistics.message_end_time / 1e9
        warn(f"{name}: {CUT_OFF}; it is read up to what was recorded at {end:.6f}")
    channels = {}
    for number, channel in summary.channels.items():
        schema = summary.schemas.get(channel.schema_id)
        kind = schema.name if schema else "unknown"
        size = summary.statistics.channel_message_counts.get(number, 0)
        channels[number] = Channel(channel.topic, kind, channel.message_encoding, size)

    def read(numbers: Collection[int]) -> Iterator[Record]:
        topics = {channels[number].topic for number in numbers}
        for _, channel, message in reader.iter_messages(topics):
            if channel.id in numbers:
                yield message.log_time, channel.id, message.data

    return Storage(name, channels, read)


def _indexed_copy(file: IO[bytes], whole: bool, stack: ExitStack) -> IO[bytes]:
    """Copy an MCAP file that has no index. Unless it is `whole`, copy as much as can be read."""
    copy = stack.enter_context((scratch_folder(stack) / "copy").open("w+b"))
    writer = Writer(copy, compression=CompressionType.NONE)
    writer.start()
    schemas = {0: 0}
    channels: dict[int, int] = {}
    with suppress(*(() if whole else SIGNS_OF_A_CUT)):
        for each in StreamReader(file, validate_crcs=True).records:
            if isinstance(each, records.Schema) and each.id not in schemas:
                schemas[each.id] = writer.register_schema(each.name, "", b"")
            elif isinstance(each, records.Channel) and each.id not in channels:
                schema = schemas[each.schema_id]
                number = writer.register_channel(each.topic, each.message_encoding, schema)
                channels[each.id] = number
            elif isinstance(each, records.Message):
                writer.add_message(channels[each.channel_id], each.log_time, each.data, 0)
    writer.finish()  # type: ignore[no-untyped-call]
    copy.seek(0)
    return copy
