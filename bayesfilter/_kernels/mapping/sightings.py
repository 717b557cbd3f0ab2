"""What one scan says of the points that another saw."""

import math

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import REORDER, helper, kernel
from bayesfilter._kernels.primitives import max, min
from bayesfilter.protocols import Array

# A scan confirms a point that lies on its outline, and refutes one that its beams passed through.
CONFIRMED, UNSEEN, REFUTED = 1, 0, -1
# A point is on an outline within this many metres, plus this share of its range.
TOLERANCE, TOLERANCE_PER_METRE = 0.06, 0.01
# Nothing is known between two beams that are further apart than about this many radians.
WIDEST_GAP = 0.13
# A scan is sampled at points this far apart, up to this range, in metres.
SPACING, FARTHEST = 0.08, 12.0


@helper(fastmath=REORDER, forceinline=True)
def _bearing(x: float, y: float) -> float:
    """A cheap number that rises with atan2(y, x), and at between half and all of its rate."""
    return math.copysign(1 - x / (abs(x) + abs(y) + 1e-12), y)


@kernel(fastmath=REORDER)
def outline(rays: Array) -> tuple[Array, Array]:
    """A `PosedScan`'s beams as (bearing, x, y) from the laser, and a sample of their ends."""
    beams = np.empty((len(rays) - 1, 3))
    samples = np.empty((len(rays), 2))
    count = 0
    last_x = last_y = 0.0
    for b in range(len(beams)):
        x, y = rays[b + 1, 0] - rays[0, 0], rays[b + 1, 1] - rays[0, 1]
        beams[b, 0], beams[b, 1], beams[b, 2] = _bearing(x, y), x, y
        if (x - last_x) ** 2 + (y - last_y) ** 2 > SPACING**2 and x * x + y * y < FARTHEST**2:
            samples[count, 0], samples[count, 1] = rays[b + 1, 0], rays[b + 1, 1]
            last_x, last_y = x, y
            count += 1
    return beams, samples[:count]


@helper(fastmath=REORDER, forceinline=True)
def _verdict(beams: Array, b: int, x: float, y: float) -> int:
    """What beams say of the point (x, y) from their laser, which lies between b - 1 and b."""
    if not 0 < b < len(beams) or beams[b, 0] - beams[b - 1, 0] > WIDEST_GAP / 2:
        return UNSEEN
    square = x * x + y * y
    tolerance = TOLERANCE + TOLERANCE_PER_METRE * math.sqrt(square)
    for k in range(max(b - 2, 0), min(b + 1, len(beams) - 1)):
        from_x, from_y = x - beams[k, 1], y - beams[k, 2]
        dx, dy = beams[k + 1, 1] - beams[k, 1], beams[k + 1, 2] - beams[k, 2]
        along = min(max((from_x * dx + from_y * dy) / (dx * dx + dy * dy + 1e-12), 0.0), 1.0)
        if (from_x - along * dx) ** 2 + (from_y - along * dy) ** 2 < tolerance**2:
            return CONFIRMED
    nearer = min(beams[b, 1] ** 2 + beams[b, 2] ** 2, beams[b - 1, 1] ** 2 + beams[b - 1, 2] ** 2)
    return REFUTED if square < nearer else UNSEEN


@kernel(fastmath=REORDER)
def judge(
    points: Array,
    owners: NDArray[np.int64],
    witnesses: NDArray[np.int64],
    lasers: Array,
    beams: Array,
    starts: NDArray[np.int64],
) -> NDArray[np.int8]:
    """Verdicts [w, p] on each point p by scan `witnesses[w, owners[p]]`, if there is one.

    Scan s was taken from `lasers[s]`, and its beams begin at `starts[s]`, in order of bearing.
    """
    verdicts = np.zeros((len(witnesses), len(points)), np.int8)
    for w in range(len(witnesses)):
        scan, own, b = -1, beams, 0
        for p in range(len(points)):
            if not 0 <= witnesses[w, owners[p]] < len(lasers):
                continue
            if witnesses[w, owners[p]] != scan:
                scan = witnesses[w, owners[p]]
                own, b = beams[starts[scan] : starts[scan + 1]], 0
            x, y = points[p, 0] - lasers[scan, 0], points[p, 1] - lasers[scan, 1]
            bearing = _bearing(x, y)
            # The next point is at nearly the same bearing, so walking is faster than bisection.
            while b < len(own) and own[b, 0] < bearing:
                b += 1
            while b > 0 and own[b - 1, 0] >= bearing:
                b -= 1
            verdicts[w, p] = _verdict(own, b, x, y)
    return verdicts
