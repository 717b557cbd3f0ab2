"""Standard output and error that survive a narrow encoding, and a reader that goes away."""

import errno
import io
import os
import sys
from typing import Any, TextIO

# The errors of writing to a pipe whose reader has gone. Windows gives EINVAL.
READER_GONE = (errno.EPIPE, errno.EINVAL)


def harden() -> None:
    """Replace both streams, so that a closed pipe, as after `| head`, does not stop the work."""
    sys.stdout = _hardened(sys.stdout, "standard output")
    sys.stderr = _hardened(sys.stderr, None)


def _hardened(stream: TextIO | None, name: str | None) -> TextIO:
    if stream is None:  # closed by the shell
        stream = io.TextIOWrapper(io.FileIO(os.devnull, "w"), "utf-8")
    elif isinstance(stream, io.TextIOWrapper) and not stream.isatty():
        raw = _GuardedOutput(stream.fileno(), name)
        stream = io.TextIOWrapper(io.BufferedWriter(raw), stream.encoding, line_buffering=True)
    if isinstance(stream, io.TextIOWrapper):
        # A pipe on Windows has an encoding that lacks most of the world's letters.
        stream.reconfigure(errors="backslashreplace")
    return stream


class _GuardedOutput(io.FileIO):
    """Discards all output after a failed write. If it has a `name`, it raises that first error."""

    def __init__(self, descriptor: int, name: str | None) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._label = name
        self._failed = False

    def write(self, data: Any, /) -> int:
        if not self._failed:
            try:
                return super().write(data)
            except OSError as error:
                self._failed = True
                if self._label and error.errno not in READER_GONE:
                    raise OSError(error.errno, error.strerror, self._label) from None
        return len(data)
