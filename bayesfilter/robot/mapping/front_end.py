"""Following the robot from scan to scan, by scan odometry and the last keyframes' submap."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from bayesfilter._kernels.mapping.surfels import COLUMNS, surfels_of
from bayesfilter._kernels.robot.beams import NO_SWEEP, Sweep
from bayesfilter.protocols import Array
from bayesfilter.robot.localization.laser_state import duration
from bayesfilter.robot.localization.scan_odometry import COVERED, ScanOdometry
from bayesfilter.robot.localization.update_gate import NEW_VIEW, separation
from bayesfilter.robot.mapping.submaps import Match, Submap
from bayesfilter.robot.models.laser import Scan
from bayesfilter.robot.models.odometry import Odometry
from bayesfilter.robot.poses import STILL, Pose, compose, relative

# Added to the covariance of scan odometry's steps, as a submap's match uses the same beams again.
SLACK = np.diag([0.03, 0.03, 0.02]) ** 2
# Without wheels, the covariance of a step about that at a steady speed.
UNSTEADY = np.diag([0.1, 0.1, 0.1]) ** 2
# The share of each step that goes into that speed.
SPEED_RATE = 0.3
# Without wheels, a second guess is believed if it improves the overlap by this much.
BETTER = 0.05
# A surface faces a direction if their cosine is above FACING.
FACING = 0.5
# After this much motion a keyframe is made, even if scan odometry has seen less and makes none.
OVERDUE = 1.5 * NEW_VIEW
# With wheels, scan odometry alone follows the robot for this much motion from a submap's match.
WORTH_MATCHING = 0.1
# Besides keyframes, a scan is drawn after this much motion. Every such scan is matched.
DRAW_EVERY = 0.18
# The turn during a sweep is matched too, since drivers misstate its timing and even its direction.
# It is as uncertain as the recent turns plus TWIST_SLACK radians, up to FASTEST_TURN rad/s.
TWIST_SLACK = 0.01
FASTEST_TURN = 1.5
# The evidence, in rad² s, that shows a laser's beams to come in reverse: a few scans of turning.
REVERSED = -5e-4
NO_SURFELS = np.empty((0, COLUMNS))


class Tracked(NamedTuple):
    """One update's outcome."""

    pose: Pose
    """At the scan's first beam."""
    lag: Pose
    """The step from there to the update's odometry, if the laser's clock is off."""
    surfels: Array
    """Empty for a scan that is not matched to the submap."""
    sweep: Sweep
    information: Array | None
    """Of the step from the last keyframe, if this is the next."""


class FrontEnd:
    """The robot's pose in a frame that drifts slowly. Keep `submap` and `viewed_from` current."""

    def __init__(self) -> None:
        self.motion = ScanOdometry()
        self.submap = Submap([NO_SURFELS])
        self.viewed_from = STILL
        """The pose of the last scan that is drawn."""
        self.blind = 0
        """For how many scans neither wheels nor walls have shown how far the robot moves."""
        self.had_wheels = False
        self._wheels = STILL
        self._pose = self._keyframe = STILL
        self._odometry = self._keyframe_odometry = STILL
        """Those two poses by scan odometry."""
        self._matched = STILL
        """The pose at the last match to the submap."""
        self._speed = 0j
        """Ahead and left, in metres for each update."""
        self._order: defaultdict[str, float] = defaultdict(float)
        """For each laser, evidence that its beams come in the stated order, and not in reverse."""

    def update(
        self, odometry: Pose | None, scan: Scan | None, stamp: float | None, model: Odometry
    ) -> Tracked:
        """Follow the robot to the next odometry pose and scan, of which either may be missing."""
        wheels = odometry or self._wheels
        has_wheels = odometry is not None and odometry[:2] != (0, 0)  # A gyro stays at (0, 0).
        if scan is not None and not (scan.ranges > COVERED).any():
            scan = None
        motion = self.motion
        motion.note_time(wheels, stamp, scan)
        keyframe = None
        sweep = NO_SWEEP
        skipped = scan is not None and motion.may_skip(wheels, scan)
        if scan is not None:
            keyframe = None if skipped else motion.observe(wheels, scan, model)
            sweep = motion.lasers[scan.laser.name].last_sweep
            if not has_wheels:
                # Scan odometry's own estimate feeds back into its next match, and oscillates.
                sweep = NO_SWEEP
            elif self._order[scan.laser.name] < REVERSED:
                sweep = (-sweep[0], -sweep[1], -sweep[2], sweep[3])
        if keyframe is None and (scan is None or motion.is_coasting):
            keyframe = motion.coast(wheels, model)
        now = motion.pose
        if scan is not None and skipped:
            at_scan, _ = motion.sweep_of(wheels, scan)
            now = compose(now, motion.wheels.since(at_scan))
        lag = relative(now, compose(motion.pose, motion.wheels.since(wheels)))

        last_step = relative(self._odometry, now)
        self._wheels = wheels
        self._odometry = now
        if has_wheels:
            self.blind = 0
            self.had_wheels = True
            guess = compose(self._pose, last_step)
            if keyframe is None and not self._needs_match(scan, guess):
                self._move_to(guess)
                return Tracked(guess, lag, NO_SURFELS, sweep, None)

        surfels = NO_SURFELS
        twist_std = 0.0
        if scan is not None:
            surfels = self._surfels(scan, sweep)
            turning = TWIST_SLACK + abs(sweep[2]) + abs(last_step[2])
            twist_std = min(turning, FASTEST_TURN * abs(duration(scan)))
        if has_wheels:
            step = relative(self._keyframe_odometry, now)
            cov = SLACK + (keyframe.step_cov if keyframe else motion.pending_cov(model))
            match = self.submap.match(
                surfels, compose(self._keyframe, step), cov, step[2], twist_std
            )
        else:
            cov = UNSTEADY
            match = self._match_without_wheels(surfels, last_step, twist_std)
        if scan is not None and twist_std:
            sweep = (sweep[0], sweep[1], sweep[2] + match.twist, sweep[3])
            self._order[scan.laser.name] += sweep[2] * last_step[2] * duration(scan)
            surfels = self._surfels(scan, sweep)
            match = match._replace(pose=compose(match.pose, (0.0, 0.0, -match.twist / 2)))

        self._move_to(match.pose)
        self._matched = match.pose
        if keyframe is None and separation(self._keyframe, match.pose) < OVERDUE:
            return Tracked(match.pose, lag, surfels, sweep, None)
        self._keyframe = match.pose
        self._keyframe_odometry = now
        return Tracked(match.pose, lag, surfels, sweep, match.information + np.linalg.inv(cov))

    def _needs_match(self, scan: Scan | None, guess: Pose) -> bool:
        """Whether scan odometry's `guess` is not good enough for a scan that is no keyframe."""
        if scan is not None and duration(scan):
            return True  # Only the match finds the turn during the sweep.
        is_drawn = separation(self.viewed_from, guess) > DRAW_EVERY
        return is_drawn or separation(self._matched, guess) > WORTH_MATCHING

    def _move_to(self, pose: Pose) -> None:
        ahead, left, _ = relative(self._pose, pose)
        self._speed += SPEED_RATE * (complex(ahead, left) - self._speed)
        self._pose = pose

    def _surfels(self, scan: Scan, sweep: Sweep) -> Array:
        number = self.motion.lasers[scan.laser.name].number
        return surfels_of(scan.ranges, scan.directions, scan.laser.optics, sweep, number)

    def _match_without_wheels(self, surfels: Array, step: Pose, twist_std: float) -> Match:
        """Prefer a steady speed: it holds on to a corridor's few features, which `step` loses."""
        steady = self._speed.real, self._speed.imag, step[2]
        match, other = (
            self.submap.match(surfels, compose(self._pose, each), UNSTEADY, 0.0, twist_std)
            for each in (steady, step)
        )
        if other.overlap > match.overlap + BETTER:
            match = other
        self.blind = self.blind + 1 if _is_blind(surfels) else 0
        return match


def _is_blind(surfels: Array) -> bool:
    """Whether there is a direction of travel that no surface faces."""
    normals = surfels[surfels[:, 5] > 0, 2:4]
    weakest = np.linalg.eigh(normals.T @ normals)[1][:, 0]
    return not (np.abs(normals @ weakest) > FACING).any()
