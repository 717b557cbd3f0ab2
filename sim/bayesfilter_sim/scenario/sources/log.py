"""Reading a whole log, and its reference poses, into memory."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bayesfilter.protocols import Array
from bayesfilter.robot import LoggedScan, read_log, read_tum
from bayesfilter.robot.logs.limits import CLOCK_STEP
from bayesfilter.robot.logs.tum import Trajectory
from bayesfilter.robot.poses import STILL, Pose
from bayesfilter_sim.config import limits
from bayesfilter_sim.config.files import FileContent, Files
from bayesfilter_sim.config.section import within
from bayesfilter_sim.metrics.trajectory import paired
from bayesfilter_sim.replay import is_stamped
from bayesfilter_sim.world.spec import WorldSpec, naming_keys

# The least time between two steps, in seconds.
TICK = 1e-6
# A log is kept as it is read only up to this share of the limits, so that one beyond them is
# refused before it fills memory. The rest is read again once the log is known to fit.
KEPT_SHARE = 0.05


class Log(NamedTuple):
    """A whole log. Scan k is step k + 1 of a run."""

    scans: list[LoggedScan]
    stamped: bool
    """Whether each scan's odometry is that of its stamp."""
    times: Array
    """Of each scan, in seconds from the first. They always rise."""
    odometry: list[Pose]
    """Of each scan. One that has none keeps the pose before it."""
    truths: dict[int, Pose]
    """The reference poses, by step."""

    @classmethod
    def of(cls, scans: list[LoggedScan], stamped: bool, reference: Trajectory | None) -> "Log":
        stamps = np.array([scan.stamp for scan in scans])
        # Stamps can run backwards, but the order of the file is the true one.
        ticks = TICK * np.arange(len(scans))
        intervals = np.diff(stamps, prepend=stamps[0])
        set_back = np.cumsum(np.where(intervals < -CLOCK_STEP, intervals, 0.0)) if stamped else 0.0
        times = np.maximum.accumulate(stamps - stamps[0] - set_back - ticks) + ticks
        poses = [scan.odometry for scan in scans]
        odometry = list(accumulate(poses, lambda held, pose: pose or held, initial=STILL))[1:]
        return cls(scans, stamped, times, odometry, _truths(reference, stamps) if reference else {})

    def scans_within(self, seconds: float) -> int:
        """How many scans there are in the first `seconds`."""
        return int(np.searchsorted(self.times, seconds, side="right"))


def load_log(world: WorldSpec, files: Files) -> Log:
    """Read the log and the reference that a `[world]` table names."""
    options = {"scan_topics": world.scan_topics, "odom": world.odom or None}
    with within("log"), naming_keys():
        log = files.content_of(str(world.log), read_scans, **options)
    with within("reference"):
        reference = files.content_of(world.reference, read_tum) if world.reference else None
        return _shared_log(log, reference)


@lru_cache(maxsize=2)
def _shared_log(log: FileContent, reference: FileContent | None) -> Log:
    """Variants of a scenario share their log."""
    scans, stamped = log.content
    return Log.of(scans, stamped, reference.content if reference else None)


def _truths(reference: Trajectory, stamps: Array) -> dict[int, Pose]:
    rows, scans = paired(reference.stamps, stamps)
    if not len(scans):
        raise ValueError(
            f"has no pose at the time of a scan: its stamps start at {reference.stamps[0]:.3f} and"
            f" the log's at {stamps[0]:.3f}"
        )
    return dict(zip((scans + 1).tolist(), map(tuple, reference.poses[rows].tolist()), strict=True))


def read_scans(
    path: Path, other_parts: Sequence[Path] = (), **options: Any
) -> tuple[list[LoggedScan], bool]:
    """Every scan, within the limits, and `is_stamped`. `options` go to `read_log`."""
    scans = []
    count = 0
    ranges = 0
    for scan in read_log([path, *other_parts], **options):
        count += 1
        ranges += len(scan.ranges)
        if count <= KEPT_SHARE * limits.STEPS and ranges <= KEPT_SHARE * limits.LOGGED_RANGES:
            scans.append(scan)
        if ranges > limits.LOGGED_RANGES or count > limits.STEPS:
            raise ValueError(
                f"may hold at most {limits.STEPS:,} scans and {limits.LOGGED_RANGES:,} ranges;"
                " `bayesfilter localize` streams logs of any length"
            )
    if len(scans) < count:
        options["warn"] = lambda _: None
        scans += islice(read_log([path, *other_parts], **options), len(scans), None)
    return scans, is_stamped(path)
