"""Matching surfels to a submap by point-to-line ICP, with the turn during the sweep unknown."""

import math

import numpy as np

from bayesfilter._kernels.compiling import REORDER, helper, kernel
from bayesfilter._kernels.mapping.surfels import CELL, Table, nearest, placed
from bayesfilter._kernels.primitives import local_zeros, max, min
from bayesfilter._kernels.robot.algebra import discount, invert, newton_step, propagate
from bayesfilter._kernels.robot.beams import turned
from bayesfilter.protocols import Array, Pose

# The standard deviation of a point about its wall, in metres.
STD = 0.03
# All of a scan's points together count as this many independent ones.
INDEPENDENT = 40.0
# The scale of the robust weights narrows from the first of these to the second, in metres.
WIDE, NARROW = 0.2, 0.06
# Noise in the normals puts this share of a match's information along the walls.
ROUGHNESS = 0.003
# The weight of a surfel that only one scan has seen, and so may be a person or the floor.
UNCONFIRMED = 0.1


@helper(fastmath=REORDER, forceinline=True)
def _add_row(equations: Array, row: tuple[float, ...], weight: float) -> None:
    for j in range(4):
        for k in range(5):
            equations[j, k] += weight * row[j] * row[k]


@kernel(fastmath=REORDER)
def match(
    submap: Array,
    table: Table,
    surfels: Array,
    guess: Pose,
    cov: Array,
    heading: float,
    twist_std: float,
) -> tuple[Pose, Array, float, float]:
    """Gauss-Newton steps on the offset from the guess, along the guess's axes, and on the twist."""
    prior = local_zeros((4, 4))
    propagate(prior, -heading, (0.0, 0.0, 0.0), cov)
    prior[3, 3] = twist_std**2 + 1e-12
    invert(prior)
    offset, gradient = local_zeros((4,)), local_zeros((4,))
    equations, posterior = local_zeros((4, 5)), local_zeros((4, 4))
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
                pairs[p] = nearest(submap, table, points, p)
        for j in range(4):
            for k in range(5):
                equations[j, k] = 0.0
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
            weight *= 1.0 if submap[s, 8] else UNCONFIRMED
            support += weight
            # A corner holds a point both along its normal and across it.
            for _ in range(1 if flat else 2):
                lever = ny * (points[p, 0] - pose[0]) - nx * (points[p, 1] - pose[1])
                ahead, left = cos * nx + sin * ny, cos * ny - sin * nx
                row = (ahead, left, lever, lever * points[p, 6], nx * dx + ny * dy)
                _add_row(equations, row, weight)
                nx, ny = -ny, nx
        discount(equations, ROUGHNESS * support)
        precision = min(1.0, INDEPENDENT / support) / STD**2
        for j in range(4):
            for k in range(5):
                equations[j, k] *= precision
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
