"""The mean likelihood over each cell, for narrow spikes on a level floor.

A sensor with a constant term for outliers gives such a likelihood. The centres may show nothing of
its spikes, so a finer lattice is searched for anything above the floor. The lattice is then refined
around what it finds, one axis at a time, until the cells' sums settle.
"""

import math
from collections.abc import Callable
from itertools import cycle
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesfilter.protocols import Array
from bayesfilter.spaces import Space

# The search takes up to this many points, and up to this many along the side of a cell.
SEARCH_POINTS = 2**18
SEARCH_PARTS = 255
# Points are not refined if their log-likelihood above the floor is this far below the highest.
NEGLIGIBLE = 12.0
# An axis is not refined if that moves less than this share of the spikes' probability.
SETTLED = 0.04
TOO_SHARP = (
    "reading is too much sharper than a cell to be integrated over the grid; use smaller cells over"
    " a smaller space, more noise, or Particles"
)

Points = NDArray[np.int64]


class _Lattice(NamedTuple):
    splits: Points  # (d,): the parts that a cell is cut into along each axis
    points: Points  # (N, d): the indices of the parts that hold spikes
    means: Array  # the log of each cell's mean likelihood above the floor


def log_excess(logs: Array, floor: float) -> Array:
    """log(likelihood - floor), which is -inf at or below the floor."""
    return np.where(logs > floor, logs + np.log(-np.expm1(floor - logs)), -np.inf)


def with_spikes(function: Callable[[Array], Array], space: Space, floor: float, most: int) -> Array:
    """log p(z | cell), given the log of the floor. It takes at most `most` points at a time."""
    shape = np.array(space.shape)
    axes = np.flatnonzero(shape > 1).tolist()

    def sampled(splits: Points, points: Points) -> _Lattice:
        positions = (points + 0.5) / splits - 0.5
        excess = log_excess(function(space.low + space.step * positions[:, space.axes]), floor)
        top = excess.max(initial=floor - 100)
        cells = np.ravel_multi_index(tuple((points // splits).T), space.shape)
        sums = np.bincount(cells, np.exp(excess - top), space.size)
        means = top + np.log(sums) - np.log(splits).sum()
        return _Lattice(splits, points[excess > top - NEGLIGIBLE], means)

    parts = min(int((SEARCH_POINTS / space.size) ** (1 / max(len(axes), 1))), SEARCH_PARTS)
    # An odd number of parts keeps the centres among the points.
    splits = np.where(shape > 1, max(parts - 1, 0) | 1, 1)
    lattice = sampled(splits, np.indices(shape * splits).reshape(len(shape), -1).T)
    # What refining each of the settled axes would change, in shares of the spikes' probability.
    changes: list[Array] = []
    for axis in cycle(axes):
        if len(changes) == len(axes) or not len(lattice.points):
            break
        splits = lattice.splits.copy()
        splits[axis] *= 3
        if 3 * len(lattice.points) > most or math.prod((shape * splits).tolist()) > 2**62:
            raise ValueError(TOO_SHARP)
        finer = sampled(splits, _refined(lattice.points, axis, tuple(shape * splits)))
        total = np.logaddexp.reduce(lattice.means)
        changes.append(np.exp(finer.means - total) - np.exp(lattice.means - total))
        if np.abs(changes[-1]).sum() > SETTLED:
            lattice = finer
            changes = []
    if not changes:
        return np.asarray(np.logaddexp(floor, lattice.means))
    shares = np.exp(lattice.means - total) + sum(changes)
    return np.asarray(np.logaddexp(floor, total + np.log(shares.clip(0))))


def _refined(points: Points, axis: int, shape: tuple[int, ...]) -> Points:
    """The thirds of each point and of its two neighbours along an axis, in a lattice of `shape`."""
    thirds = points.repeat(9, axis=0)
    thirds[:, axis] = 3 * thirds[:, axis] + np.tile(np.arange(-3, 6), len(points))
    flat = np.ravel_multi_index(tuple(thirds.T), shape, mode="clip")
    return np.transpose(np.unravel_index(np.unique(flat), shape))
