"""Probes: the parts of a scan that are new evidence of which place the robot is in.

A map's errors stay the same however often a wall is seen. So each piece of the building is counted
once, when it comes into view.
"""

import math

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import REORDER, helper, kernel
from bayesfilter._kernels.primitives import min, whole
from bayesfilter._kernels.robot.beams import NO_RETURN
from bayesfilter._kernels.robot.icp import AGREES, Fan, compare, in_polar
from bayesfilter.protocols import Array, Pose

# What a probe is: the end of a beam, a point on a beam that met nothing, or the robot itself.
HIT, EMPTY, ROBOT = range(3)
# How it is linked to the probe before it. A CONTEXT probe is there only for the next to link to.
DETACHED, ADJACENT, STRAIGHT, CONTEXT = range(4)

# Probes are this far apart along a scan, and one is counted in each square of this side, in
# metres. Those that are not hits are twice as far apart.
SPACING = 0.4
SQUARE = 0.5
# What is glimpsed from over this many metres counts again from nearer, and in larger squares.
GLIMPSED = 8.0
FARTHEST_PROBE = 20.0
MOST_PROBES = 128
# From a laser that sees further than this many metres, no return means glass or a dark surface
# more often than open space, so it is no probe.
SHORT_REACH = 10.0
# How many squares are remembered as counted.
MEMORY = 4096

Squares = NDArray[np.int32]
NOTHING_COUNTED: Squares = np.zeros(MEMORY, np.int32)


@helper(fastmath=False, forceinline=True)
def _square(x: float, y: float, kind: int, far: bool) -> tuple[int, int]:
    """Where a square is remembered, and a nonzero number that tells it from others there."""
    side = SQUARE if kind == HIT and not far else 2 * SQUARE
    key = (math.floor(x / side) * 1_000_003 + math.floor(y / side)) * 6 + 2 * kind + far
    mixed = np.uint64(np.int64(key)) * np.uint64(0x9E3779B97F4A7C15)
    return whole(mixed >> np.uint64(40)) % MEMORY, key % 0x7FFFFFF1 + 1


def new_probes(
    ends: Array, fan: Fan, pose: Pose, counted: Squares, earlier: Array, step: Pose
) -> Array:
    """The probes of a scan at `pose` that lie in squares not yet `counted`, which they then are.

    `earlier` is the laser's previous keyframe, taken one `step` before, and may be empty. A hit
    counts only if that one saw it too, which leaves out people and the robot's own body.
    """
    probes = np.empty((2 * MOST_PROBES + 1, 4))
    return probes[: _fill_probes(ends, fan, pose, counted, earlier, step, probes)].copy()


@kernel(_nrt=False, fastmath=REORDER)
def _fill_probes(
    ends: Array, fan: Fan, pose: Pose, counted: Squares, earlier: Array, step: Pose, probes: Array
) -> int:
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    step_cos, step_sin = math.cos(step[2]), math.sin(step[2])
    rows = new = 0
    last_x = last_y = before_x = before_y = 1e9
    last_kind, last_written = -1, False
    for b in range(-1, len(ends)):
        if b < 0:
            kind, x, y = ROBOT, 0.0, 0.0
        elif 0 < ends[b, 2] < FARTHEST_PROBE:
            kind, x, y = HIT, ends[b, 0], ends[b, 1]
        elif ends[b, 2] == NO_RETURN and fan[4] < SHORT_REACH:
            length = min(0.85 * fan[4], 6.0)
            kind = EMPTY
            x = fan[0] + length * (ends[b, 0] - fan[0])
            y = fan[1] + length * (ends[b, 1] - fan[1])
        else:
            continue
        dx, dy = x - last_x, y - last_y
        gap = dx * dx + dy * dy
        spacing = SPACING if kind == HIT else 2 * SPACING
        if kind == last_kind and gap < spacing**2:
            continue
        link = ADJACENT if kind == last_kind and gap < (2 * spacing) ** 2 else DETACHED
        if kind == last_kind == HIT and gap < 9:
            along_x, along_y = last_x - before_x, last_y - before_y
            off_line = abs(along_x * dy - along_y * dx) / math.hypot(along_x, along_y)
            link = STRAIGHT if off_line < 0.12 else link
        far = x * x + y * y > GLIMPSED**2
        slot, key = _square(pose[0] + cos * x - sin * y, pose[1] + sin * x + cos * y, kind, far)
        fresh = counted[slot] != key and new < MOST_PROBES
        if fresh and kind == HIT and len(earlier):
            there_x = step[0] + step_cos * x - step_sin * y
            there_y = step[1] + step_sin * x + step_cos * y
            polar = in_polar(fan, there_x, there_y)
            # A constant True would compile `compare` a second time.
            fresh = compare(earlier, fan, (there_x, there_y), polar, kind == HIT)[0] == AGREES
        if fresh:
            if link != DETACHED and not last_written:
                probes[rows, 0], probes[rows, 1] = last_x, last_y
                probes[rows, 2], probes[rows, 3] = kind, CONTEXT
                rows += 1
            probes[rows, 0], probes[rows, 1] = x, y
            probes[rows, 2], probes[rows, 3] = kind, link
            counted[slot] = key
            rows += 1
            new += 1
        before_x, before_y = last_x, last_y
        last_x, last_y = x, y
        last_kind, last_written = kind, fresh
    return rows
