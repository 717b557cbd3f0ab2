"""The Kalman filter in square-root form."""

import copy
import math
from collections.abc import Iterable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from bayesfilter import arguments
from bayesfilter.angles import wrapped
from bayesfilter.axes import axis_list, require_axes
from bayesfilter.covariance import covariance_root
from bayesfilter.protocols import Array, NoisyFunction, NoisyReading
from bayesfilter.roles import require_move, require_reading


def _triangular(rows: Array) -> Array:
    return np.linalg.qr(rows[np.argsort(-np.abs(rows).max(axis=1))], mode="r")


class Gaussian:
    """A normal distribution over states."""

    def __init__(self, mean: ArrayLike, cov: ArrayLike, angles: Iterable[int] = ()) -> None:
        mean = arguments.vector("mean", mean)
        self.angles = axis_list("angles", angles)
        require_axes("angles", self.angles, len(mean))
        self.mean = wrapped(mean, self.angles)
        self._root = covariance_root("cov", cov, len(mean)).T
        self.log_evidence = 0.0

    @property
    def cov(self) -> Array:
        return self._root.T @ self._root

    def _through(self, model: NoisyFunction) -> tuple[Array, Array, Array]:
        x = self.mean
        return model.mean(x[None])[0], self._root @ model.jacobian(x).T, model.noise_root(x).T

    def _next(self, model: NoisyFunction, mean: Array, root: Array, evidence: float) -> Self:
        new = copy.copy(self)
        new.angles = tuple(sorted({*self.angles, *model.state_angles}))
        new.mean, new._root = wrapped(mean, new.angles), root
        new.log_evidence += evidence
        return new

    def predict(self, move: NoisyFunction, /) -> Self:
        require_move(self, move, "noise_root")
        mean, spread, noise = self._through(move)
        return self._next(move, mean, _triangular(np.vstack([spread, noise])), 0.0)

    def innovation(self, reading: NoisyReading, /) -> tuple[Array, Array]:
        mean, spread, noise = self._through(reading)
        return wrapped(reading.value - mean, reading.angles), spread.T @ spread + noise.T @ noise

    def innovate(self, reading: NoisyReading, /) -> Self:
        require_reading(self, reading, "value")
        mean, spread, noise = self._through(reading)
        seen = ~np.isnan(reading.value)
        m, zeros = seen.sum(), np.zeros((len(noise), len(self.mean)))
        rows = _triangular(np.block([[spread[:, seen], self._root], [noise[:, seen], zeros]]))
        white = np.linalg.solve(rows[:m, :m].T, wrapped(reading.value - mean, reading.angles)[seen])
        evidence = -white @ white / 2 - np.log(np.abs(rows.diagonal()[:m]) * math.tau**0.5).sum()
        return self._next(reading, self.mean + white @ rows[:m, m:], rows[m:, m:], float(evidence))

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        noise = rng.standard_normal((count, len(self._root))) @ self._root
        return wrapped(self.mean + noise, self.angles)

    def log_density(self, states: Array) -> Array:
        lower = np.linalg.cholesky(self.cov)
        white = wrapped(states - self.mean, self.angles) @ np.linalg.inv(lower).T
        result: Array = -(white**2).sum(axis=1) / 2 - np.log(lower.diagonal() * math.tau**0.5).sum()
        return result
