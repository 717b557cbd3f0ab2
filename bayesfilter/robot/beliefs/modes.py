"""The modes of a belief: the separate places where the robot may be.

States are counted in coarse bins. From the heaviest bin down, a mode is a core of connected bins
that are nearly as heavy as its peak, together with the lighter bins around that core.
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesfilter._math.angles import wrap
from bayesfilter.protocols import Array

Indices = NDArray[np.intp]

# A bin is the whole number of cells that is nearest this many metres, by this many radians.
BIN_METRES = 0.4
BIN_RADIANS = math.tau / 16
# A core's bins have at least this share of its peak. For a Gaussian that is 1.55 deviations.
CORE = 0.3
# A mode extends to this many times the radius of its core, and at least this many bins.
REACH = 2.5
LEAST_REACH = 2.0


class Mode(NamedTuple):
    """One place, with its own covariance (n, n) and its probability."""

    state: Array
    cov: Array
    weight: float


def find_modes(
    states: Array,
    weights: Array,
    most: int,
    lowest: float,
    cell: ArrayLike = BIN_METRES,
    period: float = 0.0,
    discrete: bool = False,
) -> list[Mode]:
    """At most `most` modes, heaviest first, whose peaks reach the share `lowest` of the highest.

    `states` (N, n) are x, (x, y) or (x, y, heading). For a grid's, give its `cell` in metres.
    x repeats after `period` if that is not 0. If `discrete`, each bin is a mode of its own.
    """
    if not weights.any():
        return []
    periods = np.array([period, 0.0, math.tau][: states.shape[1]])
    bins = _Bins(states, cell, periods)
    unclaimed = np.bincount(bins.of_states, weights).astype(np.float64)
    least = lowest * unclaimed.max()

    def moments(members: Indices) -> Mode:
        """The mode of the states in these bins, of which the first is its peak."""
        own = np.flatnonzero(bins.mask(members)[bins.of_states])
        centre = bins.centre_of(members[0])
        return _moments(states.T.take(own, axis=1), weights[own], centre, periods)

    modes: list[Mode] = []
    while len(modes) < most and unclaimed.max() >= least:
        peak = int(unclaimed.argmax())
        high = unclaimed >= CORE * unclaimed[peak]
        core = np.array([peak]) if discrete else bins.connected(peak, high)
        # The other high bins are the cores of other modes.
        tails = bins.around(core) & ~high & (unclaimed > 0) & (not discrete)
        members = np.append(core, np.flatnonzero(tails))
        mode = moments(members)
        # The mean of a curved or lumpy mode can lie where the robot is not.
        at_mean = unclaimed[bins.keys == bins.key_of(mode.state)].sum()
        if at_mean < unclaimed[peak] / 2:
            mode = mode._replace(state=moments(np.array([peak])).state)
        modes.append(mode)
        unclaimed[members] = 0
    return sorted(modes, key=lambda mode: -mode.weight)


def hills(states: Array, weights: Array, cell: float) -> Indices:
    """For poses (N, 3), the number of the peak that each reaches by climbing from bin to bin."""
    bins = _Bins(states, cell, np.array([0.0, 0.0, math.tau]))
    peaks = bins.heaviest_neighbours(np.bincount(bins.of_states, weights).astype(np.float64))
    while not np.array_equal(further := peaks[peaks], peaks):
        peaks = further
    return np.asarray(np.unique(peaks, return_inverse=True)[1][bins.of_states])


def _moments(components: Array, weights: Array, centre: Array, periods: Array) -> Mode:
    """The mode of states (n, N). Those that wrap are measured the short way from `centre`."""
    weight = float(weights.sum())
    offsets = components - centre[:, None]
    for axis in np.flatnonzero(periods):
        offsets[axis] = wrap(offsets[axis], periods[axis])
    shift = offsets @ weights / weight
    offsets -= shift[:, None]
    mean = centre + shift
    if periods[0]:
        mean[0] %= periods[0]
    mean[2:] = wrap(mean[2:])
    return Mode(mean, (offsets * weights) @ offsets.T / weight, weight)


class _Bins:
    """The bins that hold a state. Only those are stored, since a map may have billions."""

    def __init__(self, states: Array, cell: ArrayLike, periods: Array) -> None:
        size = states.shape[1]
        cells = np.append(np.resize(cell, 2), 0.0)[:size]
        sides = cells[:2] * np.rint(BIN_METRES / cells[:2]).clip(1)
        widths = np.append(sides, BIN_RADIANS)[:size]
        self._periodic = periods > 0
        per_period = np.rint(periods / widths).clip(1)
        self._widths = np.where(self._periodic, periods / per_period, widths)
        self._origin = np.array([column.min() for column in states.T]) - cells / 2
        spans = np.array([column.max() for column in states.T]) - self._origin
        # Every axis wraps. An empty bin at the end keeps apart the ends of one that should not.
        self._shape = np.where(self._periodic, per_period, spans // widths + 3).astype(np.intp)
        self.keys, self.of_states = np.unique(self.key_of(states), return_inverse=True)
        self._indices = np.transpose(np.unravel_index(self.keys, self._shape))
        self._steps = np.array(list(product((-1, 0, 1), repeat=size)))

    def key_of(self, states: Array) -> Indices:
        """The flat index of the bin of each of states (..., n)."""
        return self._flat(np.floor((states - self._origin) / self._widths).astype(np.intp))

    def centre_of(self, member: int) -> Array:
        return np.asarray(self._origin + (self._indices[member] + 0.5) * self._widths)

    def mask(self, members: Indices) -> NDArray[np.bool_]:
        return np.bincount(members, minlength=len(self.keys)) > 0

    def connected(self, start: int, allowed: NDArray[np.bool_]) -> Indices:
        """Flood fill: the allowed bins that can be reached from `start`, which comes first."""
        unvisited = dict(zip(self.keys[allowed].tolist(), np.flatnonzero(allowed), strict=True))
        frontier = [unvisited.pop(self.keys[start])]
        found = []
        while frontier:
            found += frontier
            touching = self._flat(self._indices[frontier, None] + self._steps).ravel().tolist()
            frontier = [unvisited.pop(key) for key in touching if key in unvisited]
        return np.array(found)

    def heaviest_neighbours(self, weights: Array) -> Indices:
        """For each bin, the heaviest of it and those that touch it. Ties go to the last."""
        touching = self._flat(self._indices[:, None] + self._steps)
        found = np.searchsorted(self.keys, touching).clip(max=len(self.keys) - 1)
        order = np.argsort(weights, kind="stable")
        ranks = np.where(self.keys[found] == touching, np.argsort(order)[found], -1)
        return np.asarray(order[ranks.max(axis=1)])

    def around(self, core: Indices) -> NDArray[np.bool_]:
        """Which bins are within the reach of a mode that has this core."""
        offsets = self._indices - self._indices[core[0]]
        offsets = offsets - self._periodic * self._shape * np.rint(offsets / self._shape)
        distances = np.linalg.norm(offsets - offsets[core].mean(axis=0), axis=1)
        radius = distances[core].max() + 0.5
        return np.asarray(distances <= max(REACH * radius, LEAST_REACH))

    def _flat(self, indices: Indices) -> Indices:
        return np.asarray(np.ravel_multi_index(tuple(indices.T), self._shape, mode="wrap")).T
