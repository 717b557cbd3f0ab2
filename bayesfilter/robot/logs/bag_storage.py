"""One file of a bag, in any format: its channels and their raw messages.

Type definitions and QoS profiles are never parsed, so those of other topics can do no harm.
"""

import errno
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from bayesfilter.errors import BadFile

CUT_OFF = "its recording was cut off, by a killed recorder, a power cut or an unfinished copy"

Record = tuple[int, int, bytes]
"""The time of recording in nanoseconds, a channel's number, and a message."""


class Channel(NamedTuple):
    """Messages of one topic and type. `encoding` is "ros1" or "cdr" for those of ROS."""

    topic: str
    kind: str
    encoding: str
    size: int


class Storage(NamedTuple):
    """An open file. `records` takes channels' numbers, and gives their messages by time."""

    name: str
    channels: dict[int, Channel]
    records: Callable[[Collection[int]], Iterator[Record]]


@contextmanager
def as_bad_file(name: str) -> Iterator[None]:
    """Report a decoder's failure as a fault of the file. The system's own errors pass."""
    try:
        yield
    except Exception as error:  # a damaged file fails in whichever decoder meets the damage
        # A damaged offset makes a seek fail with EINVAL.
        is_from_the_system = getattr(error, "errno", None) not in (None, errno.EINVAL)
        if is_from_the_system or isinstance(error, BadFile | MemoryError):
            raise
        detail = str(error).rstrip(".") or type(error).__name__
        raise BadFile(f"{name}: cannot be read ({detail})") from error


def scratch_folder(stack: ExitStack) -> Path:
    """A new folder that lasts until `stack` closes."""
    return Path(stack.enter_context(TemporaryDirectory()))


def cut_off(name: str, command: str) -> BadFile:
    """The error for a file that ends early, and that `command` repairs."""
    return BadFile(f"{name}: {CUT_OFF}. Repair it with `{command}`")
