"""Writing files so that a failed run never damages what was there."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import combinations
from pathlib import Path

NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a scratch path with the same suffix, which becomes `path` if the block succeeds.

    Enter it before the long work starts: it raises at once if `path` cannot be written.
    """
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, "is a folder; name a file", str(path))
    if path.exists() and not path.is_file():  # a pipe or a device, which holds nothing to lose
        with blaming(path):
            yield path
        return
    target = Path(os.path.realpath(path))  # `resolve` raises RuntimeError for a loop of links
    scratch = target.with_name(f".{secrets.token_hex(4)}.partial{path.suffix}")
    try:
        _reserve(scratch, target, path)
        with blaming(path):
            yield scratch
            _flush(scratch)
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except OSError as error:
        if error.filename == str(scratch):
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):
            scratch.unlink()


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Put `path` into an out-of-space error from the block, since a failed write names no file."""
    try:
        yield
    except OSError as error:
        if error.filename is None and error.errno in NO_ROOM:
            error.filename = str(path)
        raise


def check_distinct(outputs: Mapping[str, Path], inputs: Iterable[Path]) -> None:
    """Refuse outputs, given by their options, that would replace an input or each other."""
    for source in inputs:
        for option, path in outputs.items():
            if _same_file(path, source):
                raise ValueError(f"{option} {path} is one of the inputs; name another file")
    for (option, path), (other_option, other) in combinations(outputs.items(), 2):
        if _same_file(path, other):
            raise ValueError(f"{option} and {other_option} are the same file, {path}")


def _same_file(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.is_file() and one.samefile(other)  # a device, such as /dev/null, can be shared
    return os.path.realpath(one) == os.path.realpath(other)


def _flush(scratch: Path) -> None:
    """Force the data to disk, or a power cut or a late out-of-space error could empty the file."""
    with scratch.open("rb+") as file:
        try:
            os.fsync(file.fileno())
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some network folders cannot.
                raise


def _reserve(scratch: Path, target: Path, path: Path) -> None:
    """Create the scratch file, and raise now if `path` will not be writable."""
    try:
        if target.exists():  # It may be read-only or, on Windows, held open by a spreadsheet.
            os.close(os.open(target, os.O_WRONLY))
        # An empty file needs no room, so only writing to it shows a disk that is already full.
        scratch.write_bytes(b"0")
        scratch.write_bytes(b"")
    except OSError as error:
        cause = "its folder does not exist" if error.errno == errno.ENOENT else error.strerror
        raise OSError(error.errno, f"cannot be written ({cause})", str(path)) from None
