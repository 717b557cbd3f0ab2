"""What scan odometry keeps of each laser."""

from dataclasses import dataclass, field
from typing import NamedTuple

from bayesfilter._kernels.robot import icp
from bayesfilter._kernels.robot.beams import NO_SWEEP, Sweep, beam_ends
from bayesfilter._kernels.robot.probes import NOTHING_COUNTED, Squares
from bayesfilter.protocols import Array
from bayesfilter.robot.localization.copyable import Copyable
from bayesfilter.robot.localization.timing import ClockOffset, Sighting
from bayesfilter.robot.localization.update_gate import NEW_VIEW, separation
from bayesfilter.robot.models.laser import Scan
from bayesfilter.robot.poses import STILL, Pose, relative


class Match(NamedTuple):
    """A scan's match with its laser's last keyframe."""

    step: Pose
    cov: Array
    sweep: Sweep
    """The motion from its first beam to its last."""
    overlap: float
    support: float
    """About how many of its points were matched."""
    slip: float | None
    """If the wheels slipped, by how many metres."""


@dataclass
class Reference:
    """A laser's last keyframe, to which its scans are matched."""

    scan: Scan
    surfaces: Array
    fan: icp.Fan
    pose: Pose
    reckoned: Pose
    wheels: Pose
    time: float
    """When its first beam was taken, by the odometry's clock."""
    settled: bool
    """Whether the odometry of its whole sweep was known when `surfaces` were made."""


@dataclass
class LaserState(Copyable):
    """What is known of one laser."""

    number: int
    reference: Reference | None = None
    clock: ClockOffset = field(default_factory=ClockOffset)
    counted: Squares = field(default_factory=lambda: NOTHING_COUNTED)
    heading: float = 0.0
    """At its last keyframe, by this laser's matches alone."""
    reach: float = 0.0
    """The longest range that it has returned."""
    last_scan: Scan | None = None
    last_pose: Pose = STILL
    last_sweep: Sweep = NO_SWEEP
    changed_at: Pose = STILL
    """The odometry when its ranges last changed."""
    frozen: bool = False

    def overlap(self, previous: Scan, scan: Scan, sweep: Sweep, pose: Pose) -> float:
        """The share of a scan's points on which it agrees with the previous one."""
        optics = previous.laser.optics
        earlier = beam_ends(previous.ranges, previous.directions, optics, self.last_sweep)
        return icp.overlap_after(
            icp.surfaces(earlier, optics),
            fan_of(previous, self.last_sweep, self.reach),
            beam_ends(scan.ranges, scan.directions, scan.laser.optics, sweep),
            relative(self.last_pose, pose),
        )

    def is_stale(self, previous: Scan, scan: Scan, wheels: Pose) -> bool:
        """Whether a scan repeats the last to the bit. Only an empty view does that in earnest."""
        if scan.ranges.tobytes() != previous.ranges.tobytes() or not len(scan.points):
            return False
        self.frozen = self.frozen or separation(self.changed_at, wheels) > NEW_VIEW / 2
        return True

    def note_sighting(self, scan: Scan, sweep: Sweep, step: Pose | None, stamp: float) -> None:
        """Keep a keyframe's heading for its laser's clock. `step` is from the last, if known."""
        if step is None:
            self.clock = self.clock.interrupted()
        else:
            self.heading += step[2]
        heading = self.heading + sweep[2] / 2 + sweep[3]
        self.clock = self.clock.expecting(Sighting(stamp, duration(scan), heading))


def duration(scan: Scan) -> float:
    """From a scan's first beam to its last."""
    return scan.laser.time_increment * (len(scan.ranges) - 1)


def fan_of(scan: Scan, sweep: Sweep, reach: float) -> icp.Fan:
    """Where a scan's beams point, once it is corrected for the turn during its sweep."""
    x, y, first, increment = scan.laser.optics[:4]
    return x, y, first, increment + sweep[2] / max(len(scan.ranges) - 1, 1), reach
