"""Deciding which scans are new evidence.

The errors of a map stay the same while the view does, so a parked robot that counted every scan
would grow sure of a place without learning anything.
"""

import math
from typing import NamedTuple

from bayesfilter._kernels.compiling import kernel
from bayesfilter.protocols import Array
from bayesfilter.robot.models.laser import Scan
from bayesfilter.robot.poses import Pose

# Motion is measured in metres, with a radian counting as this many.
PER_RADIAN = 0.8
# A view is new after this much motion.
NEW_VIEW = 0.2
# Less than this is standing still.
PARKED = 0.01
# A view has changed if this share of its ranges have, by this many metres more than their noise.
SHARE = 0.4
CHANGE = 0.02
MOST_LASERS = 16


class _View(NamedTuple):
    counted_at: Pose
    """The odometry at the last scan that counted."""
    stopped_at: Pose
    """The odometry when the robot last moved, and `ranges` what it saw then."""
    ranges: Array


Views = dict[str, _View]


def sort_out(views: Views, scans: list[Scan], here: Pose) -> tuple[Views, list[Scan], bool]:
    """The views after these scans, by each laser's mount; the scans that count; and whether a view
    changed while the wheels stood still."""
    views, fresh, shoved = dict(views), [], False
    for scan in scans:
        key = scan.laser.seat
        last = views.get(key)
        if last is not None and apart(last.counted_at, here) <= NEW_VIEW:
            if apart(last.stopped_at, here) > PARKED:
                views[key] = _View(last.counted_at, here, scan.ranges)
                continue
            if not _changed(last.ranges, scan.ranges, CHANGE + 3 * scan.laser.std):
                continue
            shoved = True
        views[key] = _View(here, here, scan.ranges)
        fresh.append(scan)
    while len(views) > MOST_LASERS:
        del views[next(iter(views))]
    return views, fresh, shoved


def apart(a: Pose, b: Pose) -> float:
    """How much motion lies between two odometry poses."""
    return math.hypot(b[0] - a[0], b[1] - a[1], PER_RADIAN * math.remainder(b[2] - a[2], math.tau))


@kernel()
def _changed(before: Array, after: Array, change: float) -> bool:
    balance = 0.0
    for b in range(len(after)):
        # Some drivers vary the number of beams from scan to scan.
        old, new = before[b * len(before) // len(after)], after[b]
        if 0 < old < math.inf and 0 < new < math.inf:
            balance += 1 - SHARE if abs(new - old) > change else -SHARE
    return balance > 0
