"""What every model of the form y = f(x) + Gaussian noise gets from its mean and its noise."""

import math

import numpy as np

from bayesfilter.angles import wrapped
from bayesfilter.protocols import Array


class Noisy:
    """A base for `NoisyFunction`s. Subclasses give `mean` and `noise_root`.

    `sample` and `log_likelihood` take the noise to be the same at every state; a model whose
    noise depends on the state overrides them.
    """

    __slots__ = ()

    angles: tuple[int, ...] = ()
    state_angles: tuple[int, ...] = ()

    def mean(self, states: Array, /) -> Array:
        raise NotImplementedError

    def noise_root(self, state: Array, /) -> Array:
        raise NotImplementedError

    def jacobian(self, state: Array, /) -> Array:
        """Central differences of `mean`."""
        steps = np.diag((state + 6e-6 * np.maximum(np.abs(state), 1.0)) - state)
        ahead, behind = np.split(self.mean(np.concatenate([state + steps, state - steps])), 2)
        return np.ascontiguousarray(wrapped(ahead - behind, self.angles).T / (2 * steps.diagonal()))

    def sample(self, states: Array, rng: np.random.Generator, /) -> Array:
        """One y for each of states (N, n), as (N, k)."""
        root = self.noise_root(states[0])
        noise = rng.standard_normal((len(states), root.shape[1])) @ root.T
        return wrapped(self.mean(states) + noise, self.angles)


class Measured(Noisy):
    """A base for `NoisyReading`s. Subclasses also give `value`."""

    __slots__ = ()

    value: Array

    def log_likelihood(self, states: Array, /) -> Array:
        """log N(value; f(x), R) over the components that are not missing."""
        seen = ~np.isnan(self.value)
        root = self.noise_root(states[0])[seen]
        try:
            lower = np.linalg.cholesky(root @ root.T)
        except np.linalg.LinAlgError:
            raise ValueError(
                "reading has a singular noise covariance, so it has no density to weigh cells or"
                " particles by; give the sensor some noise, or use a Gaussian belief"
            ) from None
        residuals = wrapped(self.value - self.mean(states), self.angles)[:, seen]
        white = residuals @ np.linalg.inv(lower).T
        constant = np.log(lower.diagonal()).sum() + 0.5 * len(lower) * math.log(math.tau)
        result: Array = -0.5 * np.einsum("ij,ij->i", white, white) - constant
        return result
