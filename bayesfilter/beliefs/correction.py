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
from bayesfilter.beliefs.regularization import (
    KernelDensity,
    Whitened,
    count_steps,
    resampled_indices,
)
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
# Discrete states are all sampled if under this share of the particles are alone on theirs.
ALONE = 0.1
# Metropolis steps in each stage, and the share of them that should be accepted.
STEPS = 5
ACCEPTANCE = 0.3


def has_collapsed(weights: Weights, components: int, space: Space | None) -> bool:
    """Whether too few particles have weight.

    The least effective size is 1% of the count, but from 2 to 30. It is also the n + 2 that the
    next correction would need, unless that is over a tenth of the count.
    Draws from a grid hold many copies of each cell, so they also collapse if one cell dominates.
    """
    size = weights.effective_size()
    count = len(weights.logs)
    if size < 30 + components:
        needed = min(components + 2, count / 10)
        if size < max(min(count / 100, 30), needed, 2):
            return True
    if space is None:
        return False
    return bool(ONE_CELL * weights.total < (weights.plain == 1).sum() < count)


def corrected(
    states: Array,
    before: Weights,
    after: Weights,
    reading: Reading,
    loops: Loops,
    space: Space | None,
    limits: Array | None,
    rng: np.random.Generator,
) -> tuple[Array, float] | None:
    """As many equally weighted states from the posterior, and the log evidence of the reading.

    None if the weights `after` the reading are as good, as where every likely cell has particles.
    """
    count, components = states.shape
    has_few = has_collapsed(after, components, None)
    if before.effective_size() < components + 2 or (isinstance(reading, Table) and not has_few):
        return None
    steps = count_steps(states)
    if space is not None and np.allclose(states, space.to_states(space.index(states)), 0, 1e-12):
        # Draws from a grid stand for their whole cells, unless the reading is level within each.
        spread = states + space.step * rng.uniform(-0.5, 0.5, states.shape)
        spread = space.confined(states, spread)[0]
        if isinstance(space, Labels) or not _varies(reading, spread):
            steps = space.step
        else:
            states, steps = spread, np.zeros(components)
    is_discrete = bool(steps.all())
    if is_discrete and (not has_few or _alone(states) < ALONE):
        return None
    if isinstance(space, Labels):
        _require_likely_labels(states, before, reading, space)
        return None
    whitened = Whitened(states, before, steps, loops, space, limits, rng)
    if not whitened.points.size:
        return None
    sampler = _Sampler(whitened, partial(where_defined, reading), count, rng)
    if not sampler.has_possible_draws():
        return None
    for _ in range(MAX_STAGES):
        if sampler.stage() == 1.0:
            drawn = sampler.states(count)
            if is_discrete and _held(drawn, states) > 1 - ALONE:
                return None
            return drawn, sampler.log_evidence
    raise ImpossibleReading(
        "reading is too far from every particle to be reached; use `Gated` for outliers, or add"
        " states near it with `mixed`"
    )


def _varies(reading: Reading, states: Array) -> bool:
    """Whether the likelihood varies continuously. That of a table is constant within each cell."""
    if isinstance(reading, Table) or offers(reading, HasGaussianNoise):
        return not isinstance(reading, Table)
    here = where_defined(reading, states)
    near = where_defined(reading, states + 1e-6 * (states.mean(axis=0) - states))
    return bool(here[here.argmax()] != near[here.argmax()])


def _alone(states: Array) -> float:
    """The share of states that occur once, which estimates the unsampled share (Good, 1953)."""
    return float((np.unique(states, axis=0, return_counts=True)[1] == 1).sum() / len(states))


def _held(drawn: Array, states: Array) -> float:
    """The share of the drawn states that are among `states`."""
    kinds = np.unique(np.vstack([drawn, states]).round(9), axis=0, return_inverse=True)[1].ravel()
    return float(np.isin(kinds[: len(drawn)], kinds[len(drawn) :]).mean())


def _require_likely_labels(
    states: Array, weights: Weights, reading: Reading, space: Labels
) -> None:
    """Raise if labels with no particle explain the reading best. They have no order to search."""
    logs = where_defined(reading, space.states)
    likelihoods = np.exp(logs - logs.max())
    held = space.index(states)
    others = np.delete(likelihoods, held)
    if len(others) and _alone(states) * others.mean() > weights.shares() @ likelihoods[held]:
        raise ValueError(
            "reading points to labels that no particle holds; use more particles than there are"
            " labels, or a Grid"
        )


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
        whitened.find_edges(self._density)
        self._exponent = 0.0
        self._step = 0.5
        self.log_evidence = 0.0
        # Every particle starts with its own weight, so even an unlikely one can be selected.
        repeats = math.ceil(self._count / len(whitened.points))
        self._rows = np.arange(len(whitened.points)).repeat(repeats)
        self._kernels = self._density.kernels(self._rows, not whitened.has_labels, rng)
        self._points = whitened.drawn(self._rows, self._density, self._kernels, rng)
        self._logs = self._evaluated(self._points)
        self._weights = Weights.from_logs(np.log(whitened.weights[self._rows]))

    def has_possible_draws(self) -> bool:
        """False for a model that is defined only at the particles' own states."""
        return bool(np.isfinite(self._logs).any())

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
