"""Means and covariances of probabilities over cells, with wrapping axes read as circles."""

import math
from itertools import combinations_with_replacement

import numpy as np

from bayesfilter._grid.arithmetic import Values
from bayesfilter.protocols import Array
from bayesfilter.spaces import Space


def marginal(space: Space, probabilities: Values, *components: int) -> Array:
    """Rows (N, cells) summed over all but these components, which follow N in the order given."""
    rank = len(space.shape)
    kept = [space.axes[component] for component in components]
    cube = probabilities.reshape(-1, *space.shape)
    return np.asarray(np.einsum(cube, [rank, *range(rank)], [rank, *kept], dtype=np.float64))


def means(space: Space, probabilities: Values) -> Array:
    """(N, d) for rows (N, cells)."""
    result = np.empty((len(probabilities), len(space.shape)))
    for component, period in enumerate(space.periods):
        weights, centres = marginal(space, probabilities, component), space.centres(component)
        if period:
            result[:, component] = _circular_mean(weights, centres, period)
        else:
            # About the middle, lest rounding in the total be magnified by a distant origin.
            middle = centres[len(centres) // 2]
            result[:, component] = middle + weights @ (centres - middle)
    return result


def covariances(space: Space, probabilities: Values) -> Array:
    """(N, d, d) for rows (N, cells). Distances on a wrapping axis go the short way round."""
    centre, d = means(space, probabilities), len(space.shape)
    offsets = [short_way(space.centres(i) - centre[:, i, None], space.periods[i]) for i in range(d)]
    result = np.empty((len(centre), d, d))
    for i, j in combinations_with_replacement(range(d), 2):
        if i == j:
            entries = np.vecdot(marginal(space, probabilities, i), offsets[i] ** 2)
        else:
            joint = marginal(space, probabilities, i, j)
            entries = np.vecdot(offsets[i], np.vecdot(joint, offsets[j][:, None]))
        result[:, i, j] = result[:, j, i] = entries
    return result


def short_way(offsets: Array, period: float) -> Array:
    return offsets - period * np.rint(offsets / period) if period else offsets


def _circular_mean(weights: Array, centres: Array, period: float) -> Array:
    """The ordinary mean, on the circle cut open opposite the direction of the resultant.

    The direction alone is biased for a skewed belief, and would not follow a move exactly.
    """
    turns = math.tau * np.arange(len(centres)) / len(centres)
    sin, cos = weights @ np.sin(turns), weights @ np.cos(turns)
    # A belief with no direction, such as a uniform one, is cut between its last and first cells.
    direction = centres[0] + period * np.arctan2(sin, cos) / math.tau
    direction = np.where(np.hypot(sin, cos) > 1e-12, direction, centres.mean())
    offsets = short_way(centres - direction[:, None], period)
    # The cell on the cut lies partly at either end.
    beyond = ((np.abs(offsets) - period / 2) * len(centres) / period + 0.5).clip(0)
    mean = direction + np.vecdot(weights, offsets - np.sign(offsets) * period * beyond)
    along = (mean - centres[0]) % period
    return np.asarray(centres[0] + np.where(along < period * (1 - 1e-12), along, 0.0))
