"""Kernels for the small symmetric matrices of scan matching."""

import math

from bayesfilter._kernels.compiling import helper, kernel, shared
from bayesfilter._kernels.primitives import max, no_unrolling
from bayesfilter.protocols import Array, Pose


@helper(fastmath=False)
def invert(matrix: Array) -> None:
    """Invert a positive definite matrix in place, by Gauss-Jordan elimination.

    At this size a LAPACK call would cost as much as a whole step of a match.
    """
    no_unrolling()
    size = len(matrix)
    for pivot in range(size):
        scale = 1 / matrix[pivot, pivot]
        matrix[pivot, pivot] = 1.0
        for k in range(size):
            matrix[pivot, k] *= scale
        for row in range(size):
            if row != pivot:
                factor = matrix[row, pivot]
                matrix[row, pivot] = 0.0
                for k in range(size):
                    matrix[row, k] -= factor * matrix[pivot, k]


@helper(fastmath=False)
def newton_step(hessian: Array, gradient: Array, offset: Array) -> float:
    """Take hessian^-1 gradient off `offset`, and leave the inverse in `hessian`.

    Returns the size of the step in metres. Entries after x and y are angles, and count threefold.
    """
    no_unrolling()
    invert(hessian)
    size = 0.0
    for j in range(len(hessian)):
        correction = 0.0
        for k in range(len(hessian)):
            correction += hessian[j, k] * gradient[k]
        offset[j] -= correction
        size += abs(correction) * (1 if j < 2 else 3)
    return size


@shared
def widest(cov: Array) -> float:
    """The variance of position in its least certain direction."""
    xx, xy, yy = float(cov[0, 0]), float(cov[0, 1]), float(cov[1, 1])
    half_gap = (xx - yy) / 2
    return (xx + yy) / 2 + math.sqrt(half_gap * half_gap + xy * xy)


@helper(fastmath=False)
def discount(equations: Array, spurious: float) -> None:
    """Take `spurious` information off the direction of travel that a match fixes least.

    Rough walls seem to fix a position along a bare corridor, though they do not. `equations` is
    the information matrix, with any further columns, such as a gradient, on its right.
    """
    no_unrolling()
    strongest = widest(equations)
    weakest = equations[0, 0] + equations[1, 1] - strongest
    # The eigenvector of the smaller eigenvalue, from whichever row gives it more accurately.
    if equations[0, 0] > equations[1, 1]:
        x, y = equations[0, 1], weakest - equations[0, 0]
    else:
        x, y = weakest - equations[1, 1], equations[0, 1]
    lost = 1 - math.sqrt(max(1 - spurious / max(weakest, 1e-12), 0.0))
    lost /= max(x * x + y * y, 1e-24)
    for k in range(equations.shape[1]):
        along = lost * (x * equations[0, k] + y * equations[1, k])
        equations[0, k] -= along * x
        equations[1, k] -= along * y
    for j in range(equations.shape[0]):
        along = lost * (x * equations[j, 0] + y * equations[j, 1])
        equations[j, 0] -= along * x
        equations[j, 1] -= along * y


@helper(fastmath=False)
def propagate(cov: Array, heading: float, step: Pose, step_cov: Array) -> None:
    """Make `cov` that of a pose after a step: F cov F' + R step_cov R'.

    The step and its covariance are in the frame of the pose, which faces `heading`.
    """
    no_unrolling()
    cos, sin = math.cos(heading), math.sin(heading)
    swing = (-sin * step[0] - cos * step[1], cos * step[0] - sin * step[1])
    for j in range(2):
        for k in range(3):
            cov[j, k] += swing[j] * cov[2, k]
    for j in range(3):
        for k in range(2):
            cov[j, k] += swing[k] * cov[j, 2]
    rotation = ((cos, -sin, 0.0), (sin, cos, 0.0), (0.0, 0.0, 1.0))
    for j in range(3):
        for k in range(3):
            for m in range(3):
                for n in range(3):
                    cov[j, k] += rotation[j][m] * step_cov[m, n] * rotation[k][n]


@kernel(fastmath=False, _nrt=False)
def carry(
    cov: Array, heading: float, step: Pose, step_cov: Array, extra: Pose
) -> tuple[float, float]:
    """`propagate`, and add `extra` to the diagonal. Returns `widest` and the heading's variance."""
    propagate(cov, heading, step, step_cov)
    for j in range(3):
        cov[j, j] += extra[j]
    return widest(cov), cov[2, 2]
