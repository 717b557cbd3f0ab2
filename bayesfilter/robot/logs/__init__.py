"""Recorded runs of a robot, as one stream of scans with odometry."""

import warnings
from collections.abc import Callable, Iterator, Sequence

from numpy.typing import ArrayLike

from bayesfilter._checks import arguments
from bayesfilter.errors import BadFile
from bayesfilter.robot.logs.bag_names import LogPaths, bag_at, log_paths
from bayesfilter.robot.logs.carmen import read_carmen
from bayesfilter.robot.logs.options import NO_WHEELS, SCANS_ALONE, BagOptions
from bayesfilter.robot.logs.scans import LoggedScan
from bayesfilter.robot.maps.occupancy import OccupancyMap


def read_log(
    path: LogPaths,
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

    A bag is given as its file, its folder, a zip archive of either, or a list of its parts.

    A bag needs options only where it leaves a choice. `scan_topics` are the lasers to use. `odom`
    is an odometry topic, or a link of /tf as ``"parent:child"``. It can also be an IMU's topic;
    ``"none"``, for any gyro and no wheels; or ``"scans"``, for neither. `base_frame` is the frame
    whose pose is wanted. `mount` (x, y, heading) and `upside_down` place the laser, not /tf.

    `progress` is called at each scan with the fraction of the log that is done. `warn` is called
    for each fault that leaves scans to yield, such as a cut, a gap in the odometry or a malformed
    scan in a bag. Anything else that is wrong with the file raises `BadFile`. Messages that
    suggest an option write it in backticks, as `odom` or `odom="scans"`.
    """
    paths = log_paths(path)  # A missing file is reported now, not at the first scan.
    options = BagOptions(_as_tuple(scan_topics), odom, base_frame, None, upside_down)
    if mount is not None:
        options = options._replace(mount=tuple(arguments.vector("mount", mount, 3).tolist()))
    elif upside_down:
        raise ValueError("`upside_down` describes `mount`, so give that too")
    if bag_at(paths[0]):
        # Imported here because rosbags is slow to load, and a CARMEN log does not need it.
        from bayesfilter.robot.logs.bags import read_bag

        return read_bag(paths, options, progress, warn)
    ignores_odometry = odom in (NO_WHEELS, SCANS_ALONE)
    if options != BagOptions(odom=odom if ignores_odometry else None):
        raise ValueError(
            f"{paths[0]} is not a bag, so the options for topics and frames do not apply"
        )
    return read_carmen(paths[0], progress, warn, ignores_odometry)


def read_bag_map(
    path: LogPaths,
    *,
    scan_topics: Sequence[str] = (),
    warn: Callable[[str], object] = warnings.warn,
) -> OccupancyMap:
    """The last map on a bag's /map. With a map for each robot, `scan_topics` tells which."""
    from bayesfilter.robot.logs.bag_map import last_map

    paths = log_paths(path)
    if not bag_at(paths[0]):
        raise BadFile(f"{paths[0]}: only a bag holds a map; give a map's YAML file to `read_map`")
    return last_map(paths, BagOptions(_as_tuple(scan_topics)), warn)


def _as_tuple(topics: Sequence[str]) -> tuple[str, ...]:
    return (topics,) if isinstance(topics, str) else tuple(topics)
