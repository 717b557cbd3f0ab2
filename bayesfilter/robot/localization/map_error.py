"""The error that no match can remove, as the map's walls are not quite where the real ones are.

It shows in how far the map has to correct scan odometry, which is good over one step.
"""

from typing import NamedTuple

from bayesfilter.robot.poses import Pose

# A perfect map makes corrections of this many metres and radians for each metre of its resolution.
# It leaves errors of a third of that.
ROUNDING = (0.12, 0.035)
# The error's variance is this many times what the squared corrections exceed that by. Much of the
# error is the same from one step to the next, and so needs no correction.
GAIN = (9.0, 5.0)
# The running mean follows at this rate, once it has enough corrections.
RATE = 0.03
# Larger corrections, in metres and radians, are of scan odometry's blunders, and count as these.
LARGEST = (0.03, 0.02)
# Once a laser's clock offset has changed by this many seconds, earlier corrections were its doing.
RETIMED = 0.05
# The first corrections are still of the starting pose.
SETTLING = 3
# In a step that turns more radians than this, corrections come from the laser's timing too.
STRAIGHT = 0.2


class MapError(NamedTuple):
    """Running means of the squared corrections of x or y, and of heading."""

    position: float = 0.0
    heading: float = 0.0
    steps: int = 0
    clock_offset: float = 0.0
    """What the laser's was taken to be when they began."""

    def updated(self, correction: Pose, step: Pose) -> "MapError":
        """After a step, at the end of which the map made a correction."""
        position = min((correction[0] ** 2 + correction[1] ** 2) / 2, LARGEST[0] ** 2)
        heading = min(correction[2] ** 2, LARGEST[1] ** 2)
        if abs(step[2]) > STRAIGHT:
            return self
        if self.steps < SETTLING:
            return self._replace(steps=self.steps + 1)
        rate = max(RATE, 1 / (self.steps + 3))
        return MapError(
            self.position + rate * (position - self.position),
            self.heading + rate * (heading - self.heading),
            self.steps + 1,
            self.clock_offset,
        )

    def variances(self, resolution: float) -> tuple[float, float]:
        """Of x or y, and of heading, on a map of this many metres to a pixel."""
        position = (ROUNDING[0] * resolution) ** 2
        heading = (ROUNDING[1] * resolution) ** 2
        return (
            position / 9 + GAIN[0] * max(self.position - position, 0.0),
            heading / 9 + GAIN[1] * max(self.heading - heading, 0.0),
        )
