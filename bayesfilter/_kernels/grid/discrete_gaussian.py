"""Discrete Gaussian kernels: weights on whole cells that keep a mean and a covariance."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import kernel, variable
from bayesfilter._kernels.grid.plain import subroutine
from bayesfilter._kernels.primitives import max, min, no_unrolling, whole
from bayesfilter.protocols import Array

# Positions this close to a cell's centre are on it: the rest is rounding.
SNAP = 1e-9
# Above this variance, a correction of the middle weights would be too large beside them.
_MAX_CORRECTED_VARIANCE = 100


@kernel(_nrt=False)
def gaussian_kernel(fraction: float, variance: float, radius: int, out: Array, at: int) -> float:
    """Weights for the cells -radius to radius, centred on out[at]. Returns their variance.

    Their mean is `fraction`, from -1/2 to 1/2. No weights with that mean have a variance below
    |fraction| (1 - |fraction|), so narrower noise is widened to that.
    """
    no_unrolling()
    total = mean = square = 0.0
    peak = 1 / math.sqrt(math.tau * variance) if variance > 0 else 0.0
    for k in range(-radius, radius + 1):
        if variance > _MAX_CORRECTED_VARIANCE or abs(k) > 1:
            weight = peak * math.exp(-0.5 * (k - fraction) ** 2 / variance)
            out[at + k] = weight
            total += weight
            mean += weight * k
            square += weight * k * k
    if variance > _MAX_CORRECTED_VARIANCE:
        for k in range(-radius, radius + 1):
            out[at + k] /= total
        return variance
    # Samples of a narrow density miss its moments, so the middle three are solved for instead.
    first_moment = fraction - mean
    second_moment = max(variance + fraction**2 - square, abs(first_moment))
    out[at - 1] = (second_moment - first_moment) / 2
    out[at + 1] = (second_moment + first_moment) / 2
    out[at] = 1 - total - second_moment
    return second_moment + square - fraction**2


@kernel(_nrt=False)
def gaussian_links(
    cells: NDArray[np.int32], gaussians: Any, links: Any, scratch: Any, reach: float
) -> tuple[int, int]:
    """Links from each of `cells` to the cells under N(means[cell], covs[groups[cell]]).

    They cover about `reach` standard deviations. Fills the arrays (sources, goals, weights), and
    returns how many cells and links fitted.
    """
    means, covs, groups = gaussians
    sources, goals, weights = links
    moments = scratch[0]
    no_unrolling()
    d = means.shape[1]
    count = variable(0)
    # The last cell whose weights were worked out, and the range of its links.
    template = -1
    first, last = 0, 0
    for done in range(len(cells)):
        cell = cells[done]
        # A Gaussian that is a whole number of cells from the template's has the same weights.
        same_shape = template >= 0 and groups[cell] == groups[template]
        for a in range(d):
            gap = means[cell, a] - means[template, a]
            same_shape &= abs(gap - np.rint(gap)) <= SNAP
        if same_shape:
            end = count + last - first
            if end > len(weights):
                return done, count
            for a in range(d):
                step = np.int64(np.rint(means[cell, a] - means[template, a]))
                for k in range(last - first):
                    goals[count + k, a] = goals[first + k, a] + step
            for k in range(last - first):
                weights[count + k] = weights[first + k]
        else:
            for a in range(d):
                moments[0, d, a] = means[cell, a]
                for b in range(d):
                    moments[0, a, b] = covs[groups[cell], a, b]
            end = _place(goals, weights, count, scratch, reach)
            if end < 0:
                return done, count
            template = cell
            first, last = count, end
        for k in range(count, end):
            sources[k] = cell
        count = end
    return len(cells), count


@subroutine
def _place(goals: NDArray[np.int64], weights: Array, count: int, scratch: Any, reach: float) -> int:
    """Add the links of one Gaussian after the first `count`. Returns their end; -1 if too many.

    This is a depth-first walk with one level for each axis, widest first. Each axis is conditioned
    on the cells chosen at the levels before it. For each level:

    - `moments` holds the conditional covariance (d rows), the mean, and the weight so far;
    - `kernels` holds the discrete Gaussian along the level's axis;
    - `levels` holds that axis, the nearest cell, the kernel's radius and the current tap.
    """
    no_unrolling()
    moments, kernels, levels = scratch
    d = len(levels)
    level = 0
    descending = True
    middle = len(kernels) // d // 2
    moments[0, d + 1, 0] = 1.0
    while level >= 0:
        at = middle + level * (2 * middle + 1)
        if descending:
            axis = 0
            descending = False
            for a in range(d):
                axis = a if moments[level, a, a] > moments[level, axis, axis] else axis
            variance = moments[level, axis, axis] if moments[level, axis, axis] > SNAP**2 else 0.0
            nearest = math.floor(moments[level, d, axis] + 0.5)
            fraction = moments[level, d, axis] - nearest
            fraction = fraction if abs(fraction) > SNAP else 0.0
            radius = min(max(1, whole(reach * math.sqrt(variance) - 1)), middle)
            moments[level, axis, axis] = gaussian_kernel(fraction, variance, radius, kernels, at)
            levels[level, 0], levels[level, 1] = axis, nearest
            levels[level, 2], levels[level, 3] = radius, -radius - 1
        levels[level, 3] += 1
        axis = levels[level, 0]
        tap = levels[level, 3]
        if tap > levels[level, 2]:
            level -= 1
            continue
        weight = moments[level, d + 1, 0] * kernels[at + tap]
        if weight > 0 and level == d - 1:
            if count == len(weights):
                return -1
            for k in range(d):
                goals[count, levels[k, 0]] = levels[k, 1] + levels[k, 3]
            weights[count] = weight
            count += 1
        elif weight > 0:
            variance = moments[level, axis, axis]
            residual = levels[level, 1] + tap - moments[level, d, axis]
            for a in range(d):
                gain = moments[level, a, axis] / variance if variance > 0 else 0.0
                moments[level + 1, d, a] = moments[level, d, a] + gain * residual
                for b in range(d):
                    moments[level + 1, a, b] = moments[level, a, b] - gain * moments[level, axis, b]
            # An axis that has been placed is never the widest again.
            moments[level + 1, axis, axis], moments[level + 1, d + 1, 0] = -np.inf, weight
            level += 1
            descending = True
    return count
