"""Progressive correction, for a reading that would leave only a few particles with any weight.

The particles are smoothed into a density, and the likelihood L is tempered: it is applied as L^b,
with b rising from 0 to 1 (Musso, Oudjane and Le Gland, 2001). Each stage raises b until the
effective size halves, resamples, and spreads the copies by Metropolis steps, as in a sequential
Monte Carlo sampler (Del Moral, Doucet and Jasra, 2006). The evidence is the product of the stages'
mean weights.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from bayesfilter._checks.weighing import where_defined
from bayesfilter._grid.table import Table
from bayesfilter._math.angles import Loops
from bayesfilter.beliefs.regularization import KernelDensity, Whitened, resampled_indices
from bayesfilter.beliefs.weights import Weights
from bayesfilter.errors import ImpossibleReading
from bayesfilter.protocols import Array, HasGaussianNoise, Reading, offers
from bayesfilter.spaces import Labels, Space

# The stages use as many particles as the belief has, within these limits.
MIN_STAGE_PARTICLES = 500
MAX_STAGE_PARTICLES = 4_000
MAX_STAGES = 300
# If one cell has over this share of the weight, the likelihood is too narrow for the grid's cells.
ONE_CELL = 0.7
# Metropolis steps in each stage, and the share of them that should be accepted.
STEPS = 5
ACCEPTANCE = 0.3


def has_collapsed(weights: Weights, space: Space | None) -> bool:
    """Whether the effective size is under 1% of the count, where that limit is kept from 2 to 30.

    Draws from a grid hold many copies of each cell, so they also collapse if one cell dominates.
    """
    size = weights.effective_size()
    if size < 30 and size < max(len(weights.logs) / 100, 2):
        return True
    if space is None:
        return False
    return bool(ONE_CELL * weights.total < (weights.plain == 1).sum() < len(weights.logs))


def corrected(
    states: Array,
    weights: Weights,
    reading: Reading,
    loops: Loops,
    space: Space | None,
    rng: np.random.Generator,
) -> tuple[Array, float] | None:
    """As many equally weighted states from the posterior, and the log evidence of the reading.

    None if the states are discrete, as for a list of hypotheses or a table of cells.
    """
    count = len(states)
    if isinstance(space, Labels) or isinstance(reading, Table):
        return None
    if weights.effective_size() < states.shape[1] + 2:
        return None
    if space is not None and np.allclose(states, space.to_states(space.index(states)), 0, 1e-12):
        # Draws from a grid stand for their whole cells.
        spread = states + space.step * rng.uniform(-0.5, 0.5, states.shape)
        states = space.confined(states, spread)[0]
    whitened = Whitened(states, weights, loops, space, rng)
    if not whitened.points.size or not _varies(reading, whitened, count):
        return None
    sampler = _Sampler(whitened, partial(where_defined, reading), count, rng)
    for _ in range(MAX_STAGES):
        if sampler.stage() == 1.0:
            return sampler.states(count), sampler.log_evidence
    raise ImpossibleReading(
        "reading is too far from every particle to be reached; use `Gated` for outliers, or add"
        " states near it with `mixed`"
    )


def _varies(reading: Reading, whitened: Whitened, count: int) -> bool:
    """Whether the likelihood varies continuously. That of a table is constant within each cell."""
    if offers(reading, HasGaussianNoise):
        return True
    rows = np.arange(count) % len(whitened.points)
    points = whitened.points[rows]
    here = where_defined(reading, whitened.states(rows, points)[0])
    near = where_defined(reading, whitened.states(rows, points * (1 - 1e-6))[0])
    return bool(here[here.argmax()] != near[here.argmax()])


class _Sampler:
    """Holds draws from the kernel density times L^exponent. Each remembers its own kernel."""

    def __init__(
        self,
        whitened: Whitened,
        log_likelihood: Callable[[Array], Array],
        count: int,
        rng: np.random.Generator,
    ) -> None:
        self._whitened = whitened
        self._log_likelihood = log_likelihood
        self._rng = rng
        self._count = min(max(count, MIN_STAGE_PARTICLES), MAX_STAGE_PARTICLES)
        self._density = KernelDensity(whitened.points, whitened.weights)
        self._exponent = 0.0
        self._step = 0.5
        self.log_evidence = 0.0
        # Every particle starts with its own weight, so even an unlikely one can be selected.
        repeats = math.ceil(self._count / len(whitened.points))
        self._rows = np.arange(len(whitened.points)).repeat(repeats)
        self._kernels = self._density.kernels(self._rows, not whitened.has_labels, rng)
        self._points = self._density.sample(self._kernels, rng)
        blocked = np.isinf(whitened.states(self._rows, self._points)[1])
        self._points[blocked] = whitened.points[self._rows[blocked]]
        self._logs = self._evaluated(self._points)
        self._weights = Weights.from_logs(np.log(whitened.weights[self._rows]))

    def stage(self) -> float:
        """Raise the exponent, resample and move. Returns the new exponent."""
        left = 1.0 - self._exponent
        increment = self._increment(left)
        self._weights, gain = self._weights.times(increment * self._logs)
        self.log_evidence += gain
        self._exponent = 1.0 if increment == left else self._exponent + increment
        self._resample(self._count)
        for _ in range(STEPS):
            self._move()
        return self._exponent

    def states(self, count: int) -> Array:
        self._resample(count)
        if count > self._count:
            for _ in range(STEPS):
                self._move()
        return self._whitened.states(self._rows, self._points)[0]

    def _increment(self, most: float) -> float:
        """The largest increment, to a few percent, that keeps half of the effective size."""

        def size(increment: float) -> float:
            return self._weights.times(increment * self._logs)[0].effective_size()

        low, high = 1e-60 * most, most
        wanted = size(low) / 2
        if size(most) >= wanted:
            return most
        while high > 1.05 * low:
            middle = math.sqrt(low * high)
            low, high = (middle, high) if size(middle) >= wanted else (low, middle)
        return low

    def _resample(self, count: int) -> None:
        picks = resampled_indices(self._weights, count, self._rng)
        self._rows = self._rows[picks]
        self._kernels = self._kernels.take(picks)
        self._points = self._points[picks]
        self._logs = self._logs[picks]
        self._weights = Weights.equal(count)

    def _move(self) -> None:
        """A Metropolis step along the difference of two other draws (ter Braak, 2006)."""
        rng = self._rng
        points = self._points
        count = len(self._points)
        first, second = rng.integers(count, size=(2, count))
        lengths = self._step * rng.lognormal(size=(count, 1))
        proposed = points + lengths * (points.take(first, axis=0) - points.take(second, axis=0))
        logs = self._evaluated(proposed)
        odds = self._exponent * (logs - self._logs)
        odds += self._density.log_density(self._kernels, proposed)
        odds -= self._density.log_density(self._kernels, points)
        accepted = -rng.standard_exponential(count) < odds
        np.copyto(points, proposed, where=accepted[:, None])
        np.copyto(self._logs, logs, where=accepted)
        self._step = min(self._step * math.exp(3 * (accepted.mean() - ACCEPTANCE)), 1.0)

    def _evaluated(self, points: Array) -> Array:
        states, allowed = self._whitened.states(self._rows, points)
        return allowed + self._log_likelihood(states)
