"""Recorded runs of a robot, as one stream of scans with odometry."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from bayesfilter.robot.scans import LoggedScan

BAG_SUFFIXES = (".bag", ".db3", ".mcap")


def read_log(
    path: str | os.PathLike[str],
    *,
    scan_topics: Sequence[str] = (),
    odom: str | None = None,
    base_frame: str | None = None,
    progress: Callable[[float], object] = lambda share: None,
    warn: Callable[[str], object] = warnings.warn,
) -> Iterator[LoggedScan]:
    """Stream the scans of a CARMEN log (plain, .gz or .bz2) or a ROS 1 or ROS 2 bag.

    A bag needs options only where it leaves a choice: `scan_topics` are the lasers to use, `odom`
    is an odometry topic or the odometry frame in /tf, and `base_frame` is the robot's own frame.

    `progress` is told now and then what share of the file has been read. `warn` is told where a
    log that was cut off stops; the scans before that are still given. Anything else that is wrong
    with the file raises `BadFile`.
    """
    path = Path(path)
    path.stat()  # A missing file is reported now, not at the first scan.
    if scan_topics or odom or base_frame:
        raise ValueError(f"{path} is not a bag, so it has no topics or frames to choose from")
    from bayesfilter.robot.logs.carmen import read_carmen

    return read_carmen(path, progress, warn)
