"""Grouping weighted poses into places: the hills of the belief."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import kernel
from bayesfilter._kernels.robot.cells import new_table, pack, slot_of, unpack
from bayesfilter._math.angles import wrap
from bayesfilter.protocols import Array

# Poses are counted in coarse bins, of this many metres and with this many headings.
BIN = 0.4
BIN_HEADINGS = 16


class Modes(NamedTuple):
    """Modes in no order, and the place of each pose (-1 for none)."""

    labels: NDArray[np.int64]
    weights: Array
    means: Array
    covs: Array


def find_modes(states: Array, weights: Array, side: float) -> Modes:
    """Every bin belongs to the hill that it reaches by stepping to its heaviest neighbour.

    Poses of no weight join a place that they touch. Bins are at least 1.5 times `side` wide.
    """
    labels, peaks = _climb(states, weights, max(BIN, 1.5 * side))
    count = len(peaks)
    sums = np.zeros(count), np.zeros((count, 3)), np.zeros((count, 3, 3))
    _moments(states, weights, labels, peaks, sums)
    return Modes(labels, *sums)


@kernel()
def _climb(states: Array, weights: Array, width: float) -> tuple[NDArray[np.int64], Array]:
    """Each pose's place, and a heading near the top of each place."""
    n = len(states)
    table, keys, mass = new_table(n), np.empty(n, np.int64), np.empty(n)
    labels, bins = np.empty(n, np.int64), 0
    for i in range(n):
        turn = int((states[i, 2] / math.tau + 1) * BIN_HEADINGS) % BIN_HEADINGS
        # From the first pose, because a map in UTM coordinates would overflow a key.
        x, y = states[i, 0] - states[0, 0], states[i, 1] - states[0, 1]
        key = pack(turn, math.floor(y / width), math.floor(x / width))
        slot = slot_of(table, keys, key)
        if table[slot] < 0:
            table[slot], keys[bins], mass[bins] = bins, key, 0.0
            bins += 1
        labels[i] = table[slot]
        mass[labels[i]] += weights[i]
    uphill, place = np.empty(bins, np.int64), np.empty(bins, np.int64)
    peaks, count = np.empty(bins), 0
    for b in range(bins):
        turn, row, column = unpack(keys[b])
        best = b
        for k in range(27):
            key = pack((turn + k // 9 - 1) % BIN_HEADINGS, row + k // 3 % 3 - 1, column + k % 3 - 1)
            other = table[slot_of(table, keys, key)]
            if other >= 0 and mass[other] > mass[best]:
                best = other
        uphill[b], place[b] = best, -1
        if best == b and mass[b] > 0:
            place[b], peaks[count] = count, (turn + 0.5) * math.tau / BIN_HEADINGS
            count += 1
    for i in range(n):
        b = labels[i]
        while uphill[b] != b:
            b = uphill[b]
        labels[i] = place[b]
    return labels, peaks[:count]


@kernel(_nrt=False)
def _moments(
    states: Array, weights: Array, labels: NDArray[np.int64], peaks: Array, sums: tuple[Array, ...]
) -> None:
    """Each place's weight, mean and covariance, by Welford's update of zeros."""
    mass, means, covs = sums
    for i in range(len(states)):
        p = labels[i]
        if weights[i] > 0:
            turned = wrap(states[i, 2] - peaks[p])
            error = (states[i, 0] - means[p, 0], states[i, 1] - means[p, 1], turned - means[p, 2])
            mass[p] += weights[i]
            share = weights[i] / mass[p]
            for j in range(3):
                means[p, j] += share * error[j]
                for k in range(3):
                    covs[p, j, k] = (1 - share) * (covs[p, j, k] + share * error[j] * error[k])
    for p in range(len(peaks)):
        means[p, 2] = wrap(means[p, 2] + peaks[p])
