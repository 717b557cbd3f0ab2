"""How the robot moves, from its wheels and from each scan's match with a recent one.

No map is involved, so no map can spoil it. It bridges slips and gaps in the odometry, stands in
for odometry that a robot lacks, and tells a kidnap, when the view breaks, from a bad map.
"""

import math
from dataclasses import replace

import numpy as np
from typing_extensions import Self

from bayesfilter._kernels.robot import icp
from bayesfilter._kernels.robot.beams import NO_SWEEP, Sweep, beam_ends
from bayesfilter._kernels.robot.probes import NOTHING_COUNTED
from bayesfilter._kernels.robot.scan_matching import hits_to_match
from bayesfilter.protocols import Array
from bayesfilter.robot.localization.copyable import Copyable
from bayesfilter.robot.localization.laser_state import (
    LaserState,
    Match,
    Reference,
    duration,
    fan_of,
)
from bayesfilter.robot.localization.slip import Slip
from bayesfilter.robot.localization.update_gate import NEW_VIEW, Keyframe, separation
from bayesfilter.robot.localization.wheels import STEADY, Wheels
from bayesfilter.robot.models.laser import Scan
from bayesfilter.robot.models.odometry import Odometry
from bayesfilter.robot.poses import STILL, Pose, compose, relative, scaled

# A scan that overlaps its keyframe less than this becomes the next keyframe.
RENEW_BELOW = 0.7
# Below this overlap with its keyframe, a scan is also compared with the scan just before it.
CHECK_BELOW = 0.82
# The log-odds of a kidnap fall by STEEPNESS for each unit of overlap, and are 0 at EVEN_OVERLAP.
EVEN_OVERLAP, STEEPNESS = 0.66, 32.0
# A view also breaks when someone steps in front of the laser, so a kidnap is never certain.
MOST_KIDNAP = 0.35
# The probability of a kidnap where the view holds, but only by a motion that no robot makes.
KIDNAP_AFTER_JUMP = 0.9
# If more than this share of the view is left, it is given this many scans to come back.
PARTLY_BROKEN, MOST_POSTPONED = 1 / 3, 2
# The probability of a kidnap between keyframes that cannot be compared.
UNWATCHED_KIDNAP = 1e-3
# From this probability of a kidnap on, all that is in view is counted anew.
RECOUNT_FROM = 0.01
# Beams further apart than this many radians, as of a ring of sonars, trace no surfaces to match.
SPARSE = 0.12
# A laser that sees nothing beyond this many metres is covered.
COVERED = 0.4
# After this much motion with no scan, the robot is followed by its wheels alone.
BLIND = 2 * NEW_VIEW
# The standard deviation of the rate of turn during a sweep, about the odometry's, in rad/s.
TURN_RATE_STD = 0.7
MOST_LASERS = 16
# A scan that looks like the last one is not matched before this much motion.
WORTH_MATCHING = 0.06
# The map may be followed within this much motion of the last scan, and of the last keyframe.
FOLLOWING_STEP = 0.15
FOLLOWING_VIEW = 2 * NEW_VIEW
# The covariance of the motion from that keyframe to a scan that was reached by the map.
FOLLOWING_COV = np.diag([0.015, 0.015, 0.005]) ** 2

NO_ERROR = np.zeros((3, 3))
NO_POINTS = np.empty((0, 2))
NO_PROBES = np.empty((0, 4))


class ScanOdometry(Copyable):
    """The robot's pose in a frame of its own, which drifts slowly and never jumps."""

    def __init__(self) -> None:
        self.wheels = Wheels()
        self.slip = Slip()
        self.lasers: dict[str, LaserState] = {}
        self.primary = ""
        """The laser whose matches move the pose."""
        self.support = 0.0
        """What its last match was worth."""

        self.pose = STILL
        """As of the odometry pose `wheels.pose`."""
        self.reckoned = STILL
        """The pose by dead reckoning, put right where the wheels slip or the map is followed."""
        self.keyframe_pose = STILL
        self.matched_pose = STILL
        """The pose at the primary laser's last match."""
        self.measured_pose = STILL
        """The pose at the last match or keyframe."""
        self.measured_cov = NO_ERROR
        """Of the motion from the last keyframe to there."""

        # What only the map can tell. The owner keeps these up to date.
        self.clutter = 0.0
        """From 0 to 1, how likely it is that people are about."""
        self.is_sure = False
        """Whether one place is sure. Walls may then count as evidence again after any doubt."""

    def copy(self) -> Self:
        twin = super().copy()
        twin.wheels = self.wheels.copy()
        twin.slip = self.slip.copy()
        twin.lasers = {name: laser.copy() for name, laser in self.lasers.items()}
        return twin

    @property
    def postponed(self) -> list[LaserState]:
        """The lasers whose last scans were set aside, unless they have fallen silent since."""
        return [
            laser
            for laser in self.lasers.values()
            if laser.postponed and separation(laser.last_pose, self.pose) < BLIND
        ]

    @property
    def may_be_broken(self) -> bool:
        """Whether a scan that was set aside looked like the first after a kidnap."""
        return any(laser.overlap_seen < CHECK_BELOW for laser in self.postponed)

    @property
    def is_coasting(self) -> bool:
        """Whether the wheels have moved the pose since the last match or keyframe."""
        return self.pose != self.measured_pose

    @property
    def frozen(self) -> bool:
        """Whether every laser repeats one stale scan."""
        for laser in self.lasers.values():
            if not laser.frozen:
                return False
        return bool(self.lasers)

    def timing_error(self) -> Pose:
        """The variances of x, y and heading that the primary laser's uncertain clock causes."""
        clock = self.lasers[self.primary].clock
        if not clock.variance:
            return STILL
        ahead, left, turn = self.wheels.motion(
            self.wheels.history.latest, -math.sqrt(clock.variance)
        )
        position = (ahead * ahead + left * left) / 2
        return position, position, turn * turn

    def note_time(self, wheels: Pose, stamp: float | None, scan: Scan | None) -> None:
        """Start an update. Its odometry is kept for lasers whose beams are taken at other times."""
        is_primary = scan is not None and self.primary in ("", scan.laser.name)
        self.slip.scans += is_primary
        self.wheels.timed = stamp is not None
        if stamp is None:
            if not (
                scan and is_primary and scan.laser.time_increment and scan.laser.angle_increment
            ):
                return
            # A laser's mirror turns once for each scan.
            period = abs(scan.laser.time_increment * math.tau / scan.laser.angle_increment)
            stamp = self.wheels.history.latest + period
        self.wheels.history = self.wheels.history.extended(stamp, wheels)

    def may_skip(self, wheels: Pose, scan: Scan) -> bool:
        """Whether a scan adds too little to its laser's last to be worth matching."""
        laser = self.lasers.get(scan.laser.name)
        if laser is None or self.slip.stalled:
            return False
        return laser.follows_on(wheels, scan, WORTH_MATCHING, 0.0)

    def sweep_of(self, wheels: Pose, scan: Scan) -> tuple[Pose, Sweep]:
        """The odometry at the first beam of the latest scan, and its motion until the last beam."""
        if not (self.wheels.timed or scan.laser.time_increment):
            return wheels, NO_SWEEP
        laser = self.lasers[scan.laser.name]
        now = self.wheels.history.latest
        time, seconds = laser.timing(scan, now + laser.clock.mean)
        at_scan = wheels if time == now else self.wheels.history.at(time)
        return at_scan, self.wheels.sweep(time, seconds)

    def observe(self, wheels: Pose, scan: Scan, model: Odometry) -> Keyframe | None:
        """Follow the robot to a scan, and return that as a keyframe if it is new evidence."""
        name = scan.laser.name
        laser = self.lasers.get(name) or self._add_laser(name)
        previous = laser.last_scan
        if previous and laser.is_stale(previous, scan, wheels, self.slip.stalled):
            self._move(wheels)
            return None
        laser.last_scan = scan
        # Since this laser's last scan, as other updates may have come in between.
        reported = relative(laser.changed_at, wheels)
        laser.changed_at = wheels

        if laser.clock.waiting:
            laser.learn_clock(self.wheels)
        time = self.wheels.history.latest + laser.clock.mean
        at_scan, sweep = self.sweep_of(wheels, scan)
        self._move(at_scan)
        reference = laser.reference
        if reference is None or abs(scan.laser.angle_increment) > SPARSE:
            if reference and separation(reference.pose, self.pose) < NEW_VIEW:
                return None
            kidnap = UNWATCHED_KIDNAP if laser.reach else 0.0
            return self._keyframe(laser, scan, sweep, time, kidnap, model)
        if not reference.settled:
            reference = laser.reference = self._settled(laser, reference)

        if self.slip.stalled and name == self.primary:
            self._advance(self.slip.bridge(reported))
        sweep_is_known = self._knows_sweep(scan, time)
        sweep_std = 0.0 if sweep_is_known else TURN_RATE_STD * abs(duration(scan))
        match = self._match(reference, scan, sweep, sweep_std, model)
        continuity = match.overlap
        if continuity < CHECK_BELOW and previous and previous is not reference.scan:
            pose = compose(reference.pose, match.step)
            continuity = max(continuity, laser.overlap(previous, scan, match.sweep, pose))
        laser.overlap_seen = continuity
        if self._is_worth_waiting(laser, match, sweep_is_known):
            laser.postponed += 1
            laser.last_scan = previous
            return None
        laser.postponed = 0

        if name != self.primary and self._takes_over(laser, match):
            self.primary = name
        has_jumped = False
        if name == self.primary:
            self.support = laser.support(match)
            has_jumped = self._has_jumped(reference, match)
            self._follow(reference, match, reported)
        laser.last_pose = self.pose
        laser.last_sweep = match.sweep

        kidnap = 0.0
        if has_jumped:
            kidnap = KIDNAP_AFTER_JUMP
        elif continuity < CHECK_BELOW:
            kidnap = MOST_KIDNAP / (1 + math.exp(STEEPNESS * (continuity - EVEN_OVERLAP)))
        elif match.overlap >= RENEW_BELOW:
            if separation(STILL, match.step) < NEW_VIEW:
                return None
            if name == self.primary and not self.slip.stalled:
                self.wheels.learn_signs(relative(reference.wheels, at_scan), match.step)
        return self._keyframe(laser, scan, match.sweep, time, kidnap, model, match.step)

    def may_follow_map(self, wheels: Pose, scan: Scan) -> bool:
        """Whether a match to the map may stand in for `observe` at a scan."""
        if scan.laser.name != self.primary:
            return False
        if self.slip.stalled or self.slip.slipped or abs(self.wheels.travel_sign) < STEADY:
            return False
        laser = self.lasers[self.primary]
        if not laser.follows_on(wheels, scan, FOLLOWING_STEP, FOLLOWING_STEP):
            return False
        assert laser.reference and laser.last_scan
        is_due = separation(laser.reference.pose, self.pose) > FOLLOWING_VIEW
        return not is_due and scan.ranges.tobytes() != laser.last_scan.ranges.tobytes()

    def follow_map(self, scan: Scan, sweep: Sweep, wheels: Pose, at_scan: Pose, step: Pose) -> None:
        """Take the `step` to a scan that the map gave. `at_scan` and `sweep` are `sweep_of`'s."""
        self.wheels.pose = at_scan
        self.reckoned = compose(self.reckoned, step)
        self.measured_cov = FOLLOWING_COV
        self.slip.note_step(step)
        laser = self.lasers[self.primary]
        laser.last_scan = scan
        laser.last_sweep = sweep
        laser.changed_at = wheels
        self.correct(step)

    def correct(self, step: Pose) -> None:
        """Move the pose of the primary laser's last scan, until a later one is matched."""
        self.pose = self.matched_pose = self.measured_pose = compose(self.pose, step)
        self.lasers[self.primary].last_pose = self.pose

    def coast(self, wheels: Pose, model: Odometry, at_once: bool = False) -> Keyframe | None:
        """Follow the odometry with no scan. Every so often that makes a keyframe with no points."""
        self._move(wheels)
        if not at_once and separation(self.keyframe_pose, self.pose) < BLIND:
            return None
        for laser in self.lasers.values():
            if laser.reference and separation(laser.reference.pose, self.pose) > 2 * BLIND:
                laser.reference = None
        return Keyframe(self.pose, self._take_step(model), 0.0, NO_POINTS, NO_PROBES, None, 0)

    def forget_counted(self) -> None:
        """Let all that the next keyframes show count as evidence again."""
        for laser in self.lasers.values():
            laser.counted = NOTHING_COUNTED

    def restarted(self) -> Self:
        """A copy that starts at the origin again, and keeps what it has learnt of the sensors."""
        twin = self.copy()
        twin.restart_matching()
        twin.pose = twin.reckoned = twin.keyframe_pose = twin.matched_pose = STILL
        twin.measured_pose, twin.measured_cov = STILL, NO_ERROR
        return twin

    def restart_matching(self) -> None:
        """Make each laser's next scan a keyframe, with all that it shows as new evidence."""
        for laser in self.lasers.values():
            laser.reference = None
            laser.counted = NOTHING_COUNTED
            laser.last_scan = laser.last_scan if laser.frozen else None
            laser.postponed = 0
            laser.reach = 0.0

    def _is_worth_waiting(self, laser: LaserState, match: Match, sweep_is_known: bool) -> bool:
        """Whether to set a scan aside, for the next to show what happened."""
        # A jolt during the sweep bends a scan in a way that the odometry cannot tell of yet.
        is_bent = laser.overlap_seen < CHECK_BELOW or match.slip is not None
        if is_bent and not sweep_is_known and not laser.postponed:
            return True
        # The view comes back once a passer-by has gone, or the robot has stopped rocking.
        is_broken = self.is_sure and PARTLY_BROKEN < laser.overlap_seen < EVEN_OVERLAP
        is_near = separation(laser.last_pose, self.pose) < NEW_VIEW
        return is_broken and is_near and laser.postponed < MOST_POSTPONED

    def _takes_over(self, laser: LaserState, match: Match) -> bool:
        """Whether another laser is to move the pose from now on.

        It must match far more than the primary, whose worth fades once it falls silent. Less will
        do if it sees a slip to which the primary is blind, as along a bare corridor.
        """
        self.support *= 0.95
        sees_slip = match.slip is not None and not self.slip.slipped
        return laser.support(match) > (0.5 if sees_slip else 1.5) * self.support

    def _move(self, wheels: Pose) -> None:
        """Follow the odometry to a new pose."""
        step = self.wheels.since(wheels)
        self.wheels.pose = wheels
        if step != STILL:
            self._advance(step)

    def _advance(self, step: Pose) -> None:
        self.pose = compose(self.pose, step)
        self.reckoned = compose(self.reckoned, step)

    def _add_laser(self, name: str) -> LaserState:
        """The state of a new laser. With too many, it takes the place of the oldest."""
        number = len(self.lasers)
        if number == MOST_LASERS:
            oldest = next(iter(self.lasers))
            number = self.lasers.pop(oldest).number
            self.primary = name if self.primary == oldest else self.primary
        laser = self.lasers[name] = LaserState(number)
        return laser

    def _settled(self, laser: LaserState, reference: Reference) -> Reference:
        """A reference corrected for its sweep again, now that more of the odometry is known."""
        scan = reference.scan
        sweep = self.wheels.sweep(*laser.timing(scan, reference.time))
        ends = beam_ends(scan.ranges, scan.directions, scan.laser.optics, sweep)
        return replace(
            reference,
            surfaces=icp.surfaces(ends, scan.laser.optics),
            fan=fan_of(scan, sweep, reference.fan[4]),
            settled=self._knows_sweep(scan, reference.time),
        )

    def _knows_sweep(self, scan: Scan, time: float) -> bool:
        seconds = duration(scan)
        return (
            self.slip.stalled or not seconds or time + 0.9 * seconds <= self.wheels.history.latest
        )

    def _match(
        self, reference: Reference, scan: Scan, sweep: Sweep, sweep_std: float, model: Odometry
    ) -> Match:
        expected = relative(reference.reckoned, self.reckoned)
        position_std, heading_std = self.slip.stds(expected, model)
        last = relative(reference.pose, self.matched_pose)
        coasted = compose(last, scaled(self.slip.velocity, self.slip.scans or 1))
        ahead, left, turn = relative(self.matched_pose, self.pose)
        backed_up = compose(last, (-ahead, -left, turn))
        cov = np.empty((3, 3))
        step, further_turn, overlap, support, slipped = icp.register(
            reference.surfaces,
            reference.fan,
            scan.ranges,
            scan.directions,
            scan.laser.optics,
            sweep,
            expected,
            (position_std, heading_std, sweep_std),
            coasted + last + backed_up,
            self.clutter * self.slip.grip,
            cov,
        )
        sweep = sweep[0], sweep[1], sweep[2] + further_turn, sweep[3]
        slip = math.dist(step[:2], expected[:2]) if slipped else None
        return Match(step, cov, sweep, overlap, support, slip)

    def _has_jumped(self, reference: Reference, match: Match) -> bool:
        """Whether a match of the primary laser asks for a motion that no robot makes."""
        if match.slip is None:
            return False
        seen = relative(self.matched_pose, compose(reference.pose, match.step))
        return self.slip.is_jump(seen, relative(self.matched_pose, self.pose))

    def _follow(self, reference: Reference, match: Match, reported: Pose) -> None:
        """Move the pose to where the primary laser's match puts it."""
        self.pose = self.measured_pose = compose(reference.pose, match.step)
        self.measured_cov = match.cov
        # The step at which a slip is noticed makes up for many scans, and so shows no speed.
        catches_up = match.slip is not None and not self.slip.stalled
        if match.overlap > 0.5 and not catches_up:
            self.slip.note_step(relative(self.matched_pose, self.pose))
        self.matched_pose = self.pose
        self.slip.note_match(match, reported)
        if self.slip.slipped or self.slip.stalled:
            self.reckoned = compose(reference.reckoned, match.step)

    def _take_step(self, model: Odometry) -> Array:
        """The covariance of the motion since the last keyframe, which the pose now becomes."""
        cov = self.pending_cov(model)
        self.keyframe_pose = self.measured_pose = self.pose
        self.measured_cov = NO_ERROR
        self.slip.variance = 0.0
        return cov

    def pending_cov(self, model: Odometry) -> Array:
        """The covariance of the motion since the last keyframe, in that one's frame."""
        if not self.is_coasting:
            return self.measured_cov
        position, heading = self.slip.stds(relative(self.measured_pose, self.pose), model)
        cov = self.measured_cov.copy()
        cov[0, 0] += position**2
        cov[1, 1] += position**2
        cov[2, 2] += heading**2
        return cov

    def _keyframe(
        self,
        laser: LaserState,
        scan: Scan,
        sweep: Sweep,
        time: float,
        kidnap: float,
        model: Odometry,
        step: Pose | None = None,
    ) -> Keyframe | None:
        """Make a scan its laser's reference. `step` is its match with the last one, if any."""
        assert self.wheels.pose is not None
        optics = scan.laser.optics
        ends = beam_ends(scan.ranges, scan.directions, optics, sweep)
        points, longest = hits_to_match(ends)
        if longest < COVERED and not scan.no_returns:
            return None
        laser.reach = max(laser.reach, longest, 1.0)
        fan = fan_of(scan, sweep, laser.reach)
        if self.wheels.timed:
            unbroken = kidnap < 0.95 * MOST_KIDNAP
            laser.note_sighting(scan, sweep, step if unbroken else None, self.wheels.history.latest)
        if kidnap >= RECOUNT_FROM or (kidnap and self.is_sure):
            laser.counted, step = NOTHING_COUNTED, None
        probes = laser.new_probes(ends, fan, self.pose, step)
        if not self.primary:
            self.primary, self.matched_pose = scan.laser.name, self.pose
        laser.reference = Reference(
            scan,
            icp.surfaces(ends, optics),
            fan,
            self.pose,
            self.reckoned,
            self.wheels.pose,
            time,
            self._knows_sweep(scan, time),
        )
        cov = self._take_step(model)
        return Keyframe(self.pose, cov, kidnap, points, probes, scan, laser.number)
