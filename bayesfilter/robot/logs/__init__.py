"""Recorded runs of a robot, as one stream of scans with odometry."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from numpy.typing import ArrayLike

from bayesfilter._checks import arguments
from bayesfilter.robot.logs.carmen import read_carmen
from bayesfilter.robot.logs.options import NO_WHEELS, SCANS_ALONE, BagOptions
from bayesfilter.robot.logs.scans import LoggedScan

BAG_SUFFIXES = (".bag", ".db3", ".mcap")


def read_log(
    path: str | os.PathLike[str],
    *,
    scan_topics: Sequence[str] = (),
    odom: str | None = None,
    base_frame: str | None = None,
    mount: ArrayLike | None = None,
    upside_down: bool = False,
    progress: Callable[[float], object] = lambda share: None,
    warn: Callable[[str], object] = warnings.warn,
) -> Iterator[LoggedScan]:
    """Stream the scans of a CARMEN log (plain, .gz or .bz2) or a ROS 1 or ROS 2 bag.

    A bag needs options only where it leaves a choice. `scan_topics` are the lasers to use. `odom`
    is an odometry topic, or a link of /tf as ``"parent:child"``. It can also be an IMU's topic;
    ``"none"``, for any gyro and no wheels; or ``"scans"``, for neither. `base_frame` is the frame
    whose pose is wanted. `mount` (x, y, heading) and `upside_down` place the laser, not /tf.

    `progress` is called at each scan with the fraction of the log that is done. `warn` is called
    if the log has no odometry, or is cut off; the scans before the cut are still yielded.
    Anything else that is wrong with the file raises `BadFile`. Messages that suggest an option
    write it in backticks, as `odom` or `odom="scans"`.
    """
    path = Path(path)
    path.stat()  # A missing file is reported now, not at the first scan.
    topics = (scan_topics,) if isinstance(scan_topics, str) else tuple(scan_topics)
    options = BagOptions(topics, odom, base_frame, None, upside_down)
    if mount is not None:
        options = options._replace(mount=tuple(arguments.vector("mount", mount, 3).tolist()))
    elif upside_down:
        raise ValueError("`upside_down` describes `mount`, so give that too")
    if bag := bag_at(path):
        # Imported here because rosbags is slow to load, and a CARMEN log does not need it.
        from bayesfilter.robot.logs.bags import read_bag

        return read_bag(bag, options, progress, warn)
    ignores_odometry = odom in (NO_WHEELS, SCANS_ALONE)
    if options != BagOptions(odom=odom if ignores_odometry else None):
        raise ValueError(f"{path} is not a bag, so the options for topics and frames do not apply")
    return read_carmen(path, progress, warn, ignores_odometry)


def bag_at(path: Path) -> Path | None:
    """The bag's file or folder that `path` stands for, or None for a CARMEN log."""
    if path.name == "metadata.yaml":
        return path.parent
    # ROS 1 calls a bag NAME.bag.active until its recording has ended properly.
    named = path.name.lower().endswith((*BAG_SUFFIXES, ".bag.active"))
    return path if named or path.is_dir() else None
