"""The linear filter and smoother for tracks that cannot share a covariance, one in each lane.

The arrays and equations are those of `step` and `sequence`, but entry (i, j) of a matrix is the
whole vector at [i, j * LANES]. Lanes cannot swap rows apart from one another, so this uses Givens
rotations, which are as accurate without pivoting.
"""

import math

import numpy as np

from bayesfilter._kalman.algebra import TINY, copy
from bayesfilter._kalman.lanes import (
    LANES,
    at,
    at_most,
    inner,
    load,
    sqrt,
    store,
    zeros,
)
from bayesfilter._kalman.packing import (
    BODY,
    EVIDENCE,
    HEADER,
    INPUTS,
    NOISE,
    OFFSET,
    OUTPUTS,
    SCORES,
)
from bayesfilter._kalman.sequence import ROOTS, Indices
from bayesfilter._kalman.step import ROOT_TAU, is_finite
from bayesfilter.compiling import kernel, variable
from bayesfilter.protocols import Array

# Larger states fill the lanes by themselves, and eight of them would not fit the cache.
MAX_SIZE = 16


@kernel()
def run(
    moves: Array,
    pushes: Array,
    sensors: Array,
    zs: Array,
    tracks: Indices,
    starts: Array,
    means: Array,
    covs: Array,
    keep: int,
) -> Array:
    """Run LANES `tracks` from the packed beliefs `starts`. Returns their evidence, or NaN."""
    n, m, steps = means.shape[2], zs.shape[2], zs.shape[1]
    own, none = n * LANES, variable(0)
    work = np.zeros((2 * n + 3 * m + 3, (m + 2 * n) * LANES))
    body, scores = np.zeros((n + 1, 2 * own)), np.zeros((2, LANES))
    history = np.empty((steps if keep == ROOTS else 0, n + 1, own))
    for lane in range(LANES):
        scores[0, lane], scores[1, lane] = starts[lane, SCORES, EVIDENCE], 1.0
        for i in range(n + 1):
            for j in range(n):
                body[i, j * LANES + lane] = starts[lane, BODY + i, j]

    for t in range(steps):
        _predict(moves[0], pushes, tracks, t, body, own, work)
        _innovate(sensors[0], zs, tracks, t, body, own, scores, work)
        if keep == ROOTS:
            copy(body, none, history[t], none, own)
        elif keep:
            _write(body, tracks, t, means, covs, work)
    evidence = np.empty(LANES)
    for lane in range(LANES):
        evidence[lane] = scores[0, lane] - math.log(scores[1, lane]) if is_finite(body) else np.nan

    # See `sequence.backward`. `stack` is [C; W B; b B], and `white` is [W; b].
    white, identity = np.zeros((n + 1, own)), np.zeros((n + 1, own))
    stack = np.zeros((2 * n + 1, own))
    for i in range(n):
        store(identity, i, i * LANES, 1.0 + zeros())
    copy(identity, none, white, none, own)
    for t in range(len(history) - 1, -1, -1):
        if t < steps - 1:
            copy(history[t], none, body, none, own)
            copy(identity, none, body, own, own)
            _predict(moves[0], pushes, tracks, t + 1, body, 2 * own, work)
            copy(work[n : 2 * n], own, stack, none, own)
            _innovate(sensors[0], zs, tracks, t + 1, body, 2 * own, scores, work)
            _compose(white, body, own, stack[n:])
            _rotate(stack[: 2 * n], none, n, own)
            copy(stack[:n], none, white, none, own)
            copy(stack[2 * n :], none, white[n:], none, own)
        _compose(white, history[t], none, body)
        _write(body, tracks, t, means, covs, work)
    return evidence


@inner
def _predict(
    move: Array, pushes: Array, tracks: Indices, t: int, body: Array, width: int, work: Array
) -> None:
    n = len(body) - 1
    own, none = n * LANES, variable(0)
    _project(move, body, width, work)
    copy(body, own, work[n:], own, width - own)
    _rotate(work[: 2 * n], n, n, width)
    copy(work[:n], none, body, none, width)
    copy(work[2 * n : 2 * n + 1], none, body[n:], none, width)
    if pushes.shape[1]:
        for lane in range(LANES):
            for j in range(n):
                body[n, j * LANES + lane] += pushes[min(tracks[lane], len(pushes) - 1), t, j]


@inner
def _innovate(
    sensor: Array,
    zs: Array,
    tracks: Indices,
    t: int,
    body: Array,
    width: int,
    scores: Array,
    work: Array,
) -> None:
    """The evidence is scores[0] - log(scores[1]). A missing output gets a pivot of 1 alone."""
    n, m, none = len(body) - 1, zs.shape[2], variable(0)
    left, mean = m * LANES, m + n
    _project(sensor, body, left + width, work)
    copy(body, none, work[m:], left, width)
    given = work[mean + 1 :]  # z with 0 for each gap, above 1 for each component that was seen
    for lane in range(LANES):
        z = zs[tracks[lane], t]
        for j in range(m):
            gap = math.isnan(z[j])
            given[0, j * LANES + lane], given[1, j * LANES + lane] = 0.0 if gap else z[j], not gap

    # The noise of what was seen: its rows, masked, are folded into a triangle with 1 for each gap.
    spare = work[mean + 3 :]
    for j in range(m):
        k = j * LANES
        seen = load(given, 1, k)
        store(work, mean, k, load(work, mean, k) - load(given, 0, k))
        for i in range(mean + 1):
            store(work, i, k, seen * load(work, i, k))
        for i in range(m):
            store(spare, i, k, 1.0 - seen if i == j else zeros())
            store(spare, m + i, k, load(work, i, k))
    _rotate(spare[: 2 * m], m, m, left)
    copy(spare[:m], none, work, none, left)
    _rotate(work[:mean], m, m, left + width)

    for j in range(m):
        pivot = load(work, j, j * LANES)
        white = load(work, mean, j * LANES) / pivot
        for k in range((j + 1) * LANES, left + width, LANES):
            store(work, mean, k, load(work, mean, k) - white * load(work, j, k))
        store(scores, 0, 0, load(scores, 0, 0) - 0.5 * white * white)
        scale = load(scores, 1, 0) * pivot * (1.0 + (ROOT_TAU - 1.0) * load(given, 1, j * LANES))
        store(scores, 1, 0, scale)
        for lane in range(LANES):
            if not 1e-100 < scores[1, lane] < 1e100:
                scores[0, lane] -= math.log(scores[1, lane])
                scores[1, lane] = 1.0
    copy(work[m : mean + 1], left, body, none, width)


@inner
def _project(model: Array, body: Array, width: int, work: Array) -> None:
    outputs = int(model[HEADER, OUTPUTS])
    matrix = model[NOISE + outputs : NOISE + outputs + int(model[HEADER, INPUTS])]
    for i in range(outputs):
        for j in range(width // LANES):
            store(work, i, j * LANES, (at(model, NOISE + i, j) if j < outputs else 0.0) + zeros())
    for i in range(len(body)):
        for j in range(outputs):
            total = (at(model, OFFSET, j) if i == len(body) - 1 else 0.0) + zeros()
            for k in range(len(matrix)):
                total += at(matrix, k, j) * load(body, i, k * LANES)
            store(work, outputs + i, j * LANES, total)


@inner
def _rotate(a: Array, dense: int, columns: int, width: int) -> None:
    """As `algebra.triangularize`. Where a pair is zero, the rotation is the identity."""
    for j in range(columns):
        home = j * LANES
        pivot = load(a, j, home)
        total = pivot * pivot
        for i in range(max(dense, j + 1), len(a)):
            entry = load(a, i, home)
            total += entry * entry
            empty = at_most(total, TINY)
            norm = sqrt(total + empty)
            inverse = 1.0 / norm
            cos, sin = pivot * inverse + empty, entry * inverse
            pivot = norm - empty
            store(a, i, home, zeros())
            for k in range(home + LANES, width, LANES):
                top, low = load(a, j, k), load(a, i, k)
                store(a, j, k, cos * top + sin * low)
                store(a, i, k, cos * low - sin * top)
        store(a, j, home, pivot)


@inner
def _compose(white: Array, body: Array, start: int, out: Array) -> None:
    """[W U; b U + mean], for white = [W; b] and body = [U; mean] from column `start` on."""
    n = len(white) - 1
    for i in range(n + 1):
        for k in range(0, n * LANES, LANES):
            total = load(body, n, start + k) if i == n else zeros()
            for j in range(i if i < n else 0, n):
                total += load(white, i, j * LANES) * load(body, j, start + k)
            store(out, i, k, total)


@inner
def _write(body: Array, tracks: Indices, t: int, means: Array, covs: Array, work: Array) -> None:
    n = len(body) - 1
    for i in range(n):
        for j in range(i + 1):
            total = zeros()
            for k in range(n):
                total += load(body, k, i * LANES) * load(body, k, j * LANES)
            store(work, i, j * LANES, total)
            store(work, j, i * LANES, total)
    for lane in range(LANES):
        mean, cov = means[tracks[lane], t], covs[tracks[lane], t]
        for i in range(n):
            mean[i] = at(body, n, i * LANES + lane)
            for j in range(n):
                cov[i, j] = at(work, i, j * LANES + lane)
