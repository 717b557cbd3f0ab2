"""Localization with a laser: scan odometry in front, and the filter over places behind it.

A scan gets as much work as it needs. One that looks like the last is skipped. While the robot is
localized and the map fits well, a quick match to the map follows it between keyframes. Any other
scan is matched to an earlier one by scan odometry, and may become a keyframe of the tracker.
"""

from typing_extensions import Self

from bayesfilter._kernels.robot.beams import Sweep
from bayesfilter._kernels.robot.places import FITS
from bayesfilter._kernels.robot.scan_matching import polished
from bayesfilter.protocols import Reading
from bayesfilter.robot.beliefs.monte_carlo import Sampling
from bayesfilter.robot.localization import diagnostics, other_readings
from bayesfilter.robot.localization.cloud import Cloud
from bayesfilter.robot.localization.copyable import Copyable
from bayesfilter.robot.localization.estimate import (
    MOST_NAMED,
    SURE,
    WORTH_NAMING,
    Estimate,
    Hypothesis,
    Status,
    carried,
    placed,
)
from bayesfilter.robot.localization.hypotheses import LASER_SLOTS
from bayesfilter.robot.localization.laser_state import ORDER_SETTLED
from bayesfilter.robot.localization.map_error import RETIMED, MapError
from bayesfilter.robot.localization.monitor import FITS_WELL, Area
from bayesfilter.robot.localization.scan_odometry import NO_ERROR, ScanOdometry
from bayesfilter.robot.localization.tracker import LIKELY_KIDNAP, Tracker
from bayesfilter.robot.localization.update_gate import Keyframe, separation
from bayesfilter.robot.localization.weighing import cost_of
from bayesfilter.robot.models.laser import Scan
from bayesfilter.robot.models.odometry import Odometry
from bayesfilter.robot.poses import STILL, Pose, compose, relative

# While one place is sure, its odds are at their limit, and counting a wall again adds nothing to
# them. So after this many keyframes all is counted anew, to keep the map's condition up to date.
RECOUNT_EVERY = 6
# After this many scans that were not worth matching, one is matched in case the wheels stall.
MOST_SKIPPED = 4
# A quick match to the map uses at least this many beams.
QUICK_BEAMS = 90
# It is not believed if it leaves the position uncertain by this many metres, as in a bare corridor.
LOOSEST = 0.02
# Nor is it if it corrects the wheels by this much motion, as after a slip.
LARGEST_CORRECTION = 0.05
# Quick matches and skipped scans add errors of about this many metres to those at keyframes.
BETWEEN_KEYFRAMES = 0.005
# A sweep that turns the robot by this many radians shows in which order its beams were taken.
TELLING_SWEEP = 0.02
# With this share of the points on no wall, the robot is taken to be in a crowd.
CROWDED = 0.22
# A search gets at least this share of each update's work.
LEAST_SEARCH = 0.25
# The standard deviations of the speed of a robot that neither wheels nor scans follow, in metres
# and radians a second.
UNOBSERVED_SPEED = (0.5, 0.5)


class LaserFilter(Copyable):
    """Turns scans into keyframes for the tracker, and the tracker's places into an estimate."""

    def __init__(self, tracker: Tracker, sampling: Sampling | None, guess: Estimate) -> None:
        self.odometry = ScanOdometry()
        self.tracker = tracker
        self.cloud = Cloud(sampling) if sampling else None
        self.summary = guess._replace(status=Status.LOST)
        """The estimate as of the last keyframe."""
        self.latest = self.summary
        """That, carried on to scan odometry's last match."""
        self.pose = guess.pose
        """Where scan odometry's pose is on the map."""
        self.fits_well = False
        """Whether the robot is localized, and its scans fit the map well."""
        self.map_error = MapError()
        self.extra_variances = STILL
        self.unobserved = 0.0
        """For how many seconds since the last scan the wheels have not followed the robot."""
        self.mountings = diagnostics.Mountings()
        self.updates = self.scans_fitted = self.sure_keyframes = self.skipped = 0

    def copy(self) -> Self:
        twin = super().copy()
        twin.odometry = self.odometry.copy()
        return twin

    def update(
        self,
        wheels: Pose,
        stamp: float | None,
        model: Odometry,
        scans: list[Scan],
        others: list[Reading],
        has_odometry: bool = True,
    ) -> None:
        """Take one update's odometry and readings."""
        if self.unobserved or not has_odometry or self.odometry.slip.stalled:
            self._count_unobserved(stamp, scans, has_odometry)
        self.odometry.note_time(wheels, stamp, scans[0] if scans else None)
        before = self.tracker
        is_quick = len(scans) == 1 and not others and self._take_quickly(wheels, scans[0])
        if is_quick and not before.search:
            return
        is_matched = not is_quick and self._take_fully(wheels, model, scans, others)
        if self.tracker.search:
            spent = 0.0
            if self.tracker is not before and self.tracker.window:
                # Weighing the places by a keyframe has used some of this update's time.
                places, keyframe = self.tracker.predicted, self.tracker.window[-1].keyframe
                spent = len(places.poses) * cost_of(places, keyframe)
            self.tracker = self.tracker.copy()
            self.tracker.advance_search(max(1 - spent, LEAST_SEARCH))
        if self.tracker is not before:
            self.updates += self.tracker.predicted is not before.predicted
            self._summarize()
        self._carry_on(model)
        if is_matched and self.fits_well and self.tracker is before:
            self._polish()

    def estimate(self, wheels: Pose) -> Estimate:
        """What to report at the odometry pose `wheels`."""
        pose = self.pose
        if wheels != self.odometry.wheels.pose:
            pose = compose(pose, self.odometry.wheels.since(wheels))
        if not self.unobserved:
            return placed(self.latest, pose)
        position, heading = [(speed * self.unobserved) ** 2 for speed in UNOBSERVED_SPEED]
        if self.odometry.slip.has_heading:
            heading = 0.0
        widened = carried(*self.latest, STILL, NO_ERROR, (position, position, heading))
        return placed(widened, pose)

    def request_search(self, area: Area, model: Odometry) -> None:
        """Doubt the present places, and count all that the next scans show as new evidence."""
        self.tracker = self.tracker.copy()
        self.tracker.request_search(area)
        self.odometry.restart_matching()
        self._summarize()
        self._carry_on(model)

    def _count_unobserved(self, stamp: float | None, scans: list[Scan], has_odometry: bool) -> None:
        """Bring `unobserved` up to an update's time."""
        known = self.odometry.wheels
        if any(map(saw_anything, scans)):
            self.unobserved = 0.0
        elif stamp is not None and known.timed and (self.odometry.slip.stalled or not has_odometry):
            self.unobserved += max(stamp - known.history.latest, 0.0)

    def _take_quickly(self, wheels: Pose, scan: Scan) -> bool:
        """Skip a scan, or follow the robot to it by the map. False if scan odometry must run."""
        odometry = self.odometry
        if self.skipped < MOST_SKIPPED and odometry.may_skip(wheels, scan):
            self.skipped += 1
            return True
        if not (self.fits_well and odometry.may_follow_map(wheels, scan)):
            return False
        at_scan, sweep = odometry.sweep_of(wheels, scan)
        guess = compose(self.pose, odometry.wheels.since(at_scan))
        stride = len(scan.ranges) // QUICK_BEAMS or 1
        pose, fit, variance, _ = self._polished(guess, scan, sweep, stride)
        if fit < FITS_WELL or variance > LOOSEST**2 or separation(guess, pose) > LARGEST_CORRECTION:
            return False
        odometry.follow_map(scan, sweep, wheels, at_scan, relative(self.pose, pose))
        self.pose = pose
        self.skipped = 0
        return True

    def _take_fully(
        self, wheels: Pose, model: Odometry, scans: list[Scan], others: list[Reading]
    ) -> bool:
        """Run scan odometry, and filter any keyframes. Returns whether a match set the pose."""
        odometry = self.odometry
        coasting = bool(others) or not scans
        for scan in scans:
            self.skipped = 0
            if keyframe := odometry.observe(wheels, scan, model):
                self._filter(keyframe)
            coasting |= odometry.is_coasting
        # A scan that was set aside may be the first after a kidnap, so no keyframe comes between.
        may_coast = coasting and (others or not (scans and odometry.postponed))
        if may_coast and (keyframe := odometry.coast(wheels, model, at_once=bool(others))):
            self._filter(keyframe, others)
        return not coasting

    def _polish(self) -> None:
        """Match the primary laser's last scan to the map, as it was no keyframe."""
        laser = self.odometry.lasers[self.odometry.primary]
        if laser.last_scan:
            pose = self._polished(self.pose, laser.last_scan, laser.last_sweep, 1)[0]
            self.odometry.correct(relative(self.pose, pose))
            self.pose = pose

    def _polished(
        self, pose: Pose, scan: Scan, sweep: Sweep, stride: int
    ) -> tuple[Pose, float, float, float]:
        """Match a scan to this map. `polished` says what is returned."""
        distance, walls, _, frame = self.tracker.map.chart
        optics = scan.laser.optics
        return polished(
            distance, walls, frame, scan.ranges, scan.directions, optics, sweep, stride, pose
        )

    def _carry_on(self, model: Odometry) -> None:
        """Bring `latest` up to date with `summary` and with scan odometry."""
        odometry = self.odometry
        pose, cov, status, hypotheses = self.summary
        if odometry.frozen:
            status = Status.LOST
        elif odometry.may_be_broken and status is Status.LOCALIZED:
            status = Status.AMBIGUOUS
        step = relative(odometry.keyframe_pose, odometry.pose)
        step_cov = odometry.pending_cov(model)
        self.latest = carried(pose, cov, status, hypotheses, step, step_cov, self.extra_variances)
        self.pose = self.latest.pose
        self.fits_well = self.latest.status is Status.LOCALIZED and self.tracker.fit >= FITS_WELL

    def _summarize(self) -> None:
        """Bring `summary` up to date with the tracker."""
        tracker = self.tracker
        if not tracker.weights:
            # Until the first search ends, its best candidate is a better guess than none.
            if tracker.search and (pose := tracker.search.work.best_so_far):
                searched_at = tracker.search.work.keyframes[0].pose
                pose = compose(pose, relative(searched_at, tracker.keyframe_pose))
                self.summary = self.summary._replace(pose=pose)
            return
        named = [
            Hypothesis(tuple(pose), weight)
            for pose, weight in zip(tracker.places.poses.tolist(), tracker.weights, strict=True)
        ]
        if len(named) > 1:
            named[1:] = [each for each in named[1:MOST_NAMED] if each.weight >= WORTH_NAMING]
        status = tracker.status
        if status is Status.LOCALIZED and self._may_be_mounted_wrongly():
            status = Status.AMBIGUOUS
        self.summary = Estimate(named[0].pose, tracker.cov, status, tuple(named))
        position, heading = self.map_error.variances(tracker.map.floor.resolution)
        position += BETWEEN_KEYFRAMES**2
        timing = self.odometry.timing_error() if self.odometry.primary else STILL
        self.extra_variances = position + timing[0], position + timing[1], heading + timing[2]

    def _may_be_mounted_wrongly(self) -> bool:
        """Whether the laser's pose may be right, and the robot's still wrong."""
        if len(self.mountings.faults) == len(self.odometry.lasers):
            return True
        return diagnostics.may_face_backwards(self.odometry) and not self.tracker.as_given

    def _filter(self, keyframe: Keyframe, others: list[Reading] | None = None) -> None:
        """One step of the Bayes filter."""
        self.tracker = tracker = self.tracker.copy()
        step = relative(tracker.keyframe_pose, keyframe.pose)
        tracker.predict(keyframe)
        if self.cloud and tracker.weights:
            self.cloud, tracker.places = self.cloud.updated(tracker, step, keyframe)
        if keyframe.scan is not None:
            tracker.innovate(keyframe)
            if tracker.weights:
                self._assess(keyframe, keyframe.scan, step)
        elif others:
            reading = other_readings.Together(others)
            anywhere = tracker.map.lattice.probes
            tracker.take(other_readings.weighed(tracker.places, reading, anywhere))
        elif tracker.weights:
            tracker.cov = tracker.places.covs[0]

    def _assess(self, keyframe: Keyframe, scan: Scan, step: Pose) -> None:
        """Note how a keyframe's scan fitted the reported place."""
        tracker = self.tracker
        odometry = self.odometry
        offset = odometry.lasers[odometry.primary].clock.mean
        if abs(offset - self.map_error.clock_offset) > RETIMED:
            self.map_error = MapError(clock_offset=offset)
        if tracker.status is self.summary.status is Status.LOCALIZED:
            predicted = tuple(tracker.predicted.poses[0].tolist())
            correction = relative(predicted, tuple(tracker.places.poses[0].tolist()))
            self.map_error = self.map_error.updated(correction, step)
        odometry.clutter = min(max(1 - tracker.fit, 0.0) / CROWDED, 1.0) ** 2
        odometry.is_sure = sure = tracker.certainty >= SURE
        self.sure_keyframes = self.sure_keyframes + 1 if sure else 0
        if self.sure_keyframes == RECOUNT_EVERY:
            self.sure_keyframes = 0
            odometry.forget_counted()
        fit = tracker.places.fits.item(0, keyframe.laser % LASER_SLOTS)
        self.scans_fitted += (
            tracker.status is not Status.LOST and fit >= FITS and keyframe.kidnap < LIKELY_KIDNAP
        )
        if scan.laser.time_increment and tracker.fit >= FITS:
            self._check_order(scan)
        if scan.laser.name not in self.mountings.fitting:
            has_advanced = odometry.wheels.has_advanced
            self.mountings = self.mountings.updated(keyframe, fit, tracker, has_advanced)

    def _check_order(self, scan: Scan) -> None:
        """Try a keyframe's beams in the other order too, as some drivers misstate it."""
        laser = self.odometry.lasers[scan.laser.name]
        ahead, left, turn, bend = sweep = laser.last_sweep
        if laser.order_evidence >= ORDER_SETTLED or abs(turn) < TELLING_SWEEP:
            return
        start = tuple(self.tracker.places.poses[0].tolist())
        end = compose(start, (ahead, left, turn))
        closeness = self._polished(start, scan, sweep, 1)[3]
        in_reverse = self._polished(end, scan, (-ahead, -left, -turn, bend), 1)[3]
        laser.note_order(closeness - in_reverse)


def saw_anything(scan: Scan) -> bool:
    """Whether a scan has any valid beam."""
    return bool(len(scan.points) or scan.no_returns)
