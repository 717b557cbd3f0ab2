"""How many particles to keep, and which."""

import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from bayesfilter._checks import arguments
from bayesfilter._kernels.particles import ancestors_of, bin_keys
from bayesfilter.beliefs.weights import Weights
from bayesfilter.protocols import Array

MAX_PARTICLES = 10_000_000
MAX_NUMBERS = 200_000_000
# KLD keeps this many times the particles that it needs, so that a move is rarely drawn twice.
HEADROOM = 1.25


def most_particles(components: int) -> int:
    """The limit on the number of states of this size."""
    return min(MAX_PARTICLES, MAX_NUMBERS // max(components, 1))


def resample(states: Array, weights: Weights, count: int, offset: float) -> Array:
    """Low-variance resampling (Probabilistic Robotics, table 4.4), for an `offset` in [0, 1).

    A state with the share w of the weight gets floor(count w) or ceil(count w) copies.
    """
    return states.take(ancestors_of(weights.plain, count, offset, count / weights.total), axis=0)


class KLD:
    """Adapt the number of particles to the spread of the belief (Fox, 2003).

    Keeps enough particles that, with probability `confidence`, their histogram is within `error`
    (Kullback-Leibler divergence) of the true one. `bins` is the histogram's bin size along each
    component of the state.
    """

    def __init__(
        self,
        bins: ArrayLike,
        error: float = 0.05,
        confidence: float = 0.99,
        minimum: int = 500,
        maximum: int = 100_000,
    ) -> None:
        self.bins = arguments.vector("bins", bins)
        arguments.positive("bins", self.bins.min())
        self.error = arguments.positive("error", error)
        self.confidence = arguments.number("confidence", confidence, 0.5, 1 - 1e-12)
        self.maximum = arguments.count("maximum", maximum, 1, MAX_PARTICLES)
        self.minimum = arguments.count("minimum", minimum, 1, self.maximum)
        self._quantile = NormalDist().inv_cdf(self.confidence)

    def particles(self, occupied: int) -> int:
        """How many particles a belief over this many bins needs, within the limits."""
        if arguments.count("occupied", occupied, 0, 2**63) < 2:
            return self.minimum
        # Wilson and Hilferty's approximation to the chi-square quantile, divided by 2 * error.
        spread = 2 / (9 * (occupied - 1))
        cube = (1 - spread + math.sqrt(spread) * self._quantile) ** 3
        needed = min((occupied - 1) * cube / (2 * self.error), self.maximum)
        return max(math.ceil(needed), self.minimum)

    def occupied(self, states: Array) -> int:
        """How many bins hold one of states (N, n)."""
        states = np.ascontiguousarray(arguments.states(states), np.float64)
        if states.shape[1] != len(self.bins):
            raise ValueError(f"states must have shape (N, {len(self.bins)}), not {states.shape}")
        keys = bin_keys(states, self.bins)
        keys.sort()
        return 1 + int(np.count_nonzero(keys[1:] != keys[:-1]))

    def draw(self, moved: Callable[[int], Array], count: int, rng: np.random.Generator) -> Array:
        """Call ``moved(count)`` with growing counts, until the states suffice for their bins."""
        most = min(self.maximum, most_particles(len(self.bins)))
        count = min(count, most)
        while True:
            states = moved(count)
            needed = self.particles(self.occupied(states))
            wanted = needed if needed == self.minimum else math.ceil(HEADROOM * needed)
            if wanted < count:
                return resample(states, Weights.equal(count), wanted, rng.random())
            if count >= min(needed, most):
                return states
            count = min(wanted, most)
