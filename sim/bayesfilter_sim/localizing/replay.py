"""A recorded log, fed to a localizer scan by scan."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from bayesfilter.protocols import Reading
from bayesfilter.robot import Estimate, Laser, LaserGeometry, Localizer, LoggedScan, OccupancyMap
from bayesfilter.robot.poses import relative

# Some drivers change their angles a little with every scan.
KEPT_LASERS = 256
# Scans of different lasers are one view if the robot moved less than this between them (m, rad).
SAME_PLACE, SAME_HEADING = 0.01, 0.01

Lasers = Callable[[LaserGeometry], Laser]


class Step(NamedTuple):
    """A scan, its reading (None if it has no beams), and the estimate at its time."""

    scan: LoggedScan
    reading: Reading | None
    estimate: Estimate


def lasers_on(floor: OccupancyMap) -> Lasers:
    """The laser model for any geometry, built once."""
    return lru_cache(KEPT_LASERS)(lambda geometry: Laser(floor, *geometry))


def replay(scans: Iterable[LoggedScan], localizer: Localizer, lasers: Lasers) -> Iterator[Step]:
    """One step for each scan. The localizer is updated only as steps are asked for."""
    for view in _views(scans):
        readings = [lasers(s.geometry)(s.ranges) if len(s.ranges) else None for s in view]
        unused = [reading for reading in readings if reading is not None]
        for scan, reading in zip(view, readings, strict=True):
            yield Step(scan, reading, localizer.update(scan.odometry, *unused))
            unused = []


def _views(scans: Iterable[LoggedScan]) -> Iterator[list[LoggedScan]]:
    """Group scans that several lasers took together.

    The localizer refines its pose only once the robot has moved, so given them one at a time it
    would refine it with the first alone.
    """
    view: list[LoggedScan] = []
    for scan in scans:
        if view and not _joins(view, scan):
            yield view
            view = []
        view.append(scan)
    if view:
        yield view


def _joins(view: list[LoggedScan], scan: LoggedScan) -> bool:
    for other in view:
        if other.geometry.mount == scan.geometry.mount:
            return False
    ahead, left, turn = relative(view[0].odometry, scan.odometry)
    return math.hypot(ahead, left) < SAME_PLACE and abs(turn) < SAME_HEADING
