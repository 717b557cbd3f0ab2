"""The mean likelihood over each cell, where a reading is too sharp to be sampled at the centres.

Samples of a peak sum to its integral as long as its deviation is over half their spacing. Cells
under a sharper peak are integrated by adaptive quadrature: each box is cut in three along the axis
on which the log-likelihood is most curved, until it is smooth there or negligible.

Curvature is minus the second derivative of the log-likelihood, in units of a box's width. For a
Gaussian it is (width / deviation)².
"""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from bayesfilter._checks.roles import allows_smoothing
from bayesfilter._checks.weighing import log_likelihoods, where_defined
from bayesfilter._grid.spikes import TOO_SHARP, Function, log_excess, probed, states_at, with_spikes
from bayesfilter._kernels.grid.summaries import mark_curved
from bayesfilter.protocols import Array, HasGaussianNoise, Reading, offers
from bayesfilter.spaces import Box, Labels, Space

# Up to this curvature, the centres give a Gaussian's integral to 0.3%.
SHARP = 3.0
# Up to this curvature, a three-point rule integrates a box.
SMOOTH = 1.0
# A box is also cut above this slope if the noise is not Gaussian, as its peak may be a kink.
STEEP = 1.5
# A box is not cut if its log-likelihood is everywhere this far below the highest.
NEGLIGIBLE = 20.0
# The sharpness of the peak is measured on this many of the likeliest cells.
PROBES = 9
MAX_BOXES = 10_000_000


def cell_log_likelihoods(reading: Reading, space: Space) -> Array:
    """log p(z | cell) for every cell, with the state uniform within a cell."""
    logs = log_likelihoods(reading, space.states)
    if isinstance(space, Labels) or not allows_smoothing(reading):
        return logs
    function = partial(where_defined, reading)
    with np.errstate(all="ignore"):
        if _may_hide_spikes(function, space, logs):
            return with_spikes(function, space, np.full(len(logs), logs.min()), MAX_BOXES)
        cells = _sharp_cells(logs.reshape(space.shape))
        is_gaussian = offers(reading, HasGaussianNoise)
        if not is_gaussian and len(spikes := _hidden_spikes(function, space, logs, cells)):
            near = spikes[0] if np.ptp(spikes, axis=0).max() < 2 else None
            return with_spikes(function, space, logs, MAX_BOXES, near)
        if not len(cells):
            return logs
        centres, widths = _boxes(function, space, cells)
        best = np.argsort(-logs[cells], kind="stable")[:PROBES]
        if sharpness := _sharpness(function, centres[best], widths[best]):
            # A jump in the likelihood is never smooth, so cuts stop well below the peak's width.
            finest = 1 / (8 * sharpness)
            steepest = math.inf if is_gaussian else STEEP
            logs[cells] = _quadrature(function, centres, widths, finest, steepest)
    return logs


def integrated(
    function: Function, centres: Array, logs: Array, sides: Array, sharp: float
) -> Array:
    """As `cell_log_likelihoods`, for scattered cells with these `logs` at their centres.

    They are integrated if the curvature at the likeliest is above `sharp` along some axis.
    """
    best = np.array([logs.argmax()])
    with np.errstate(all="ignore"):
        curvatures = -9 * _rises(function, centres[best], logs[best], sides[None] / 3).sum(axis=0)
        if curvatures.max() <= sharp:
            return logs
        # A cell whose centre is this many deviations from a Gaussian's peak holds none of it.
        distance = math.sqrt(curvatures.clip(0).sum()) + math.sqrt(2 * NEGLIGIBLE)
        near = np.flatnonzero(logs > logs[best] - distance**2 / 2)
        finest = 1 / (8 * math.sqrt(curvatures.max()))
        # Cells that differ only along axes that the reading ignores have the same integral.
        rows = np.column_stack([centres[near][:, curvatures[:, 0] != 0].round(9), logs[near]])
        _, first, copies = np.unique(rows, axis=0, return_index=True, return_inverse=True)
        widths = np.tile(sides, (len(first), 1))
        means = _quadrature(function, centres[near[first]], widths, finest, math.inf)
    logs = logs.copy()
    logs[near] = means[copies.ravel()]
    return logs


def _may_hide_spikes(function: Function, space: Space, logs: Array) -> bool:
    """Whether the centres show a level floor, with no step or broad peak above it."""
    floor = logs.min()
    raised = np.flatnonzero(logs > floor)
    if floor == -math.inf or 2 * len(raised) > len(logs):
        return False
    if not len(raised):
        return bool(floor)  # A reading that is missing is zero everywhere.
    excess = log_excess(logs, floor).reshape(space.shape)
    best = np.array([logs.argmax()])
    peak = np.unravel_index(best[0], space.shape)
    for axis, index in enumerate(peak):
        line = excess[(*peak[:axis], slice(None), *peak[axis + 1 :])]
        first = max(min(index - 1, len(line) - 3), 0)
        # The second difference is NaN where a cell is on the floor, and counts as sharp there.
        if not (np.diff(line[first : first + 3], 2) >= -SHARP).all():
            return bool(_sharpness(function, *_boxes(function, space, best)))
    return False


def _hidden_spikes(function: Function, space: Space, logs: Array, sharp: NDArray[np.intp]) -> Array:
    """Positions on spikes that the centres give no sign of, outside the `sharp` cells."""
    # A peak that is not sharp rises at most an eighth of its curvature above the nearest centre.
    positions, found = probed(function, space, logs, len(space.shape) * SHARP / 8)
    if not len(positions):
        return positions
    states = states_at(space, positions)
    hidden = (found > logs.max() - NEGLIGIBLE) & ~np.isin(space.index(states), sharp)
    best = states[hidden][np.argsort(-found[hidden])[:PROBES]]
    # A step of a chart that is finer than the cells is no spike.
    is_smooth = len(best) and _sharpness(function, best, np.tile(space.step / 16, (len(best), 1)))
    return positions[hidden] if is_smooth else positions[:0]


def _boxes(function: Function, space: Space, cells: NDArray[np.intp]) -> tuple[Array, Array]:
    """The cells' centres and widths. A `Box`'s bounds halve a cell if the model ends there too."""
    half = np.where(np.take(space.shape, space.axes) > 1, space.step / 2, 0.0)
    low = space.states[cells] - half
    high = space.states[cells] + half
    if isinstance(space, Box):
        for corners in low, high:
            inside = corners.clip(space.low, space.high)
            beyond = np.flatnonzero((inside != corners).any(axis=1))
            if len(beyond):
                undefined = beyond[np.isinf(function(corners[beyond]))]
                corners[undefined] = inside[undefined]
    return (low + high) / 2, high - low


def _sharp_cells(logs: Array) -> NDArray[np.intp]:
    """The flat cells that may hold part of a peak that is sharper than a cell."""
    sharp = np.zeros(logs.shape, np.bool_)
    for axis, size in enumerate(logs.shape):
        stride = math.prod(logs.shape[axis + 1 :])
        if size == 2:
            # Two cells show no curvature, so either may be sharp.
            sharp[:] = True
        rows = -1, size * stride
        mark_curved(logs.reshape(rows), stride, SHARP, sharp.reshape(rows))
    if not sharp.any():
        return np.empty(0, np.intp)
    # A concave function lies under its tangent, which is no steeper than the steeper difference.
    ceiling = logs.copy()
    for axis in np.flatnonzero(np.array(logs.shape) > 1).tolist():
        steps = np.abs(np.diff(logs.swapaxes(0, axis), axis=0))
        steps = np.concatenate([steps[:1], steps, steps[-1:]])
        ceiling.swapaxes(0, axis)[:] += np.fmax(steps[1:], steps[:-1]) / 2
    # NaN marks a cell on the edge whose centre is impossible, although the rest of it may not be.
    return np.flatnonzero(sharp & ~(ceiling <= logs.max() - NEGLIGIBLE))


def _rises(function: Function, centres: Array, logs: Array, steps: Array) -> Array:
    """(2, d, N): the change in the log-likelihood one step back and ahead along each axis.

    It is zero on an axis where either side is level or impossible, as at the jumps of a table.
    """
    d = centres.shape[1]
    rises = np.empty((2, d, len(centres)))
    for axis in range(d):
        points = np.stack([centres, centres])
        points[0, :, axis] -= steps[:, axis]
        points[1, :, axis] += steps[:, axis]
        rises[:, axis] = function(points.reshape(-1, d)).reshape(2, -1) - logs
    return np.where((np.isfinite(rises) & (rises != 0)).all(axis=0), rises, 0.0)


def _sharpness(function: Function, centres: Array, widths: Array) -> float:
    """About how many times the log-likelihood changes by 1 across the sharpest of these boxes.

    It is measured on the gentler side of each centre, so a jump does not count, and a table has 0.
    """
    logs = function(centres)
    sharpness = 0.0
    for parts in 4, 16:
        rise = float(np.abs(_rises(function, centres, logs, widths / parts)).min(axis=0).max())
        sharpness = max(sharpness, parts * rise, parts * math.sqrt(2 * rise))
    return sharpness


def _quadrature(
    function: Function, centres: Array, widths: Array, finest: float, steepest: float
) -> Array:
    """The log of the mean likelihood over each box. No side is cut below `finest` of its length."""
    totals = np.full(len(centres), -np.inf)
    owners = np.arange(len(centres))
    sides = np.ones(centres.shape)
    logs = function(centres)
    top = -math.inf
    boxes = 0
    while len(owners):
        boxes += len(owners)
        if boxes > MAX_BOXES:
            raise ValueError(TOO_SHARP)
        steps = sides * widths[owners] / 3
        rises = _rises(function, centres, logs, steps)
        top = max(top, logs.max())
        slopes = 3 * np.abs(rises).max(axis=0)
        ceilings = logs + slopes.sum(axis=0) / 2
        # A kink may hide beyond the three points, where only a steep slope gives it away.
        steep = slopes / steepest * (ceilings > top - NEGLIGIBLE / 3)
        roughness = np.maximum(9 * np.abs(rises.sum(axis=0)) / SMOOTH, steep).T * (sides > finest)
        cut = (roughness.max(axis=1) > 1) & (ceilings > top - NEGLIGIBLE)

        means = logs[~cut] + _log_mean_rise(rises[:, :, ~cut])
        np.logaddexp.at(totals, owners[~cut], means + np.log(sides[~cut].prod(axis=1)))

        parents = np.flatnonzero(cut)
        axes = roughness[parents].argmax(axis=1)
        chosen = np.eye(centres.shape[1])[axes]
        offsets = chosen * steps[parents]
        centres = np.concatenate([centres[parents] + side * offsets for side in (0, -1, 1)])
        logs = np.concatenate([logs[parents], *(logs[parents] + rises[:, axes, parents])])
        sides = np.tile(sides[parents] / (1 + 2 * chosen), (3, 1))
        owners = np.tile(owners[parents], 3)
    return totals


def _log_mean_rise(rises: Array) -> Array:
    """log(mean / centre's value) of each box, by weights 3/8, 1/4, 3/8 along each axis."""
    outer = np.logaddexp(rises[0], rises[1]) + math.log(3 / 8)
    product = np.logaddexp(outer, math.log(1 / 4)).sum(axis=0)
    # Jumps along two axes do not multiply.
    return np.asarray(np.minimum(product, rises.max(axis=(0, 1)).clip(0)))
