"""What the node does with each message, with no ROS in it.

The caller's thread only sorts messages and sends transforms. The filter has a thread of its own,
and so has the preparation of maps, so that neither a search nor a compile stalls the transform.
"""

import copy
import logging
import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from bayesfilter.robot.localization.estimate import Status
from bayesfilter.robot.localization.localizer import Localizer
from bayesfilter.robot.logs.messages import frame_name, map_of, stamp_of
from bayesfilter.robot.logs.transform_buffer import NoTransform
from bayesfilter.robot.maps.occupancy import OccupancyMap
from bayesfilter.robot.poses import Pose
from bayesfilter.ros.estimator import Estimator, Report
from bayesfilter.ros.initial_pose import InitialPose, initial_pose_of
from bayesfilter.ros.saved_pose import load_pose, save_pose
from bayesfilter.ros.scan_queue import ReadyScan, ScanQueue
from bayesfilter.ros.settings import Settings

log = logging.getLogger(__name__)

# The filter skips scans while it is this many behind.
MAX_BACKLOG = 20
# With no scan filtered for this many seconds, the status is "lost".
STALE_AFTER = 3.0


class Health(NamedTuple):
    """The status, a sentence on it, and the report that it comes from, if any."""

    status: Status
    summary: str
    report: Report | None = None


class Outputs(Protocol):
    """Where results go. Any thread may call these."""

    def send_transform(self, stamp: Any, correction: Pose, settings: Settings) -> None:
        """Send the odometry frame's pose in the map, for the scan with this stamp."""

    def send_report(self, report: Report, settings: Settings) -> None:
        """Send the pose and the hypotheses."""

    def send_health(self, health: Health) -> None:
        """Send the status."""


class Core:
    """Call it from one thread at a time. A bad message is logged and dropped.

    `now` gives the time in seconds. `pose_file` is the default for `saved_pose_filepath`.
    """

    def __init__(
        self, settings: Settings, outputs: Outputs, now: Callable[[], float], pose_file: Path
    ) -> None:
        self.settings = settings
        self.scans = ScanQueue()
        self._outputs = outputs
        self._now = now
        self._default_pose_file = pose_file
        self._estimator = Estimator()
        self._filtering = ThreadPoolExecutor(1, "filter")
        self._background = ThreadPoolExecutor(1, "background")
        self._backlog: deque[Future[None]] = deque()
        self._active = False
        self._received_map: OccupancyMap | None = None
        self._processed_map: OccupancyMap | None = None
        """The last map that was received, once it has been prepared or refused."""
        self._sent_status: Status | None = None
        self._filtered_at = -math.inf
        self._saved_at = -math.inf

    def set_settings(self, settings: Settings) -> None:
        """Change the settings at any time."""
        old = self.settings
        self.settings = settings
        if (old.odom_frame_id, old.base_frame_id) != (
            settings.odom_frame_id,
            settings.base_frame_id,
        ):
            self._on_filter_thread(self._estimator.forget_odometry)
        if old.relocalize != settings.relocalize and self._received_map:
            # Maps are told apart by identity, so the copy counts as a new one.
            self._start_preparing(copy.copy(self._received_map), from_scratch=True)

    def activate(self) -> None:
        """Start to answer scans, from the settings' pose if no other is known."""
        settings = self.settings
        pose = None
        if settings.set_initial_pose:
            pose = settings.initial_pose_x, settings.initial_pose_y, settings.initial_pose_yaw
        elif settings.initialize_at_saved_pose:
            try:
                pose = load_pose(self._pose_file)
            except (OSError, ValueError) as error:
                log.warning("Searching the map, for want of a saved pose: %s", error)
        if pose:
            self._on_filter_thread(self._estimator.suggest_pose, InitialPose(pose))
        self._active = True

    def deactivate(self) -> None:
        """Stop publishing. The status is latched, so it is first set to "lost"."""
        self._outputs.send_health(Health(Status.LOST, "inactive"))
        self._active = False
        self.scans.waiting.clear()

    def clean_up(self) -> None:
        """Forget the map and the transforms. The pose is kept unless the settings say otherwise."""
        self.scans = ScanQueue()
        self._received_map = None
        self._on_filter_thread(self._estimator.set_localizer, None)
        if self.settings.always_reset_initial_pose:
            self._on_filter_thread(self._estimator.forget)

    def on_map(self, message: Any) -> None:
        """Take a nav_msgs/OccupancyGrid. The old map serves until this one is prepared."""
        has_map = self._map_is_pending or (self._received_map and self.has_localizer)
        if self.settings.first_map_only and has_map:
            return
        try:
            floor = map_of(message)
        except ValueError as error:
            log.error("Refused a map: %s", error)
            return
        frame = frame_name(message.header.frame_id)
        if frame != self.settings.global_frame_id:
            log.warning("The map's frame %r is not global_frame_id, but is taken to be", frame)
        if not (self._received_map and floor.matches(self._received_map)):
            self._start_preparing(floor)

    def on_transforms(self, message: Any, static: bool = False) -> None:
        """Take a tf2_msgs/TFMessage."""
        if skipped := self.scans.transforms.add_message(message, static=static):
            log.warning("Skipped %d invalid transforms", skipped)
        if self.scans.waiting:
            self._answer_scans(self._now())

    def on_scan(self, message: Any) -> None:
        """Take a sensor_msgs/LaserScan."""
        if self._active:
            now = self._now()
            self.scans.waiting.append((now, message))
            self._answer_scans(now)

    def on_initial_pose(self, message: Any) -> None:
        """Take a geometry_msgs/PoseWithCovarianceStamped. It is kept until it can be used."""
        try:
            initial = initial_pose_of(message, self.settings.global_frame_id)
        except ValueError as error:
            log.warning("Refused an initial pose: %s", error)
            return
        # A stamp that the odometry does not reach, such as zero, is taken to mean now.
        for seconds in stamp_of(message), None:
            with suppress(NoTransform):
                initial = initial._replace(odometry=self.scans.odometry_at(seconds, self.settings))
                break
        self._on_filter_thread(self._estimator.set_pose, initial)

    def search(self) -> None:
        """Forget the pose, and search the whole map."""
        self._on_filter_thread(self._estimator.search)

    def request_update(self) -> None:
        """Send the pose after the next scan, even if the robot has not moved."""
        self._on_filter_thread(self._estimator.request_publication)

    def tick(self) -> None:
        """Call this about once a second, whether or not messages come."""
        if not self._active:
            return
        now = self._now()
        self._answer_scans(now)
        health = self._send_health()
        rate = self.settings.save_pose_rate
        is_due = rate > 0 and abs(now - self._saved_at) >= 1 / rate
        if self.settings.initialize_at_saved_pose and is_due and health.status is Status.LOCALIZED:
            assert health.report
            self._saved_at = now
            self._background.submit(log_errors, save_pose, self._pose_file, health.report.pose)

    def health(self) -> Health:
        """How far to trust the transform now, and why."""
        report = self._estimator.report
        if not self.has_localizer:
            if self._map_is_pending:
                return Health(
                    Status.LOST, "preparing the map, and compiling if this is a first run"
                )
            return Health(Status.LOST, f"waiting for a map on {self.settings.map_topic}")
        if report is None or abs(self._now() - self._filtered_at) > STALE_AFTER:
            if self._backlog and not self._backlog[-1].done():
                return Health(Status.LOST, "searching the map")
            return Health(Status.LOST, f"waiting for {self.settings.scan_topic} and its odometry")
        return Health(report.estimate.status, str(report.estimate.status), report)

    @property
    def has_localizer(self) -> bool:
        """Whether a map has been prepared, and so the kernels compiled."""
        return self._estimator.localizer is not None

    @property
    def _map_is_pending(self) -> bool:
        return self._received_map not in (None, self._processed_map)

    @property
    def _pose_file(self) -> Path:
        return Path(self.settings.saved_pose_filepath or self._default_pose_file).expanduser()

    def _on_filter_thread(self, work: Callable[..., Any], *arguments: Any) -> Future[None]:
        return self._filtering.submit(log_errors, work, *arguments)

    def _start_preparing(self, floor: OccupancyMap, from_scratch: bool = False) -> None:
        self._received_map = floor
        self._background.submit(log_errors, self._prepare, floor, from_scratch)

    def _prepare(self, floor: OccupancyMap, from_scratch: bool) -> None:
        if floor is not self._received_map:  # A newer map has come.
            return
        prepared = None
        try:
            localizer = copy.copy(self._estimator.localizer)
            if localizer and not from_scratch:
                localizer.set_map(floor)  # keeps what has been learnt of the sensors
            else:
                localizer = Localizer(floor, relocalize=self.settings.relocalize)
                localizer.warm_up()
            prepared = localizer
        except ValueError as error:
            log.error("Refused a map: %s", error)
        finally:
            self._on_filter_thread(self._install, floor, prepared)

    def _install(self, floor: OccupancyMap, localizer: Localizer | None) -> None:
        self._processed_map = floor
        if localizer and floor is self._received_map:
            self._estimator.set_localizer(localizer)
            log.info("Using %r", floor)

    def _answer_scans(self, now: float) -> None:
        for scan in self.scans.ready(now, self.settings):
            # The transform does not wait for the filter: this scan's result goes out with the next.
            correction = self._estimator.correction
            if correction and self.settings.tf_broadcast:
                self._outputs.send_transform(scan.stamp, correction, self.settings)
            while self._backlog and self._backlog[0].done():
                self._backlog.popleft()
            if len(self._backlog) < MAX_BACKLOG:
                self._backlog.append(self._on_filter_thread(self._update, scan))

    def _update(self, scan: ReadyScan) -> None:
        report = self._estimator.update(scan, self.settings, self._map_is_pending)
        self._filtered_at = self._now()
        if report and report.should_publish and self._active:
            self._outputs.send_report(report, self.settings)
            if report.estimate.status is not self._sent_status:
                self._send_health()

    def _send_health(self) -> Health:
        health = self.health()
        self._sent_status = health.status
        self._outputs.send_health(health)
        return health


def log_errors(work: Callable[..., object], *arguments: Any) -> None:
    """Run work, and log its failure, which must not end the thread or pass unseen."""
    try:
        work(*arguments)
    except OSError as error:
        log.error("%s", error)
    except Exception:
        log.exception("Going on after an error")
