"""Means and covariances of probabilities over cells, with wrapping axes read as circles."""

import math
from itertools import combinations_with_replacement

import numpy as np

from bayesfilter._grid.arithmetic import Values
from bayesfilter.angles import wrap
from bayesfilter.compiling import REORDER, kernel
from bayesfilter.protocols import Array
from bayesfilter.spaces import Space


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
        _mean_cells(marginal(space, probabilities, component), period > 0, cells[component])
    return np.ascontiguousarray(space.low + space.step * cells.T)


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
    return wrap(offsets, period) if period else offsets


@kernel(_nrt=False, fastmath=REORDER)
def _mean_cells(weights: Array, wraps: bool, out: Array) -> None:
    """The mean index under each row of weights.

    A circle is cut open opposite the direction of the resultant. That direction alone would be
    biased for a skewed belief, and would not follow a move exactly.
    """
    n = weights.shape[1]
    turn = complex(math.cos(math.tau / n), math.sin(math.tau / n))
    for row in range(len(weights)):
        # A belief with no direction, such as a uniform one, is cut after its last cell.
        centre, resultant, total, moment = (n - 1) / 2, 0j, 0.0, 0.0
        if wraps:
            for i in range(n - 1, -1, -1):
                resultant = resultant * turn + weights[row, i]
            if abs(resultant.real) + abs(resultant.imag) > 1e-9:
                centre = math.atan2(resultant.imag, resultant.real) * n / math.tau
        for i in range(n):
            offset = i - centre
            if wraps:
                offset = wrap(offset, float(n))
                # The cell on the cut lies partly at either end.
                offset -= math.copysign(n * max(abs(offset) - (n - 1) / 2, 0.0), offset)
            total, moment = total + weights[row, i], moment + weights[row, i] * offset
        mean = centre + moment / total
        if wraps:
            mean = mean - n * math.floor(mean / n)
            mean = mean if mean < n * (1 - 1e-12) else 0.0
        out[row] = mean
