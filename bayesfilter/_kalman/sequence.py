"""Many steps of `predict` and `innovate`, for a group of tracks that share one covariance.

`moves` and `sensors` hold one packed model for each step, or one for all. `pushes` (tracks or 1,
T or 0, n) are added to the predicted means. `tracks` lists the group's rows of `zs` (tracks, T, m)
and of the outputs. Where every track has the same covariances, `covs` has one row for them all.
"""

import math

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kalman.algebra import copy, multiply, triangularize
from bayesfilter._kalman.lanes import LANES, at, inner, load, put, store, zeros
from bayesfilter._kalman.packing import HEADER, OUTPUTS
from bayesfilter._kalman.step import FINE, NOT_FINITE, innovate, is_finite, predict, wrap_means
from bayesfilter.compiling import kernel, variable
from bayesfilter.protocols import Array

Indices = NDArray[np.intp]

# What `forward` writes for each step. The smoother needs U, which it finds in place of P.
NOTHING, COVARIANCES, ROOTS = range(3)


@kernel()
def forward(
    moves: Array,
    pushes: Array,
    sensors: Array,
    zs: Array,
    tracks: Indices,
    angles: Array,
    body: Array,
    scores: Array,
    keep: int,
    means: Array,
    covs: Array,
    residuals: Array,
) -> tuple[int, int]:
    """Filter `body` in place, adding to `scores`. Returns a status and the step that it is for.

    With ROOTS, `residuals` (T, group, m) gets what `innovate` eliminated.
    """
    n, width = len(body) - len(tracks), body.shape[1]
    work = np.zeros((n + len(body) + 3 * zs.shape[2] + 3, sensors.shape[2] + width))
    readings = np.zeros((len(tracks), zs.shape[2]))
    for t in range(zs.shape[1]):
        predict(moves[min(t, len(moves) - 1)], body, n, work)
        if pushes.shape[1]:
            for i in range(len(tracks)):
                for j in range(n):
                    body[n + i, j] += pushes[min(tracks[i], len(pushes) - 1), t, j]
        wrap_means(body, n, angles)
        _gather(zs, t, tracks, readings)
        sensor = sensors[min(t, len(sensors) - 1)]
        status = innovate(sensor, readings, body, n, angles, scores, work)
        if status or not is_finite(body):
            return status or NOT_FINITE, t
        wrap_means(body, n, angles)
        if keep:
            _write(body, tracks, t, keep, means, covs, work)
        if keep == ROOTS:
            m, kept = int(sensor[HEADER, OUTPUTS]), residuals[t]
            for j in range(m):
                for i in range(len(tracks)):
                    put(kept, i, j, at(work, m + n + i, j))
    return FINE if is_finite(scores) else NOT_FINITE, zs.shape[1] - 1


@kernel()
def backward(
    moves: Array,
    sensors: Array,
    zs: Array,
    tracks: Indices,
    angles: Array,
    means: Array,
    covs: Array,
    residuals: Array,
) -> None:
    """Turn the means and roots that `forward` wrote into smoothed means and covariances.

    The filter says x(t) = mean + e(t) U, for a row e(t) of standard normals. Repeating step t + 1
    with e(t) carried beside x shows how its reflections split e(t):

        e(t) = v G + e(t + 1) B + r C

    where v holds the residuals, and the standard normals r touch no later reading. So if the
    smoothed e(t + 1) has mean b and root W, then e(t) has mean v G + b B and the root [W B; C].
    Nothing is inverted, and so singular covariances need no care.
    """
    n, count, steps = means.shape[2], len(tracks), zs.shape[1]
    own, zero = (n + LANES - 1) & -LANES, variable(0)
    work = np.zeros((2 * n + 3 * zs.shape[2] + 3, sensors.shape[2] + 2 * own))
    body, identity = np.zeros((n, 2 * own)), np.zeros((n, own))
    link, gains = np.zeros((n, own)), np.zeros((zs.shape[2], own))  # B and G
    white, stack = np.zeros((n + count, own)), np.zeros((2 * n + count + 1, own))
    filtered = np.zeros((n + count, own))
    for i in range(n):
        white[i, i] = identity[i, i] = 1.0

    # `white` is [W; b], and `stack` is [C; W B; b B; 0] and then the smoothed belief.
    for t in range(steps - 1, -1, -1):
        _read(tracks, t, means, covs, filtered)
        if t < steps - 1:
            sensor, z = sensors[min(t + 1, len(sensors) - 1)], zs[tracks[0], t + 1 : t + 2]
            copy(filtered[:n], zero, body, zero, own)
            copy(identity, zero, body, own, own)
            predict(moves[min(t + 1, len(moves) - 1)], body, n, work)
            copy(work[n : 2 * n], own, stack, zero, own)
            innovate(sensor, z, body, n, angles, work[:0], work)
            copy(body, own, link, zero, own)
            _gains(sensor, z, work, gains)

            multiply(white, link, own, stack[n:])
            triangularize(stack[: 2 * n], zero, n, own, stack[-1])
            copy(stack[:n], zero, white, zero, own)
            multiply(residuals[t + 1], gains, own, white[n:])
            _add(stack[2 * n :], white[n:])
        smoothed = stack[n:-1]
        multiply(white, filtered[:n], own, smoothed)
        _add(filtered[n:], smoothed[n:])
        wrap_means(smoothed, n, angles)
        _write(smoothed, tracks, t, variable(COVARIANCES), means, covs, work)


@inner
def _gains(sensor: Array, z: Array, work: Array, gains: Array) -> None:
    """G, from the carried columns of the rows that `innovate` eliminated with."""
    m, own = int(sensor[HEADER, OUTPUTS]), gains.shape[1]
    start = ((m + LANES - 1) & -LANES) + own
    for j in range(len(gains)):
        used = j < m and not math.isnan(at(z, 0, j)) and at(work, j, j) != 0.0
        for k in range(0, own, LANES):
            store(
                gains, j, k, -1.0 / at(work, j, j) * load(work, j, start + k) if used else zeros()
            )


@inner
def _add(source: Array, target: Array) -> None:
    for k in range(0, target.shape[1], LANES):
        for i in range(len(target)):
            store(target, i, k, load(target, i, k) + load(source, i, k))


@inner
def _gather(source: Array, t: int, tracks: Indices, target: Array) -> None:
    """target[:, :width] = source[tracks, t]"""
    now = source[:, t]
    for member in range(len(tracks)):
        track = tracks[member]
        for j in range(source.shape[2]):
            put(target, member, j, at(now, track, j))


@inner
def _read(tracks: Indices, t: int, means: Array, roots: Array, body: Array) -> None:
    n, root = means.shape[2], roots[min(tracks[0], len(roots) - 1), t]
    for i in range(n):
        for j in range(n):
            body[i, j] = at(root, i, j)
    _gather(means, t, tracks, body[n:])


@inner
def _write(
    body: Array, tracks: Indices, t: int, keep: int, means: Array, covs: Array, work: Array
) -> None:
    n, root = means.shape[2], keep == ROOTS
    if not root:
        multiply(body[:n].T[:n], body[:n], n, work)
    now = means[:, t]
    for member in range(len(tracks)):
        track = tracks[member]
        for j in range(n):
            put(now, track, j, at(body, n + member, j))
    for member in range(1 if root or len(covs) == 1 else len(tracks)):
        cov = covs[min(tracks[member], len(covs) - 1), t]
        for i in range(n):
            for j in range(n):
                cov[i, j] = at(body, i, j) if root else at(work, i, j)
