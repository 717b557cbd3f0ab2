"""The surfaces that a few keyframes saw, and matching a scan to them by point-to-line ICP.

A map's distance field would round each wall to a pixel, and take too long to renew at every
keyframe. So walls are kept as surfels: rows of (x, y, normal, weight, flatness, phase). The normal
points away from the laser, which keeps the two faces of a wall apart. Flatness is 1 on a straight
surface, and 0 at a corner or a post, where the normal is the beam's direction. The phase runs from
-0.5 at a scan's first beam to 0.5 at its last.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import REORDER, helper, kernel
from bayesfilter.protocols import Array
from bayesfilter.robot.localization import icp
from bayesfilter.robot.localization.algebra import discount, invert, newton_step, propagate
from bayesfilter.robot.models.beams import Optics, Sweep, beam_ends, spread_beams, turned
from bayesfilter.robot.poses import STILL, Pose

# Surfels are merged in squares of this side, in metres, which a hash table of SLOTS finds.
CELL = 0.1
SLOTS = 1 << 16
# The most beams of a scan that are used, and the longest, in metres.
MOST_BEAMS = 400
LONGEST = 30.0
# A beam of this many metres has half the weight of a short one.
HALF_WEIGHT_RANGE = 10.0
# The standard deviation of a point about its wall, in metres.
STD = 0.03
# All of a scan's points together count as this many independent ones.
INDEPENDENT = 40.0
# The scale of the robust weights narrows from the first of these to the second, in metres.
WIDE, NARROW = 0.2, 0.06
# Noise in the normals puts this share of a match's information along the walls.
ROUGHNESS = 0.01
# The weight of a pair whose surfel is not flat.
CORNER = 0.1

Table = NDArray[np.uint16]


class Match(NamedTuple):
    pose: Pose
    information: Array
    """What the points alone say of the pose, along its own axes."""
    overlap: float
    """The share of the points that lie on the submap's surfaces."""
    twist: float
    """How much more the robot turned during the sweep than the points were corrected for."""


class Submap:
    """Merged surfels, in the frame in which they are given."""

    def __init__(self, surfels: list[Array]) -> None:
        self.surfels, self._table = merge(np.concatenate(surfels), CELL)

    def match(
        self, surfels: Array, guess: Pose, cov: Array, heading: float = 0.0, twist_std: float = 0.0
    ) -> Match:
        """The likeliest pose of `surfels`, given the prior N(guess, cov).

        `heading` is that of the guess, from the axes along which `cov` is given. `twist_std` is
        that of the turn during the sweep. A twist is about the middle beam.
        """
        return Match(*_match(self.surfels, self._table, surfels, guess, cov, heading, twist_std))


@kernel(fastmath=REORDER)
def surfels_of(ranges: Array, directions: Array, optics: Optics, sweep: Sweep) -> Array:
    """A scan's surfels, in the frame that the robot had at the first beam."""
    ends = beam_ends(ranges, directions, optics, sweep)
    surfaces = icp.surfaces(ends, optics)
    outwards = math.copysign(1.0, optics[3])
    surfels = np.empty((MOST_BEAMS, 7))
    count = 0
    for b in spread_beams(ends, MOST_BEAMS, 0.0):
        if ends[b, 2] > LONGEST:
            continue
        flat = surfaces[b, 6] > 0
        for axis in range(2):
            surfels[count, axis] = ends[b, axis]
            normal = outwards * surfaces[b, 3 + axis]
            surfels[count, 2 + axis] = normal if flat else directions[b, axis]
        surfels[count, 4] = 1 / (1 + (ends[b, 2] / HALF_WEIGHT_RANGE) ** 2)
        surfels[count, 5] = flat
        surfels[count, 6] = b / len(ends) - 0.5
        count += 1
    return surfels[:count].copy()


@kernel(fastmath=REORDER)
def placed(surfels: Array, pose: Pose) -> Array:
    """Surfels that are given in the frame of `pose`, in the frame that `pose` is given in."""
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    result = surfels.copy()
    for p in range(len(surfels)):
        result[p, 0] = pose[0] + cos * surfels[p, 0] - sin * surfels[p, 1]
        result[p, 1] = pose[1] + sin * surfels[p, 0] + cos * surfels[p, 1]
        result[p, 2] = cos * surfels[p, 2] - sin * surfels[p, 3]
        result[p, 3] = sin * surfels[p, 2] + cos * surfels[p, 3]
    return result


@helper(fastmath=REORDER, forceinline=True)
def _slot(column: int, row: int) -> int:
    """Fibonacci hashing, by which squares that share a slot are far apart."""
    return (column * 40503 + row) & (SLOTS - 1)


@helper(fastmath=REORDER, forceinline=True)
def _row(table: Table, slot: int) -> int:
    """The row of the surfel in a slot, or -1."""
    return int(np.int64(table[slot])) - 1


@kernel(fastmath=REORDER)
def merge(surfels: Array, cell: float) -> tuple[Array, Table]:
    """The mean surfel of each square, and the table of their row numbers plus 1."""
    table = np.zeros(SLOTS, np.uint16)
    merged = np.empty((len(surfels), 7))
    count = 0
    for p in range(len(surfels)):
        x, y, nx, ny = surfels[p, 0], surfels[p, 1], surfels[p, 2], surfels[p, 3]
        slot = _slot(math.floor(x / cell), math.floor(y / cell))
        s = _row(table, slot)
        if s < 0 and count < SLOTS - 1:
            for k in range(7):
                merged[count, k] = surfels[p, k]
            count += 1
            table[slot] = count
            continue
        same_square = abs(merged[s, 0] - x) + abs(merged[s, 1] - y) < 2 * cell
        if not same_square or merged[s, 2] * nx + merged[s, 3] * ny <= 0:
            continue
        merged[s, 4] += surfels[p, 4]
        share = surfels[p, 4] / merged[s, 4]
        merged[s, 0] += share * (x - merged[s, 0])
        merged[s, 1] += share * (y - merged[s, 1])
        merged[s, 5] += share * (surfels[p, 5] - merged[s, 5])
        # Beams' directions stand in for the normal only until a flat surfel comes.
        share = share * surfels[p, 5] / merged[s, 5] if merged[s, 5] > 0 else share
        merged[s, 2] += share * (nx - merged[s, 2])
        merged[s, 3] += share * (ny - merged[s, 3])
    for s in range(count):
        length = math.sqrt(merged[s, 2] ** 2 + merged[s, 3] ** 2)
        merged[s, 2] /= length
        merged[s, 3] /= length
    return merged[:count].copy(), table


@helper(fastmath=REORDER, forceinline=True)
def _nearest(submap: Array, table: Table, x: float, y: float, nx: float, ny: float) -> int:
    """The row of the nearest surfel that faces the same way, or -1 if none is within 3 squares."""
    column, row = math.floor(x / CELL), math.floor(y / CELL)
    best, least = -1, (3 * CELL) ** 2
    for reach in (1, 3):
        for i in range(column - reach, column + reach + 1):
            for j in range(row - reach, row + reach + 1):
                s = _row(table, _slot(i, j))
                if s >= 0:
                    gap = (submap[s, 0] - x) ** 2 + (submap[s, 1] - y) ** 2
                    if gap < least and submap[s, 2] * nx + submap[s, 3] * ny > 0.1:
                        best, least = s, gap
        if best >= 0:
            break
    return best


@helper(fastmath=REORDER, forceinline=True)
def _add_row(equations: Array, row: tuple[float, ...], weight: float) -> None:
    for j in range(4):
        for k in range(5):
            equations[j, k] += weight * row[j] * row[k]


@kernel(fastmath=REORDER)
def _match(
    submap: Array,
    table: Table,
    surfels: Array,
    guess: Pose,
    cov: Array,
    heading: float,
    twist_std: float,
) -> tuple[Pose, Array, float, float]:
    """Gauss-Newton steps on the offset from the guess, along the guess's axes, and on the twist."""
    prior = np.zeros((4, 4))
    propagate(prior, -heading, STILL, cov)
    prior[3, 3] = twist_std**2 + 1e-12
    invert(prior)
    offset, gradient = np.zeros(4), np.zeros(4)
    equations, posterior = np.zeros((4, 5)), np.zeros((4, 4))
    pairs = np.empty(len(surfels), np.int64)
    cos, sin = math.cos(guess[2]), math.sin(guess[2])
    pose = guess
    scale = WIDE
    near = 0
    unpaired = 1.0  # how far the pose has moved since points were paired
    for _ in range(20):
        points = placed(surfels, pose)
        for p in range(len(points) if twist_std else 0):
            x, y = turned(points[p, 0] - pose[0], points[p, 1] - pose[1], points[p, 6] * offset[3])
            points[p, 0], points[p, 1] = pose[0] + x, pose[1] + y
        if unpaired > 0.02:
            unpaired = 0.0
            for p in range(len(points)):
                x, y, nx, ny = points[p, 0], points[p, 1], points[p, 2], points[p, 3]
                pairs[p] = _nearest(submap, table, x, y, nx, ny)
        equations[:] = 0.0
        near = 0
        support = 1e-9
        for p in range(len(points)):
            s = pairs[p]
            if s < 0:
                continue
            dx, dy = points[p, 0] - submap[s, 0], points[p, 1] - submap[s, 1]
            nx, ny = submap[s, 2], submap[s, 3]
            flat = submap[s, 5] > 0.2
            square = (nx * dx + ny * dy) ** 2 if flat else dx * dx + dy * dy
            near += square < CELL**2
            weight = surfels[p, 4] / (1 + square / scale**2) ** 2  # Geman-McClure
            weight *= 1.0 if flat else CORNER
            support += weight
            # A corner holds a point both along its normal and across it.
            for _ in range(1 if flat else 2):
                lever = ny * (points[p, 0] - pose[0]) - nx * (points[p, 1] - pose[1])
                ahead, left = cos * nx + sin * ny, cos * ny - sin * nx
                row = (ahead, left, lever, lever * points[p, 6], nx * dx + ny * dy)
                _add_row(equations, row, weight)
                nx, ny = -ny, nx
        discount(equations, ROUGHNESS * support)
        equations *= min(1.0, INDEPENDENT / support) / STD**2
        for j in range(4):
            gradient[j] = equations[j, 4]
            for k in range(4):
                posterior[j, k] = prior[j, k] + equations[j, k]
                gradient[j] += prior[j, k] * offset[k]
        change = newton_step(posterior, gradient, offset)
        pose = (
            guess[0] + cos * offset[0] - sin * offset[1],
            guess[1] + sin * offset[0] + cos * offset[1],
            guess[2] + offset[2],
        )
        unpaired += change
        if scale <= NARROW and change < 0.002:
            break
        if change < scale / 4:
            scale = max(scale / 2, NARROW)
    # The twist is marginalized out.
    information = np.empty((3, 3))
    for j in range(3):
        for k in range(3):
            shared = equations[j, 3] * equations[3, k] / (equations[3, 3] + prior[3, 3])
            information[j, k] = equations[j, k] - shared
    return pose, information, near / max(len(surfels), 1), offset[3]
