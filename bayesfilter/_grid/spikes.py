"""The mean likelihood over each cell, for narrow spikes on a level or sloping floor.

A sensor with a term for outliers gives such a likelihood. The centres may show nothing of its
spikes, so a finer lattice is searched for anything above the floor. The lattice is then refined
around what it finds, one axis at a time, until the cells' sums settle.

Positions are fractional array indices.
"""

import math
from collections.abc import Callable
from functools import cache
from itertools import cycle
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesfilter.protocols import Array
from bayesfilter.spaces import Space

# The search takes up to this many points, and up to this many along the side of a cell.
SEARCH_POINTS = 2**18
SEARCH_PARTS = 255
# A sloping floor is searched only if a probe finds a spike. Up to this many probes cover the space,
# and as many again the cells around the likeliest centre, with up to this many along a cell.
PROBES = 2048
PROBE_PARTS = 64
# If the probes find a spike only there, the search tries first within this many cells of it.
NEARBY = 3
# Points are not refined if their log-likelihood above the floor is this far below the highest.
NEGLIGIBLE = 12.0
# An axis is not refined if that moves less than this share of the spikes' probability.
SETTLED = 0.04
TOO_SHARP = (
    "reading is too much sharper than a cell to be integrated over the grid; use smaller cells over"
    " a smaller space, more noise, or Particles"
)

Function = Callable[[Array], Array]
Points = NDArray[np.int64]


class _Lattice(NamedTuple):
    splits: Points  # (d,): the parts that a cell is cut into along each axis
    points: Points  # (N, d): the indices of the parts that hold spikes
    means: Array  # the log of each cell's mean likelihood above the floor


def log_excess(logs: Array, floor: Array | float) -> Array:
    """log(likelihood - floor), which is -inf at or below the floor."""
    return np.where(logs > floor, logs + np.log(-np.expm1(floor - logs)), -np.inf)


def probed(function: Function, space: Space, logs: Array, rise: float) -> tuple[Array, Array]:
    """The positions and logs of the probes that are `rise` above every centre around them."""
    shape = np.array(space.shape)
    sides = np.where(shape > 1, shape, 0)
    d = np.count_nonzero(sides)
    best = np.array(np.unravel_index(logs.argmax(), space.shape))
    everywhere = _even(len(shape))[:, : PROBE_PARTS**d * space.size] * sides[:, None]
    nearby = _even(len(shape))[:, : (2 * PROBE_PARTS) ** d] * sides.clip(max=2)[:, None]
    positions = np.hstack([everywhere + (shape[:, None] - 1) / 2, nearby + best[:, None]])
    positions = positions.clip(-0.5, shape[:, None] - 0.5)
    # The highest corner of each box between centres.
    corners = _extended(logs.reshape(space.shape))
    for axis in range(len(shape)):
        lines = corners.swapaxes(0, axis)
        corners = np.maximum(lines[1:], lines[:-1]).swapaxes(0, axis)
    found = function(states_at(space, positions.T))
    above = found > corners[tuple((positions + 1).astype(np.intp))] + rise
    return positions.T[above], found[above]


@cache
def _even(d: int) -> Array:
    """(d, PROBES): points from -1/2 to 1/2, of which any first part is spread evenly."""
    # An additive recurrence, in steps of the powers of the root of x**(d + 1) = x + 1.
    root = np.roots([1, *[0] * (d - 1), -1, -1]).real.max()
    return np.asarray(np.outer(root ** -np.arange(1.0, d + 1), np.arange(PROBES)) % 1 - 0.5)


def _extended(logs: Array) -> Array:
    """With one more cell at each end of each axis, in a straight line."""
    for axis in range(logs.ndim):
        lines = logs.swapaxes(0, axis)
        ends = 2 * lines[[0, -1]] - lines[[1, -2] if len(lines) > 1 else [0, 0]]
        ends = np.fmax(ends, lines[[0, -1]])
        logs = np.concatenate([ends[:1], lines, ends[1:]]).swapaxes(0, axis)
    return logs


def states_at(space: Space, positions: Array) -> Array:
    """The states (N, d) at positions (N, d)."""
    return np.asarray(space.low + space.step * positions[:, space.axes])


def with_spikes(
    function: Function, space: Space, logs: Array, most: int, near: Array | None = None
) -> Array:
    """log p(z | cell), given the floor's `logs` at the centres, which spikes may have raised.

    It takes at most `most` points at a time. `near` is a position to search around first.
    """
    from scipy import ndimage

    shape = np.array(space.shape)
    axes = np.flatnonzero(shape > 1).tolist()
    # An opening removes narrow peaks. Whatever is above the floor of all cells around is a spike.
    inner = (slice(1, -1),) * len(shape)
    window = (3,) * len(shape)
    opened = ndimage.grey_opening(_extended(logs.reshape(space.shape)), window)
    floors = opened[inner].ravel()
    ceilings = ndimage.grey_dilation(opened, window)[inner].ravel()

    def sampled(splits: Points, points: Points) -> _Lattice:
        found = function(states_at(space, (points + 0.5) / splits - 0.5))
        cells = np.ravel_multi_index(tuple((points // splits).T), space.shape)
        excess = np.where(found > ceilings[cells], log_excess(found, floors[cells]), -np.inf)
        top = excess.max(initial=floors.max() - 100)
        sums = np.bincount(cells, np.exp(excess - top), space.size)
        means = top + np.log(sums) - np.log(splits).sum()
        return _Lattice(splits, points[excess > top - NEGLIGIBLE], means)

    def searched(low: Points, high: Points) -> _Lattice:
        """The cells from `low` up to `high`."""
        parts = int((SEARCH_POINTS / np.prod(high - low)) ** (1 / max(len(axes), 1)))
        # An odd number of parts keeps the centres among the points.
        splits = np.where(shape > 1, max(min(parts, SEARCH_PARTS) - 1, 0) | 1, 1)
        points = np.indices((high - low) * splits).reshape(len(shape), -1).T
        return sampled(splits, points + low * splits)

    lattice = None
    if near is not None:
        middle = np.rint(near).astype(np.int64)
        lattice = searched((middle - NEARBY).clip(0), (middle + NEARBY + 1).clip(max=shape))
        if (np.abs(lattice.points // lattice.splits - middle) == NEARBY).any():
            lattice = None
    lattice = lattice or searched(0 * shape, shape)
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
    means = lattice.means
    if changes:
        means = total + np.log((np.exp(means - total) + sum(changes)).clip(0))
    return np.where(means > -np.inf, np.logaddexp(floors, means), logs)


def _refined(points: Points, axis: int, shape: tuple[int, ...]) -> Points:
    """The thirds of each point and of its two neighbours along an axis, in a lattice of `shape`."""
    thirds = points.repeat(9, axis=0)
    thirds[:, axis] = 3 * thirds[:, axis] + np.tile(np.arange(-3, 6), len(points))
    flat = np.ravel_multi_index(tuple(thirds.T), shape, mode="clip")
    return np.transpose(np.unravel_index(np.unique(flat), shape))
