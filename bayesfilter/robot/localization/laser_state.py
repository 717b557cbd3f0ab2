"""What scan odometry keeps of each laser."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from bayesfilter._kernels.robot import icp
from bayesfilter._kernels.robot.beams import FULL_WEIGHT, NO_SWEEP, Sweep, beam_ends
from bayesfilter._kernels.robot.probes import NOTHING_COUNTED, Squares, new_probes
from bayesfilter.protocols import Array
from bayesfilter.robot.localization.copyable import Copyable
from bayesfilter.robot.localization.timing import ClockOffset, Sighting
from bayesfilter.robot.localization.update_gate import NEW_VIEW, separation
from bayesfilter.robot.localization.wheels import Wheels
from bayesfilter.robot.models.laser import Scan
from bayesfilter.robot.poses import STILL, Pose, compose, relative

# The order of a laser's beams is settled by this much `order_evidence`.
ORDER_SETTLED = 1.0
# With no wheels to go by, a laser is frozen once it has repeated a scan this many times.
FROZEN_AFTER = 3
NO_SURFACES = np.empty((0, 7))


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
    """When its sweep began, by the odometry's clock."""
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
    repeats: int = 0
    """How many scans have repeated them since."""
    frozen: bool = False
    postponed: int = 0
    """How many of its scans in a row have been set aside, for the next to show what happened."""
    overlap_seen: float = 1.0
    """The share of its last scan's points on which that agreed with those before."""
    beams_reversed: bool = False
    """Whether it lists its beams in the reverse of the order in which it takes them."""
    order_evidence: float = 0.0
    """By how much its scans have fitted the map better in that order than in the other."""

    def support(self, match: Match) -> float:
        """What a match is worth. A laser that sees nothing far may be looking at its own robot."""
        return match.support * min(self.reach, FULL_WEIGHT)

    def timing(self, scan: Scan, start: float) -> tuple[float, float]:
        """For a sweep from `start`: when its first listed beam is taken, and the last after it."""
        seconds = duration(scan)
        return (start + seconds, -seconds) if self.beams_reversed else (start, seconds)

    def note_order(self, evidence: float) -> None:
        """Add to `order_evidence`, and change the order once that is clearly against it."""
        self.order_evidence = min(self.order_evidence + evidence, ORDER_SETTLED)
        if self.order_evidence < -ORDER_SETTLED / 4:
            self.beams_reversed = not self.beams_reversed
            self.order_evidence = 0.0

    def learn_clock(self, wheels: Wheels) -> None:
        """Update the clock offset, and move the reference to the odometry of its new time."""
        before = self.clock.mean
        self.clock = self.clock.updated(wheels.history, wheels.turn_sign)
        if (change := self.clock.mean - before) and (reference := self.reference):
            self.reference = replace(
                reference,
                reckoned=compose(reference.reckoned, wheels.motion(reference.time, change)),
                time=reference.time + change,
                settled=not reference.scan.laser.time_increment,
            )

    def new_probes(self, ends: Array, fan: icp.Fan, pose: Pose, step: Pose | None) -> Array:
        """What a scan shows that is not counted yet. `step` is from the reference, if known."""
        self.counted = self.counted.copy()
        if self.reference is None or step is None:
            return new_probes(ends, fan, pose, self.counted, NO_SURFACES, STILL)
        earlier_fan = (*self.reference.fan[:4], self.reach)
        return new_probes(ends, earlier_fan, pose, self.counted, self.reference.surfaces, step)

    def follows_on(self, wheels: Pose, scan: Scan, reach: float, leeway: float) -> bool:
        """Whether a scan is within some motion of the last, and looks like it but for `leeway`."""
        if self.frozen or self.postponed or self.last_scan is None or self.reference is None:
            return False
        if separation(self.changed_at, wheels) > reach:
            return False
        turn = math.remainder(wheels[2] - self.changed_at[2], math.tau)
        increment = scan.laser.optics[3]
        return icp.looks_alike(self.last_scan.ranges, scan.ranges, increment, turn, leeway)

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

    def is_stale(self, previous: Scan, scan: Scan, wheels: Pose, stalled: bool) -> bool:
        """Whether a scan repeats the last to the bit, which only an empty view may rightly do.

        The laser is frozen if the wheels move meanwhile, or if they are `stalled` and cannot tell.
        """
        if scan.ranges.tobytes() != previous.ranges.tobytes() or not len(scan.points):
            self.repeats = 0
            self.frozen = False
            return False
        self.repeats += 1
        self.frozen |= separation(self.changed_at, wheels) > NEW_VIEW / 2
        self.frozen |= stalled and self.repeats >= FROZEN_AFTER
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
