"""The mean likelihood over each cell, for narrow spikes on a level floor.

A sensor with a constant term for outliers gives such a likelihood. The centres may show nothing of
its spikes, so a finer lattice is searched for anything above the floor. The lattice is then refined
around what it finds, until the cells' sums settle.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from bayesfilter.protocols import Array
from bayesfilter.spaces import Space

# The search takes up to this many points, and up to this many along the side of a cell.
SEARCH_POINTS = 2**18
SEARCH_PARTS = 255
# Points are not refined if their log-likelihood above the floor is this far below the highest.
NEGLIGIBLE = 12.0
# Refining stops when it moves less than this share of the spikes' probability.
SETTLED = 0.02
TOO_SHARP = (
    "reading is too much sharper than a cell to be integrated over the grid; use smaller cells over"
    " a smaller space, more noise, or Particles"
)

Points = NDArray[np.int64]


def log_excess(logs: Array, floor: float) -> Array:
    """log(likelihood - floor), which is -inf at or below the floor."""
    return np.where(logs > floor, logs + np.log(-np.expm1(floor - logs)), -np.inf)


def with_spikes(function: Callable[[Array], Array], space: Space, logs: Array, most: int) -> Array:
    """`logs`, from the centres, with the spikes integrated on at most `most` points at a time."""
    floor = logs.min()
    shape = np.array(space.shape)
    is_divided = shape > 1
    parts = min(int((SEARCH_POINTS / space.size) ** (1 / max(is_divided.sum(), 1))), SEARCH_PARTS)
    # An odd number of parts keeps the centres among the points.
    splits = np.where(is_divided, max(parts - 1, 0) | 1, 1)
    points = np.indices(shape * splits).reshape(len(shape), -1).T
    previous = np.full(space.size, -np.inf)
    while True:
        positions = (points + 0.5) / splits - 0.5
        excess = log_excess(function(space.low + space.step * positions[:, space.axes]), floor)
        top = excess.max()
        if top == -math.inf:
            return logs
        cells = np.ravel_multi_index(tuple((points // splits).T), space.shape)
        sums = np.bincount(cells, np.exp(excess - top), space.size)
        means = top + np.log(sums) - np.log(splits).sum()
        total = top + np.log(sums.sum()) - np.log(splits).sum()
        if np.abs(np.exp(means - total) - np.exp(previous - total)).sum() < SETTLED:
            return np.asarray(np.logaddexp(floor, means))
        previous = means
        splits = splits * np.where(is_divided, 3, 1)
        points = _refined(points[excess > top - NEGLIGIBLE], shape * splits, most)


def _refined(points: Points, shape: Points, most: int) -> Points:
    """The points of a lattice three times as fine, `shape`, in these and in their neighbours."""
    if math.prod(shape.tolist()) > 2**62:
        raise ValueError(TOO_SHARP)
    for axis in np.flatnonzero(shape > 1).tolist():
        if 3 * len(points) > most:
            raise ValueError(TOO_SHARP)
        offsets = np.tile(np.arange(-3, 6), len(points))
        points = points.repeat(9, axis=0)
        points[:, axis] = 3 * points[:, axis] + offsets
        flat = np.ravel_multi_index(tuple(points.T), tuple(shape), mode="clip")
        points = np.transpose(np.unravel_index(np.unique(flat), tuple(shape)))
    return points
