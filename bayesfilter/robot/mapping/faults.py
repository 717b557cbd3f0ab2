"""Reasons why a run's scans make no map that can be trusted."""

from itertools import pairwise

import numpy as np

from bayesfilter.robot.localization import diagnostics
from bayesfilter.robot.localization.scan_odometry import SPARSE
from bayesfilter.robot.localization.update_gate import NEW_VIEW, separation
from bayesfilter.robot.mapping.consistency import MOST_CONFLICT, Consistency
from bayesfilter.robot.mapping.front_end import FrontEnd
from bayesfilter.robot.mapping.occupancy_grid import PosedScan
from bayesfilter.robot.mapping.views import View

# Limits on the measures of `Consistency`. Below POOR_AGREEMENT, any fault is put down to the laser.
LEAST_AGREEMENT, POOR_AGREEMENT = 0.7, 0.93
MOST_BREAK, LEAST_OVERLAP = 0.045, 0.45
# One object, such as a door, may move between two views. More may if the views are far apart: if
# the wheels report over NEW_VIEW of motion, or the robot waits LONG_WAIT times as long as usual.
OBJECTS_IF_FAR_APART = 3
LONG_WAIT = 5


def tracking_fault(front: FrontEnd, anchored: bool) -> str | None:
    """The likeliest thing that went wrong in the front end. Messages count scans from 1.

    If an old map has `anchored` the poses, it shows the distance where the scans alone cannot.
    """
    lasers = front.scan_odometry.lasers
    if front.scan_odometry.frozen:
        return f"{next(iter(lasers))} {diagnostics.FROZEN}"
    last_scans = [laser.last_scan for laser in lasers.values() if laser.last_scan]
    if all(abs(scan.laser.angle_increment) > SPARSE for scan in last_scans):
        return f"the beams are over {np.degrees(SPARSE):.0f} degrees apart, and trace no walls"
    if front.is_mirrored:
        return f"{diagnostics.TURNS_BACKWARDS}. The map could be a mirror image"
    if front.blind_from is not None and not anchored:
        return (
            f"from scan {front.blind_from + 1:,} on, nothing shows how far the robot moves:"
            " there is no wheel odometry, and the laser sees only bare walls or open space"
        )
    return None


def contradiction(views: list[View], scans: list[PosedScan], anchors: set[int]) -> str | None:
    """How one laser's views, posed as `scans`, cannot all be true of one floor.

    The nodes in `anchors` are localized on an old map, so the steps between them are trusted.
    """
    consistency = Consistency(scans)
    agreement = consistency.agreement()
    conflicts = consistency.conflicts()
    driven = np.array([separation(a.wheels, b.wheels) > NEW_VIEW for a, b in pairwise(views)], bool)
    gaps = np.diff([view.update for view in views])
    waited = gaps > LONG_WAIT * np.median([*gaps, 1])
    changes = consistency.breaks(np.where(driven | waited, OBJECTS_IF_FAR_APART, 1))
    overlaps = np.where(driven, 1.0, consistency.overlaps())
    # Above 1, a step has passed one of the two limits.
    breaks = np.maximum(changes / MOST_BREAK, (1 - overlaps) / (1 - LEAST_OVERLAP))
    breaks *= [not {a.node, b.node} <= anchors for a, b in pairwise(views)]
    is_broken = breaks.max(initial=0.0) > 1
    is_folded = conflicts.max() > MOST_CONFLICT
    if agreement < (POOR_AGREEMENT if is_broken or is_folded else LEAST_AGREEMENT):
        return (
            f"the scans do not agree with each other: {1 - agreement:.0%} of their points lie where"
            " the next scans see nothing. Are the laser's angles and its mount right?"
        )
    if is_broken:
        last, first = (view.update + 1 for view in views[breaks.argmax() :][:2])
        return (
            f"the walls change between scans {last:,} and {first:,}: the robot was carried off or"
            " lost its way, or part of the log is missing. Map the part before or after it"
        )
    if is_folded:
        worst = views[conflicts.argmax()].update + 1
        return (
            f"the scans around scan {worst:,} contradict others of the same place: the robot was"
            " lost on the way, a loop could not be closed, or the laser's angles or mount are wrong"
        )
    return None
