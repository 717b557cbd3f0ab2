"""Faults of a robot's set-up that its scans give away."""

import math
from collections.abc import Mapping

import numpy as np

from bayesfilter._kernels.robot.algebra import widest
from bayesfilter._kernels.robot.outcomes import Chart, share_on_walls
from bayesfilter.protocols import Array
from bayesfilter.robot.localization.scan_odometry import ScanOdometry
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


def mounting_fault(keyframe: Keyframe, chart: Chart, pose: Array, cov: Array) -> str | None:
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
    return odometry.travel_sign < REVERSED and not odometry.has_advanced


def sentences(odometry: ScanOdometry, mountings: Mapping[str, str]) -> tuple[str, ...]:
    """What seems wrong. `mountings` holds the faults that `mounting_fault` found, by laser."""
    found = [f"{name} {FROZEN}" for name, laser in odometry.lasers.items() if laser.frozen]
    found += [f"{name} {fault}" for name, fault in mountings.items()]
    if odometry.turn_sign < REVERSED:
        found.append(TURNS_BACKWARDS)
    if may_face_backwards(odometry):
        found.append(TRAVELS_BACKWARDS)
    return tuple(found)
