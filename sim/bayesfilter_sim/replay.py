"""A recorded log, fed to a localizer or a mapper scan by scan.

`localize` streams a log through `replay`. A scenario's recorded source, which can also rewind and
add faults, takes its lasers and its stamps from here, and so gives the same poses.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from bayesfilter.robot import Estimate, Laser, Localizer, LoggedScan, OccupancyMap, Smoother
from bayesfilter.robot.logs.bag_names import bag_at
from bayesfilter.robot.models.laser import Scan

# Some drivers change their angles a little with every scan.
KEPT_LASERS = 256

Lasers = Callable[..., Laser]


class Step(NamedTuple):
    """A scan, and the estimate at its time."""

    scan: LoggedScan
    estimate: Estimate


def lasers_on(floor: OccupancyMap | None) -> Lasers:
    """The laser model for any geometry, built once. Keywords go to `Laser`."""
    return lru_cache(KEPT_LASERS)(lambda geometry, **options: Laser(floor, *geometry, **options))


def is_stamped(log: Path) -> bool:
    """Whether each scan's odometry is that of its stamp.

    It is in a bag. In a CARMEN log it is not, and stamps can run backwards.
    """
    return bag_at(log) is not None


def readings_of(
    scans: Iterable[LoggedScan], lasers: Lasers, stamped: bool
) -> Iterator[tuple[LoggedScan, tuple[Scan, ...], float | None]]:
    """Each scan, with its reading and its stamp for `update`. An empty scan is no reading."""
    for scan in scans:
        readings = (lasers(scan.geometry)(scan.ranges),) if len(scan.ranges) else ()
        yield scan, readings, scan.stamp if stamped else None


def replay(
    scans: Iterable[LoggedScan],
    localizer: Localizer | Smoother,
    lasers: Lasers,
    stamped: bool = False,
) -> Iterator[Step]:
    """One step for each scan. The localizer is updated only as steps are asked for."""
    for scan, readings, stamp in readings_of(scans, lasers, stamped):
        yield Step(scan, localizer.update(scan.odometry, *readings, stamp=stamp))
