"""Wheel odometry as the localizer uses it: with its signs put right, and at any recent instant."""

import math

from bayesfilter._kernels.robot.beams import NO_SWEEP, Sweep
from bayesfilter.robot.localization.copyable import Copyable
from bayesfilter.robot.localization.timing import OdometryHistory
from bayesfilter.robot.localization.update_gate import NEW_VIEW
from bayesfilter.robot.poses import STILL, Pose, relative

# The longest step, in metres, that odometry can report and be believed.
LONGEST_STEP = 1e4
# Steps of at least this size, in metres or radians, teach the odometry's signs, at this rate.
TELLING, SIGN_RATE = 0.1, 0.25
# The scans confirm a step if they see more than this share of it.
CONFIRMED = 0.5
# From this agreement with the scans on, a sign is steady.
STEADY = 0.9
# A longer step between keyframes, in metres, is a jump of the odometry and teaches nothing.
JUMP = 4 * NEW_VIEW + 1


class Wheels(Copyable):
    """The odometry's recent poses, and its calibration against the scans."""

    def __init__(self) -> None:
        self.pose: Pose | None = None
        """The odometry pose up to which the robot has been followed."""
        self.history = OdometryHistory()
        self.timed = False
        """Whether the history's stamps are real, and not counted off in turns of the laser."""
        self.travel_sign = self.turn_sign = 1.0
        """How well the odometry has agreed with the scans lately: 1 fully, -1 in reverse."""
        self.has_advanced = False
        """Whether the scans have ever shown the robot to travel the way that its wheels said."""

    def since(self, later: Pose) -> Pose:
        """The robot's step from `pose` to another odometry pose."""
        if later == self.pose or self.pose is None:
            return STILL
        step = relative(self.pose, later)
        return self._signed(step) if abs(step[0]) + abs(step[1]) < LONGEST_STEP else STILL

    def motion(self, time: float, seconds: float) -> Pose:
        """The robot's step in some seconds from `time`."""
        return self._signed(self.history.motion(time, seconds))

    def sweep(self, time: float, seconds: float) -> Sweep:
        """The motion during a scan whose first beam is taken at `time`, and last `seconds` later.

        The scans' own speed cannot stand in for it: that would feed back into the next match.
        """
        if not seconds or len(self.history.samples) < 2:
            return NO_SWEEP
        ahead, left, turn = self.motion(time, seconds)
        bend = self.motion(time, seconds / 2)[2] - turn / 2
        return ahead, left, min(max(turn, -1.0), 1.0), min(max(bend, -0.3), 0.3)

    def learn_signs(self, reported: Pose, seen: Pose) -> None:
        """Compare the step that the wheels `reported` between keyframes with the one `seen`."""
        if math.hypot(reported[0], reported[1]) > JUMP:
            return
        self.has_advanced |= self.travel_sign > STEADY and reported[0] * seen[0] > NEW_VIEW**2 / 2
        self.travel_sign = _agreement(self.travel_sign, reported[0], seen[0])
        self.turn_sign = _agreement(self.turn_sign, reported[2], seen[2])

    def _signed(self, step: Pose) -> Pose:
        ahead, left, turn = step
        if self.turn_sign < 0:
            left, turn = -left, -turn
        return (ahead, left, turn) if self.travel_sign >= 0 else (-ahead, -left, turn)


def _agreement(agreement: float, reported: float, seen: float) -> float:
    """The running mean of seen / reported, each held to between -1 and 1.

    A step that the scans confirm ends a reversal at once. Encoders that cannot tell the direction
    are reversed only while the robot backs up, and wheels that always are give no such step.
    """
    if abs(reported) < TELLING:
        return agreement
    ratio = min(max(seen / reported, -1.0), 1.0)
    if ratio > CONFIRMED:
        agreement = max(agreement, 0.0)
    return agreement + SIGN_RATE * (ratio - agreement)
