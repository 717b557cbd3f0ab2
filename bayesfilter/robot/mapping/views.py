"""The scans that a map is drawn from."""

from typing import NamedTuple

import numpy as np

from bayesfilter._kernels.mapping.surfels import LONGEST
from bayesfilter._kernels.robot.beams import Sweep, beam_ends
from bayesfilter.protocols import Array
from bayesfilter.robot.localization.scan_odometry import COVERED
from bayesfilter.robot.models.laser import Scan
from bayesfilter.robot.poses import Pose

# Of a parked robot's scans, one in REPEAT_EVERY is kept, up to MOST_REPEATS.
REPEAT_EVERY = 8
MOST_REPEATS = 64


class View(NamedTuple):
    """A scan that the map is drawn from."""

    update: int
    """The number of the update that gave it."""
    node: int
    step: Pose
    """Its pose, in the frame of that node of the pose graph."""
    wheels: Pose
    scan: Scan
    sweep: Sweep
    repeats: list[Array]
    """Its ranges, and those of later scans from the same spot."""

    def repeat(self, update: int, scan: Scan) -> None:
        """Consider keeping a later scan from the same spot, unless it shows nothing."""
        due = update >= self.update + REPEAT_EVERY * len(self.repeats)
        alike = scan.laser.name == self.scan.laser.name and len(scan.ranges) == len(self.repeats[0])
        if not (due and alike and len(self.repeats) < MOST_REPEATS):
            return
        if (np.isfinite(scan.ranges) & (scan.ranges > COVERED)).any():
            self.repeats.append(scan.ranges)

    def hits(self) -> Array:
        """Where beams end. Each has its median range, which leaves out people who walk past."""
        ranges = self.scan.ranges
        if len(self.repeats) > 1:
            ranges = np.sort(self.repeats, axis=0)[len(self.repeats) // 2]
        ends = beam_ends(ranges, self.scan.directions, self.scan.laser.optics, self.sweep)
        return ends.compress((ends[:, 2] > 0) & (ends[:, 2] < LONGEST), axis=0)[:, :2]
