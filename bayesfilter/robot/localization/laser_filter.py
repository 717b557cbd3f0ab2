"""Localization with a laser: scan odometry in front, and the filter over places behind it."""

from collections.abc import Mapping

import numpy as np
from typing_extensions import Self

from bayesfilter._kernels.robot.beams import beam_ends
from bayesfilter._kernels.robot.places import DRIFT, FITS, SAME_PLACE
from bayesfilter._kernels.robot.scan_matching import hits_to_match, polished
from bayesfilter.beliefs.gaussian import Gaussian
from bayesfilter.beliefs.particles import Particles
from bayesfilter.protocols import Array, Reading
from bayesfilter.robot.beliefs.monte_carlo import Sampling
from bayesfilter.robot.localization import diagnostics, other_readings
from bayesfilter.robot.localization.estimate import (
    MOST_NAMED,
    SURE,
    WORTH_NAMING,
    Estimate,
    Hypothesis,
    Status,
    carried,
)
from bayesfilter.robot.localization.hypotheses import LASER_SLOTS
from bayesfilter.robot.localization.map_error import RETIMED, MapError
from bayesfilter.robot.localization.scan_odometry import ScanOdometry
from bayesfilter.robot.localization.tracker import FITS_WELL, LIKELY_KIDNAP, Tracker
from bayesfilter.robot.localization.update_gate import Keyframe, separation
from bayesfilter.robot.models.laser import Scan
from bayesfilter.robot.models.likelihood_field import Beams, LikelihoodField
from bayesfilter.robot.models.odometry import Odometry, OdometryStep
from bayesfilter.robot.poses import STILL, Pose, compose, relative

# While one place is sure, its odds are at their limit, and counting a wall again adds nothing to
# them. So after this many keyframes all is counted anew, to keep the map's condition up to date.
RECOUNT_EVERY = 6
# After this many scans that were not worth matching, one is matched in case the wheels stall.
MOST_SKIPPED = 4
# Between keyframes, the reported pose is matched to the map again after this much motion.
POLISH_EVERY = 0.12
# With this share of the points on no wall, the robot is taken to be in a crowd.
CROWDED = 0.22


class LaserFilter:
    """Its methods change it, and `copy` is cheap."""

    def __init__(self, tracker: Tracker, sampling: Sampling | None, guess: Estimate) -> None:
        self.odometry = ScanOdometry()
        self.tracker = tracker
        self.sampling = sampling
        self.cloud: Particles | None = None
        """With `sampling`, Monte Carlo localization of the reported place."""
        self.predicted_cloud: Particles | None = None
        self.summary = guess._replace(status=Status.LOST)
        """The estimate as of the last keyframe."""
        self.polished_at = STILL
        self.map_error = MapError()
        self.extra_variances = STILL
        self.mountings: Mapping[str, str] = {}
        self.fitting_lasers: frozenset[str] = frozenset()
        self.updates = self.scans_fitted = self.unchallenged = self.skipped = 0

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__.copy()
        return twin

    def update(
        self,
        wheels: Pose,
        stamp: float | None,
        model: Odometry,
        scans: list[Scan],
        others: list[Reading],
    ) -> Estimate:
        """Take one update's odometry and readings."""
        before = self.tracker
        self.odometry = odometry = self.odometry.copy()
        odometry.note_time(wheels, stamp, scans[0] if scans else None)
        coasting = bool(others) or not scans
        for scan in scans:
            if self.skipped < MOST_SKIPPED and odometry.may_skip(wheels, scan):
                self.skipped += 1
                continue
            self.skipped = 0
            if keyframe := odometry.observe(wheels, scan, model):
                self._filter(keyframe)
            elif separation(self.polished_at, odometry.pose) > POLISH_EVERY:
                self._polish(scan)
            coasting |= odometry.is_coasting
        if coasting and (keyframe := odometry.coast(wheels, model, at_once=bool(others))):
            self._filter(keyframe, others)
        if self.tracker.search:
            self.tracker = self.tracker.copy()
            self.tracker.advance_search()
        if self.tracker is not before:
            self.updates += self.tracker.predicted is not before.predicted
            self.summarize()
        return self.estimate(wheels, model)

    def estimate(self, wheels: Pose, model: Odometry) -> Estimate:
        """What to report, carried on from the last keyframe to the odometry pose `wheels`."""
        odometry = self.odometry
        pose, cov, status, hypotheses = self.summary
        now = odometry.pose
        if wheels != odometry.wheels:
            now = compose(now, odometry.since(wheels))
        if odometry.frozen:
            status = Status.LOST
        elif odometry.may_be_broken and status is Status.LOCALIZED:
            status = Status.AMBIGUOUS
        step = relative(odometry.keyframe_pose, now)
        step_cov = odometry.pending_cov(model)
        return carried(pose, cov, status, hypotheses, step, step_cov, self.extra_variances)

    def summarize(self) -> None:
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
        timing = self.odometry.timing_error() if self.odometry.primary else STILL
        self.extra_variances = position + timing[0], position + timing[1], heading + timing[2]

    def _may_be_mounted_wrongly(self) -> bool:
        """Whether the laser's pose may be right, and the robot's still wrong."""
        if len(self.mountings) == len(self.odometry.lasers):
            return True
        return diagnostics.may_face_backwards(self.odometry) and not self.tracker.as_given

    def _filter(self, keyframe: Keyframe, others: list[Reading] | None = None) -> None:
        """One step of the Bayes filter."""
        self.tracker = tracker = self.tracker.copy()
        self.polished_at = keyframe.pose
        step = relative(tracker.keyframe_pose, keyframe.pose)
        tracker.predict(keyframe)
        if self.sampling and tracker.weights:
            self._follow_cloud(self.sampling, step, keyframe)
        if keyframe.scan is not None:
            tracker.innovate(keyframe)
            if tracker.weights:
                self._assess(keyframe, keyframe.scan, step)
        elif others:
            reading = other_readings.Together(others)
            anywhere = tracker.map.lattice.probes
            tracker.places = other_readings.weighed(tracker.places, reading, anywhere)
            tracker.settle()
        elif tracker.weights:
            tracker.cov = tracker.places.covs[0]

    def _polish(self, scan: Scan) -> None:
        """Match a scan between keyframes to the map, for the reported pose alone."""
        odometry, summary = self.odometry, self.summary
        is_matched = scan.laser.name == odometry.primary and not odometry.is_coasting
        if not is_matched or summary.status is not Status.LOCALIZED or self.tracker.fit < FITS_WELL:
            return
        self.polished_at = odometry.pose
        sweep = odometry.lasers[odometry.primary].last_sweep
        points, _ = hits_to_match(beam_ends(scan.ranges, scan.directions, scan.laser.optics, sweep))
        step = relative(odometry.keyframe_pose, odometry.pose)
        chart = self.tracker.map.chart
        pose = polished(
            chart.distance, chart.frame, points, scan.laser.std, compose(summary.pose, step)
        )
        self.summary = Estimate(compose(pose, relative(step, STILL)), *summary[1:])

    def _follow_cloud(self, sampling: Sampling, step: Pose, keyframe: Keyframe) -> None:
        """Move and weigh the particles, and start the reported place's match from their mean."""
        places = self.tracker.places
        cloud = self.cloud
        if cloud is not None:
            drift = separation(STILL, step) * np.array([DRIFT[0], DRIFT[0], DRIFT[1]])
            stds = np.sqrt(keyframe.step_cov.diagonal() + drift)
            cloud = cloud.predict(OdometryStep(step, np.array([(1.0, *stds)])))
        if cloud is None or _apart(cloud.mean, places.poses[0]) > SAME_PLACE[0]:
            cloud = sampling.draw(Gaussian(places.poses[0], places.covs[0], angles=(2,)))
        self.cloud = self.predicted_cloud = cloud
        if keyframe.scan and len(keyframe.points) and self.tracker.silent < 0.5:
            beams = Beams.among(keyframe.points)
            reading = LikelihoodField(self.tracker.map.floor, beams, keyframe.scan.laser.std)
            self.cloud = cloud.innovate(reading)
            poses = np.concatenate([[self.cloud.mean], places.poses[1:]])
            self.tracker.places = places._replace(poses=poses)

    def _assess(self, keyframe: Keyframe, scan: Scan, step: Pose) -> None:
        """Note how a keyframe's scan fitted the reported place."""
        tracker, name = self.tracker, scan.laser.name
        places, predicted = tracker.places, tracker.predicted
        fit = places.fits[0, keyframe.laser % LASER_SLOTS]
        offset = self.odometry.lasers[self.odometry.primary].clock.mean
        if abs(offset - self.map_error.clock_offset) > RETIMED:
            self.map_error = MapError(clock_offset=offset)
        if tracker.status is self.summary.status is Status.LOCALIZED:
            correction = relative(
                tuple(predicted.poses[0].tolist()), tuple(places.poses[0].tolist())
            )
            self.map_error = self.map_error.updated(correction, step)
        self.odometry.clutter = min(max(1 - tracker.fit, 0.0) / CROWDED, 1.0) ** 2
        self.odometry.recounts_freely = sure = tracker.certainty >= SURE
        self.unchallenged = self.unchallenged + 1 if sure else 0
        if self.unchallenged == RECOUNT_EVERY:
            self.unchallenged = 0
            self.odometry.forget_counted()
        self.scans_fitted += (
            tracker.status is not Status.LOST and fit >= FITS and keyframe.kidnap < LIKELY_KIDNAP
        )
        if name in self.fitting_lasers:
            return
        if (
            fit > diagnostics.MISFITS
            and tracker.status is Status.LOCALIZED
            and self.odometry.has_advanced
        ):
            self.fitting_lasers |= {name}
            self.mountings = {key: each for key, each in self.mountings.items() if key != name}
        elif 0 <= fit < diagnostics.MISFITS and tracker.anchored:
            at = predicted.poses[0], predicted.covs[0]
            if fault := diagnostics.mounting_fault(keyframe, tracker.map.chart, *at):
                self.mountings = {**self.mountings, name: fault}


def _apart(a: Array, b: Array) -> float:
    return separation(tuple(a.tolist()), tuple(b.tolist()))
