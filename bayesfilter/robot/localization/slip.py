"""Wheel slip: how far dead reckoning is trusted, and what stands in for wheels that stall."""

import math

from bayesfilter.robot.localization.copyable import Copyable
from bayesfilter.robot.localization.laser_state import Match
from bayesfilter.robot.localization.update_gate import separation
from bayesfilter.robot.models.odometry import Odometry
from bayesfilter.robot.poses import STILL, Pose, scaled

# A step shorter than this many metres is no travel.
AT_REST = 0.002
# While the wheels stall, a speed that the scans cannot see is kept at this rate for each scan.
MOMENTUM = 0.97
# Wheels that slip at this share of matches get no benefit of the doubt. The share is a running
# mean of this rate.
UNRELIABLE, SLIP_MEMORY = 0.03, 0.003
# Turning on the spot adds this variance to the position, in square metres for each radian.
SCRUB = 0.0003
# A step is a jump if it differs from every plausible one by this much motion plus half a step.
JUMP = 0.25


class Slip(Copyable):
    """What the primary laser's matches have shown of the wheels' grip."""

    def __init__(self) -> None:
        self.velocity = STILL
        """The mean step for each scan, from the last matched scan but one to the last."""
        self.scans = 0
        """How many scans have come since."""
        self.slipped = False
        """Whether the wheels had slipped at the last match."""
        self.rate = 0.0
        """The share of recent matches at which they had."""
        self.variance = 0.0
        """What slips since the last keyframe have added to the variance of position."""
        self.stalled = False
        """Whether the scans show motion that the wheels do not report."""
        self.has_heading = False
        """Whether the odometry goes on turning during a stall, as with a gyro."""

    @property
    def grip(self) -> float:
        """From 0 to 1, how much benefit of the doubt the wheels get against the scans."""
        return 0.0 if self.stalled else max(1 - self.rate / UNRELIABLE, 0.0)

    def stds(self, step: Pose, model: Odometry) -> tuple[float, float]:
        """How far dead reckoning may be off over a step, in position and in heading."""
        along, across, heading = model.std(step)
        position = math.sqrt(max(along, across) ** 2 + SCRUB * abs(step[2]) + self.variance)
        if self.stalled:
            position = math.hypot(position, 0.03, 0.4 * math.hypot(step[0], step[1]))
            heading += 0.0 if self.has_heading else 0.1
        return position, heading

    def is_jump(self, seen: Pose, reckoned: Pose) -> bool:
        """Whether no slip explains the step `seen` since the last match, for one `reckoned`.

        Wheels may spin, stall or mistake their direction. But a robot does not leap sideways or
        swing round between two scans: then it has been carried to a place with a similar view.
        """
        coasted = scaled(self.velocity, self.scans or 1)
        backed_up = (-reckoned[0], -reckoned[1], reckoned[2])
        allowed = JUMP + max(separation(STILL, reckoned), separation(STILL, coasted)) / 2
        plausible = (reckoned, STILL, coasted, backed_up)
        return all(separation(seen, step) > allowed for step in plausible)

    def bridge(self, reported: Pose) -> Pose:
        """What to add to the step that stalled wheels `reported`, to keep the last speed seen."""
        ahead, left, turn = self.velocity
        speed = math.hypot(ahead, left)
        self.has_heading = reported[2] != 0
        wheels_roll = math.hypot(reported[0], reported[1]) > max(0.5 * speed, AT_REST)
        turns_on_the_spot = self.has_heading and speed < 2 * AT_REST + 0.1 * abs(turn)
        if wheels_roll or turns_on_the_spot:
            self.stalled = False
            return STILL
        ahead, left, turn = scaled(self.velocity, MOMENTUM)
        return ahead - reported[0], left - reported[1], 0.0 if self.has_heading else turn

    def note_step(self, step: Pose) -> None:
        """Take the robot's step since the last matched scan."""
        self.velocity = scaled(step, 1 / (self.scans or 1))
        self.scans = 0

    def note_match(self, match: Match, reported: Pose) -> None:
        """Take a match, and the step that the wheels `reported` on the way to its scan."""
        self.scans = 0
        self.slipped = match.slip is not None
        self.rate += SLIP_MEMORY * (self.slipped - self.rate)
        if match.slip is not None and not self.stalled:
            self.variance = max(self.variance, match.slip**2 / 4)
            # With a gyro alone, only the travel is missing. A turn's own errors are no stall.
            travels = not reported[2] or match.slip > 0.03 + 0.1 * abs(match.step[2])
            self.stalled = travels and math.hypot(reported[0], reported[1]) < AT_REST
