"""Checking and factoring covariance matrices, singular and badly scaled ones included."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesfilter._checks import arguments, labelled
from bayesfilter._kernels.factors import TOLERANCE, cholesky
from bayesfilter.protocols import Array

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
    return root if cholesky(cov, root) else _singular_root(name, cov)


def is_regular(cov: Array) -> bool:
    """Whether a covariance is well clear of singular, in any units."""
    return cholesky(cov, np.empty(cov.shape))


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


def deviations_of(root: Array) -> Array:
    """The standard deviations (k,) of the covariance root root', for root (k, r)."""
    deviations: Array = np.hypot.reduce(root, axis=1, initial=0.0)
    return deviations
