"""Faults of a robot's set-up that its scans give away."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bayesfilter._kernels.robot.algebra import widest
from bayesfilter._kernels.robot.outcomes import Chart, share_on_walls
from bayesfilter.protocols import Array
from bayesfilter.robot.localization.estimate import Status
from bayesfilter.robot.localization.scan_odometry import ScanOdometry
from bayesfilter.robot.localization.tracker import Tracker
from bayesfilter.robot.localization.update_gate import Keyframe

# A scan fits if the first share of its points lie on walls, and does not below the second.
FITS, MISFITS = 0.85, 0.6
FEWEST_POINTS = 30
# The odometry is reversed if its agreement with the scans is below this.
REVERSED = -0.5

MIRRORED = "fits the map only when mirrored: it is upside down, or its angles run the other way"
TURNED = "fits the map only when turned round: the yaw of its mount is off by 180 degrees"
FROZEN = "is frozen: it repeats one scan while the robot moves"
TURNS_BACKWARDS = (
    "the scans turn the other way from the odometry: the laser is mirrored (upside down), or the"
    " odometry's heading has the wrong sign"
)
TRAVELS_BACKWARDS = (
    "the scans travel the other way from the odometry: the laser is turned round on its mount, or"
    " the odometry's distance has the wrong sign"
)


class Mountings(NamedTuple):
    """What the map has shown of how the lasers are mounted, by their names."""

    faults: Mapping[str, str] = {}
    fitting: frozenset[str] = frozenset()
    """The lasers that have been seen to be mounted as stated."""

    def updated(
        self, keyframe: Keyframe, fit: float, tracker: Tracker, has_advanced: bool
    ) -> "Mountings":
        """After a keyframe, whose laser has had the share `fit` of its points on walls."""
        assert keyframe.scan is not None
        name = keyframe.scan.laser.name
        if fit > MISFITS and tracker.status is Status.LOCALIZED and has_advanced:
            faults = {key: each for key, each in self.faults.items() if key != name}
            return Mountings(faults, self.fitting | {name})
        if 0 <= fit < MISFITS and tracker.anchored:
            poses, covs = tracker.predicted[:2]
            if fault := _mounting_fault(keyframe, tracker.map.chart, poses[0], covs[0]):
                return Mountings({**self.faults, name: fault}, self.fitting)
        return self


def _mounting_fault(keyframe: Keyframe, chart: Chart, pose: Array, cov: Array) -> str | None:
    """For a scan that does not fit at `pose`, the wrong mounting that explains it, if any."""
    assert keyframe.scan is not None
    laser = keyframe.scan.laser
    if len(keyframe.points) < FEWEST_POINTS:
        return None
    std = laser.std + min(math.sqrt(widest(cov)), 0.1)
    x, y, yaw = laser.mount
    cos, sin = np.cos(2 * yaw), np.sin(2 * yaw)
    for fault, matrix in ((MIRRORED, [[cos, sin], [sin, -cos]]), (TURNED, -np.eye(2))):
        points = (keyframe.points - (x, y)) @ matrix + (x, y)
        if share_on_walls(chart.distance, chart.walls, chart.frame, pose, points, std) > FITS:
            return fault
    return None


def may_face_backwards(odometry: ScanOdometry) -> bool:
    """Whether the robot has only ever been seen to travel against its wheels."""
    return odometry.wheels.travel_sign < REVERSED and not odometry.wheels.has_advanced


def sentences(odometry: ScanOdometry, mountings: Mountings) -> tuple[str, ...]:
    """What seems wrong."""
    found = [f"{name} {FROZEN}" for name, laser in odometry.lasers.items() if laser.frozen]
    found += [f"{name} {fault}" for name, fault in mountings.faults.items()]
    if odometry.wheels.turn_sign < REVERSED:
        found.append(TURNS_BACKWARDS)
    if may_face_backwards(odometry):
        found.append(TRAVELS_BACKWARDS)
    return tuple(found)
