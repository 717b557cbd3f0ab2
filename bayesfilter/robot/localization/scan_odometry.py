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
from bayesfilter.robot.localization.calibration import Calibration
from bayesfilter.robot.localization.copyable import Copyable
from bayesfilter.robot.localization.laser_state import (
    LaserState,
    Match,
    Reference,
    duration,
    fan_of,
)
from bayesfilter.robot.localization.timing import OdometryHistory
from bayesfilter.robot.localization.update_gate import NEW_VIEW, PER_RADIAN, Keyframe, separation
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
# The standard deviation of the rate of turn during a sweep, about the odometry's, in rad/s.
TURN_RATE_STD = 0.7
MOST_LASERS = 16
# Scans may be passed over until this much motion after the last keyframe.
PASSED_VIEW = 2 * NEW_VIEW
# The covariance of the motion from that keyframe to a scan that was passed over.
PASSED_COV = np.diag([0.015, 0.015, 0.005]) ** 2

NO_ERROR = np.zeros((3, 3))
NO_SURFACES = np.empty((0, 7))
NO_POINTS = np.empty((0, 2))
NO_PROBES = np.empty((0, 4))


class ScanOdometry(Copyable):
    """The robot's pose in a frame of its own, which drifts slowly and never jumps."""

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
        """The mean step for each scan, from the last matched scan but one to the last."""
        self.scans_since_match = 0
        self.matched_pose = STILL
        self.stalled = False
        """Whether the scans show motion that the wheels do not report."""
        self.clutter = 0.0
        """From 0 to 1, how likely it is that people are about. Its owner keeps it up to date."""
        self.slipped = False
        """Whether the wheels had slipped at the last match."""
        self.slip_rate = 0.0
        """The share of recent matches at which the wheels slipped."""
        self.has_heading = False
        """Whether the odometry goes on turning during a stall, as with a gyro."""
        self.slip_variance = 0.0
        """What slips since the last keyframe have added to the variance of position."""
        self.calibration = Calibration()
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
        twin = super().copy()
        twin.lasers = {name: laser.copy() for name, laser in self.lasers.items()}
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
        is_believable = abs(step[0]) + abs(step[1]) < LONGEST_STEP
        return self.calibration.signed(step) if is_believable else STILL

    def note_time(self, wheels: Pose, stamp: float | None, scan: Scan | None) -> None:
        """Remember the odometry, for lasers whose beams are not taken at this instant."""
        self.timed = stamp is not None
        self.scans_since_match += scan is not None and scan.laser.name == self.primary
        if stamp is None:
            if scan is None or not scan.laser.time_increment or not scan.laser.angle_increment:
                return
            if self.primary not in ("", scan.laser.name):
                return
            # A laser's mirror turns once for each scan.
            period = abs(scan.laser.time_increment * math.tau / scan.laser.angle_increment)
            stamp = self.history.latest + period
        self.history = self.history.extended(stamp, wheels)

    def change(self, wheels: Pose, scan: Scan) -> float:
        """How much motion lies between a scan and its laser's last, if the two look alike.

        It is infinite if they do not, or if scan odometry needs every scan at present.
        """
        laser = self.lasers.get(scan.laser.name)
        if self.stalled or self.postponed or laser is None or laser.frozen:
            return math.inf
        if laser.last_scan is None or laser.reference is None:
            return math.inf
        x, y, heading = laser.changed_at
        travel = math.hypot(wheels[0] - x, wheels[1] - y)
        turn = math.remainder(wheels[2] - heading, math.tau)
        increment = scan.laser.optics[3]
        if not icp.looks_alike(laser.last_scan.ranges, scan.ranges, increment, turn, travel):
            return math.inf
        return math.hypot(travel, PER_RADIAN * turn)

    def sweep_of(self, wheels: Pose, scan: Scan) -> tuple[Pose, Sweep]:
        """The odometry at the first beam of the latest scan, and its motion until the last beam."""
        offset = self.lasers[scan.laser.name].clock.mean
        time = self.history.latest + offset
        return self.history.at(time) if self.timed and offset else wheels, self._sweep(scan, time)

    def observe(self, wheels: Pose, scan: Scan, model: Odometry) -> Keyframe | None:
        """Follow the robot to a scan, and return that as a keyframe if it is new evidence."""
        name = scan.laser.name
        laser = self.lasers.get(name) or self._add_laser(name)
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
        at_scan, sweep = self.sweep_of(wheels, scan)
        reported = self.move(at_scan)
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
                by_wheels = relative(reference.wheels, at_scan)
                self.calibration = self.calibration.updated(by_wheels, match.step)
        return self._keyframe(laser, scan, match.sweep, time, kidnap, model, match.step)

    def may_pass_over(self, scan: Scan) -> bool:
        """Whether another way of following the robot to a scan may stand in for `observe`."""
        if self.slipped or scan.laser.name != self.primary or not self.calibration.is_steady:
            return False
        laser = self.lasers[self.primary]
        assert laser.reference and laser.last_scan
        is_due = separation(laser.reference.pose, self.pose) > PASSED_VIEW
        return not is_due and scan.ranges.tobytes() != laser.last_scan.ranges.tobytes()

    def pass_over(
        self, scan: Scan, sweep: Sweep, wheels: Pose, at_scan: Pose, reported: Pose, step: Pose
    ) -> None:
        """Take a `step` to a scan that was not matched, where the wheels `reported` another."""
        self.wheels = at_scan
        self.reckoned = compose(self.reckoned, reported)
        self.measured_cov = PASSED_COV
        self.velocity = scaled(step, 1 / self.scans_since_match)
        self.scans_since_match = 0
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
        self.move(wheels)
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
        twin.recount()
        twin.pose = twin.reckoned = twin.keyframe_pose = twin.matched_pose = STILL
        twin.measured_pose, twin.measured_cov = STILL, NO_ERROR
        return twin

    def recount(self) -> None:
        """Make each laser's next scan a keyframe, with all that it shows as new evidence."""
        for laser in self.lasers.values():
            laser.reference = None
            laser.counted = NOTHING_COUNTED
            laser.last_scan = None
            laser.reach = 0.0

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

    def _sweep(self, scan: Scan, time: float) -> Sweep:
        """How far the odometry moves between a scan's first beam and its last.

        The scans' own speed cannot stand in for it: that would feed back into the next match.
        """
        seconds = duration(scan)
        if not seconds or len(self.history.samples) < 2:
            return NO_SWEEP
        ahead, left, turn = self.calibration.signed(self.history.motion(time, seconds))
        bend = self.calibration.signed(self.history.motion(time, seconds / 2))[2] - turn / 2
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
        ahead, left, turn = relative(self.matched_pose, self.pose)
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
            compose(last, scaled(self.velocity, self.scans_since_match))
            + last
            + compose(last, (-ahead, -left, turn)),
            0.0 if self.stalled else self.clutter * max(1 - self.slip_rate / UNRELIABLE, 0.0),
            cov,
        )
        sweep = sweep[0], sweep[1], sweep[2] + further_turn, sweep[3]
        slip = math.dist(step[:2], expected[:2]) if slipped else None
        return Match(step, cov, sweep, overlap, support, slip)

    def _follow(self, reference: Reference, match: Match, reported: Pose) -> None:
        """Move the pose to where the primary laser's match puts it."""
        self.support = match.support
        self.slipped = match.slip is not None
        self.slip_rate += SLIP_MEMORY * (self.slipped - self.slip_rate)
        self.pose = compose(reference.pose, match.step)
        self.measured_pose = self.pose
        self.measured_cov = match.cov
        if match.overlap > 0.5:
            self.velocity = scaled(
                relative(self.matched_pose, self.pose), 1 / max(self.scans_since_match, 1)
            )
        self.scans_since_match = 0
        self.matched_pose = self.pose
        if match.slip is not None and not self.stalled:
            self.slip_variance = max(self.slip_variance, match.slip**2 / 4)
            # With a gyro alone, only the travel is missing. A turn's own errors are no stall.
            travels = not reported[2] or match.slip > 0.03 + 0.1 * abs(match.step[2])
            self.stalled = travels and math.hypot(reported[0], reported[1]) < AT_REST
        if self.slipped or self.stalled:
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
        laser.clock = laser.clock.updated(self.history, self.calibration.turn_sign)
        if laser.clock.mean != before and laser.reference:
            change = laser.clock.mean - before
            moved = self.calibration.signed(self.history.motion(laser.reference.time, change))
            laser.reference = replace(
                laser.reference,
                reckoned=compose(laser.reference.reckoned, moved),
                time=laser.reference.time + change,
                settled=not laser.reference.scan.laser.time_increment,
            )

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
