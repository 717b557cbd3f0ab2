"""Writing files so that a failed run never damages what was there."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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
        yield path
        return
    target = path.resolve()
    scratch = target.with_name(f".{secrets.token_hex(4)}.partial{path.suffix}")
    try:
        _reserve(scratch, target, path)
        yield scratch
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except OSError as error:
        if error.filename == str(scratch) or (error.filename is None and error.errno in NO_ROOM):
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):
            scratch.unlink()


def _reserve(scratch: Path, target: Path, path: Path) -> None:
    try:
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        # An empty file needs no room, so only writing to it shows a disk that is already full.
        scratch.write_bytes(b"0")
        scratch.write_bytes(b"")
    except OSError as error:
        cause = "its folder does not exist" if error.errno == errno.ENOENT else error.strerror
        raise OSError(error.errno, f"cannot be written ({cause})", str(path)) from None
