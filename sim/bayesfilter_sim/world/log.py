"""A recorded log, with its reference poses, as a world."""

from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bayesfilter.protocols import Array
from bayesfilter.robot import LoggedScan, read_log, read_tum
from bayesfilter.robot.logs import bag_at
from bayesfilter.robot.poses import STILL, Pose, compose, relative
from bayesfilter_sim.config import limits
from bayesfilter_sim.config.files import Files, Parcel
from bayesfilter_sim.config.section import within
from bayesfilter_sim.metrics.trajectory import paired

TICK = 1e-6
# Past this share of a limit, a log is only counted, and read again if it proves to be within it.
HELD = 0.05


class Log(NamedTuple):
    """What was read from a file."""

    scans: list[LoggedScan]
    stamped: bool
    """Whether each scan's odometry is that of its stamp, as in a bag."""


class Recording:
    """`scans`, their `times` from the first, and the true pose at some of them in `truths`."""

    def __init__(self, log: Log) -> None:
        scans = self.scans = log.scans
        self._stamped = log.stamped
        self.has_odometry = scans[0].odometry is not None
        self._stamps = np.array([scan.stamp for scan in scans])
        # Stamps can run backwards, but the order of the file is the true one. Times always rise.
        ticks = TICK * np.arange(len(scans))
        self.times = np.maximum.accumulate(self._stamps - self._stamps[0] - ticks) + ticks
        self.truths: dict[int, Pose] = {}

    def odometry(self, index: int) -> Pose:
        """At a scan. It never changes in a log that has none."""
        return self.scans[index].odometry or STILL

    def stamp(self, index: int) -> float | None:
        """A scan's stamp for `Localizer`, or None if its odometry is not of that time."""
        return self.scans[index].stamp if self._stamped else None

    def steps_in(self, seconds: float) -> int:
        """How many scans there are in the first `seconds`."""
        return int(np.searchsorted(self.times, seconds, side="right"))

    def refer_to(self, stamps: Array, poses: Array) -> None:
        """Take these as the true poses, at the scans that have their stamps."""
        references, scans = paired(stamps, self._stamps)
        if not len(scans):
            raise ValueError(
                f"has no pose at the time of a scan: its stamps start at {stamps[0]:.3f} and the"
                f" log's at {self._stamps[0]:.3f}"
            )
        found = map(tuple, poses[references].tolist())
        self.truths = dict(zip(scans.tolist(), found, strict=True))

    @property
    def start(self) -> Pose | None:
        """The first reference pose, carried back to the first scan by odometry."""
        if not self.truths:
            return None
        first = min(self.truths)
        back = relative(self.odometry(first), self.odometry(0))
        return compose(self.truths[first], back)


def load(
    log: str, reference: str | None, topic: str | None, odom: str | None, files: Files
) -> Recording:
    """Read a log and its reference through `files`."""
    with within("log"):
        options = {"scan_topics": (topic,) if topic else None, "odom": odom}
        scans = files.parcel(log, read_scans, **{k: v for k, v in options.items() if v})
    with within("reference"):
        return _recording(scans, files.parcel(reference, read_tum) if reference else None)


@lru_cache(maxsize=2)
def _recording(scans: Parcel, reference: Parcel | None) -> Recording:
    result = Recording(scans.content)
    if reference:
        result.refer_to(*reference.content)
    return result


def read_scans(path: Path, **options: Any) -> Log:
    """A whole log, within the limits. `options` go to `read_log`."""
    scans, count, ranges = [], 0, 0
    for scan in read_log(path, **options):
        count, ranges = count + 1, ranges + len(scan.ranges)
        if count <= HELD * limits.STEPS and ranges <= HELD * limits.LOGGED_RANGES:
            scans.append(scan)
        if ranges > limits.LOGGED_RANGES or count > limits.STEPS:
            raise ValueError(
                f"may hold at most {limits.STEPS:,} scans and {limits.LOGGED_RANGES:,} ranges;"
                " `bayesfilter localize` streams logs of any length"
            )
    if len(scans) < count:
        options["warn"] = lambda _: None
        scans += islice(read_log(path, **options), len(scans), None)
    return Log(scans, stamped=bag_at(path) is not None)
