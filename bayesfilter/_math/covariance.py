"""Checking and factoring covariance matrices, singular and badly scaled ones included."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesfilter._checks import arguments, labelled
from bayesfilter._kernels.compiling import REORDER, kernel
from bayesfilter.protocols import Array

# How far a correlation matrix may be from symmetric and positive semidefinite through rounding.
TOLERANCE = 1e-8
# One matrix of this size takes 128 MB.
MAX_SIZE = 4_000


def covariance_root(name: str, cov: ArrayLike, size: int | None = None, index: Any = None) -> Array:
    """A square L with L L' = cov. A scalar or a flat list gives the diagonal.

    If `cov` has the labels of the pandas `index`, it is put in their order.
    """
    if labelled.is_pandas(cov):
        cov = labelled.aligned(name, cov, index)
        cov = labelled.aligned(name, cov, labelled.index_of(cov), axes=[-1])
    cov = arguments.floats(name, cov)
    arguments.count(f"the size of {name}", size or max(cov.shape, default=1), 1, MAX_SIZE)
    if cov.ndim < 2:
        cov = np.diag(np.full(size or 1, cov) if cov.ndim == 0 else cov)
    cov = arguments.matrix(name, cov, size or len(cov), size or len(cov))
    root = np.zeros(cov.shape)
    return root if _cholesky(cov, root) else _singular_root(name, cov)


def is_regular(cov: Array) -> bool:
    """Whether a covariance is well clear of singular, in any units."""
    return _cholesky(cov, np.empty(cov.shape))


@kernel(fastmath=REORDER)
def _cholesky(cov: Array, lower: Array) -> bool:
    """Fill `lower`, unless cov is asymmetric, or is singular or nearly so in any units."""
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


def _singular_root(name: str, cov: Array) -> Array:
    if (np.diag(cov) < 0).any():
        raise ValueError(f"{name} has a negative variance: {np.diag(cov)}")
    # Factoring the correlations makes the rank cut-off independent of each component's units.
    std = np.sqrt(np.diag(cov))
    scale = np.where(std > 0, std, 1.0)
    correlation = cov / scale / scale[:, None]
    if np.abs(correlation - correlation.T).max() > TOLERANCE:
        raise ValueError(f"{name} must be symmetric")
    values, vectors = np.linalg.eigh((correlation + correlation.T) / 2)
    if values[0] < -TOLERANCE:
        raise ValueError(f"{name} must be positive semidefinite")
    values[values < len(cov) * np.finfo(float).eps] = 0.0
    root: Array = std[:, None] * vectors * np.sqrt(values)
    return np.ascontiguousarray(root)


@kernel()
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
