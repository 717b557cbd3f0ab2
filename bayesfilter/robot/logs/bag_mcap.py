"""MCAP files of either ROS profile, with or without an index."""

import struct
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import IO

import zstandard
from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from mcap.stream_reader import StreamReader, get_chunk_data_stream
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
# A record's opcode and length; a message's channel and time of recording.
RECORD_HEAD = struct.Struct("<BQ")
MESSAGE_HEAD = struct.Struct("<H4xQ8x")
# What reading a record that ends early can raise. The lz4 package raises `RuntimeError`.
SIGNS_OF_A_CUT = McapError, struct.error, ValueError, RuntimeError, zstandard.ZstdError


def open_mcap(path: Path, name: str, stack: ExitStack, warn: Callable[[str], object]) -> Storage:
    """Open a file until `stack` closes. One that was cut off is read up to the cut."""
    file: IO[bytes] = stack.enter_context(path.open("rb"))
    file.seek(-len(MCAP_MAGIC), 2)
    whole = file.read() == MCAP_MAGIC and file.tell() > len(MCAP_MAGIC)
    file.seek(0)
    summary = SeekingReader(file).get_summary() if whole else None
    if not (summary and summary.statistics and summary.channels and summary.chunk_indexes):
        file.seek(0)
        file = _indexed_copy(file, whole, stack)
        summary = SeekingReader(file).get_summary()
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

    return Storage(name, channels, partial(_records, file, summary.chunk_indexes))


def _records(
    file: IO[bytes], chunks: list[records.ChunkIndex], numbers: Collection[int]
) -> Iterator[Record]:
    """Messages by time. The library's own iterator builds an object for those of every channel."""
    waiting: list[Record] = []
    for chunk in sorted(chunks, key=attrgetter("message_start_time")):
        offsets = chunk.message_index_offsets
        if offsets and offsets.keys().isdisjoint(numbers):
            continue
        ready = bisect_left(waiting, chunk.message_start_time, key=itemgetter(0))
        yield from waiting[:ready]
        waiting = sorted([*waiting[ready:], *_in_chunk(file, chunk, numbers)], key=itemgetter(0))
    yield from waiting


def _in_chunk(
    file: IO[bytes], index: records.ChunkIndex, numbers: Collection[int]
) -> Iterator[Record]:
    file.seek(index.chunk_start_offset + RECORD_HEAD.size)
    chunk = records.Chunk.read(ReadDataStream(file))
    stream, size = get_chunk_data_stream(chunk, validate_crc=True)
    data = stream.read(size)
    end = 0
    while end < size:
        opcode, length = RECORD_HEAD.unpack_from(data, end)
        start = end + RECORD_HEAD.size
        end = start + length
        if opcode == Opcode.MESSAGE:
            number, time = MESSAGE_HEAD.unpack_from(data, start)
            if number in numbers:
                yield time, number, data[start + MESSAGE_HEAD.size : end]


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
