"""Scans wait here for the transforms of their stamps: the odometry, and the laser's mount."""

import logging
import math
from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from bayesfilter.robot.logs.limits import MAX_SCAN_SECONDS, MAX_TILT_DEGREES, same_mount
from bayesfilter.robot.logs.messages import frame_name, geometry_of, ranges_of, stamp_of
from bayesfilter.robot.logs.scans import LaserGeometry
from bayesfilter.robot.logs.transform_buffer import NoTransform, NoTransformYet, TransformBuffer
from bayesfilter.robot.models.laser import Laser, Scan
from bayesfilter.robot.poses import Pose
from bayesfilter.ros.settings import Settings

log = logging.getLogger(__name__)

# These bound the memory while a simulated clock stands still, or a driver invents frames.
MAX_WAITING = 200
MAX_LASERS = 64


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
        if mount.tilt() > MAX_TILT_DEGREES:
            log.warning("Not using %r while it is tilted over %d degrees", frame, MAX_TILT_DEGREES)
            return ReadyScan(message.header.stamp, seconds, odometry, ())

        if not len(message.ranges):
            raise ValueError("has no ranges")
        stated = geometry_of(message, mount, MAX_SCAN_SECONDS)
        farthest = settings.laser_max_range if settings.laser_max_range > 0 else math.inf
        geometry = stated._replace(
            range_min=max(stated.range_min, settings.laser_min_range),
            range_max=min(stated.range_max, farthest),
            mount=self._without_jitter(frame, stated.mount),
        )
        reading = _laser(geometry)(ranges_of(message))
        return ReadyScan(message.header.stamp, seconds, odometry, (reading,))

    def _without_jitter(self, frame: str, mount: Pose) -> Pose:
        """The mount that this frame had before, unless it has really moved."""
        if len(self._mounts) > MAX_LASERS:
            self._mounts.clear()
        known = self._mounts.setdefault(frame, mount)
        if not same_mount(known, mount):
            self._mounts[frame] = mount
        return self._mounts[frame]


@lru_cache(MAX_LASERS)
def _laser(geometry: LaserGeometry) -> Laser:
    return Laser(None, *geometry)
