"""ROS bags: each scan with its mount, and the odometry at its header's stamp.

`bag_files` turns a recording's files into decoded messages. `bag_robot` finds the odometry and the
frames among them, and `bag_lasers` turns a laser's messages into planar scans.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from bayesfilter.errors import BadFile
from bayesfilter.robot.logs.bag_files import CLOUD, Bag, open_bag
from bayesfilter.robot.logs.bag_lasers import LaserTopic, scan_topics
from bayesfilter.robot.logs.bag_robot import Robot
from bayesfilter.robot.logs.history import History
from bayesfilter.robot.logs.limits import CLOCK_STEP
from bayesfilter.robot.logs.options import BagOptions
from bayesfilter.robot.logs.scans import LoggedScan

# A warning lists at most this many gaps in the odometry.
LISTED_GAPS = 3


def read_bag(
    paths: Sequence[Path],
    options: BagOptions,
    progress: Callable[[float], object],
    warn: Callable[[str], object],
) -> Iterator[LoggedScan]:
    """The scans in the order of recording."""
    with open_bag(paths, warn) as bag:
        topics = scan_topics(bag, options)
        lasers = {topic: LaserTopic(bag, topic, options) for topic in topics}
        robot = Robot(bag, topics, lasers[topics[0]].frame, options)
        for topic, laser in lasers.items():
            try:
                laser.fixed_mount(robot, laser.frame)
            except ValueError as error:
                raise BadFile(f"{bag.path}: each scan on {topic} {error}") from None
        robot.warn_of_no_wheels(warn)
        faults = _Faults(bag, robot, lasers)
        total = sum(bag.counts[topic] for topic in topics)
        for count, (topic, recorded, message) in enumerate(bag.messages(topics), 1):
            progress(count / total)
            stamp = lasers[topic].stamp(message, recorded)
            try:
                ranges, geometry = lasers[topic].scan(message, robot, stamp, recorded)
            except ValueError as error:
                faults.skip(topic, f"the scan stamped {stamp:.6f} on {topic} {error}")
                continue
            scan = LoggedScan(stamp, robot.odometry(stamp, recorded), ranges, geometry)
            faults.note(topic, scan)
            yield scan
        for warning in faults.warnings():
            warn(f"{bag.path}: {warning}")


class _Faults:
    """What was wrong with a bag's scans, clocks and odometry, to be said once at its end."""

    def __init__(self, bag: Bag, robot: Robot, lasers: dict[str, LaserTopic]) -> None:
        self._bag = bag
        self._robot = robot
        self._lasers = lasers
        self._used: Counter[str] = Counter()
        self._skipped: Counter[str] = Counter()
        self._first_causes: dict[str, str] = {}
        self._empty_clouds = {topic for topic in lasers if bag.types[topic] == CLOUD}
        self._latest: dict[str, float] = {}
        self._first_step_back: str | None = None
        self._without_odometry = 0
        # The first and the last stamp of each run of scans with no odometry.
        self._gaps: list[list[float]] = []
        self._in_gap = False

    def skip(self, topic: str, cause: str) -> None:
        """Count a scan that cannot be used."""
        self._skipped[topic] += 1
        self._first_causes.setdefault(topic, cause)

    def note(self, topic: str, scan: LoggedScan) -> None:
        """Count a scan that is used."""
        self._used[topic] += 1
        if topic in self._empty_clouds and np.isfinite(scan.ranges).any():
            self._empty_clouds.remove(topic)
        latest = self._latest.get(topic, scan.stamp)
        if scan.stamp < latest - CLOCK_STEP and not self._first_step_back:
            self._first_step_back = f"{topic} steps back from {latest:.6f} to {scan.stamp:.6f}"
        self._latest[topic] = scan.stamp
        if scan.odometry is None:
            self._without_odometry += 1
            if not self._in_gap:
                self._gaps.append([scan.stamp, scan.stamp])
            self._gaps[-1][1] = scan.stamp
        self._in_gap = scan.odometry is None

    def warnings(self) -> Iterator[str]:
        """Each warning. Raises `BadFile` if a laser or the odometry was of no use at all."""
        for topic, laser in self._lasers.items():
            yield from self._of_laser(topic, laser)
        if self._first_step_back:
            yield f"the clock of {self._first_step_back}; scans keep their order and their stamps"
        if self._robot.source and self._robot.history:
            yield from self._of_odometry(self._robot.source.name, self._robot.history)

    def _of_laser(self, topic: str, laser: LaserTopic) -> Iterator[str]:
        of_all = f"of {self._bag.counts[topic]:,} scans on {topic}"
        if not self._used[topic]:
            raise BadFile(f"{self._bag.path}: no scan can be used: {self._first_causes[topic]}")
        if topic in self._empty_clouds:
            raise BadFile(f"{self._bag.path}: no cloud on {topic} has a point level with its frame")
        if self._skipped[topic]:
            yield f"skipped {self._skipped[topic]:,} {of_all}. First, {self._first_causes[topic]}"
        if laser.restamped:
            yield (
                f"{laser.restamped:,} {of_all} have a stamp that is zero or never changes, and are"
                " stamped by the time of recording"
            )
        if laser.overlong is not None:
            yield (
                f"{topic} has a time_increment by which a scan would take {laser.overlong:.3g} s;"
                " such scans are taken as instantaneous"
            )

    def _of_odometry(self, name: str, history: History) -> Iterator[str]:
        count = self._used.total()
        if self._without_odometry == count:
            raise BadFile(
                f"{self._bag.path}: no scan has odometry: the scans' stamps end at"
                f" {max(self._latest.values()):.6f}, and those of {name} run from"
                f" {history.stamps.min():.6f} to {history.stamps.max():.6f}."
                ' Do they come from different clocks? To do without it, give `odom="scans"`'
            )
        if history.paired_by_recording:
            yield (
                f"at {history.paired_by_recording:,} of {count:,} scans, the stamps of the odometry"
                f" {name} are zero or from another clock, so the two are paired by the time of"
                " recording"
            )
        if offset := history.doubtful_offset:
            yield (
                f"the odometry {name} is stamped {abs(offset):.1f} s"
                f" {'after' if offset > 0 else 'before'} scans that were recorded with it. The"
                ' stamps are believed; if the clocks differ, give `odom="scans"`'
            )
        if self._gaps:
            longest = sorted(self._gaps, key=lambda gap: gap[0] - gap[1])[:LISTED_GAPS]
            spans = ", ".join(f"from {start:.6f} to {end:.6f}" for start, end in sorted(longest))
            more = len(self._gaps) - len(longest)
            yield (
                f"{self._without_odometry:,} of {count:,} scans fall in a gap of the odometry"
                f" {name}, and are followed without it: {spans}"
                + (f", and in {more:,} shorter gaps" if more else "")
            )
