"""What a log may hold."""

import math

from bayesfilter.robot.poses import Pose, relative

# Metres from the origin: beyond any map projection, and far from overflow.
MAX_COORDINATE = 1e9
# No message is this many seconds late. Stamps that are further apart come from different clocks.
CLOCK_STEP = 10.0
# A planar laser that is tilted further sees the floor or the ceiling.
MAX_TILT_DEGREES = 20
# `time_increment` is ignored if it makes a scan last longer.
MAX_SCAN_SECONDS = 1.0
# Mounts within this many metres and radians are the same. Logged ones are rounded and some jitter,
# but the localizer tells lasers apart by their mounts.
SAME_MOUNT = 0.02


def same_mount(one: Pose, other: Pose) -> bool:
    """Whether two mounts differ only by rounding or jitter."""
    return max(map(abs, relative(one, other))) < SAME_MOUNT


def check_angles(start: float, step: float, beams: int) -> None:
    """Refuse beams that all point one way, or span far over a turn, as angles in degrees do."""
    spread = abs(step) * max(beams - 1, 1)
    if not (abs(start) <= 2 * math.tau and abs(step) <= math.tau and 0 < spread <= 1.5 * math.tau):
        raise ValueError(
            f"has {beams} beams from {start:g} in steps of {step:g}, which is no scan in radians"
        )
