"""Base classes that derive sampling and likelihoods for any model y = f(x) + Gaussian noise."""

import numpy as np

from bayesfilter._checks import arguments
from bayesfilter._kernels.normals import BLOCK, add_noise, fill_log_normal
from bayesfilter._math.angles import wrapped
from bayesfilter._math.differences import differences
from bayesfilter.protocols import Array


class Noisy:
    """A base for `NoisyFunction`s. Subclasses give `mean` and `noise_root`.

    `sample` and `log_likelihood` take the noise to be the same at every state; a model whose
    noise depends on the state overrides them.
    """

    __slots__ = ()

    angles: tuple[int, ...] = ()
    state_angles: tuple[int, ...] = ()
    # The components of the state that `noise_root` depends on, or None if they are unknown.
    noise_axes: tuple[int, ...] | None = ()

    def mean(self, states: Array, /) -> Array:
        raise NotImplementedError

    def noise_root(self, state: Array, /) -> Array:
        raise NotImplementedError

    def jacobian(self, state: Array, /) -> Array:
        image = self.mean(np.array([state], np.float64))[0]
        return differences(self.mean, state, image, self.angles)[0]

    def sample(self, states: Array, rng: np.random.Generator, /) -> Array:
        """One y for each of states (N, n), as (N, k)."""
        states = arguments.states(states)
        return wrapped(with_noise(self.mean(states), self.noise_root(states[0]), rng), self.angles)


class Measured(Noisy):
    """A base for `NoisyReading`s. Subclasses also give `value`."""

    __slots__ = ()

    value: Array

    def log_likelihood(self, states: Array, /) -> Array:
        """log N(value; f(x), R) over the components that are not missing."""
        states = arguments.states(states)
        return log_normal(self.value, self.mean(states), self.noise_root(states[0]), self.angles)


def with_noise(means: Array, root: Array, rng: np.random.Generator) -> Array:
    """means (N, k) + noise of covariance root root', for root (k, r)."""
    if means.shape[1:] != root.shape[:1]:
        raise ValueError(f"noise has {len(root)} components, but the model gives {means.shape[1:]}")
    # One layout, so that the kernel is compiled for one set of types.
    means = np.ascontiguousarray(means, dtype=np.float64)
    drawn = np.empty(means.shape)
    work = np.empty((root.shape[1] + 1, BLOCK))
    seed = arguments.generator(rng).random()
    add_noise(means, root.astype(np.float64, order="C"), seed, work, drawn)
    return drawn


def log_normal(value: Array, means: Array, root: Array, angles: tuple[int, ...]) -> Array:
    """log N(value; mean, root root') for means (N, k), leaving out the NaN components of value."""
    if not means.shape[1:] == value.shape == root.shape[:1]:
        raise ValueError(
            f"reading has shape {value.shape}, but the sensor gives shape {means.shape[1:]}"
            f" with noise on {len(root)} components"
        )
    circular = np.zeros(len(value), dtype=np.bool_)
    for axis in angles:
        circular[axis] = True
    seen = np.empty(len(value), np.int64)
    white = np.empty((len(value), BLOCK))
    result = np.empty(len(means))
    # Copies and one layout, so that the kernel is compiled for one set of types.
    if not fill_log_normal(
        value.copy(), np.ascontiguousarray(means), root.copy(), circular, seen, white, result
    ):
        raise ValueError(
            "reading has a singular noise covariance, so it has no density to weigh cells or"
            " particles by; give the sensor some noise, or use a Gaussian belief"
        )
    return result
