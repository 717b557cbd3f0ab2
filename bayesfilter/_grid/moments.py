"""Means and covariances of probabilities over cells, with wrapping axes read as circles."""

from itertools import combinations_with_replacement

import numpy as np

from bayesfilter._kernels.grid.plain import Values
from bayesfilter._kernels.grid.summaries import mean_indices
from bayesfilter._math.angles import wrap
from bayesfilter.protocols import Array
from bayesfilter.spaces import Box, Space


def marginal(space: Space, probabilities: Values, *components: int) -> Array:
    """Rows (N, cells) summed over all but these components, which follow N in the order given."""
    rank = len(space.shape)
    if rank == 1:
        return np.asarray(probabilities, np.float64).reshape(-1, space.size)
    kept = [space.axes[component] for component in components]
    cube = probabilities.reshape(-1, *space.shape)
    return np.ascontiguousarray(
        np.einsum(cube, [rank, *range(rank)], [rank, *kept], dtype=np.float64)
    )


def means(space: Space, probabilities: Values) -> Array:
    """(N, d) for rows (N, cells)."""
    cells = np.empty((len(space.axes), len(probabilities)))
    for component, period in enumerate(space.periods.tolist()):
        weights = marginal(space, probabilities, component)
        if period and component in space.adopted:
            weights = _one_turn(weights, round(period / space.step[component]))
        mean_indices(weights, period > 0, cells[component])
    return np.ascontiguousarray(space.low + space.step * cells.T)


def _one_turn(weights: Array, cells: int) -> Array:
    """Fold rows of weights onto one turn of `cells` cells, from an axis of any length."""
    padded = np.pad(weights, [(0, 0), (0, -weights.shape[1] % cells)])
    return np.asarray(padded.reshape(len(weights), -1, cells).sum(axis=1))


def covariances(space: Space, probabilities: Values) -> Array:
    """(N, d, d) for rows (N, cells). Distances on a wrapping axis go the short way round."""
    centre = means(space, probabilities)
    d = len(space.shape)
    offsets = [short_way(space.centres(i) - centre[:, i, None], space.periods[i]) for i in range(d)]
    result = np.empty((len(centre), d, d))
    for i, j in combinations_with_replacement(range(d), 2):
        if i == j:
            entries = np.einsum("ni,ni->n", marginal(space, probabilities, i), offsets[i] ** 2)
        else:
            joint = marginal(space, probabilities, i, j)
            entries = (offsets[i][:, None] @ joint @ offsets[j][..., None])[:, 0, 0]
        result[:, i, j] = result[:, j, i] = entries
    return result


def intervals(space: Space, probabilities: Values, component: int, probability: float) -> Array:
    """(2, N): the ends of each row's equal-tailed interval, with mass even within each cell."""
    weights = marginal(space, probabilities, component)
    centres = np.broadcast_to(space.centres(component), weights.shape)
    if period := space.periods[component]:
        mean = means(space, probabilities)[:, component, None]
        centres = mean + short_way(centres - mean, period)
        order = np.argsort(centres, axis=1)
        centres, weights = (np.take_along_axis(each, order, 1) for each in (centres, weights))
    tail = (1 - probability) / 2
    rows = np.arange(len(weights))
    ends = np.empty((2, len(weights)))
    # Walk in from each side to the cell where the tail is passed, and interpolate within it.
    for end, direction in zip(ends, (1, -1), strict=True):
        shares = weights[:, ::direction]
        passed = shares.cumsum(axis=1)
        cell = rows, ((passed >= tail) & (shares > 0)).argmax(axis=1)
        within = 0.5 - (passed[cell] - tail) / shares[cell]
        end[:] = centres[:, ::direction][cell] + direction * space.step[component] * within
    if isinstance(space, Box) and not period:
        return np.asarray(ends.clip(centres[0, 0], centres[0, -1]))
    return ends


def short_way(offsets: Array, period: float) -> Array:
    """Offsets taken the short way round a circle. A period of 0 means no circle."""
    return wrap(offsets, period) if period else offsets
