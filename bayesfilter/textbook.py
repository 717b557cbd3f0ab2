"""The histogram, Kalman and particle filters in plain numpy, to read and to check against.

They take the same moves and readings as `Grid`, `Gaussian` and `Particles`, but check no arguments
and take no care over speed or rounding. The tables cited are in Probabilistic Robotics (Thrun,
Burgard and Fox, 2005). In the equations, x' is the next state and ᵀ is a transpose.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from typing_extensions import Self

from bayesfilter._checks.roles import with_angles, with_space
from bayesfilter._math.angles import weighted_cov, weighted_mean, wrapped
from bayesfilter.errors import ImpossibleReading
from bayesfilter.protocols import (
    Array,
    NoisyFunction,
    NoisyReading,
    Reading,
    SampledMove,
    TabulatedMove,
    offers,
)


@dataclass(frozen=True, eq=False)
class HistogramFilter:
    """One probability for each cell of `space`, in the order of `space.states` (table 4.1)."""

    space: Any
    probabilities: Array  # (cells,), summing to one
    log_evidence: float = 0.0

    def predict(self, move: TabulatedMove | NoisyFunction, /) -> Self:
        """Total probability: p(x') = Σ p(x' | x) p(x), summed over x."""
        return self._normalized(self.probabilities @ transition_matrix(move, self.space))

    def innovate(self, reading: Reading, /) -> Self:
        """Bayes' theorem: p(x | z) = p(z | x) p(x) / p(z)."""
        reading = with_space(with_angles(reading, self.space.angles), self.space)
        likelihood = np.exp(reading.log_likelihood(self.space.states))
        return self._normalized(likelihood * self.probabilities)

    def _normalized(self, weights: Array) -> Self:
        # The total is p(z) after a reading, and the chance of staying in the space after a move.
        total = weights.sum()
        log_evidence = self.log_evidence + _log(total)
        return replace(self, probabilities=weights / total, log_evidence=log_evidence)

    @property
    def mean(self) -> Array:
        return weighted_mean(self.space.states, self.probabilities, self.space.angles)

    @property
    def cov(self) -> Array:
        return weighted_cov(self.space.states, self.probabilities, self.space.angles)

    @property
    def entropy(self) -> float:
        """-Σ p log p, in nats."""
        possible = self.probabilities[self.probabilities > 0]
        return -float(possible @ np.log(possible))


@dataclass(frozen=True, eq=False)
class KalmanFilter:
    """N(mean, cov). For models that are not linear, it is the extended filter (tables 3.1, 3.3)."""

    mean: Array  # x (n,)
    cov: Array  # P (n, n)
    angles: tuple[int, ...] = ()  # the components of x that are angles
    log_evidence: float = 0.0

    def predict(self, move: NoisyFunction, /) -> Self:
        """For x' = f(x) + noise of covariance Q, where F is the Jacobian of f."""
        f, F, Q = linearize(move, self.mean)
        mean = wrapped(f, self.angles)  # x' = f(x)
        cov = F @ self.cov @ F.T + Q  # P' = F P Fᵀ + Q
        return replace(self, mean=mean, cov=cov)

    def innovate(self, reading: NoisyReading, /) -> Self:
        """For z = h(x) + noise of covariance R, where H is the Jacobian of h."""
        h, H, R = linearize(reading, self.mean)
        y = wrapped(reading.value - h, with_angles(reading, self.angles).angles)  # y = z - h(x)
        seen = ~np.isnan(y)  # Missing components are left out.
        y, H, R = y[seen], H[seen], R[np.ix_(seen, seen)]

        P = self.cov
        S = H @ P @ H.T + R  # the covariance of y
        K = P @ H.T @ np.linalg.inv(S)  # the Kalman gain: K = P Hᵀ S⁻¹
        mean = wrapped(self.mean + K @ y, self.angles)  # x' = x + K y
        cov = P - K @ S @ K.T  # P' = P - K S Kᵀ
        log_evidence = self.log_evidence + float(log_normal(y, S))  # p(z) = N(y; 0, S)
        return replace(self, mean=mean, cov=cov, log_evidence=log_evidence)


@dataclass(frozen=True, eq=False)
class ParticleFilter:
    """Weighted states: the bootstrap filter, which resamples at every move (table 4.3)."""

    states: Array  # (N, n)
    weights: Array  # (N,), summing to one
    angles: tuple[int, ...] = ()  # the components of a state that are angles
    seed: int = 0  # for the next move
    log_evidence: float = 0.0

    def predict(self, move: SampledMove, /) -> Self:
        """Draw each x with probability w, and then draw x' from p(x' | x)."""
        rng = np.random.default_rng(self.seed)
        count = len(self.states)
        parents = rng.choice(count, size=count, p=self.weights)
        states = wrapped(move.sample(self.states[parents], rng), self.angles)
        weights = np.full(count, 1 / count)
        return replace(self, states=states, weights=weights, seed=int(rng.integers(2**63)))

    def innovate(self, reading: Reading, /) -> Self:
        """Bayes' theorem: w' = p(z | x) w / p(z), where p(z) = Σ p(z | x) w."""
        likelihood = np.exp(with_angles(reading, self.angles).log_likelihood(self.states))
        evidence = likelihood @ self.weights
        log_evidence = self.log_evidence + _log(evidence)
        weights = likelihood * self.weights / evidence
        return replace(self, weights=weights, log_evidence=log_evidence)

    @property
    def mean(self) -> Array:
        return weighted_mean(self.states, self.weights, self.angles)

    @property
    def cov(self) -> Array:
        return weighted_cov(self.states, self.weights, self.angles)

    @property
    def effective_size(self) -> float:
        """1 / Σ w²: how many particles of equal weight these are worth."""
        return 1 / float(self.weights @ self.weights)


def transition_matrix(move: Any, space: Any) -> Array:
    """T (cells, cells), where T[i, j] = p(the next cell is j | the cell is i).

    Gaussian noise is evaluated at the cells' centres, so it must be at least a cell wide.
    """
    if offers(move, TabulatedMove):
        return move.transition_matrix(space)
    rows = []
    for state in space.states:
        f, _, Q = linearize(move, state)
        logs = log_normal(wrapped(space.states - f, move.angles or space.angles), Q)
        density = np.exp(logs - logs.max())
        rows.append(density / density.sum())
    return np.array(rows)


def linearize(model: NoisyFunction, state: Array) -> tuple[Array, Array, Array]:
    """The model's value (k,), Jacobian (k, n) and noise covariance (k, k) at a state (n,)."""
    state = np.array(state, dtype=float)
    root = model.noise_root(state)
    return model.mean(state[None])[0], model.jacobian(state), root @ root.T


def log_normal(errors: Array, cov: Array) -> Array:
    """log N(e; 0, cov) = -(eᵀ cov⁻¹ e + log det(2π cov)) / 2, for errors e of shape (..., k)."""
    squares = np.sum(errors @ np.linalg.inv(cov) * errors, axis=-1)
    return np.asarray(-(squares + np.linalg.slogdet(math.tau * cov).logabsdet) / 2)


def _log(evidence: float) -> float:
    if evidence == 0:
        raise ImpossibleReading("no probability is left: it is zero, or has underflowed")
    return math.log(evidence)
