"""Triangular factors of small covariance matrices."""

import math

from bayesfilter._kernels.compiling import REORDER, helper, kernel
from bayesfilter._kernels.primitives import min
from bayesfilter.protocols import Array

# How far a correlation matrix may be from symmetric and positive semidefinite through rounding.
TOLERANCE = 1e-8


@kernel(_nrt=False, fastmath=REORDER)
def cholesky(cov: Array, lower: Array) -> bool:
    """Fill `lower` with the Cholesky factor. False if cov is asymmetric or nearly singular."""
    for i in range(len(cov)):
        for j in range(i + 1):
            if abs(cov[i, j] - cov[j, i]) > TOLERANCE * math.sqrt(cov[i, i]) * math.sqrt(cov[j, j]):
                return False
            rest = 0.5 * cov[i, j] + 0.5 * cov[j, i]
            for k in range(j):
                rest -= lower[i, k] * lower[j, k]
            if j == i and not rest > TOLERANCE * abs(cov[i, i]):
                return False
            lower[i, j] = math.sqrt(rest) if j == i else rest / lower[j, j]
    return True


@helper(fastmath=False)
def triangulate(root: Array) -> None:
    """Make root (k, r) lower triangular in place by Givens rotations, keeping root root'."""
    rows, columns = root.shape
    for i in range(min(rows, columns)):
        for j in range(i + 1, columns):
            if root[i, j] != 0.0:
                length = math.hypot(root[i, i], root[i, j])
                cos, sin = root[i, i] / length, root[i, j] / length
                for row in range(i, rows):
                    a, b = root[row, i], root[row, j]
                    root[row, i], root[row, j] = cos * a + sin * b, cos * b - sin * a
