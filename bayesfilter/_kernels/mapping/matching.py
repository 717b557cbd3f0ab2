"""Matching surfels to a submap by point-to-line ICP (iterative closest point).

There are four unknowns: the pose's offset from a guess (ahead, left, turn), and the twist, which is
how much more the robot turned during the sweep than the surfels were corrected for.
"""

import math

import numpy as np

from bayesfilter._kernels.compiling import REORDER, helper, kernel
from bayesfilter._kernels.mapping.surfels import (
    CELL,
    FLATNESS,
    NX,
    NY,
    PHASE,
    SEEN_TWICE,
    WEIGHT,
    Table,
    X,
    Y,
    nearest,
    placed,
)
from bayesfilter._kernels.primitives import local_zeros, max, min
from bayesfilter._kernels.robot.algebra import discount, invert, newton_step, propagate
from bayesfilter._kernels.robot.beams import turned
from bayesfilter.protocols import Array, Pose

# The standard deviation of a point about its wall, in metres.
STD = 0.03
# All of a scan's points together count as this many independent ones.
INDEPENDENT_POINTS = 40.0
# The scale of the robust weights narrows from the first of these to the second, in metres.
WIDE, NARROW = 0.2, 0.06
# Noise in the normals puts this share of a match's information along the walls.
ROUGHNESS = 0.003
# The weight of a surfel that only one scan has seen, and so may be a person or the floor.
SEEN_ONCE_WEIGHT = 0.1


@helper(fastmath=REORDER, forceinline=True)
def _add_row(equations: Array, row: tuple[float, ...], weight: float) -> None:
    """Add one residual to [J' J, J' e]. `row` is its four slopes, and then its value."""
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
    moved_since_pairing = 1.0
    for _ in range(20):
        points = placed(surfels, pose)
        for p in range(len(points) if twist_std else 0):
            angle = points[p, PHASE] * offset[3]
            x, y = turned(points[p, X] - pose[0], points[p, Y] - pose[1], angle)
            points[p, X], points[p, Y] = pose[0] + x, pose[1] + y
        if moved_since_pairing > 0.02:
            moved_since_pairing = 0.0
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
            dx, dy = points[p, X] - submap[s, X], points[p, Y] - submap[s, Y]
            nx, ny = submap[s, NX], submap[s, NY]
            flat = submap[s, FLATNESS] > 0.2
            square = (nx * dx + ny * dy) ** 2 if flat else dx * dx + dy * dy
            near += square < CELL**2
            weight = surfels[p, WEIGHT] / (1 + square / scale**2) ** 2  # Geman-McClure
            weight *= 1.0 if submap[s, SEEN_TWICE] else SEEN_ONCE_WEIGHT
            support += weight
            # A corner holds a point both along its normal and across it.
            for _ in range(1 if flat else 2):
                lever = ny * (points[p, X] - pose[0]) - nx * (points[p, Y] - pose[1])
                ahead, left = cos * nx + sin * ny, cos * ny - sin * nx
                row = (ahead, left, lever, lever * points[p, PHASE], nx * dx + ny * dy)
                _add_row(equations, row, weight)
                nx, ny = -ny, nx
        discount(equations, ROUGHNESS * support)
        precision = min(1.0, INDEPENDENT_POINTS / support) / STD**2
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
        moved_since_pairing += change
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
