"""The surfaces that a few keyframes saw, and matching a scan to them by point-to-line ICP.

A map's distance field would round each wall to a pixel, and take too long to renew at every
keyframe. So walls are kept as surfels, which are points with a normal.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesfilter._kernels.compiling import REORDER, helper, kernel
from bayesfilter._kernels.mapping.surfels import CELL, Table, merge, nearest, placed
from bayesfilter._kernels.robot import icp
from bayesfilter._kernels.robot.algebra import discount, invert, newton_step, propagate
from bayesfilter._kernels.robot.beams import Optics, Sweep, beam_ends, spread_beams, turned
from bayesfilter.protocols import Array
from bayesfilter.robot.poses import STILL, Pose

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
                pairs[p] = nearest(submap, table, x, y, nx, ny)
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
