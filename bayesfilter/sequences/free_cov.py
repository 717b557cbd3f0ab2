"""Covariance matrices as functions of unconstrained parameters, with chosen entries held."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesfilter.protocols import Array

HOLDS = ("zeros", "shape", "all", "nothing")


def held_entries(name: str, hold: Any, start: Array) -> NDArray[np.bool_]:
    """The mask for "zeros", "nothing", a flag for each variance, or a flag for each entry."""
    n = len(start)
    if isinstance(hold, str) and hold in HOLDS:
        mask = (np.abs(start) <= 1e-12 * np.sqrt(np.outer(*[start.diagonal()] * 2))) & (
            hold == "zeros"
        )
    else:
        try:
            mask = np.asarray(hold)
        except ValueError:  # Its rows differ in length.
            mask = np.zeros(0, bool)
        if mask.dtype != np.bool_ or mask.shape not in ((n,), (n, n)):
            raise ValueError(
                f"{name} must be one of {HOLDS}, or booleans of shape ({n},) or ({n}, {n}),"
                f" but is {hold!r}"
            )
        if mask.ndim == 1:
            mask = np.diag(mask) | ~np.eye(n, dtype=bool)
        mask = mask | mask.T
    if (~mask & (np.outer(*[start.diagonal()] * 2) == 0)).any():
        raise ValueError(f"{name} frees a component whose variance is 0; start it above 0")
    return mask


class FreeCov:
    """cov = L L' for a lower triangular L, so that it is never indefinite.

    The parameters are the free entries of L, in units of the starting deviations, and then the log
    of a scale for each row whose variance is free. An entry of L whose entry of cov is held is
    solved for. Beside a held variance, an entry is a share of what is left of that variance.
    """

    def __init__(self, start: Array, held: NDArray[np.bool_]) -> None:
        self._start = start
        self._held = held
        stds = np.sqrt(start.diagonal())
        self._units = np.outer(*[np.where(stds > 0, stds, 1.0)] * 2)
        self._free = np.nonzero(np.tril(~held))
        self._scaled = ~held.diagonal()

        # A small ridge makes a singular start positive definite.
        lower = np.linalg.cholesky(start / self._units + 1e-6 * np.eye(len(start)))
        table = lower.copy()
        for i in np.flatnonzero(held.diagonal()):
            variance_left = np.cumsum(lower[i, ::-1] ** 2)[::-1]
            table[i, :i] = np.arctanh(lower[i, :i] / np.sqrt(variance_left[:i]))
        self.initial = np.concatenate([table[self._free], np.zeros(self._scaled.sum())])
        self.is_scale = np.arange(len(self.initial)) >= len(self._free[0])

    def __call__(self, parameters: Array) -> Array:
        n = len(self._start)
        target = self._start / self._units
        table = np.zeros((n, n))
        lower = np.zeros((n, n))
        table[self._free] = parameters[~self.is_scale]
        table[self._scaled] *= np.exp(parameters[self.is_scale])[:, None]
        for i in range(n):
            variance_left = target[i, i]
            for j in range(i):
                if self._held[i, j]:
                    missing = target[i, j] - lower[i, :j] @ lower[j, :j]
                    lower[i, j] = missing / lower[j, j] if lower[j, j] else 0.0
                elif self._held[i, i]:
                    lower[i, j] = math.sqrt(max(variance_left, 0.0)) * math.tanh(table[i, j])
                else:
                    lower[i, j] = table[i, j]
                variance_left -= lower[i, j] ** 2
            lower[i, i] = math.sqrt(max(variance_left, 0.0)) if self._held[i, i] else table[i, i]
        # Restoring the held entries removes their rounding. If they could not be met, it may leave
        # the matrix indefinite, and then the model that it is given to refuses it.
        return np.where(self._held, self._start, lower @ lower.T * self._units)
