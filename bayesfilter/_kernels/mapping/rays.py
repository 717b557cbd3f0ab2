"""Drawing a scan into a grid of log-odds."""

import math

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import helper, kernel
from bayesfilter._kernels.primitives import whole
from bayesfilter.protocols import Array, Pose

# A beam says nothing of this many cells before its end, where range noise may have put the wall.
MARGIN = 1.0


@kernel()
def rays_from(pose: Pose, mount: Pose, points: Array) -> Array:
    """The laser and then the points, which are in the frame of `pose`, in the world."""
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    rays = np.empty((1 + len(points), 2))
    for k in range(len(rays)):
        x, y = (points[k - 1, 0], points[k - 1, 1]) if k else (mount[0], mount[1])
        rays[k, 0] = pose[0] + cos * x - sin * y
        rays[k, 1] = pose[1] + sin * x + cos * y
    return rays


@kernel(_nrt=False)
def add_scan(
    log_odds: NDArray[np.float32],
    last_seen: NDArray[np.int32],
    number: int,
    rays: Array,
    offset: NDArray[np.int64],
    hit: float,
    miss: float,
) -> tuple[int, int]:
    """Update each cell that scan `number` saw, once. Returns how many were hit and missed.

    `rays` holds the laser and then the beams' ends, as (row, column). Cell k spans k to k + 1.
    """
    hits = misses = 0
    for b in range(1, len(rays)):
        i = math.floor(rays[b, 0]) + offset[0]
        j = math.floor(rays[b, 1]) + offset[1]
        if last_seen[i, j] != number:
            last_seen[i, j] = number
            log_odds[i, j] += hit
            hits += 1
    row, column = rays[0, 0], rays[0, 1]
    for b in range(1, len(rays)):
        # Amanatides and Woo's traversal. Distances along the beam are shares of its length.
        up, right = rays[b, 0] - row, rays[b, 1] - column
        end = 1 - MARGIN / math.hypot(up, right)
        i, j = math.floor(row), math.floor(column)
        next_row = (i + (up > 0) - row) / up if up else math.inf
        next_column = (j + (right > 0) - column) / right if right else math.inf
        per_row = abs(1 / up)
        per_column = abs(1 / right)
        i += offset[0]
        j += offset[1]
        entered = 0.0
        while entered < end:
            if last_seen[i, j] != number:
                last_seen[i, j] = number
                log_odds[i, j] += miss
                misses += 1
            if next_row < next_column:
                entered = next_row
                next_row += per_row
                i += 1 if up > 0 else -1
            else:
                entered = next_column
                next_column += per_column
                j += 1 if right > 0 else -1
    return hits, misses


@helper(fastmath=False)
def _at(log_odds: NDArray[np.float32], row: float, column: float) -> float:
    inside = 0 <= row < log_odds.shape[0] and 0 <= column < log_odds.shape[1]
    return log_odds[whole(row), whole(column)] if inside else 0.0


@kernel()
def shares_before_walls(
    log_odds: NDArray[np.float32], rays: Array, solid: float, start: float
) -> Array:
    """For each beam, the share of its length that lies before a wall: a cell above `solid`.

    The search begins at the share `start`. A beam that ends in a cell that was seen before gets 1.
    """
    shares = np.ones(len(rays) - 1)
    for b in range(1, len(rays)):
        if _at(log_odds, rays[b, 0], rays[b, 1]) != 0:
            continue
        up, right = rays[b, 0] - rays[0, 0], rays[b, 1] - rays[0, 1]
        steps = whole(2 * math.hypot(up, right))
        for step in range(whole(start * steps), steps):
            share = step / steps
            if _at(log_odds, rays[0, 0] + share * up, rays[0, 1] + share * right) > solid:
                shares[b - 1] = share
                break
    return shares
