"""Odometry calibration: what the scans have shown of the wheels' signs."""

import math
from typing import NamedTuple

from bayesfilter.robot.localization.update_gate import NEW_VIEW
from bayesfilter.robot.poses import Pose

# Steps of at least this size, in metres or radians, teach the odometry's signs, at this rate.
TELLING, SIGN_RATE = 0.1, 0.25
# From this agreement with the scans on, a sign is steady.
STEADY = 0.9
# A longer step between keyframes, in metres, is a jump of the odometry and teaches nothing.
JUMP = 4 * NEW_VIEW + 1


class Calibration(NamedTuple):
    """Running means over the steps between keyframes."""

    travel_sign: float = 1.0
    """How well the wheels' travel has agreed with the scans: 1 fully, -1 in reverse."""
    turn_sign: float = 1.0
    has_advanced: bool = False
    """Whether the scans have ever shown the robot to travel the way that its wheels said."""

    @property
    def is_steady(self) -> bool:
        """Whether the wheels' travel has lately kept to one sign, be it right or wrong."""
        return abs(self.travel_sign) > STEADY

    def signed(self, step: Pose) -> Pose:
        """An odometry step with its signs put right."""
        ahead, left, turn = step
        if self.turn_sign < 0:
            left, turn = -left, -turn
        return (ahead, left, turn) if self.travel_sign >= 0 else (-ahead, -left, turn)

    def updated(self, reported: Pose, seen: Pose) -> "Calibration":
        """After a step that the wheels `reported` and that the scans have `seen`."""
        if math.hypot(reported[0], reported[1]) > JUMP:
            return self
        advances = self.travel_sign > STEADY and reported[0] * seen[0] > NEW_VIEW**2 / 2
        return Calibration(
            _agreement(self.travel_sign, reported[0], seen[0]),
            _agreement(self.turn_sign, reported[2], seen[2]),
            self.has_advanced or advances,
        )


def _agreement(agreement: float, reported: float, seen: float) -> float:
    """The running mean of seen / reported, each held to between -1 and 1."""
    if abs(reported) < TELLING:
        return agreement
    return agreement + SIGN_RATE * (min(max(seen / reported, -1.0), 1.0) - agreement)
