"""A bag's lasers: choosing their topics, and turning their messages into planar scans."""

import math
from itertools import islice
from statistics import mode
from typing import Any

import numpy as np

from bayesfilter.errors import BadFile
from bayesfilter.protocols import Array
from bayesfilter.robot.logs.bag_files import CLOUD, ECHOES, LASERS, Bag
from bayesfilter.robot.logs.bag_odometry import BASES
from bayesfilter.robot.logs.bag_robot import Robot
from bayesfilter.robot.logs.limits import CLOCK_STEP, MAX_SCAN_SECONDS, MAX_TILT_DEGREES
from bayesfilter.robot.logs.messages import (
    duration_of,
    frame_name,
    geometry_of,
    leaf,
    ranges_of,
    stamp_of,
    topic_name,
)
from bayesfilter.robot.logs.options import BagOptions
from bayesfilter.robot.logs.scans import LaserGeometry
from bayesfilter.robot.logs.slices import cloud_points, level_slice, scan_points
from bayesfilter.robot.logs.transforms import Transform

# `time_increment` is ignored if it makes a scan last longer than this many periods.
MAX_SCAN_PERIODS = 2.0
# A laser's frame, period and clock are judged by this many of its first scans.
FIRST_SCANS = 20


def scan_topics(bag: Bag, options: BagOptions) -> list[str]:
    """The lasers to use. By default a planar one comes before a cloud, which may be a camera's."""
    held = bag.topics(LASERS)
    if not held:
        raise BadFile(
            f"{bag.path}: holds no PointCloud2, no MultiEchoLaserScan and no"
            f" sensor_msgs/LaserScan, but {bag.contents()}"
        )
    usual = next(topics for kind in LASERS if (topics := bag.topics([kind])))
    chosen = sorted({topic_name(topic) for topic in options.scan_topics}) or usual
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


class LaserTopic:
    """One laser's messages. Methods raise `ValueError` for a message that cannot be used."""

    def __init__(self, bag: Bag, topic: str, options: BagOptions) -> None:
        self._kind = bag.types[topic]
        self._options = options
        first = [
            (recorded, stamp_of(message), frame_name(message.header.frame_id))
            for _, recorded, message in islice(bag.messages([topic]), FIRST_SCANS)
        ]
        if not first:
            raise BadFile(f"{bag.path}: no message on {topic} can be decoded as {self._kind}")
        times, stamps, frames = zip(*first, strict=True)
        self.frame: str = mode(frames)
        """The usual frame of its scans."""
        self._stuck = stamps[0] if stamps.count(stamps[0]) == FIRST_SCANS else 0.0
        """The stamp of a laser whose clock stands still, or else 0."""
        offsets = [stamp - time for time, stamp, _ in first if stamp not in (0, self._stuck)]
        self._clock_offset: float = offsets[0] if offsets else 0.0
        # Simulated time begins at zero, so there a first stamp of zero is right.
        self._may_be_zero = len(stamps) == 1 or (not self._stuck and 0 < stamps[1] < CLOCK_STEP)
        intervals = np.abs(np.diff(stamps if offsets else times))
        steady = intervals[intervals < CLOCK_STEP]
        period = float(steady.mean()) if len(steady) else 0.0
        self._longest_sweep = min(MAX_SCAN_PERIODS * period or math.inf, MAX_SCAN_SECONDS)
        self._mounts: dict[str, Transform | None] = {}
        self._centre: Transform | None = None
        self.restamped = 0
        """How many scans had no stamp."""
        self.overlong: float | None = None
        """The duration of a scan whose `time_increment` was ignored, if there was one."""

    def stamp(self, message: Any, recorded: float) -> float:
        """The header's stamp, or if it has none the time of recording, on the laser's clock."""
        stamp = stamp_of(message)
        is_missing = stamp in (0, self._stuck) and not self._may_be_zero
        self._may_be_zero = False
        if is_missing:
            self.restamped += 1
            return round(recorded + self._clock_offset, 6)
        self._clock_offset = stamp - recorded
        return stamp

    def fixed_mount(self, robot: Robot, frame: str) -> Transform | None:
        """Where the laser is on the base, or None if it moves there."""
        if self._options.mount is not None:
            flip = Transform(qx=1.0, qw=0.0) if self._options.upside_down else Transform()
            return Transform.level(self._options.mount).then(flip)
        if frame not in robot.parts:
            robot.path_to(frame)  # This raises if no transforms lead to the base.
            return None
        tilt = robot.parts[frame].tilt()
        if tilt > MAX_TILT_DEGREES and self._kind != CLOUD:
            raise ValueError(
                f"is from a laser tilted by {tilt:.0f} degrees; the limit is {MAX_TILT_DEGREES}"
            )
        return robot.parts[frame]

    def scan(
        self, message: Any, robot: Robot, stamp: float, recorded: float
    ) -> tuple[Array, LaserGeometry]:
        """The ranges and geometry of a message. A cloud or a moving laser gives a level slice."""
        frame = frame_name(message.header.frame_id)
        if frame not in self._mounts:
            self._mounts[frame] = self.fixed_mount(robot, frame)
        fixed = self._mounts[frame]
        if fixed and self._kind != CLOUD:
            return self._planar(message, fixed)
        sensor = fixed or robot.moving_part(frame, stamp, recorded)
        # One centre for all scans makes one geometry, and so one laser for the localizer.
        self._centre = self._centre or sensor
        with np.errstate(invalid="ignore", over="ignore"):  # Clouds mark misses with NaN or inf.
            if self._kind == CLOUD:
                points = cloud_points(message)
            else:
                points = scan_points(*self._planar(message, sensor))
            return level_slice(points, sensor, self._centre, may_hold_floor=leaf(frame) in BASES)

    def _planar(self, message: Any, mount: Transform) -> tuple[Array, LaserGeometry]:
        geometry = geometry_of(message, mount, self._longest_sweep)
        if self._options.mount:
            geometry = geometry._replace(mount=self._options.mount)
        if not duration_of(message) <= self._longest_sweep:
            self.overlong = duration_of(message)
        if self._kind != ECHOES:
            return ranges_of(message), geometry
        low, high = geometry.range_min, geometry.range_max
        ranges = [_last_echo(beam.echoes.tolist(), low, high) for beam in message.ranges]
        return np.array(ranges), geometry


def _last_echo(echoes: list[float], low: float, high: float) -> float:
    """The farthest valid echo, since those before it come from dust, rain or an edge."""
    valid = [echo for echo in echoes if low <= echo < high]
    return max(valid) if valid else echoes[0] if echoes else math.nan
