"""Many steps of `predict` and `innovate`, for a group of tracks that share one covariance.

`moves` and `sensors` hold one packed model for each step, or one for all. `pushes` (tracks or 1,
T or 0, n) are added to the predicted means. `tracks` lists the group's rows of `zs` (tracks, T, m)
and of the outputs. Where every track has the same covariances, `covs` has one row for them all.
"""

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kalman.algebra import multiply, triangularize
from bayesfilter._kalman.lanes import LANES, at, inner, load, store, variable
from bayesfilter._kalman.step import FINE, NOT_FINITE, innovate, is_finite, predict, wrap_means
from bayesfilter.compiling import kernel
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
    means: Array,
    covs: Array,
    body: Array,
    scores: Array,
    keep: int,
) -> tuple[int, int]:
    """Filter `body` in place, adding to `scores`. Returns a status and the step that it is for."""
    n, width = len(body) - len(tracks), body.shape[1]
    work = np.zeros((n + len(body) + 3 * zs.shape[2] + 3, sensors.shape[2] + width))
    readings = np.zeros((len(tracks), zs.shape[2]))
    for t in range(zs.shape[1]):
        predict(moves[min(t, len(moves) - 1)], body, n, work)
        _push_and_read(pushes, zs, tracks, t, angles, body, readings)
        sensor = sensors[min(t, len(sensors) - 1)]
        status = innovate(sensor, readings, body, n, angles, scores, work)
        if status or not is_finite(body):
            return status or NOT_FINITE, t
        wrap_means(body, n, angles)
        if keep:
            _write(body, tracks, t, keep, means, covs, work)
    return FINE if is_finite(scores) else NOT_FINITE, zs.shape[1] - 1


@kernel()
def backward(
    moves: Array,
    pushes: Array,
    sensors: Array,
    zs: Array,
    tracks: Indices,
    angles: Array,
    means: Array,
    covs: Array,
) -> None:
    """Turn the means and roots that `forward` wrote into smoothed means and covariances.

    The filter says x(t) = mean + e(t) U, for a row e(t) of standard normals. Repeating step t + 1
    with e(t) carried beside x shows how its reflections split e(t):

        e(t) = a + e(t + 1) B + r C

    where a is fixed by the reading, and the standard normals r touch no later reading. So if the
    smoothed e(t + 1) has mean b and root W, then e(t) has mean a + b B and the root [W B; C].
    Nothing is inverted, and so singular covariances need no care.
    """
    n, count, steps = means.shape[2], len(tracks), zs.shape[1]
    own = (n + LANES - 1) & -LANES
    work = np.zeros((2 * n + count + 3 * zs.shape[2] + 3, sensors.shape[2] + 2 * own))
    readings, scores = np.zeros((count, zs.shape[2])), np.zeros((count, LANES))
    body, filtered = np.zeros((n + count, 2 * own)), np.zeros((n + count, own))
    white, smoothed = np.zeros((n + count, own)), np.zeros((n + count, own))  # [W; b], and x
    stack, link = np.zeros((2 * n + count + 1, own)), np.zeros((n, own))  # [C; W B; b B; 0], B
    identity = np.zeros((n + count, own))
    for i in range(n):
        white[i, i] = identity[i, i] = 1.0

    for t in range(steps - 1, -1, -1):
        _read(tracks, t, means, covs, filtered)
        if t < steps - 1:
            for i in range(n + count):
                for k in range(0, own, LANES):
                    store(body, i, k, load(filtered, i, k))
                    store(body, i, own + k, load(identity, i, k))
            predict(moves[min(t + 1, len(moves) - 1)], body, n, work)
            _copy(work[n : 2 * n], own, stack)
            _push_and_read(pushes, zs, tracks, t + 1, angles, body, readings)
            innovate(sensors[min(t + 1, len(sensors) - 1)], readings, body, n, angles, scores, work)
            _copy(body[:n], own, link)
            multiply(white, link, own, stack[n:])
            triangularize(stack[: 2 * n], variable(0), n, own, stack[-1])
            for k in range(0, own, LANES):
                for i in range(n):
                    store(white, i, k, load(stack, i, k))
                for i in range(n, n + count):
                    store(white, i, k, load(stack, n + i, k) + load(body, i, own + k))
        multiply(white, filtered[:n], own, smoothed)
        for i in range(n, n + count):
            for k in range(0, own, LANES):
                store(smoothed, i, k, load(smoothed, i, k) + load(filtered, i, k))
        wrap_means(smoothed, n, angles)
        _write(smoothed, tracks, t, variable(COVARIANCES), means, covs, work)


@inner
def _copy(source: Array, column: int, target: Array) -> None:
    """The columns of `source` from `column` on, into the top of `target`."""
    for i in range(len(source)):
        for k in range(0, target.shape[1], LANES):
            store(target, i, k, load(source, i, column + k))


@inner
def _push_and_read(
    pushes: Array, zs: Array, tracks: Indices, t: int, angles: Array, body: Array, readings: Array
) -> None:
    n = len(body) - len(tracks)
    for i in range(len(tracks)):
        for j in range(zs.shape[2]):
            readings[i, j] = zs[tracks[i], t, j]
        if pushes.shape[1]:
            for j in range(n):
                body[n + i, j] += pushes[min(tracks[i], len(pushes) - 1), t, j]
    wrap_means(body, n, angles)


@inner
def _read(tracks: Indices, t: int, means: Array, roots: Array, body: Array) -> None:
    n, root = means.shape[2], roots[min(tracks[0], len(roots) - 1), t]
    for i in range(n):
        for j in range(n):
            body[i, j] = at(root, i, j)
    for member in range(len(tracks)):
        mean, row = means[tracks[member], t], body[n + member]
        for j in range(n):
            row[j] = mean[j]


@inner
def _write(
    body: Array, tracks: Indices, t: int, keep: int, means: Array, covs: Array, work: Array
) -> None:
    n, root = means.shape[2], keep == ROOTS
    if not root:
        multiply(body[:n].T[:n], body[:n], n, work)
    for member in range(len(tracks)):
        mean = means[tracks[member], t]
        for j in range(n):
            mean[j] = at(body, n + member, j)
    for member in range(1 if root or len(covs) == 1 else len(tracks)):
        cov = covs[min(tracks[member], len(covs) - 1), t]
        for i in range(n):
            for j in range(n):
                cov[i, j] = at(body, i, j) if root else at(work, i, j)
