"""Many steps of `predict` and `innovate`, for a group of tracks: the filter and the smoother.

In the plain layout, the tracks share a covariance and have a row of means each. In the batched
layout there are LANES tracks, and every packed model and belief has a last axis of LANES too.

`moves` and `sensors` hold one packed model for each step, or one for all. `offsets` (tracks or 1,
T or 0, n) are added to the predicted means. `tracks` lists the group's rows of `zs` (tracks, T, m)
and of the outputs. Where every track has the same covariances, `covs` has one row for them all.
"""

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import kernel, variable
from bayesfilter._kernels.kalman import zero_noise
from bayesfilter._kernels.kalman.algebra import (
    clear,
    copy,
    is_finite,
    multiply,
    scratch,
    triangularize,
)
from bayesfilter._kernels.kalman.matrices import (
    Matrix,
    as_matrix,
    at,
    block,
    height,
    load,
    pick,
    place,
    put,
    release,
    rows,
    span,
    store,
    width,
)
from bayesfilter._kernels.kalman.numbers import LANES, inlined, inner, where
from bayesfilter._kernels.kalman.packing import OUTPUTS, REGULAR, ZERO_NOISE, header
from bayesfilter._kernels.kalman.step import (
    FINE,
    IMPOSSIBLE,
    NOT_FINITE,
    innovate,
    predict,
    work_for,
    wrap_means,
)
from bayesfilter.protocols import Array

Indices = NDArray[np.intp]

# What `forward` writes for each step. ROOTS writes U in place of P, for the smoother.
NOTHING, COVARIANCES, ROOTS = range(3)


@kernel(_nrt=False)
def forward(
    moves: Array,
    offsets: Array,
    sensors: Array,
    zs: Array,
    tracks: Indices,
    angle_flags: Array,
    start: Array,
    packed_scores: Array,
    keep: int,
    means: Array,
    covs: Array,
    residuals: Array,
    has_zero_noise: bool | None,
) -> tuple[int, int]:
    """Filter from the body `start`, adding to `packed_scores`. Returns a status and its step.

    `angle_flags` has 1.0 for each angle. With ROOTS, `residuals` (T, rows of means, m) gets what
    `innovate` eliminated. `has_zero_noise` is None unless a sensor has zero noise.
    """
    n = means.shape[2]
    m = zs.shape[2]
    steps = zs.shape[1]
    status = FINE
    first = as_matrix(start)
    scores = as_matrix(packed_scores)
    angles = as_matrix(angle_flags)
    end = height(first)
    memory = scratch(first, 3 * end, n + m)
    clear(memory)
    body = block(memory, 0, end, 0, n)
    readings = block(memory, end, 2 * end - n, 0, m)
    offset = block(memory, 2 * end, 3 * end - n, 0, n)
    copy(block(first, 0, end, 0, n), body)
    work = work_for(body, m)
    own = rows(body, n, end)
    t = variable(0)
    while t < steps:
        predict(_model(moves, t), body, n, work)
        if offsets.shape[1]:
            _gather(offsets, t, tracks, offset)
            _add(offset, own)
        wrap_means(own, angles)
        _gather(zs, t, tracks, readings)
        sensor = _model(sensors, t)
        joint = innovate(sensor, readings, body, n, angles, scores, work)
        if has_zero_noise is not None and header(sensor, ZERO_NOISE):
            put(scores, 0, REGULAR, 0.0 if header(_model(moves, t), ZERO_NOISE) else 1.0)
            possible = zero_noise.conclude(sensor, readings, body, joint, scores, work)
            status = FINE if possible else IMPOSSIBLE
        if status or not is_finite(body):
            break
        wrap_means(own, angles)
        if keep == ROOTS and height(joint):
            kept = as_matrix(residuals[t])
            outputs = header(sensor, OUTPUTS)
            for j in range(outputs):
                for i in range(end - n):
                    put(kept, i, j, at(joint, outputs + n + i, j))
        if keep:
            _write(body, tracks, t, keep, means, covs, work)
        t += 1
    release(work)
    release(memory)
    return FINE if t == steps else status or NOT_FINITE, t


@kernel(_nrt=False)
def backward(
    moves: Array,
    sensors: Array,
    zs: Array,
    tracks: Indices,
    angle_flags: Array,
    means: Array,
    covs: Array,
    residuals: Array,
) -> None:
    """Turn the means and roots that `forward` wrote into smoothed means and covariances.

    The filter says x(t) = mean + e(t) U, for a row e(t) of standard normals. Repeating step t + 1
    with e(t) appended to x shows how its reflections split e(t):

        e(t) = v G + e(t + 1) B + r C

    where v holds the residuals, and the standard normals r touch no later reading. So if the
    smoothed e(t + 1) has mean b and root W, then e(t) has mean v G + b B and the root [W B; C].
    Nothing is inverted, and so singular covariances need no care.
    """
    n = means.shape[2]
    m = zs.shape[2]
    count = residuals.shape[1]
    steps = zs.shape[1]
    end = n + count
    angles = as_matrix(angle_flags)
    memory = scratch(_model(moves, variable(0)), 4 * end + 2 * n + m + 1, 2 * n + m + 2 * LANES)
    clear(memory)
    # `white` is [W; b], and `stack` is [C; W B; b B] and then the smoothed belief.
    filtered = block(memory, 0, end, 0, n)
    white = block(memory, end, 2 * end, 0, n)
    top = 3 * end + n
    margin = -n & (span(memory) - 1)
    stack = block(memory, 2 * end, top, margin, margin + n)
    body = block(memory, top, top + n, 0, 2 * n)
    identity = block(memory, top + n, top + 2 * n, 0, n)
    gains = block(memory, top + 2 * n, top + 2 * n + m, 0, n)
    z = block(memory, top + 2 * n + m, top + 2 * n + m + 1, 0, m)
    link = block(body, 0, n, n, 2 * n)
    smoothed = rows(stack, n, n + end)
    work = work_for(body, m)
    clear(work)
    for i in range(n):
        put(identity, i, i, 1.0)
    copy(identity, white)

    for t in range(steps - 1, -1, -1):
        _read(tracks, t, means, covs, filtered)
        if t < steps - 1:
            copy(rows(filtered, 0, n), body)
            copy(identity, link)
            copy(block(predict(_model(moves, t + 1), body, n, work), n, 2 * n, n, 2 * n), stack)
            _gather(zs, t + 1, tracks[: LANES // span(z)], z)
            joint = innovate(_model(sensors, t + 1), z, body, n, angles, rows(work, 0, 0), work)
            multiply(white, link, smoothed)
            triangularize(rows(stack, 0, 2 * n), variable(0), n, rows(work, 0, 0))
            copy(rows(stack, 0, n), white)
            multiply(as_matrix(residuals[t + 1]), _gains(joint, gains), rows(white, n, end))
            _add(rows(smoothed, n, end), rows(white, n, end))
        multiply(white, rows(filtered, 0, n), smoothed)
        _add(rows(filtered, n, end), rows(smoothed, n, end))
        wrap_means(rows(smoothed, n, end), angles)
        _write(smoothed, tracks, t, variable(COVARIANCES), means, covs, work)
    release(work)
    release(memory)


@inlined
def _model(models: Array, t: int) -> Matrix:
    return as_matrix(models[t if len(models) > 1 else 0])


@inner
def _gains(joint: Matrix, gains: Matrix) -> Matrix:
    """G, from the appended columns of the rows that `innovate` eliminated with."""
    n = width(gains)
    m = height(joint) - n if height(joint) else 0
    for j in range(m):
        pivot = at(joint, j, j)
        factor = where(pivot == 0.0, 0.0, -1.0 / pivot)
        for k in range(0, n, span(gains)):
            store(gains, j, k, factor * load(joint, j, m + n + k))
    return rows(gains, 0, m)


@inner
def _add(source: Matrix, target: Matrix) -> None:
    for k in range(0, width(target), span(target)):
        for i in range(height(target)):
            store(target, i, k, load(target, i, k) + load(source, i, k))


@inner
def _gather(source: Array, t: int, tracks: Indices, target: Matrix) -> None:
    """Give each track in `target` its source[track, t]. `source` may have one row for all."""
    for member in range(len(tracks)):
        own = as_matrix(source[tracks[member] if len(source) > 1 else 0])
        for j in range(width(own)):
            place(target, member * span(target) // LANES, j, member, at(own, t, j))


@inner
def _read(tracks: Indices, t: int, means: Array, roots: Array, body: Matrix) -> None:
    n = width(body)
    for lane in range(LANES // span(body)):
        root = as_matrix(roots[tracks[lane] if len(roots) > 1 else 0, t])
        for i in range(n):
            for j in range(n):
                place(body, i, j, lane, at(root, i, j))
    _gather(means, t, tracks, rows(body, n, height(body)))


@inner
def _write(
    body: Matrix, tracks: Indices, t: int, keep: int, means: Array, covs: Array, work: Matrix
) -> None:
    n = width(body)
    square = body
    if keep != ROOTS:
        for i in range(n):
            for j in range(n):
                put(work, j, i, at(body, i, j))
        square = rows(work, n, 2 * n)
        multiply(rows(work, 0, n), rows(body, 0, n), square)
    for member in range(len(tracks)):
        own = as_matrix(means[tracks[member]])
        row = n + member * span(body) // LANES
        for j in range(n):
            put(own, t, j, pick(body, row, j, member))
    for member in range(LANES // span(body) if keep == ROOTS or len(covs) == 1 else len(tracks)):
        cov = as_matrix(covs[tracks[member] if len(covs) > 1 else 0, t])
        for i in range(n):
            for j in range(n):
                put(cov, i, j, pick(square, i, j, member))
