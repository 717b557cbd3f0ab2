"""Regularizing particles: a kernel density estimate, with each kernel shaped by its neighbours.

The states are cut into groups by a k-d tree, which is pruned by the Bayesian information criterion.
So a Gaussian stays one group, while separate peaks and the arcs of a ring get a covariance each.
Kernels shrink towards their group's mean, to keep its covariance (Liu and West, 2001).
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesfilter._math.angles import Loops, weighted_mean, wrap, wrap_in_place
from bayesfilter.beliefs.resampling import resample
from bayesfilter.beliefs.weights import Weights
from bayesfilter.protocols import Array
from bayesfilter.spaces import Space

Indices = NDArray[np.intp]

# The most states that a density is fitted to, and the least weight relative to the largest.
MAX_FITTED = 50_000
MIN_WEIGHT = 1e-100
MAX_DEPTH = 7
# A group in d dimensions needs an effective size of d + 1 times this.
GROUP_SIZE = 8
# The share of draws from a group's own Gaussian, whose tails are longer than its kernels'.
TAILS = 0.25
# Added to each group's variances, relative to that of all the particles, so that it has an inverse.
RIDGE = 1e-14
# A component with at most this many whole numbers is a label. One with more is a count.
MAX_LABELS = 32
# The particles end at an edge if the density would have put this many of them beyond the last.
# A smooth tail has such a gap with a probability of about exp(-MISSING_BEYOND).
MISSING_BEYOND = 12.0
# The draws that estimate it, for each particle and in all.
EDGE_DRAWS = 20
MAX_EDGE_DRAWS = 20_000
# The true edge lies beyond the last particle, but hardly ever by this many of their gaps.
EDGE_GAPS = 6


def natural_limits(states: Array) -> Array | None:
    """The least and greatest values (2, n) of components that may be scales or probabilities.

    A model may be undefined beyond those, so smoothing must not go there. None if there are none.
    """
    columns = states.T.copy()  # Reducing along rows is far quicker.
    is_positive = columns.min(axis=1) >= 0
    if not is_positive.any():
        return None
    is_share = is_positive & (columns.max(axis=1) <= 1)
    return np.array([np.where(is_positive, 0.0, -np.inf), np.where(is_share, 1.0, np.inf)])


def limits_of_constants(limits: Array, before: Array, after: Array) -> Array | None:
    """The `limits` of only those components that a move left alone, in a few hundred states."""
    some = slice(None, None, len(before) // 256 + 1)
    kept = np.where((before[some] == after[some]).all(axis=0), limits, [[-np.inf], [np.inf]])
    return kept if np.isfinite(kept).any() else None


def regularized(
    states: Array, steps: Array, loops: Loops, limits: Array | None, rng: np.random.Generator
) -> Array:
    """As many distinct draws from the density of equally weighted states, with the same moments."""
    whitened = Whitened(states, Weights.equal(len(states)), steps, loops, None, limits, rng)
    if not whitened.points.size:
        return states
    density = KernelDensity(whitened.points, whitened.weights)
    shares = Weights.from_logs(np.log(whitened.weights))
    rows = resampled_indices(shares, len(states), rng)
    points = whitened.drawn(rows, density, density.kernels(rows, False, rng), rng)
    return whitened.states(rows, points)[0]


def count_steps(states: Array) -> Array:
    """The step (n,) between the possible values of each component that is a count, or else 0."""
    steps = np.zeros(states.shape[1])
    for axis in np.flatnonzero((states == np.rint(states)).all(axis=0)):
        values = np.unique(states[:, axis])
        if len(values) > MAX_LABELS and np.abs(values).max() < 2**53:
            steps[axis] = np.gcd.reduce(np.diff(values).astype(np.int64))
    return steps


def resampled_indices(weights: Weights, count: int, rng: np.random.Generator) -> Indices:
    """The indices that low-variance resampling picks."""
    every = np.arange(len(weights.logs), dtype=np.float64)
    return resample(every, weights, count, rng.random()).astype(np.intp)


class Whitened:
    """The distinct particles, as `points` of unit covariance over the directions that vary.

    A component with a step in `steps` moves by multiples of it. Any other that holds only whole
    numbers is a label, and is left as it is. None moves past those `limits` that all states obey.
    """

    def __init__(
        self,
        states: Array,
        weights: Weights,
        steps: Array,
        loops: Loops,
        space: Space | None,
        limits: Array | None,
        rng: np.random.Generator,
    ) -> None:
        if len(states) > MAX_FITTED:
            states = resample(states, weights, MAX_FITTED, rng.random())
            weights = Weights.equal(MAX_FITTED)
        self._periodic_axes = loops
        self._space = space
        self._steps = steps
        self._low = np.full(len(steps), -np.inf)
        self._high = np.full(len(steps), np.inf)
        if limits is not None:
            obeyed = ((limits[0] <= states) & (states <= limits[1])).all(axis=0)
            self._low[obeyed], self._high[obeyed] = limits[:, obeyed]
        alive = weights.plain > MIN_WEIGHT
        self._states, copies = np.unique(states[alive], axis=0, return_inverse=True)
        self.weights = np.bincount(copies.ravel(), weights.shares()[alive]).astype(np.float64)
        offsets = self._states - weighted_mean(states, weights.plain, (), loops, weights.total)
        for axis, _, period in loops:
            offsets[:, axis] = wrap(offsets[:, axis], period)
        offsets -= self.weights @ offsets
        varies = np.ptp(self._states, axis=0) > 0
        is_label = (self._states == np.rint(self._states)).all(axis=0) & (steps == 0)
        self.has_labels = bool((varies & is_label).any())
        free = varies & ~is_label
        deviations = np.sqrt(self.weights @ offsets[:, free] ** 2) + 1e-300
        scaled = offsets[:, free] / deviations
        variances, axes = np.linalg.eigh((scaled.T * self.weights) @ scaled)
        kept = variances > 1e-14
        self.points = scaled @ (axes[:, kept] / np.sqrt(variances[kept]))
        self._basis = np.zeros((kept.sum(), len(free)))
        self._basis[:, free] = (axes[:, kept] * np.sqrt(variances[kept])).T * deviations

    def find_edges(self, density: "KernelDensity") -> None:
        """From now on, let `states` stop just past the particles, where those end abruptly.

        The density has Gaussian tails, which a uniform or a positive component does not.
        """
        rng = np.random.default_rng(0)
        draws = min(EDGE_DRAWS * len(self.weights), MAX_EDGE_DRAWS)
        rows = resampled_indices(Weights.from_logs(np.log(self.weights)), draws, rng)
        points = density.sample(density.kernels(rows, not self.has_labels, rng), rng)
        states = self._states[rows] + (points - self.points[rows]) @ self._basis
        ordered = np.sort(self._states, axis=0)
        low, high = ordered[0], ordered[-1]
        # The particles and the draws are both samples, so both add to a chance gap.
        least = np.full(len(low), MISSING_BEYOND * (self.weights @ self.weights + 1 / draws))
        least[[axis for axis, _, _ in self._periodic_axes]] = np.inf
        gaps = min(EDGE_GAPS, len(ordered) - 1)
        ends_below = (states < low).mean(axis=0) > least
        ends_above = (states > high).mean(axis=0) > least
        self._low = np.maximum(self._low, np.where(ends_below, 2 * low - ordered[gaps], -np.inf))
        self._high = np.minimum(
            self._high, np.where(ends_above, 2 * high - ordered[-1 - gaps], np.inf)
        )

    def drawn(
        self, rows: Indices, density: "KernelDensity", kernels: "Kernels", rng: np.random.Generator
    ) -> Array:
        """A point from the kernel of each of `rows`, or the row's own if that one is impossible."""
        points = density.sample(kernels, rng)
        blocked = np.isinf(self.states(rows, points)[1])
        points[blocked] = self.points[rows[blocked]]
        return points

    def states(self, rows: Indices, points: Array) -> tuple[Array, Array]:
        """Particles `rows` moved to `points`, and 0 for each, or -inf beyond a wall or an edge."""
        origins = self._states[rows]
        offsets = (points - self.points[rows]) @ self._basis
        logs = np.zeros(len(origins))
        if (stepped := self._steps > 0).any():
            steps = self._steps[stepped]
            offsets[:, stepped] = np.rint(offsets[:, stepped] / steps) * steps
            # Rounding must keep a sum that is the same in every particle.
            basis = self._basis[:, stepped]
            rest = offsets[:, stepped] - offsets[:, stepped] @ np.linalg.pinv(basis) @ basis
            logs[(np.abs(rest) > 1e-3 * steps).any(axis=1)] = -np.inf
        states = origins + offsets
        for axis in np.flatnonzero(np.isfinite(self._low) | np.isfinite(self._high)).tolist():
            logs[
                (states[:, axis] < self._low[axis]) | (states[:, axis] > self._high[axis])
            ] = -np.inf
        if self._space is not None:
            ends, kept = self._space.confined(origins, states)
            gaps = ends - states
            for axis, _, period in self._periodic_axes:
                gaps[:, axis] = wrap(gaps[:, axis], period)
            logs[~kept | (np.abs(gaps) > 1e-9 * self._space.step).any(axis=1)] = -np.inf
            states = ends
        wrap_in_place(states, self._periodic_axes)
        return states, logs


class Kernels(NamedTuple):
    """Kernel i is N(centres[i], bandwidths[i]² C), where C is the covariance of groups[i]."""

    centres: Array
    bandwidths: Array
    groups: Indices

    def take(self, rows: Indices) -> "Kernels":
        return Kernels(self.centres[rows], self.bandwidths[rows], self.groups[rows])


class _Group(NamedTuple):
    members: Indices
    mean: Array
    root: Array
    size: float  # effective


class KernelDensity:
    """For distinct points (N, d) of about unit covariance, with weights that sum to one."""

    def __init__(self, points: Array, weights: Array) -> None:
        self._points = points
        self._weights = weights
        self._size = 1 / float(weights @ weights)
        groups = self._partition(np.arange(len(points)), MAX_DEPTH)[0]
        self._labels = np.empty(len(points), np.intp)
        for label, group in enumerate(groups):
            self._labels[group.members] = label
        d = points.shape[1]
        sizes = np.array([group.size for group in groups])
        # Silverman's rule.
        self._bandwidths = np.minimum((4 / (d + 2) / sizes) ** (1 / (d + 4)), 1.0)
        self._means = np.array([group.mean for group in groups])
        self._roots = np.array([group.root for group in groups])
        self._whiteners = np.linalg.inv(self._roots)

    def kernels(self, rows: Indices, tails: bool, rng: np.random.Generator) -> Kernels:
        """The kernels of these points. With `tails`, some are as wide as their group."""
        groups = self._labels[rows]
        bandwidths = np.where(rng.random(len(rows)) < tails * TAILS, 1.0, self._bandwidths[groups])
        means = self._means[groups]
        centres = means + np.sqrt(1 - bandwidths**2)[:, None] * (self._points[rows] - means)
        return Kernels(centres, bandwidths, groups)

    def sample(self, kernels: Kernels, rng: np.random.Generator) -> Array:
        """One point from each kernel."""
        noise = _by_group(self._roots, kernels.groups, rng.standard_normal(kernels.centres.shape))
        return kernels.centres + kernels.bandwidths[:, None] * noise

    def log_density(self, kernels: Kernels, points: Array) -> Array:
        """The log density of each point under its own kernel, up to that kernel's constant."""
        white = _by_group(self._whiteners, kernels.groups, points - kernels.centres)
        return np.asarray(-0.5 * np.einsum("ij,ij->i", white, white) / kernels.bandwidths**2)

    def _partition(self, members: Indices, depth: int) -> tuple[list[_Group], float]:
        """The best groups for these points, and their penalized log-likelihood per point."""
        points = self._points[members]
        d = points.shape[1]
        share = float(self._weights[members].sum())
        weights = self._weights[members] / share
        mean = weights @ points
        offsets = points - mean
        variances, axes = np.linalg.eigh((offsets.T * weights) @ offsets)
        deviations = np.sqrt(variances.clip(0) + RIDGE)
        whole = _Group(members, mean, axes * deviations, 1 / float(weights @ weights))
        penalty = (d + 1) * (d + 2) / 4 * math.log(self._size) / self._size
        score = share * (math.log(share) - float(np.log(deviations).sum())) - penalty

        beyond = offsets @ axes[:, -1] > 0
        least = GROUP_SIZE * (d + 1)
        halves = weights[beyond], weights[~beyond]
        if not depth or not all(half.sum() ** 2 > least * (half @ half) > 0 for half in halves):
            return [whole], score
        first, first_score = self._partition(members[beyond], depth - 1)
        second, second_score = self._partition(members[~beyond], depth - 1)
        if first_score + second_score > score:
            return first + second, first_score + second_score
        return [whole], score


def _by_group(matrices: Array, groups: Indices, vectors: Array) -> Array:
    """matrices[groups[i]] @ vectors[i] for each i."""
    if len(matrices) == 1:
        return np.asarray(vectors @ matrices[0].T)
    result = np.empty_like(vectors)
    for row in range(vectors.shape[1]):
        result[:, row] = np.einsum("ij,ij->i", matrices[:, row].take(groups, axis=0), vectors)
    return result
