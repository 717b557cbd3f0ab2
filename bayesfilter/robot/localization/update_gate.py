"""Which scans, and which parts of them, are new evidence.

A map's errors stay the same however often a wall is seen. So a scan is kept as a keyframe only
after some motion, and each piece of the building is counted once, when it comes into view.
"""

import math
from typing import NamedTuple

from bayesfilter.protocols import Array
from bayesfilter.robot.models.laser import Scan
from bayesfilter.robot.poses import Pose

# Motion is measured in metres, with a radian counting as this many.
PER_RADIAN = 0.8
# A scan becomes a keyframe after this much motion.
NEW_VIEW = 0.35


class Keyframe(NamedTuple):
    """One step of the filter: where scan odometry had the robot, and what was seen from there."""

    pose: Pose
    step_cov: Array
    """Of the step from the last keyframe, in that one's frame."""
    kidnap: float
    """The probability that the robot was carried off during that step."""
    points: Array
    """Where beams ended, (N, 2) in the robot's frame."""
    probes: Array
    """The new evidence, as rows of (x, y, kind, link) in the robot's frame."""
    scan: Scan | None
    laser: int
    """The number of the laser that took the scan."""
    age: int = 0
    """How many keyframes have been weighed since the robot could last have been carried off."""


def separation(a: Pose, b: Pose) -> float:
    """How much motion lies between two poses."""
    dx, dy = b[0] - a[0], b[1] - a[1]
    arc = PER_RADIAN * math.remainder(b[2] - a[2], math.tau)
    return math.sqrt(dx * dx + dy * dy + arc * arc)
