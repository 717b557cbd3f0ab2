"""Checking and factoring covariance matrices, singular and badly scaled ones included."""

from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from bayesfilter import arguments
from bayesfilter.protocols import Array

# How far a correlation matrix may be from symmetric and positive semidefinite through rounding.
TOLERANCE = 1e-8
# One matrix of this size takes 128 MB.
MAX_SIZE = 4_000


def covariance_root(name: str, cov: ArrayLike, size: int | None = None) -> Array:
    """A square L with L L' = cov. A scalar or a flat list gives the diagonal."""
    cov = arguments.floats(name, cov)
    arguments.count(f"the size of {name}", size or max(cov.shape, default=1), 1, MAX_SIZE)
    if cov.ndim < 2:
        cov = np.diag(np.full(size or 1, cov) if cov.ndim == 0 else cov)
    cov = arguments.matrix(name, cov, size or len(cov), size or len(cov))
    if (np.diag(cov) < 0).any():
        raise ValueError(f"{name} has a negative variance: {np.diag(cov)}")
    # Factoring the correlations makes the rank cut-off independent of each component's units.
    std = np.sqrt(np.diag(cov))
    scale = np.where(std > 0, std, 1.0)
    correlation = cov / scale / scale[:, None]
    if np.abs(correlation - correlation.T).max() > TOLERANCE:
        raise ValueError(f"{name} must be symmetric")
    correlation = (correlation + correlation.T) / 2
    with suppress(np.linalg.LinAlgError):
        lower = np.linalg.cholesky(correlation)
        if lower.diagonal().min() ** 2 > TOLERANCE:
            return np.ascontiguousarray(std[:, None] * lower)
    values, vectors = np.linalg.eigh(correlation)
    if values[0] < -TOLERANCE:
        raise ValueError(f"{name} must be positive semidefinite")
    values[values < len(cov) * np.finfo(float).eps] = 0.0
    root: Array = std[:, None] * vectors * np.sqrt(values)
    return np.ascontiguousarray(root)
