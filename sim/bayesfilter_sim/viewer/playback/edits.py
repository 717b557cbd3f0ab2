"""Noticing that a scenario's files have been saved."""

import time
from pathlib import Path

# Seconds between looks.
POLL = 0.2


class Edits:
    def __init__(self) -> None:
        self.stamps: dict[Path, object] = {}
        self._looked = 0.0

    def follow(self, files: list[Path]) -> None:
        """A file that is followed already keeps its stamp, so a save during a load is not lost."""
        self.stamps = {path: self.stamps.get(path) or _stamp(path) for path in files}

    def happened(self) -> bool:
        """Whether any file has changed since the last time that this said so."""
        if time.perf_counter() - self._looked < POLL:
            return False
        before, self._looked = self.stamps, time.perf_counter()
        self.stamps = {path: _stamp(path) for path in before}
        return self.stamps != before


def _stamp(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return "missing"
    return status.st_mtime_ns, status.st_size
