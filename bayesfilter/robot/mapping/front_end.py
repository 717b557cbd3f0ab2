"""The front end: following the robot from scan to scan, with no loop closed.

The localizer's scan odometry gives a guess, and a match to the submap of the last keyframes
corrects it. "Motion" is `separation`, which counts both travel and turning, in metres.
"""

from typing import NamedTuple

import numpy as np

from bayesfilter._kernels.mapping.surfels import COLUMNS, FLATNESS, NX, NY, surfels_of
from bayesfilter._kernels.robot.beams import NO_SWEEP, Sweep
from bayesfilter.protocols import Array
from bayesfilter.robot.localization.diagnostics import REVERSED
from bayesfilter.robot.localization.laser_state import ORDER_SETTLED, duration
from bayesfilter.robot.localization.scan_odometry import COVERED, ScanOdometry
from bayesfilter.robot.localization.update_gate import NEW_VIEW, separation
from bayesfilter.robot.mapping.submaps import Match, Submap
from bayesfilter.robot.models.laser import Scan
from bayesfilter.robot.models.odometry import Odometry
from bayesfilter.robot.poses import STILL, Pose, compose, relative

# Added to the covariance of scan odometry's steps, as a submap's match uses the same beams again.
EXTRA_COV = np.diag([0.03, 0.03, 0.02]) ** 2
# Without wheels, each step is guessed from a moving average of those before. These are the
# covariance of that guess, and the weight of the newest step in the average.
NO_WHEELS_COV = np.diag([0.1, 0.1, 0.1]) ** 2
VELOCITY_GAIN = 0.3
# Scan odometry's guess is taken instead if its match overlaps the submap more by this much.
BETTER_OVERLAP = 0.05
# A surface faces a direction if the cosine between that and its normal is above this.
FACING = 0.5
# Without wheels, the distance driven is unknown after this many scans of only bare walls.
MOST_BLIND = 40
# After this much motion a keyframe is made, even if scan odometry has seen less and makes none.
OVERDUE = 1.5 * NEW_VIEW
# The turn during a sweep is matched too, since drivers misstate its timing and even its direction.
# It is as uncertain as the recent turns plus LEAST_TWIST_STD radians, up to FASTEST_TURN rad/s.
LEAST_TWIST_STD = 0.01
FASTEST_TURN = 1.5
# A few scans of turning settle the order of a laser's beams. Each adds the product of the turn
# during its sweep, the turn since the last scan and the sweep's duration, up to this many rad² s.
SETTLING_TURNS = 2e-3
NO_SURFELS = np.empty((0, COLUMNS))


class Tracked(NamedTuple):
    """One update's outcome."""

    pose: Pose
    """At the scan's first beam."""
    lag: Pose
    """The step from there to the update's odometry, if the laser's clock is off."""
    surfels: Array
    """The scan's surfaces, in the robot's frame."""
    sweep: Sweep
    """The robot's motion from the first beam to the last."""
    information: Array | None
    """For a keyframe, the inverse covariance of the step from the one before. Otherwise None."""


class FrontEnd:
    """The robot's pose in a frame that drifts slowly. Renew `submap` after each keyframe."""

    def __init__(self) -> None:
        self.scan_odometry = ScanOdometry()
        self.submap = Submap([NO_SURFELS])
        self.is_mirrored = False
        """Whether the scans have been seen to turn the other way from the wheels."""
        self.blind_from: int | None = None
        """The first update of a long run in which nothing showed how far the robot moved."""
        self._updates = 0
        self._blind_scans = 0
        self._had_wheels = False
        self._wheels = STILL
        self._pose = self._keyframe = STILL
        self._odometry = self._keyframe_odometry = STILL
        """Those two poses by scan odometry."""
        self._velocity = np.zeros(2)
        """Ahead and left, in metres for each update."""

    def update(
        self, odometry: Pose | None, scan: Scan | None, stamp: float | None, model: Odometry
    ) -> Tracked:
        """Follow the robot to the next odometry pose and scan, of which either may be missing."""
        wheels = self._wheels = odometry or self._wheels
        has_wheels = odometry is not None and odometry[:2] != (0, 0)  # A gyro stays at (0, 0).
        if scan is not None and not (scan.ranges > COVERED).any():
            scan = None
        motion = self.scan_odometry
        motion.note_time(wheels, stamp, scan)
        skipped = scan is not None and motion.may_skip(wheels, scan)
        keyframe = None if scan is None or skipped else motion.observe(wheels, scan, model)
        if keyframe is None and (scan is None or motion.is_coasting):
            keyframe = motion.coast(wheels, model)
        self.is_mirrored |= motion.wheels.turn_sign < REVERSED
        now = motion.pose
        if scan is not None and skipped:
            at_scan, _ = motion.sweep_of(wheels, scan)
            now = compose(now, motion.wheels.since(at_scan))
        lag = relative(now, compose(motion.pose, motion.wheels.since(wheels)))
        last_step = relative(self._odometry, now)
        self._odometry = now

        sweep = NO_SWEEP
        surfels = NO_SURFELS
        twist_std = 0.0
        if scan is not None:
            # Without wheels, scan odometry's sweep feeds back into its next match, and oscillates.
            if has_wheels:
                sweep = motion.lasers[scan.laser.name].last_sweep
            surfels = self._surfels(scan, sweep)
            turning = LEAST_TWIST_STD + abs(sweep[2]) + abs(last_step[2])
            twist_std = min(turning, FASTEST_TURN * abs(duration(scan)))
        if has_wheels:
            step = relative(self._keyframe_odometry, now)
            guess = compose(self._keyframe, step)
            cov = EXTRA_COV + (keyframe.step_cov if keyframe else motion.pending_cov(model))
            match = self.submap.match(surfels, guess, cov, step[2], twist_std)
        else:
            cov = NO_WHEELS_COV
            match = self._match_without_wheels(surfels, last_step, twist_std)
        self._note_blindness(has_wheels, surfels)
        pose = match.pose
        if scan is not None and twist_std:
            sweep = (sweep[0], sweep[1], sweep[2] + match.twist, sweep[3])
            self._note_order(scan, sweep[2], last_step[2])
            surfels = self._surfels(scan, sweep)
            pose = compose(pose, (0.0, 0.0, -match.twist / 2))

        self._velocity += VELOCITY_GAIN * (relative(self._pose, pose)[:2] - self._velocity)
        self._pose = pose
        self._updates += 1
        if keyframe is None and separation(self._keyframe, pose) < OVERDUE:
            return Tracked(pose, lag, surfels, sweep, None)
        self._keyframe = pose
        self._keyframe_odometry = now
        return Tracked(pose, lag, surfels, sweep, match.information + np.linalg.inv(cov))

    def _surfels(self, scan: Scan, sweep: Sweep) -> Array:
        number = self.scan_odometry.lasers[scan.laser.name].number
        return surfels_of(scan.ranges, scan.directions, scan.laser.optics, sweep, number)

    def _match_without_wheels(self, surfels: Array, step: Pose, twist_std: float) -> Match:
        """Prefer a steady speed: it holds on to a corridor's few features, which `step` loses."""
        ahead, left = self._velocity.tolist()
        steady, other = (
            self.submap.match(surfels, compose(self._pose, each), NO_WHEELS_COV, 0.0, twist_std)
            for each in ((ahead, left, step[2]), step)
        )
        return other if other.overlap > steady.overlap + BETTER_OVERLAP else steady

    def _note_order(self, scan: Scan, turn_in_sweep: float, turn: float) -> None:
        """The assumed order of beams is right if the turns within and between scans agree."""
        laser = self.scan_odometry.lasers[scan.laser.name]
        if laser.order_evidence < ORDER_SETTLED:
            _, seconds = laser.timing(scan, 0.0)
            laser.note_order(turn_in_sweep * turn * seconds / SETTLING_TURNS)

    def _note_blindness(self, has_wheels: bool, surfels: Array) -> None:
        if has_wheels and not self._had_wheels:
            self._had_wheels = True
            self.blind_from = None  # The robot was parked, with its odometry still at the origin.
        is_blind = not has_wheels and _is_blind(surfels)
        self._blind_scans = self._blind_scans + 1 if is_blind else 0
        if self._blind_scans > MOST_BLIND and self.blind_from is None:
            self.blind_from = self._updates - MOST_BLIND


def _is_blind(surfels: Array) -> bool:
    """Whether there is a direction of travel that no surface faces."""
    normals = surfels[surfels[:, FLATNESS] > 0][:, [NX, NY]]
    weakest = np.linalg.eigh(normals.T @ normals)[1][:, 0]
    return not (np.abs(normals @ weakest) > FACING).any()
