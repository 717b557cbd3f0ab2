"""ROS bags: each LaserScan with its mount, and the odometry at its header's stamp."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import numpy as np

from bayesfilter.errors import BadFile
from bayesfilter.protocols import Array
from bayesfilter.robot.logs.bag_files import IMU, SCAN, Bag, open_bag, topic_name
from bayesfilter.robot.logs.bag_gyro import Gyro, find_gyro, named_gyro
from bayesfilter.robot.logs.bag_odometry import BASES, Source, find_source, leaf, may_be_odometry
from bayesfilter.robot.logs.frames import Frames
from bayesfilter.robot.logs.headers import frame_name, stamp_of
from bayesfilter.robot.logs.interpolation import Interpolator, Sample
from bayesfilter.robot.logs.limits import check_angles
from bayesfilter.robot.logs.options import NO_WHEELS, SCANS_ALONE, BagOptions
from bayesfilter.robot.logs.scans import LaserGeometry, LoggedScan
from bayesfilter.robot.logs.transforms import Transform
from bayesfilter.robot.models.laser import MAX_BEAMS
from bayesfilter.robot.poses import Pose

MAX_TILT_DEGREES = 20
SPOOL_BYTES = 8_000_000
# A scan more than this many seconds before or after all the odometry causes a warning.
JUST_OUTSIDE = 1.0
# A stamp that steps back by more than this many seconds is a clock reset, not a late message.
CLOCK_RESET = 10.0
# `time_increment` is ignored if it makes a scan last longer than either of these.
MAX_SCAN_SECONDS = 1.0
MAX_SCAN_PERIODS = 2.0
# A laser's period is the mean interval between this many of its first scans.
PERIOD_SCANS = 20


def read_bag(
    path: Path,
    options: BagOptions,
    progress: Callable[[float], object],
    warn: Callable[[str], object],
) -> Iterator[LoggedScan]:
    """The scans in the order of recording."""
    with (
        open_bag(path) as bag,
        SpooledTemporaryFile(SPOOL_BYTES) as links,
        SpooledTemporaryFile(SPOOL_BYTES) as spool,
    ):
        topics = _scan_topics(bag, options)
        robot = _Robot(bag, topics, options, links)
        if not options.odom and not isinstance(robot.source, Source):
            warn(_no_odometry(bag, robot))
        odometry = Interpolator(robot.samples(bag), spool)
        if robot.source and odometry.first > odometry.last:
            raise BadFile(f"{path}: the odometry {robot.source.name} has no valid pose")
        timings = {topic: _Timing(bag, topic, warn) for topic in topics}
        total = sum(bag.counts[topic] for topic in topics)
        count = outside = 0
        latest = -math.inf
        for count, (topic, message) in enumerate(bag.messages(topics), 1):
            stamp = stamp_of(message)
            try:
                if stamp < latest - CLOCK_RESET:
                    raise ValueError(f"follows one stamped {latest:.6f}; split the bag there")
                mount, upside_down = robot.mount(message.header.frame_id)
                increment = timings[topic].time_increment(message)
                ranges, geometry = _scan(message, mount, upside_down, increment)
            except ValueError as error:
                raise BadFile(f"{path}: the scan stamped {stamp:.6f} on {topic} {error}") from None
            outside += not odometry.first - JUST_OUTSIDE <= stamp <= odometry.last + JUST_OUTSIDE
            latest = max(latest, stamp)
            progress(count / total)
            yield LoggedScan(stamp, odometry.at(stamp) if robot.source else None, ranges, geometry)
    if robot.source is None:
        return
    if outside == count:
        raise BadFile(
            f"{path}: no scan has odometry: the scans' stamps end at {latest:.6f}, and those of"
            f" {robot.source.name} run from {odometry.first:.6f} to {odometry.last:.6f}."
            ' Do they come from different clocks? To do without it, give `odom="scans"`'
        )
    if outside:
        warn(
            f"{path}: {outside:,} of {count:,} scans are over {JUST_OUTSIDE:g} s before or after"
            f" the odometry {robot.source.name}, and take its nearest pose"
        )


def _no_odometry(bag: Bag, robot: "_Robot") -> str:
    means = f"and the gyro {robot.source.name}" if robot.source else "alone"
    text = (
        f"{bag.path}: holds no odometry, so the frame {robot.base!r} is followed by scans {means}."
    )
    if not robot.source and (imus := bag.topics(IMU)):
        text += f' No gyro is known to be fixed to it; for a level one, give `odom="{imus[0]}"`.'
    if robot.frames.counts:
        text += (
            ' If a link of /tf is odometry, give `odom="PARENT:CHILD"`. The transforms are:'
            f" {robot.frames.contents()}"
        )
    return text


def _scan_topics(bag: Bag, options: BagOptions) -> list[str]:
    held = bag.topics(SCAN)
    if not held:
        raise BadFile(f"{bag.path}: holds no sensor_msgs/LaserScan, but {bag.contents()}")
    chosen = sorted({topic_name(topic) for topic in options.scan_topics}) or held
    if missing := [topic for topic in chosen if topic not in held]:
        raise BadFile(
            f"{bag.path}: has no scans on {missing[0]}; `scan_topics` can be: {', '.join(held)}"
        )
    if len(chosen) > 1 and not options.scan_topics:
        raise BadFile(
            f"{bag.path}: has several lasers; choose with `scan_topics`, naming each one to"
            f" use: {', '.join(held)}"
        )
    if len(chosen) > 1 and options.mount is not None:
        raise ValueError("`mount` places one laser, but `scan_topics` names several")
    return chosen


class _Robot:
    """Which odometry moves the robot, which frame is its base, and where its lasers are on it."""

    def __init__(
        self, bag: Bag, topics: Sequence[str], options: BagOptions, spool: IO[bytes]
    ) -> None:
        self._options = options
        self.frames = Frames(bag, topics, lambda link: may_be_odometry(link, options.odom), spool)
        for _, message in bag.messages(topics):
            laser = frame_name(message.header.frame_id)
            break
        else:
            raise BadFile(f"{bag.path}: the scans that its metadata lists are not in it")
        body = self.frames.fixed_to(laser)
        odom = options.odom
        imu = odom if odom and topic_name(odom) in bag.topics(IMU) else None
        wheels = None
        if not imu and odom not in (NO_WHEELS, SCANS_ALONE):
            wheels = find_source(bag, self.frames, topics, body, odom)
        wanted = frame_name(options.base_frame or "")
        default = BASES[0] if wheels or options.mount else laser
        # `child` is the frame whose poses the odometry gives.
        child = (wheels and wheels.child) or wanted or _usual_base(body) or default
        around = self.frames.fixed_to(child)
        self.base = wanted or (child if leaf(child) in BASES else _usual_base(around) or child)
        if self.base not in around:
            raise BadFile(
                f"{bag.path}: {self.base} is not fixed to {child}, which the odometry moves;"
                f" `base_frame` can be: {', '.join(sorted(around))}"
            )
        self._base_in_child = around[self.base]
        self._parts = self.frames.fixed_to(self.base)
        self.source: Source | Gyro | None = wheels
        if imu:
            self.source = named_gyro(bag, self._parts, imu)
        elif not wheels and odom != SCANS_ALONE:
            self.source = find_gyro(bag, self._parts, topics)

    def samples(self, bag: Bag) -> Iterator[Sample]:
        """The odometry poses of the base."""
        if isinstance(self.source, Source):
            return self.source.samples(bag, self.frames, self._base_in_child)
        return self.source.samples(bag) if self.source else iter(())

    def mount(self, frame: str) -> tuple[Pose, bool]:
        """The laser's pose on the base, and whether it is upside down."""
        if self._options.mount is not None:
            return self._options.mount, self._options.upside_down
        if (part := self._parts.get(frame_name(frame))) is None:
            raise ValueError(
                f"is in the frame {frame_name(frame)!r}, which no fixed transforms join to"
                f" {self.base!r}. Say where the laser is with `mount=(X, Y, HEADING)`, or name the"
                f" base with `base_frame`. The transforms are: {self.frames.contents()}"
            )
        tilt = math.degrees(math.acos(min(abs(part.upright()), 1.0)))
        if tilt > MAX_TILT_DEGREES:
            raise ValueError(
                f"is from a laser tilted by {tilt:.0f} degrees; the limit is {MAX_TILT_DEGREES}"
            )
        return part.flat(), part.upright() < 0


class _Timing:
    """Reads the `time_increment` of one laser's scans, which some drivers fill with nonsense."""

    def __init__(self, bag: Bag, topic: str, warn: Callable[[str], object]) -> None:
        stamps = [stamp_of(message) for _, message in islice(bag.messages([topic]), PERIOD_SCANS)]
        period = (max(stamps) - min(stamps)) / (len(stamps) - 1) if len(stamps) > 1 else 0.0
        self._longest = min(MAX_SCAN_PERIODS * period or math.inf, MAX_SCAN_SECONDS)
        self._name = f"{bag.path}: {topic}"
        self._warn = warn
        self._warned = False

    def time_increment(self, message: Any) -> float:
        """Seconds between beams, or 0. Rounded, so that jitter makes few different geometries."""
        duration = abs(message.time_increment) * max(len(message.ranges) - 1, 1)
        if duration <= self._longest:
            return float(f"{message.time_increment:.3g}")
        if not self._warned:
            self._warned = True
            self._warn(
                f"{self._name} has a time_increment by which a scan would take {duration:.3g} s;"
                " such scans are taken as instantaneous"
            )
        return 0.0


def _usual_base(frames: dict[str, Transform]) -> str | None:
    return next((frame for name in BASES for frame in frames if leaf(frame) == name), None)


def _scan(
    message: Any, mount: Pose, upside_down: bool, time_increment: float
) -> tuple[Array, LaserGeometry]:
    start, step = message.angle_min, message.angle_increment
    low, high = message.range_min, message.range_max
    beams = len(message.ranges)
    if beams > MAX_BEAMS:
        raise ValueError(f"has {beams:,} beams; the limit is {MAX_BEAMS:,}")
    if beams:
        check_angles(start, step, beams)
        if not 0 <= low < high:
            raise ValueError(f"has range_min {low:g} and range_max {high:g}")
    with np.errstate(invalid="ignore"):  # some drivers send signalling NaNs
        ranges = message.ranges.astype(np.float64)
    return ranges, LaserGeometry(start, step, low, high, mount, upside_down, time_increment)
