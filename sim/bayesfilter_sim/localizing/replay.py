"""A recorded log, fed to a localizer scan by scan."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from bayesfilter.protocols import Reading
from bayesfilter.robot import Estimate, Laser, LaserGeometry, Localizer, LoggedScan, OccupancyMap

# Some drivers change their angles a little with every scan.
KEPT_LASERS = 256

Lasers = Callable[[LaserGeometry], Laser]


class Step(NamedTuple):
    """A scan, its reading (None if it has no beams), and the estimate at its time."""

    scan: LoggedScan
    reading: Reading | None
    estimate: Estimate


def lasers_on(floor: OccupancyMap) -> Lasers:
    """The laser model for any geometry, built once."""
    return lru_cache(KEPT_LASERS)(lambda geometry: Laser(floor, *geometry))


def replay(
    scans: Iterable[LoggedScan], localizer: Localizer, lasers: Lasers, stamped: bool = False
) -> Iterator[Step]:
    """One step for each scan. The localizer is updated only as steps are asked for.

    `stamped` says that each scan's odometry is that of its stamp, as in a bag. In a CARMEN log it
    is not, and stamps can run backwards.
    """
    update = localizer.update
    for scan in scans:
        seconds, odometry, ranges, geometry = scan
        stamp = seconds if stamped else None
        if len(ranges):
            reading = lasers(geometry)(ranges)
            yield Step(scan, reading, update(odometry, reading, stamp=stamp))
        else:
            yield Step(scan, None, update(odometry, stamp=stamp))
