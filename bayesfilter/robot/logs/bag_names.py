"""How recorders name the files of a bag."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

METADATA = "metadata.yaml"
# ROS 1 dates each part, and calls it NAME.bag.active until it has been closed. Names that begin
# with "._" are macOS's notes on the file of that name.
PART = re.compile(
    r"(?!\._)(?P<stem>.*?)(_?\d{4}(-\d\d){5})?(_(?P<number>\d+))?"
    r"\.(?P<format>bag|db3|mcap)(\.active|\.zstd)?",
    re.IGNORECASE,
)

LogPaths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def is_bag_file(name: str) -> bool:
    """Whether a file of this name belongs to a bag."""
    return name == METADATA or PART.fullmatch(name.removesuffix("-wal")) is not None


def bag_at(path: Path) -> Path | None:
    """The bag's file, folder or archive that `path` stands for, or None for a CARMEN log."""
    if path.name == METADATA:
        return path.parent
    named = PART.fullmatch(path.name) or path.suffix.lower() == ".zip"
    return path if named or path.is_dir() else None


def log_paths(given: LogPaths) -> list[Path]:
    """One log, or the parts of one bag. All of them exist."""
    paths = [Path(given)] if isinstance(given, str | os.PathLike) else list(map(Path, given))
    if not paths:
        raise ValueError("path must name a log, but is empty")
    for path in paths:
        path.stat()
        if len(paths) > 1 and not bag_at(path):
            raise ValueError(f"{path} is not a bag; only the parts of a bag can be given together")
    return [bag_at(path) or path for path in paths]
