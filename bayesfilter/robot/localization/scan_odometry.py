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
from bayesfilter._kernels.robot.probes import NOTHING_COUNTED, new_probes
from bayesfilter._kernels.robot.scan_matching import hits_to_match
from bayesfilter.protocols import Array
from bayesfilter.robot.localization.laser_state import (
    LaserState,
    Match,
    Reference,
    duration,
    fan_of,
)
from bayesfilter.robot.localization.timing import OdometryHistory
from bayesfilter.robot.localization.update_gate import NEW_VIEW, Keyframe, separation
from bayesfilter.robot.models.laser import Scan
from bayesfilter.robot.models.odometry import Odometry
from bayesfilter.robot.poses import STILL, Pose, compose, relative

# A scan that looks like the last one is not matched before this much motion.
WORTH_MATCHING = 0.06
# A scan that overlaps its keyframe less than this becomes the next keyframe.
RENEW_BELOW = 0.7
# Below this overlap with its keyframe, a scan is also compared with the scan just before it.
CHECK_BELOW = 0.82
# The log-odds of a kidnap fall by STEEPNESS for each unit of overlap, and are 0 at EVEN_OVERLAP.
EVEN_OVERLAP, STEEPNESS = 0.66, 32.0
# A view also breaks when someone steps in front of the laser, so a kidnap is never certain.
MOST_KIDNAP = 0.35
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
# The longest step, in metres, that odometry can report and be believed.
LONGEST_STEP = 1e4
# A step shorter than this many metres is no travel.
AT_REST = 0.002
# While the wheels stall, a speed that the scans cannot see is kept at this rate for each scan.
MOMENTUM = 0.97
# Wheels that slip at this share of matches get no benefit of the doubt. The share is a running
# mean of this rate.
UNRELIABLE, SLIP_MEMORY = 0.03, 0.003
# Steps of at least this size, in metres or radians, teach the odometry's signs, at this rate.
TELLING, SIGN_RATE = 0.1, 0.25
# The standard deviation of the rate of turn during a sweep, about the odometry's, in rad/s.
TURN_RATE_STD = 0.7
MOST_LASERS = 16

NO_ERROR = np.zeros((3, 3))
NO_SURFACES = np.empty((0, 7))
NO_POINTS = np.empty((0, 2))
NO_PROBES = np.empty((0, 4))


class ScanOdometry:
    """The robot's pose in a frame of its own, which drifts slowly and never jumps.

    Its methods change it. `copy` is cheap, and arrays and references are never changed in place.
    """

    def __init__(self) -> None:
        self.pose = STILL
        """As of the odometry pose `wheels`."""
        self.wheels: Pose | None = None
        self.reckoned = STILL
        """The pose by dead reckoning, put right only where the wheels slip."""
        self.keyframe_pose = STILL
        self.measured_pose = STILL
        """The pose at the last match or keyframe."""
        self.measured_cov = NO_ERROR
        """Of the motion from the last keyframe to there."""
        self.velocity = STILL
        """The step from the last matched scan but one to the last."""
        self.matched_pose = STILL
        self.stalled = False
        """Whether the scans show motion that the wheels do not report."""
        self.clutter = 0.0
        """From 0 to 1, how likely it is that people are about. Its owner keeps it up to date."""
        self.slip_rate = 0.0
        """The share of recent matches at which the wheels slipped."""
        self.has_heading = False
        """Whether the odometry goes on turning during a stall, as with a gyro."""
        self.slip_variance = 0.0
        """What slips since the last keyframe have added to the variance of position."""
        self.travel_sign = self.turn_sign = 1.0
        """How well the odometry has agreed with the scans lately: 1 fully, -1 in reverse."""
        self.has_advanced = False
        """Whether the scans have ever shown the robot to travel the way that its wheels said."""
        self.history = OdometryHistory()
        self.timed = False
        """Whether the history's stamps are real, and not counted off in turns of the laser."""
        self.lasers: dict[str, LaserState] = {}
        self.primary = ""
        """The laser whose matches move the pose."""
        self.support = 0.0
        self.overlap = 1.0
        """The share of the last scan's points on which it agreed with those before."""
        self.recounts_freely = False
        """Whether walls may count as evidence again after any doubt. True with one hypothesis."""
        self.postponed = False
        """Whether that scan was set aside, for the next to show what happened."""

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__.copy()
        return twin

    @property
    def may_be_broken(self) -> bool:
        """Whether a scan that was set aside looked like the first after a kidnap."""
        return self.postponed and self.overlap < CHECK_BELOW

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
        ahead, left, turn = self.history.motion(self.history.latest, -math.sqrt(clock.variance))
        position = (ahead * ahead + left * left) / 2
        return position, position, turn * turn

    def move(self, wheels: Pose) -> Pose:
        """Follow the odometry to a new pose. Returns the step that it reported."""
        step = STILL if self.wheels is None else self.since(wheels)
        self.wheels = wheels
        if step != STILL:
            self._advance(step)
        return step

    def since(self, wheels: Pose) -> Pose:
        """The step from `pose` to where the robot is at another odometry pose."""
        if wheels == self.wheels or self.wheels is None:
            return STILL
        step = relative(self.wheels, wheels)
        return self._signed(step) if abs(step[0]) + abs(step[1]) < LONGEST_STEP else STILL

    def note_time(self, wheels: Pose, stamp: float | None, scan: Scan | None) -> None:
        """Remember the odometry, for lasers whose beams are not taken at this instant."""
        self.timed = stamp is not None
        if stamp is None:
            if scan is None or not scan.laser.time_increment or not scan.laser.angle_increment:
                return
            if self.primary not in ("", scan.laser.name):
                return
            # A laser's mirror turns once for each scan.
            period = abs(scan.laser.time_increment * math.tau / scan.laser.angle_increment)
            stamp = self.history.latest + period
        self.history = self.history.extended(stamp, wheels)

    def may_skip(self, wheels: Pose, scan: Scan) -> bool:
        """Whether a scan adds too little to its laser's last to be worth matching."""
        laser = self.lasers.get(scan.laser.name)
        if (
            self.stalled
            or self.postponed
            or laser is None
            or laser.last_scan is None
            or laser.reference is None
        ):
            return False
        if laser.frozen or separation(laser.changed_at, wheels) > WORTH_MATCHING:
            return False
        turn = math.remainder(wheels[2] - laser.changed_at[2], math.tau)
        shift = turn / (scan.laser.optics[3] or math.inf)
        return icp.looks_alike(laser.last_scan.ranges, scan.ranges, shift)

    def observe(self, wheels: Pose, scan: Scan, model: Odometry) -> Keyframe | None:
        """Follow the robot to a scan, and return that as a keyframe if it is new evidence."""
        name = scan.laser.name
        laser = self._own_state(name)
        previous = laser.last_scan
        if previous and laser.is_stale(previous, scan, wheels):
            self.move(wheels)
            return None
        laser.last_scan = scan
        laser.changed_at = wheels
        laser.frozen = False

        if laser.clock.waiting:
            self._learn_clock(laser)
        time = self.history.latest + laser.clock.mean
        shifted = self.timed and laser.clock.mean != 0
        reported = self.move(self.history.at(time) if shifted else wheels)
        sweep = self._sweep(scan, time)
        reference = laser.reference
        if reference is None or abs(scan.laser.angle_increment) > SPARSE:
            if reference and separation(reference.pose, self.pose) < NEW_VIEW:
                return None
            kidnap = UNWATCHED_KIDNAP if laser.reach else 0.0
            return self._keyframe(laser, scan, sweep, time, kidnap, model)
        if not reference.settled:
            reference = laser.reference = self._settled(reference)

        if self.stalled and name == self.primary:
            self._bridge_stall(reported)
        sweep_is_known = self._knows_sweep(scan, time)
        sweep_std = 0.0 if sweep_is_known else TURN_RATE_STD * abs(duration(scan))
        match = self._match(reference, scan, sweep, sweep_std, model)
        continuity = match.overlap
        if continuity < CHECK_BELOW and previous and previous is not reference.scan:
            pose = compose(reference.pose, match.step)
            continuity = max(continuity, laser.overlap(previous, scan, match.sweep, pose))
        self.overlap = continuity
        # A jolt during the sweep bends a scan in a way that the odometry cannot tell of yet.
        bent = continuity < CHECK_BELOW or match.slip is not None
        self.postponed = bent and not self.postponed and not sweep_is_known
        if self.postponed:
            laser.last_scan = previous
            return None

        if name != self.primary:
            # Another laser takes over if it matches far more, or once the primary falls silent.
            self.support *= 0.95
            if match.support > 1.5 * self.support:
                self.primary = name
        if name == self.primary:
            self._follow(reference, match, reported)
        laser.last_pose = self.pose
        laser.last_sweep = match.sweep

        kidnap = 0.0
        if continuity < CHECK_BELOW:
            kidnap = MOST_KIDNAP / (1 + math.exp(STEEPNESS * (continuity - EVEN_OVERLAP)))
        elif match.overlap >= RENEW_BELOW:
            if separation(STILL, match.step) < NEW_VIEW:
                return None
            if name == self.primary and not self.stalled:
                self._learn_signs(reference, match.step)
        return self._keyframe(laser, scan, match.sweep, time, kidnap, model, match.step)

    def coast(self, wheels: Pose, model: Odometry, at_once: bool = False) -> Keyframe | None:
        """Follow the odometry with no scan. Every so often that makes a keyframe with no points."""
        self.move(wheels)
        if not at_once and separation(self.keyframe_pose, self.pose) < BLIND:
            return None
        for name, laser in self.lasers.items():
            if laser.reference and separation(laser.reference.pose, self.pose) > 2 * BLIND:
                self._own_state(name).reference = None
        return Keyframe(self.pose, self._take_step(model), 0.0, NO_POINTS, NO_PROBES, None, 0)

    def forget_counted(self) -> None:
        """Let all that the next keyframes show count as evidence again."""
        for name in self.lasers:
            self._own_state(name).counted = NOTHING_COUNTED

    def restarted(self) -> Self:
        """A copy that starts at the origin again, and keeps what it has learnt of the sensors."""
        twin = self.copy()
        twin.recount()
        twin.pose = twin.reckoned = twin.keyframe_pose = twin.matched_pose = STILL
        twin.measured_pose, twin.measured_cov = STILL, NO_ERROR
        return twin

    def recount(self) -> None:
        """Make each laser's next scan a keyframe, with all that it shows as new evidence."""
        for name in self.lasers:
            laser = self._own_state(name)
            laser.reference = None
            laser.counted = NOTHING_COUNTED
            laser.last_scan = None
            laser.reach = 0.0

    def _advance(self, step: Pose) -> None:
        self.pose = compose(self.pose, step)
        self.reckoned = compose(self.reckoned, step)

    def _signed(self, step: Pose) -> Pose:
        """An odometry step with its signs put right."""
        ahead, left, turn = step
        if self.turn_sign < 0:
            left, turn = -left, -turn
        return (ahead, left, turn) if self.travel_sign >= 0 else (-ahead, -left, turn)

    def _own_state(self, name: str) -> LaserState:
        """A laser's state, copied so that changing it changes no copy of this object."""
        self.lasers = lasers = self.lasers.copy()
        if name in lasers:
            state = object.__new__(LaserState)
            state.__dict__ = lasers[name].__dict__.copy()
        else:
            full = len(lasers) == MOST_LASERS
            state = LaserState(lasers.pop(next(iter(lasers))).number if full else len(lasers))
        lasers[name] = state
        if self.primary and self.primary not in lasers:
            self.primary = name
        return state

    def _sweep(self, scan: Scan, time: float) -> Sweep:
        """How far the odometry moves between a scan's first beam and its last.

        The scans' own speed cannot stand in for it: that would feed back into the next match.
        """
        seconds = duration(scan)
        if not seconds or len(self.history.samples) < 2:
            return NO_SWEEP
        ahead, left, turn = self._signed(self.history.motion(time, seconds))
        bend = self._signed(self.history.motion(time, seconds / 2))[2] - turn / 2
        return ahead, left, min(max(turn, -1.0), 1.0), min(max(bend, -0.3), 0.3)

    def _settled(self, reference: Reference) -> Reference:
        """A reference corrected for its sweep again, now that more of the odometry is known."""
        scan = reference.scan
        sweep = self._sweep(scan, reference.time)
        ends = beam_ends(scan.ranges, scan.directions, scan.laser.optics, sweep)
        return replace(
            reference,
            surfaces=icp.surfaces(ends, scan.laser.optics),
            fan=fan_of(scan, sweep, reference.fan[4]),
            settled=self._knows_sweep(scan, reference.time),
        )

    def _knows_sweep(self, scan: Scan, time: float) -> bool:
        seconds = duration(scan)
        return self.stalled or not seconds or time + 0.9 * seconds <= self.history.latest

    def _bridge_stall(self, reported: Pose) -> None:
        """While the wheels report nothing, carry on at the speed that the scans last showed."""
        ahead, left, turn = self.velocity
        speed = math.hypot(ahead, left)
        wheels_roll = math.hypot(reported[0], reported[1]) > max(0.5 * speed, AT_REST)
        turns_on_the_spot = reported[2] != 0 and speed < 2 * AT_REST + 0.1 * abs(turn)
        self.has_heading = reported[2] != 0
        if wheels_roll or turns_on_the_spot:
            self.stalled = False
        else:
            turn = 0.0 if reported[2] else MOMENTUM * turn
            self._advance((MOMENTUM * ahead, MOMENTUM * left, turn))

    def _match(
        self, reference: Reference, scan: Scan, sweep: Sweep, sweep_std: float, model: Odometry
    ) -> Match:
        expected = relative(reference.reckoned, self.reckoned)
        position_std, heading_std = self._wheel_stds(expected, model)
        last = relative(reference.pose, self.matched_pose)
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
            compose(last, self.velocity) + last,
            0.0 if self.stalled else self.clutter * max(1 - self.slip_rate / UNRELIABLE, 0.0),
            cov,
        )
        sweep = sweep[0], sweep[1], sweep[2] + further_turn, sweep[3]
        slip = math.dist(step[:2], expected[:2]) if slipped else None
        return Match(step, cov, sweep, overlap, support, slip)

    def _follow(self, reference: Reference, match: Match, reported: Pose) -> None:
        """Move the pose to where the primary laser's match puts it."""
        self.support = match.support
        self.slip_rate += SLIP_MEMORY * ((match.slip is not None) - self.slip_rate)
        self.pose = compose(reference.pose, match.step)
        self.measured_pose = self.pose
        self.measured_cov = match.cov
        if match.overlap > 0.5:
            self.velocity = relative(self.matched_pose, self.pose)
        self.matched_pose = self.pose
        if match.slip is not None and not self.stalled:
            self.slip_variance = max(self.slip_variance, match.slip**2 / 4)
            # With a gyro alone, only the travel is missing. A turn's own errors are no stall.
            travels = not reported[2] or match.slip > 0.03 + 0.1 * abs(match.step[2])
            self.stalled = travels and math.hypot(reported[0], reported[1]) < AT_REST
        if match.slip is not None or self.stalled:
            self.reckoned = compose(reference.reckoned, match.step)

    def _wheel_stds(self, step: Pose, model: Odometry) -> tuple[float, float]:
        """How far dead reckoning may be off over a step, in position and in heading."""
        along, across, heading = model.std(step)
        # Turning on the spot shifts a robot a little too.
        position = math.sqrt(max(along, across) ** 2 + 0.0003 * abs(step[2]) + self.slip_variance)
        if self.stalled:
            position = math.hypot(position, 0.03, 0.4 * math.hypot(step[0], step[1]))
            heading += 0.0 if self.has_heading else 0.1
        return position, heading

    def _learn_clock(self, laser: LaserState) -> None:
        """Update a laser's clock offset, and move its reference to the odometry of the new time."""
        before = laser.clock.mean
        laser.clock = laser.clock.updated(self.history, self.turn_sign)
        if laser.clock.mean != before and laser.reference:
            change = laser.clock.mean - before
            moved = self._signed(self.history.motion(laser.reference.time, change))
            laser.reference = replace(
                laser.reference,
                reckoned=compose(laser.reference.reckoned, moved),
                time=laser.reference.time + change,
                settled=not laser.reference.scan.laser.time_increment,
            )

    def _learn_signs(self, reference: Reference, step: Pose) -> None:
        """Compare the wheels with the scans, over the step between two keyframes."""
        assert self.wheels is not None
        reported = relative(reference.wheels, self.wheels)
        if math.hypot(reported[0], reported[1]) > 4 * NEW_VIEW + 1:
            return
        self.has_advanced |= self.travel_sign > 0.9 and reported[0] * step[0] > NEW_VIEW**2 / 2
        self.travel_sign = _agreement(self.travel_sign, reported[0], step[0])
        self.turn_sign = _agreement(self.turn_sign, reported[2], step[2])

    def _take_step(self, model: Odometry) -> Array:
        """The covariance of the motion since the last keyframe, which the pose now becomes."""
        cov = self.pending_cov(model)
        self.keyframe_pose = self.measured_pose = self.pose
        self.measured_cov = NO_ERROR
        self.slip_variance = 0.0
        return cov

    def pending_cov(self, model: Odometry) -> Array:
        """The covariance of the motion since the last keyframe, in that one's frame."""
        if not self.is_coasting:
            return self.measured_cov
        position, heading = self._wheel_stds(relative(self.measured_pose, self.pose), model)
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
        assert self.wheels is not None
        optics = scan.laser.optics
        ends = beam_ends(scan.ranges, scan.directions, optics, sweep)
        points, longest = hits_to_match(ends)
        if longest < COVERED and not scan.no_returns:
            return None
        laser.reach = max(laser.reach, longest, 1.0)
        fan = fan_of(scan, sweep, laser.reach)
        if self.timed:
            unbroken = kidnap < 0.95 * MOST_KIDNAP
            laser.note_sighting(scan, sweep, step if unbroken else None, self.history.latest)
        if kidnap >= RECOUNT_FROM or (kidnap and self.recounts_freely):
            laser.counted, step = NOTHING_COUNTED, None
        laser.counted = laser.counted.copy()
        earlier = laser.reference
        if earlier is None or step is None:
            probes = new_probes(ends, fan, self.pose, laser.counted, NO_SURFACES, STILL)
        else:
            earlier_fan = (*earlier.fan[:4], laser.reach)
            probes = new_probes(ends, earlier_fan, self.pose, laser.counted, earlier.surfaces, step)
        if not self.primary:
            self.primary, self.matched_pose = scan.laser.name, self.pose
        laser.reference = Reference(
            scan,
            icp.surfaces(ends, optics),
            fan,
            self.pose,
            self.reckoned,
            self.wheels,
            time,
            self._knows_sweep(scan, time),
        )
        cov = self._take_step(model)
        return Keyframe(self.pose, cov, kidnap, points, probes, scan, laser.number)


def _agreement(agreement: float, reported: float, seen: float) -> float:
    """The running mean of seen / reported, each held to between -1 and 1."""
    if abs(reported) < TELLING:
        return agreement
    return agreement + SIGN_RATE * (min(max(seen / reported, -1.0), 1.0) - agreement)
