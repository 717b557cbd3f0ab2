"""CARMEN logs: lines of text become messages, and messages become scans."""

import bz2
import gzip
import io
import re
import zlib
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections import Counter, deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import cast

import numpy as np

from bayesfilter.errors import BadFile
from bayesfilter.robot.logs.carmen_messages import SICK_RANGE, Message, Parser
from bayesfilter.robot.logs.scans import LaserGeometry, LoggedScan

MAX_LINE = 1_000_000
# Bytes unpacked at a time. In the usual 8 kB, parsing pushes bzip2's tables out of the CPU's cache,
# and a log takes over 1.5 times as long to read.
BZIP2_CHUNK = 1 << 20
# The error about a log with no scans lists at most this many other kinds of message.
LISTED_NAMES = 12
# A scan that is logged in both forms is recognized if they are within this many messages.
DUPLICATE_WINDOW = 8
# Scans are read ahead in blocks of this many ranges, to find the "no return" value early.
BLOCK_RANGES = 250_000
# A log's longest range means "no return" if it is at least this many metres.
SURE_MAX_RANGE = 50.0
# So does one of at least `LEAST_MAX_RANGE` that a scan holds `MAX_RANGE_REPEATS` times.
LEAST_MAX_RANGE = 3.5
MAX_RANGE_REPEATS = 4
# Files that are given by mistake, by their first bytes.
MISTAKES = {
    b"#ROSBAG": "a ROS 1 bag, which must be unpacked and have a name that ends in .bag",
    b"SQLite format": "a ROS 2 bag, which must be unpacked and have a name that ends in .db3",
    b"\x89MCAP": "a ROS 2 bag, which must be unpacked and have a name that ends in .mcap",
    b"\xfd7zXZ": "compressed with xz; unpack it first",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it, or name a bag NAME.db3.zstd",
    b"PK\x03\x04": "a zip archive; unpack it, or name a bag's NAME.zip",
    **dict.fromkeys((BOM_UTF16_LE, BOM_UTF16_BE), "UTF-16 text; save it as UTF-8"),
}

_NAME = re.compile(r"[A-Z][A-Z0-9_-]{2,30}")
# How a whole message ends: a host name, which is no number, and a timestamp.
_ENDING = re.compile(r"\S\s+(?![-\d]*\.?\d*\s)\S+\s+[-\d.]+\s*$")


def read_carmen(
    path: Path,
    progress: Callable[[float], object],
    warn: Callable[[str], object],
    ignores_odometry: bool,
) -> Iterator[LoggedScan]:
    """The FLASER and ROBOTLASER1 scans, in the file's order."""
    max_range = _MaxRange()
    warned = False
    done = 0.0
    for block, fraction_read in _blocks(path, warn):
        inferred = max_range.after([message for message in block if message.is_flaser])
        fraction_per_scan = (fraction_read - done) / len(block)
        for stamp, odometry, ranges, angle_min, step, stated, mount, _ in block:
            if ignores_odometry:
                odometry = None
            elif odometry is None and not warned:
                warn(f"{path}: its scans have no poses, so the robot is followed by scans alone")
                warned = True
            limit = stated or inferred
            geometry = LaserGeometry(angle_min, step, 0.0, limit, mount)
            done = min(done + fraction_per_scan, 1.0)
            progress(done)
            yield LoggedScan(stamp, odometry, np.where(ranges >= limit, np.inf, ranges), geometry)


def _blocks(path: Path, warn: Callable[[str], object]) -> Iterator[tuple[list[Message], float]]:
    """The log's scans in blocks, each with the fraction of the file that has been read."""
    file_size = path.stat().st_size  # It is 0 for a pipe.
    block: list[Message] = []
    size = 0
    with path.open("rb") as raw, _text_of(raw) as text:
        for message in _without_duplicates(_messages(path, _lines(path, text), warn)):
            block.append(message)
            size += len(message.ranges) + 50  # A message's own memory is about that of 50 ranges.
            if size >= BLOCK_RANGES:
                yield block, raw.tell() / file_size if file_size else 0.0
                block = []
                size = 0
    if block:
        yield block, 1.0


class _Cut(Exception):
    """The log stops early, at the place that the message gives."""


def _text_of(raw: io.BufferedReader) -> io.TextIOWrapper:
    """The text of a file that is plain, or compressed with gzip or bzip2."""
    start = raw.peek(3)
    if start.startswith(b"\x1f\x8b"):
        return io.TextIOWrapper(gzip.GzipFile(fileobj=raw), "utf-8-sig", "replace")
    if start.startswith(b"BZh"):
        text = io.TextIOWrapper(bz2.BZ2File(raw), "utf-8-sig", "replace")
        text._CHUNK_SIZE = BZIP2_CHUNK  # type: ignore[attr-defined]
        return text
    return io.TextIOWrapper(raw, "utf-8-sig", "replace")


def _lines(path: Path, text: io.TextIOWrapper) -> Iterator[tuple[int, str]]:
    """Each line, after its number."""
    number = 0
    try:
        start = cast(io.BufferedReader, text.buffer).peek(16)
        for mark, kind in MISTAKES.items():
            if start.startswith(mark):
                raise BadFile(f"{path}: is {kind}")
        while line := text.readline(MAX_LINE + 1):
            number += 1
            if len(line) > MAX_LINE:
                raise BadFile(f"{path}, line {number}: over {MAX_LINE:,} characters long")
            yield number, line
    except EOFError:
        raise _Cut(f"the compressed data is cut off after line {number}") from None
    except (OSError, zlib.error) as error:
        raise BadFile(f"{path}: cannot be read after line {number} ({error})") from None


def _messages(
    path: Path, lines: Iterator[tuple[int, str]], warn: Callable[[str], object]
) -> Iterator[Message]:
    """The scans among a log's lines. A bad line is refused, unless the log was cut off in it."""
    parser = Parser()
    parsers = {"FLASER": parser.flaser, "ROBOTLASER1": parser.robotlaser}
    others: Counter[str] = Counter()
    last: Message | None = None
    try:
        for number, line in lines:
            words = line.partition("#")[0].split(None, 1)
            name = words[0].upper() if words else ""
            if name in parsers:
                try:
                    last = parsers[name](words[-1])
                except ValueError as error:
                    if _ENDING.search(line[-200:]) or any(rest.strip() for _, rest in lines):
                        raise BadFile(f"{path}, line {number}: {name} {error}") from None
                    raise _Cut(f"the log is cut off in line {number}") from None
                yield last
                continue
            if name == "PARAM":
                try:
                    parser.param(words[-1])
                except ValueError as error:
                    raise BadFile(f"{path}, line {number}: {error}") from None
            if name and last is None:  # Counted for the error about a log with no scans.
                listed = name in others or (
                    len(others) < LISTED_NAMES and _NAME.fullmatch(words[0])
                )
                others[name if listed else "other"] += 1
        skipped_last_line = last is not None and name not in ("", "PARAM", *parsers)
        if skipped_last_line and not line.endswith("\n") and not _ENDING.search(line[-200:]):
            raise _Cut(f"the log is cut off in line {number}")
    except _Cut as cut:
        if last is None:
            raise BadFile(f"{path}: {cut}, before its first whole scan") from None
        warn(f"{path}: {cut}; the last whole scan is stamped {last.stamp:.6f}")
    if last is None:
        held = ", ".join(f"{count:,} {name}" for name, count in others.most_common())
        raise BadFile(
            f"{path}: holds no scans (FLASER or ROBOTLASER1 lines of UTF-8 text);"
            + (f" its lines are: {held}" if held else " it has no messages at all")
        )


def _without_duplicates(messages: Iterator[Message]) -> Iterator[Message]:
    """Where one scan is logged in both forms, keep the ROBOTLASER1, which states its geometry."""
    waiting: deque[Message] = deque()
    for message in messages:
        for index, other in enumerate(waiting):
            if not other.was_logged_twice and _same_scan(message, other):
                kept = other if message.is_flaser else message
                waiting[index] = kept._replace(was_logged_twice=True)
                break
        else:
            waiting.append(message)
        if len(waiting) > DUPLICATE_WINDOW:
            yield waiting.popleft()
    yield from waiting


def _same_scan(one: Message, other: Message) -> bool:
    """Whether these are a FLASER and a ROBOTLASER1 of one scan."""
    if one.is_flaser == other.is_flaser:
        return False
    return one.stamp == other.stamp or (
        one.odometry == other.odometry and np.array_equal(one.ranges, other.ranges)
    )


class _MaxRange:
    """Finds the range that stands for no return, which FLASER does not state."""

    def __init__(self) -> None:
        self._longest = 0.0
        self._sure = False

    def after(self, block: list[Message]) -> float:
        """The shortest range that means no return, given the log up to the end of `block`."""
        if block and self._longest < SICK_RANGE:
            ranges = np.concatenate([message.ranges for message in block])
            longest = float(ranges.max(initial=0.0, where=np.isfinite(ranges)))
            if longest > self._longest:
                self._longest = longest
                self._sure = longest >= SURE_MAX_RANGE
            if not self._sure and self._longest >= LEAST_MAX_RANGE:
                self._sure = any(
                    MAX_RANGE_REPEATS <= np.sum(each.ranges == self._longest) < len(each.ranges)
                    for each in block
                )
        return min(self._longest, SICK_RANGE) if self._sure else SICK_RANGE
