"""The error that no match can remove, as the map's walls are not quite where the real ones are.

It shows in how far the map has to correct scan odometry, which is good over one step.
"""

from typing import NamedTuple

from bayesfilter.robot.localization.hypotheses import SAME_PLACE
from bayesfilter.robot.poses import Pose

# A perfect map makes corrections of this many metres and radians for each metre of its resolution.
# It leaves errors of a third of that.
ROUNDING = (0.12, 0.035)
# The error's variance is this many times what the squared corrections exceed that by. Much of the
# error is the same from one step to the next, and so needs no correction.
GAIN = (6.5, 5.0)
# The running mean follows at this rate, once it has enough corrections.
RATE = 0.03
# In a step that turns more radians than this, corrections come from the laser's timing too.
STRAIGHT = 0.2


class MapError(NamedTuple):
    """Running means of the squared corrections of x or y, and of heading."""

    position: float = 0.0
    heading: float = 0.0
    count: int = 0

    def updated(self, correction: Pose, step: Pose) -> "MapError":
        """After a step, at the end of which the map made a correction."""
        position = (correction[0] ** 2 + correction[1] ** 2) / 2
        if abs(step[2]) > STRAIGHT or position > SAME_PLACE[0] ** 2 / 2:
            return self
        rate = max(RATE, 1 / (self.count + 6))
        return MapError(
            self.position + rate * (position - self.position),
            self.heading + rate * (correction[2] ** 2 - self.heading),
            self.count + 1,
        )

    def variances(self, resolution: float) -> tuple[float, float]:
        """Of x or y, and of heading, on a map of this many metres to a pixel."""
        position = (ROUNDING[0] * resolution) ** 2
        heading = (ROUNDING[1] * resolution) ** 2
        return (
            position / 9 + GAIN[0] * max(self.position - position, 0.0),
            heading / 9 + GAIN[1] * max(self.heading - heading, 0.0),
        )
