"""Gaussian noise as weights on whole cells that keep its mean and its covariance."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import kernel, variable
from bayesfilter._kernels.grid import lanes as v
from bayesfilter._kernels.grid.arithmetic import called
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
    v.rolled()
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
def deposit(cells: NDArray[np.int32], gaussians: Any, links: Any, scratch: Any) -> tuple[int, int]:
    """Links from each of `cells` to the cells under N(means[cell], covs[groups[cell]]).

    Fills the arrays (sources, goals, weights), and returns how many cells and links fitted.
    """
    (means, covs, groups), (sources, goals, weights), moments = gaussians, links, scratch[0]
    v.rolled()
    d, count = means.shape[1], variable(0)
    model, first, last = -1, 0, 0
    for done in range(len(cells)):
        cell = cells[done]
        # A Gaussian that is whole cells away from the last one worked out has the same weights.
        alike = model >= 0 and groups[cell] == groups[model]
        for a in range(d):
            gap = means[cell, a] - means[model, a]
            alike &= abs(gap - np.rint(gap)) <= SNAP
        if alike:
            end = count + last - first
            if end > len(weights):
                return done, count
            for a in range(d):
                step = np.int64(np.rint(means[cell, a] - means[model, a]))
                for k in range(last - first):
                    goals[count + k, a] = goals[first + k, a] + step
            for k in range(last - first):
                weights[count + k] = weights[first + k]
        else:
            for a in range(d):
                moments[0, d, a] = means[cell, a]
                for b in range(d):
                    moments[0, a, b] = covs[groups[cell], a, b]
            end = _place(goals, weights, count, scratch)
            if end < 0:
                return done, count
            model, first, last = cell, count, end
        for k in range(count, end):
            sources[k] = cell
        count = end
    return len(cells), count


@called
def _place(goals: NDArray[np.int64], weights: Array, count: int, scratch: Any) -> int:
    """Add the links of one Gaussian after the first `count`. Returns their end; -1 if too many.

    Axes are placed one at a time, widest first, each conditioned on those before it. At each
    level, `moments` holds that covariance above the mean and the weight so far, `bells` the
    weights along the axis, and `levels` the axis, the nearest cell, the reach and the current tap.
    """
    v.rolled()
    moments, bells, levels = scratch
    d, level, fresh = len(levels), 0, True
    middle = len(bells) // d // 2
    moments[0, d + 1, 0] = 1.0
    while level >= 0:
        at = middle + level * (2 * middle + 1)
        if fresh:
            axis, fresh = 0, False
            for a in range(d):
                axis = a if moments[level, a, a] > moments[level, axis, axis] else axis
            variance = moments[level, axis, axis] if moments[level, axis, axis] > SNAP**2 else 0.0
            nearest = math.floor(moments[level, d, axis] + 0.5)
            fraction = moments[level, d, axis] - nearest
            fraction = fraction if abs(fraction) > SNAP else 0.0
            reach = min(max(1, int(6 * math.sqrt(variance) - 1)), middle)
            moments[level, axis, axis] = bell(fraction, variance, reach, bells, at)
            levels[level, 0], levels[level, 1] = axis, nearest
            levels[level, 2], levels[level, 3] = reach, -reach - 1
        levels[level, 3] += 1
        axis, tap = levels[level, 0], levels[level, 3]
        if tap > levels[level, 2]:
            level -= 1
            continue
        weight = moments[level, d + 1, 0] * bells[at + tap]
        if weight > 0 and level == d - 1:
            if count == len(weights):
                return -1
            for k in range(d):
                goals[count, levels[k, 0]] = levels[k, 1] + levels[k, 3]
            weights[count] = weight
            count += 1
        elif weight > 0:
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
    return count
