"""What a localizer expects of the wheels when a scan is there to correct them."""

import math
from typing import NamedTuple

import numpy as np

from bayesfilter.robot.localization.views import apart
from bayesfilter.robot.models.odometry import Odometry, OdometryStep
from bayesfilter.robot.poses import STILL, Pose, compose, relative

# Any step may be wrong by about its own size. The probability of that follows how often it has
# happened, at this rate and within these limits. The spread is in units of the step's size, and
# covers wheels that spin as well as a reversed sign.
SLIP_RATE = 0.02
SLIP_LIMITS = (0.003, 0.2)
SLIP_SPREAD = 1.2
# Between filter steps the close fit gets this many times that probability of the wide spread.
LEEWAY = 30
# A view that changes while the wheels report nothing: the odometry has stalled, or the robot was
# shoved. The probability that it did move, and the standard deviations of that move.
SHOVE = (0.5, 0.2, 0.2, 0.3)
# Steps of at least this size, in metres or radians, teach the signs, at this rate.
TELLING = 0.1
RATE = 0.25


class Wheels(NamedTuple):
    """What the scans have shown of this robot's odometry."""

    travel: float = 1.0
    """How well recent travel agreed with it: 1 fully, -1 with the sign reversed."""
    turn: float = 1.0
    slip: float = 0.01
    owed: Pose = STILL
    """Motion that was seen while the odometry stalled."""

    def corrected(self, step: Pose) -> Pose:
        """An odometry step with its signs put right, less any motion that it reports late."""
        ahead, left, turn = step
        if self.turn < 0:
            left, turn = -left, -turn
        step = (ahead, left, turn) if self.travel >= 0 else (-ahead, -left, turn)
        if self.owed != STILL and apart(self.owed, step) < 0.7 * apart(STILL, step):
            return relative(self.owed, step)
        return step

    def taught(self, step: Pose, seen: Pose, shoved: bool) -> "Wheels":
        """After scans showed that the odometry step `step` was really `seen`."""
        if math.hypot(seen[0], seen[1]) > 2 * math.hypot(step[0], step[1]) + 4 * TELLING:
            return self._replace(owed=STILL)  # a change of place, not a step
        if shoved:
            return self._replace(owed=compose(self.owed, relative(self.corrected(step), seen)))
        if self.owed != STILL:
            return self._replace(owed=STILL)
        slipped = apart(self.corrected(step), seen) > 0.7 * apart(STILL, step)
        slip = self.slip + (SLIP_RATE if slipped else 5 * SLIP_RATE) * (slipped - self.slip)
        return Wheels(
            _agreed(self.travel, step[0], seen[0]),
            _agreed(self.turn, step[2], seen[2]),
            min(max(slip, SLIP_LIMITS[0]), SLIP_LIMITS[1]),
        )

    def doubted(self, model: Odometry, step: Pose, shoved: bool) -> OdometryStep:
        """A corrected step as a move, with a wide component beside the model's own noise."""
        wide = SHOVE if shoved else (self.slip, *slipped_std(model, step))
        return OdometryStep(step, np.array([(1 - wide[0], *model.std(step)), wide]))

    def leeway(self, model: Odometry, step: Pose) -> Pose:
        """One Gaussian for a corrected step: the wider, the more often the wheels slip."""
        (a, b, c), (x, y, z) = model.std(step), slipped_std(model, step)
        share = min(LEEWAY * self.slip, 1.0)
        return a + share * (x - a), b + share * (y - b), c + share * (z - c)


def _agreed(agreement: float, reported: float, seen: float) -> float:
    if abs(reported) < TELLING:
        return agreement
    return agreement + RATE * (min(max(seen / reported, -1.0), 1.0) - agreement)


def slipped_std(model: Odometry, step: Pose) -> Pose:
    """`Odometry.std` for a step that slips."""
    along, across, heading = model.std(step)
    distance, turn = math.hypot(step[0], step[1]), abs(step[2])
    return (
        math.hypot(along, SLIP_SPREAD * distance, 0.2 * turn),
        math.hypot(across, 0.4 * distance, 0.2 * turn),
        math.hypot(heading, SLIP_SPREAD * turn, 0.3 * distance),
    )
