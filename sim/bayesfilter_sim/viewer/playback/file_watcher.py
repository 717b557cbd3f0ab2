"""Noticing that a scenario's files have been saved."""

import time
from pathlib import Path

# Seconds between checks of the files.
POLL = 0.2


class FileWatcher:
    def __init__(self) -> None:
        self.stamps: dict[Path, object] = {}
        self._checked_at = 0.0

    def follow(self, files: list[Path]) -> None:
        """Watch these files. Known ones keep their old stamp, so a save during a load is seen."""
        self.stamps = {path: self.stamps.get(path) or _stamp(path) for path in files}

    def changed(self) -> bool:
        """Whether any file has changed since the last check."""
        if time.perf_counter() - self._checked_at < POLL:
            return False
        before = self.stamps
        self._checked_at = time.perf_counter()
        self.stamps = {path: _stamp(path) for path in before}
        return self.stamps != before


def _stamp(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return "missing"
    return status.st_mtime_ns, status.st_size
