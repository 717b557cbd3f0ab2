"""Base classes that derive sampling and likelihoods for any model y = f(x) + Gaussian noise."""

import math

import numpy as np
from numpy.typing import NDArray

from bayesfilter._checks import arguments
from bayesfilter._kernels.compiling import REORDER, kernel
from bayesfilter._kernels.factors import triangulate
from bayesfilter._math.angles import wrap, wrapped
from bayesfilter._math.differences import differences
from bayesfilter.models.normals import BLOCK, with_noise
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
    result = np.empty(len(means))
    # Copies and one layout, so that the kernel is compiled for one set of types.
    if not _log_normal(value.copy(), np.ascontiguousarray(means), root.copy(), circular, result):
        raise ValueError(
            "reading has a singular noise covariance, so it has no density to weigh cells or"
            " particles by; give the sensor some noise, or use a Gaussian belief"
        )
    return result


@kernel(fastmath=REORDER)
def _log_normal(
    value: Array, means: Array, root: Array, circular: NDArray[np.bool_], result: Array
) -> bool:
    seen = np.empty(len(value), np.int64)
    size = 0
    for i in range(len(value)):
        if not math.isnan(value[i]):
            for j in range(root.shape[1]):
                root[size, j] = root[i, j]
            seen[size] = i
            size += 1
    if size > root.shape[1]:
        return False
    triangulate(root[:size])
    constant = -0.5 * size * math.log(math.tau)
    for i in range(size):
        for j in range(i + 1):
            if abs(root[i, i]) <= 1e-14 * abs(root[i, j]):
                return False
        constant -= math.log(abs(root[i, i]))

    # Solve L w = value - mean by forward substitution; the density is constant - w'w / 2.
    white = np.empty((size, BLOCK))
    for start in range(0, len(means), BLOCK):
        block = means[start : start + BLOCK]
        total = result[start : start + BLOCK]
        for s in range(len(block)):
            total[s] = constant
        for i in range(size):
            row = white[i]
            axis = seen[i]
            measured = value[seen[i]]
            scale = 1.0 / root[i, i]
            for s in range(len(block)):
                row[s] = measured - block[s, axis]
            if circular[axis]:
                for s in range(len(block)):
                    row[s] = wrap(row[s])
            for j in range(i):
                factor = root[i, j]
                earlier = white[j]
                if factor != 0.0:
                    for s in range(len(block)):
                        row[s] -= factor * earlier[s]
            for s in range(len(block)):
                row[s] *= scale
                total[s] -= 0.5 * row[s] * row[s]
    return True
