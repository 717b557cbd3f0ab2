"""Scans wait here for the transforms of their stamps: the odometry, and the laser's mount."""

import logging
import math
from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from bayesfilter.robot.logs.headers import check_scan, frame_name, stamp_of
from bayesfilter.robot.logs.limits import MAX_SCAN_SECONDS, MAX_TILT_DEGREES
from bayesfilter.robot.logs.scans import LaserGeometry
from bayesfilter.robot.logs.transform_buffer import NoTransform, NoTransformYet, TransformBuffer
from bayesfilter.robot.models.laser import Laser, Scan
from bayesfilter.robot.poses import Pose, relative
from bayesfilter.ros.settings import Settings

log = logging.getLogger(__name__)

# These bound the memory while a simulated clock stands still, or a driver invents frames.
MAX_WAITING = 200
MAX_LASERS = 64
# A mount that moves by less, in metres and radians, is the same. One that is reached through the
# odometry frame jitters, and the localizer tells lasers apart by their mounts.
SAME_MOUNT = 0.02


class ReadyScan(NamedTuple):
    """A scan's header stamp, the same in seconds, the odometry pose then, and its reading."""

    stamp: Any
    seconds: float
    odometry: Pose
    readings: tuple[Scan, ...]
    """Empty if the laser was tilted too far to see the map's walls."""


class ScanQueue:
    """Turns sensor_msgs/LaserScan into readings. Those that it drops are logged."""

    def __init__(self) -> None:
        self.transforms = TransformBuffer()
        self.waiting: deque[tuple[float, Any]] = deque(maxlen=MAX_WAITING)
        """Each message, after the time at which it arrived."""
        self._mounts: dict[str, Pose] = {}

    def clear(self) -> None:
        """Forget all that has a stamp."""
        self.waiting.clear()
        self.transforms.clear()

    def ready(self, now: float, settings: Settings) -> Iterator[ReadyScan]:
        """Take out the scans whose transforms have come. One laser never holds up another."""
        for _ in range(len(self.waiting)):
            arrival, message = self.waiting.popleft()
            overdue = now - arrival > settings.transform_tolerance
            try:
                scan = self._read(message, settings)
            except NoTransform as error:
                if isinstance(error, NoTransformYet) and not overdue:
                    self.waiting.append((arrival, message))
                else:
                    log.warning("Dropped the scan stamped %.6f: %s", stamp_of(message), error)
            except ValueError as error:
                log.warning("Dropped a malformed scan from %r: %s", message.header.frame_id, error)
            else:
                if overdue:
                    log.warning("Dropped a scan: its odometry came after transform_tolerance")
                else:
                    yield scan

    def odometry_at(self, seconds: float | None, settings: Settings) -> Pose:
        """The base's pose in the odometry frame at a stamp, or the newest."""
        lookup = self.transforms.lookup
        return lookup(settings.odom_frame_id, settings.base_frame_id, seconds).flat()

    def _read(self, message: Any, settings: Settings) -> ReadyScan:
        seconds = stamp_of(message)
        odometry = self.odometry_at(seconds, settings)
        frame = frame_name(message.header.frame_id)
        mount = self.transforms.lookup(settings.base_frame_id, frame, seconds)
        if abs(mount.upright()) < math.cos(math.radians(MAX_TILT_DEGREES)):
            log.warning("Not using %r while it is tilted over %d degrees", frame, MAX_TILT_DEGREES)
            return ReadyScan(message.header.stamp, seconds, odometry, ())

        beams = len(message.ranges)
        if not beams:
            raise ValueError("has no ranges")
        check_scan(message)
        farthest = settings.laser_max_range if settings.laser_max_range > 0 else math.inf
        plausible = abs(message.time_increment) * beams <= MAX_SCAN_SECONDS
        geometry = LaserGeometry(
            message.angle_min,
            message.angle_increment,
            max(message.range_min, settings.laser_min_range),
            min(message.range_max, farthest),
            self._steady(frame, mount.flat()),
            mount.upright() < 0,
            float(f"{message.time_increment:.3g}") if plausible else 0.0,
        )
        with np.errstate(invalid="ignore"):
            ranges = np.array(message.ranges, dtype=np.float64)
        return ReadyScan(message.header.stamp, seconds, odometry, (_laser(geometry)(ranges),))

    def _steady(self, frame: str, mount: Pose) -> Pose:
        """The mount that this frame had before, unless it has really moved."""
        if len(self._mounts) > MAX_LASERS:
            self._mounts.clear()
        known = self._mounts.setdefault(frame, mount)
        if max(map(abs, relative(known, mount))) > SAME_MOUNT:
            self._mounts[frame] = mount
        return self._mounts[frame]


@lru_cache(MAX_LASERS)
def _laser(geometry: LaserGeometry) -> Laser:
    return Laser(None, *geometry)
