"""Gaussian noise as weights on whole cells that keep its mean and its covariance."""

import math

import numpy as np
from numpy.typing import NDArray

from bayesfilter.compiling import kernel
from bayesfilter.protocols import Array

# Positions this close to a cell's centre are on it: the rest is rounding.
SNAP = 1e-9
# Above this variance, a correction of the middle weights would be too large beside them.
_WIDE = 100


@kernel(_nrt=False)
def bell(fraction: float, variance: float, reach: int, out: Array, at: int) -> float:
    """Weights for the cells -reach to reach, centred on out[at]. Returns their variance.

    Their mean is `fraction`, from -1/2 to 1/2. No weights with that mean have a variance below
    |fraction| (1 - |fraction|), so narrower noise is widened to that.
    """
    total = mean = square = 0.0
    peak = 1 / math.sqrt(math.tau * variance) if variance > 0 else 0.0
    for k in range(-reach, reach + 1):
        if variance > _WIDE or abs(k) > 1:
            weight = peak * math.exp(-0.5 * (k - fraction) ** 2 / variance)
            out[at + k] = weight
            total, mean, square = total + weight, mean + weight * k, square + weight * k * k
    if variance > _WIDE:
        for k in range(-reach, reach + 1):
            out[at + k] /= total
        return variance
    # Samples of a narrow density miss its moments, so the middle three are solved for instead.
    lean = fraction - mean
    spread = max(variance + fraction**2 - square, abs(lean))
    out[at - 1], out[at + 1], out[at] = (spread - lean) / 2, (spread + lean) / 2, 1 - total - spread
    return spread + square - fraction**2


@kernel(_nrt=False)
def deposit(
    cells: NDArray[np.int32],
    means: Array,
    covs: Array,
    groups: NDArray[np.int32],
    sources: NDArray[np.int32],
    goals: NDArray[np.int64],
    weights: Array,
    moments: Array,
    bells: Array,
    levels: NDArray[np.int64],
) -> tuple[int, int]:
    """Links from each of `cells` to the cells under N(means[cell], covs[groups[cell]]).

    Axes are placed one at a time, widest first, each conditioned on those before it. At each
    level, `moments` holds that covariance above the mean and the weight so far, and `levels` the
    axis, the nearest cell, the reach and the current tap. Returns how many cells and links fitted.
    """
    d, count = means.shape[1], 0
    middle = len(bells) // d // 2
    for done in range(len(cells)):
        cell, before = cells[done], count
        for a in range(d):
            moments[0, d, a] = means[cell, a]
            for b in range(d):
                moments[0, a, b] = covs[groups[cell], a, b]
        moments[0, d + 1, 0] = 1.0
        level, fresh = 0, True
        while level >= 0:
            at = middle + level * (2 * middle + 1)
            if fresh:
                axis = 0
                for a in range(d):
                    axis = a if moments[level, a, a] > moments[level, axis, axis] else axis
                variance = max(moments[level, axis, axis], 0.0)
                nearest = math.floor(moments[level, d, axis] + 0.5)
                fraction = moments[level, d, axis] - nearest
                reach = max(1, int(6 * math.sqrt(variance) - 1))
                fraction = fraction if abs(fraction) > SNAP else 0.0
                variance = variance if variance > SNAP**2 else 0.0
                moments[level, axis, axis] = bell(fraction, variance, reach, bells, at)
                levels[level, 0], levels[level, 1] = axis, nearest
                levels[level, 2], levels[level, 3] = reach, -reach - 1
                fresh = False
            levels[level, 3] += 1
            axis, tap = levels[level, 0], levels[level, 3]
            if tap > levels[level, 2]:
                level -= 1
                continue
            weight = moments[level, d + 1, 0] * bells[at + tap]
            if weight <= 0:
                continue
            if level == d - 1:
                if count == len(weights):
                    return done, before
                for k in range(d):
                    goals[count, levels[k, 0]] = levels[k, 1] + levels[k, 3]
                sources[count], weights[count] = cell, weight
                count += 1
                continue
            variance = moments[level, axis, axis]
            surprise = levels[level, 1] + tap - moments[level, d, axis]
            for a in range(d):
                gain = moments[level, a, axis] / variance if variance > 0 else 0.0
                moments[level + 1, d, a] = moments[level, d, a] + gain * surprise
                for b in range(d):
                    moments[level + 1, a, b] = moments[level, a, b] - gain * moments[level, axis, b]
            # An axis that has been placed is never the widest again.
            moments[level + 1, axis, axis], moments[level + 1, d + 1, 0] = -np.inf, weight
            level, fresh = level + 1, True
    return len(cells), count
