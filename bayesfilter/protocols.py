"""What a belief is, and what beliefs ask of moves and readings.

A model is called with its data and returns a move or a reading. States are always rows: an array
of shape (N, n) holds N states of n components.
"""

from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


class Belief(Protocol):
    """An immutable distribution over states. A failed call raises and leaves it usable."""

    @property
    def log_evidence(self) -> float:
        """log p(every reading so far); 0.0 for a prior."""

    def predict(self, move: Any, /) -> Self:
        """Total probability: p(x') = sum over x of p(x' | x) p(x)."""

    def innovate(self, reading: Any, /) -> Self:
        """Bayes' theorem: p(x | z) = p(z | x) p(x) / p(z)."""


class Reading(Protocol):
    """A reading for `Grid`, `PoseGrid` and `Particles`."""

    def log_likelihood(self, states: Array, /) -> Array:
        """log p(z | x) for states (N, n), as (N,)."""


class SampledMove(Protocol):
    """A move for `Particles`, and for a simulated world."""

    def sample(self, states: Array, rng: np.random.Generator, /) -> Array:
        """One next state for each of states (N, n)."""


class NoisyFunction(Protocol):
    """y = f(x) + Gaussian noise: a move (y is the next state) or a reading (y is measured).

    `Unscented` and `Grid` use the mean and the noise; `Gaussian` also uses the Jacobian.
    """

    @property
    def angles(self) -> tuple[int, ...]:
        """The components of y that are angles in radians."""

    @property
    def state_angles(self) -> tuple[int, ...]:
        """The components of x that the model knows to be angles. Beliefs adopt them."""

    def mean(self, states: Array, /) -> Array:
        """f(x) for states (N, n), as (N, k)."""

    def jacobian(self, state: Array, /) -> Array:
        """df/dx at one state (n,), as (k, n)."""

    def noise_root(self, state: Array, /) -> Array:
        """A matrix L (k, r) at one state (n,), such that the noise covariance is L L'."""


class NoisyReading(NoisyFunction, Protocol):
    """A `NoisyFunction` together with what was measured."""

    @property
    def value(self) -> Array:
        """The measured y (k,). NaN marks a missing component."""
