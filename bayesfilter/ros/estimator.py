"""A `Localizer`, and the rules for when its estimate may move the map-to-odom transform."""

import logging
from typing import NamedTuple

import numpy as np

from bayesfilter._math.angles import wrap
from bayesfilter.beliefs.gaussian import Gaussian
from bayesfilter.protocols import Array
from bayesfilter.robot.localization.estimate import Estimate, Status
from bayesfilter.robot.localization.localizer import Localizer
from bayesfilter.robot.models.odometry import Odometry
from bayesfilter.robot.poses import STILL, Pose, compose, relative
from bayesfilter.ros.initial_pose import InitialPose
from bayesfilter.ros.scan_queue import ReadyScan
from bayesfilter.ros.settings import DRIVES, Settings

log = logging.getLogger(__name__)


class Report(NamedTuple):
    """What is known after a scan."""

    scan: ReadyScan
    estimate: Estimate
    pose: Pose | None
    """Where the transform puts the robot, or None if there is no transform yet."""
    cov: Array
    problems: tuple[str, ...]
    should_publish: bool
    """False if the robot is parked, and the filter took no step."""


class Estimator:
    """One thread calls the methods. Others may read the attributes."""

    def __init__(self) -> None:
        self.localizer: Localizer | None = None
        self.correction: Pose | None = None
        """The odometry frame's pose in the map."""
        self.report: Report | None = None
        self._initial: InitialPose | None = None
        self._publication_requested = False

    def set_localizer(self, localizer: Localizer | None) -> None:
        """Change maps, or be without one. The new localizer starts where the old one was."""
        self._initial = self._initial or self._last_place()
        self.localizer = localizer
        self.report = None

    def set_pose(self, initial: InitialPose) -> None:
        """Start again from here at the next scan."""
        self._initial = initial

    def suggest_pose(self, initial: InitialPose) -> None:
        """As `set_pose`, but only if nothing is known yet."""
        if self._initial is None and self.correction is None:
            self._initial = initial

    def forget(self) -> None:
        """Forget the pose and the transform."""
        self.search()
        self.correction = None

    def forget_odometry(self) -> None:
        """Keep the pose, but not the odometry at it, as when the odometry's frame changes."""
        initial = self._initial or self._last_place()
        self.forget()
        self._initial = initial and initial._replace(odometry=None)

    def search(self) -> None:
        """Search the whole map. The transform stays as it is until the robot is found."""
        self._initial = None
        self.report = None
        if self.localizer:
            self.localizer.reset()

    def request_publication(self) -> None:
        """Have the next report published, even if nothing has changed."""
        self._publication_requested = True

    def update(self, scan: ReadyScan, settings: Settings, map_is_pending: bool) -> Report | None:
        """Use a scan. While a new map is being prepared, an initial pose is kept for that map."""
        localizer = self.localizer
        if localizer is None:
            return None
        drive = DRIVES[settings.robot_model_type]
        if localizer.odometry.drive != drive:
            localizer.odometry = Odometry(drive=drive)
        if self._initial and not map_is_pending:
            self._start(localizer, self._initial, scan.odometry)

        steps = localizer.updates
        estimate = localizer.update(scan.odometry, *scan.readings, stamp=scan.seconds)
        if estimate.status is Status.LOCALIZED or (
            estimate.status is Status.AMBIGUOUS and settings.follow_ambiguous
        ):
            self._put_at(estimate.pose, scan.odometry)

        should_publish = (
            self._publication_requested
            or localizer.updates != steps
            or self.report is None
            or self.report.scan.odometry != scan.odometry
            or self.report.estimate.status is not estimate.status
        )
        self._publication_requested = False
        pose = self.correction and compose(self.correction, scan.odometry)
        cov = estimate.cov
        if pose and estimate.status is not Status.LOCALIZED:
            cov = cov + _scatter(estimate, pose)
        self.report = Report(scan, estimate, pose, cov, localizer.problems, should_publish)
        return self.report

    def _start(self, localizer: Localizer, initial: InitialPose, odometry: Pose) -> None:
        self._initial = None
        # Nav2's Simple Commander repeats its pose until it hears one, even if its own is refused.
        self._publication_requested = True
        pose = compose(initial.pose, relative(initial.odometry or odometry, odometry))
        localizer.update(odometry)  # `reset` takes the pose at the last update
        try:
            localizer.reset(pose if initial.cov is None else Gaussian(pose, initial.cov))
        except ValueError as error:
            log.warning("Not starting at (%.2f, %.2f): %s", pose[0], pose[1], error)
            if self.report is None:
                self.correction = None  # It belongs to another map.
        else:
            self._put_at(pose, odometry)

    def _put_at(self, pose: Pose, odometry: Pose) -> None:
        self.correction = compose(pose, relative(odometry, STILL))

    def _last_place(self) -> InitialPose | None:
        """Where the robot last was, unless that was a guess among several places."""
        if self.report is None or self.report.pose is None:
            return None
        estimate = self.report.estimate
        has_other_places = estimate.status is Status.AMBIGUOUS and len(estimate.hypotheses) > 1
        if estimate.status is Status.LOST or has_other_places:
            return None
        return InitialPose(self.report.pose, None, self.report.scan.odometry)


def _scatter(estimate: Estimate, pose: Pose) -> Array:
    """The covariance of the hypotheses about a pose that may be none of them."""
    scatter = np.zeros((3, 3))
    for (x, y, heading), weight in estimate.hypotheses:
        offset = x - pose[0], y - pose[1], wrap(heading - pose[2])
        scatter += weight * np.outer(offset, offset)
    return scatter
