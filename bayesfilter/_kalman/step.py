"""One Kalman step, in square-root form. A prime is a transpose, and P = U'U.

`body` is n rows of U above one row for each mean: tracks that share a covariance share the work
on it. Columns of `body` beyond the state's own lanes are carried along, for the smoother. The
last two rows of `work` are kept for `perfect.find_floors`.
"""

import math

import numpy as np

from bayesfilter._kalman import perfect
from bayesfilter._kalman.algebra import copy, multiply, triangularize
from bayesfilter._kalman.lanes import (
    LANES,
    any_nan,
    at,
    inlined,
    inner,
    load,
    put,
    store,
    with_lane,
    zeros,
)
from bayesfilter._kalman.packing import (
    CIRCULAR,
    EVIDENCE,
    HEADER,
    INPUTS,
    KIND,
    LINEAR,
    NIS,
    NOISE,
    OFFSET,
    OUTPUTS,
    PERFECT,
    UNSCENTED,
)
from bayesfilter.compiling import variable
from bayesfilter.errors import ImpossibleReading
from bayesfilter.protocols import Array

FINE, IMPOSSIBLE, NOT_FINITE = range(3)
ROOT_TAU = math.sqrt(math.tau)


@inner
def predict(move: Array, body: Array, n: int, work: Array) -> None:
    """x <- F x + offset, and P <- F P F' + Q by a QR factorization:

    | root of Q |      | new U |
    |   U F'    |  ->  |   0   |
    """
    width, own, zero = body.shape[1], (n + LANES - 1) & -LANES, variable(0)
    _project(move, body, n, work, width)
    copy(body, own, work[n:], own, width - own)
    # Nothing is divided by these pivots, so even a tiny one is kept: it has no floor.
    for k in range(0, own, LANES):
        store(work, len(work) - 1, k, zeros())
    triangularize(work[: 2 * n], n, n, width, work[-1])
    copy(work[:n], zero, body, zero, width)
    copy(work[2 * n : n + len(body)], zero, body[n:], zero, width)


@inner
def innovate(
    sensor: Array, zs: Array, body: Array, n: int, angles: Array, scores: Array, work: Array
) -> int:
    """x <- x + K (z - H x - offset), and P <- P - K S K' by a QR factorization:

        | root of R   0 |      | C    C K'  |
        |   U H'      U |  ->  | 0    new U |       where C'C = S = H P H' + R

    Each mean has a row of `zs` and of `scores`. All rows of `zs` have NaN in the same places.
    """
    m, count = int(sensor[HEADER, OUTPUTS]), len(body) - n
    missing = 0
    for j in range(m):
        missing += math.isnan(at(zs, 0, j))
    if missing == m:
        return FINE

    left = (m + LANES - 1) & -LANES
    width = left + body.shape[1]
    _project(sensor, body, n, work, width)
    if missing:
        _drop_missing(zs, m, len(body) + m, work)
    copy(body, variable(0), work[m:], left, body.shape[1])
    _subtract_readings(sensor, zs, angles, work[m + n : m + len(body)])
    triangularize(work[: m + n], m, m, width, work[-1])

    # A mean's row is | H x + offset - z, x |. Eliminating the left part with the rows of C leaves
    # the new x on the right. What was eliminated stays in its place, for the smoother.
    for track in range(count):
        scores[track, NIS] = 0.0
    for j in range(m):
        if at(work, j, j) == 0.0:
            if not perfect.agrees(sensor, zs, j, body[n:], work[m + n :]):
                return IMPOSSIBLE
            continue
        inverse, home = 1.0 / at(work, j, j), j & -LANES
        for track in range(count):
            white = at(work, m + n + track, j) * inverse
            put(scores, track, NIS, at(scores, track, NIS) + white * white)
        for k in range(width - LANES, home - 1, -LANES):
            gain = with_lane(inverse * load(work, j, k), j - k, 0.0)
            for row in range(m + n, m + len(body)):
                store(work, row, k, load(work, row, k) - at(work, row, j) * gain)
    constant = _log_normalizer(work, m)
    for track in range(count):
        scores[track, EVIDENCE] -= constant + 0.5 * scores[track, NIS]

    copy(work[m : m + len(body)], left, body, variable(0), body.shape[1])
    if sensor[HEADER, PERFECT]:
        perfect.settle(sensor, zs, body[:n], work[-2])
    return FINE


@inlined
def _project(model: Array, body: Array, n: int, work: Array, width: int) -> None:
    """Fill `work` with the noise root (zeros to its right), U J' and the predicted means."""
    outputs, kind = int(model[HEADER, OUTPUTS]), model[HEADER, KIND]
    own = (outputs + LANES - 1) & -LANES
    for k in range(0, width, LANES):
        for i in range(outputs):
            store(work, i, k, load(model, NOISE + i, k) if k < own else zeros())
    matrix = model[NOISE + outputs : NOISE + outputs + int(model[HEADER, INPUTS])]
    if kind != UNSCENTED:
        multiply(body, matrix, own, work[outputs:])
    for k in range(0, own, LANES):
        if kind == UNSCENTED:
            for i in range(n):
                store(work, outputs + i, k, load(matrix, i, k))
        for i in range(outputs + n, outputs + len(body)):
            product = load(work, i, k) if kind == LINEAR else zeros()
            store(work, i, k, product + load(model, OFFSET, k))
        store(work, len(work) - 1, k, zeros())
    if model[HEADER, PERFECT]:
        perfect.find_floors(model, body[:n], work[: outputs + n], work[-1], work[-2])


@inlined
def _log_normalizer(work: Array, m: int) -> float:
    """log sqrt(det(2 pi S)) over the components that vary, with one logarithm if it can."""
    total, product = 0.0, 1.0
    for j in range(m):
        if at(work, j, j) != 0.0:
            product *= ROOT_TAU * abs(at(work, j, j))
            if not 1e-100 < product < 1e100:
                total, product = total + math.log(product), 1.0
    return total + math.log(product)


@inner
def _drop_missing(zs: Array, m: int, end: int, work: Array) -> None:
    """Zero the columns of missing components, and fold their rows of noise into the others'."""
    left = (m + LANES - 1) & -LANES
    for j in range(m):
        if math.isnan(at(zs, 0, j)):
            for i in range(end):
                work[i, j] = 0.0
    # The rows below the means are free. The triangle is copied there, to have spare rows under it.
    spare, count = work[end:], m
    for j in range(m):
        moved = math.isnan(at(zs, 0, j))
        for k in range(0, left, LANES):
            store(spare, j, k, zeros() if moved else load(work, j, k))
            store(spare, count, k, load(work, j, k))
        count += moved
    triangularize(spare[:count], m, m, left, work[-1])
    for j in range(m):
        for k in range(0, left, LANES):
            store(work, j, k, load(spare, j, k))


@inlined
def _subtract_readings(sensor: Array, zs: Array, angles: Array, predicted: Array) -> None:
    """Subtract z from the prediction, the short way round where it is an angle.

    A linear reading that adds or subtracts an angle of the state is an angle, declared or not.
    """
    m = int(sensor[HEADER, OUTPUTS])
    inputs = int(sensor[HEADER, INPUTS]) if sensor[HEADER, KIND] == LINEAR else 0
    for j in range(m):
        if math.isnan(at(zs, 0, j)):
            continue
        circular = at(sensor, CIRCULAR, j) != 0.0
        for i in range(inputs):
            if angles[i]:
                circular |= abs(at(sensor, NOISE + m + i, j)) == 1.0
        for track in range(len(predicted)):
            error = at(predicted, track, j) - at(zs, track, j)
            put(predicted, track, j, wrap(error) if circular else error)


@inner
def wrap(angle: float) -> float:
    """The same direction in (-pi, pi]. An angle that is there already keeps every bit."""
    return float(angle - math.tau * np.ceil(angle / math.tau - 0.5))


@inlined
def wrap_means(body: Array, n: int, angles: Array) -> None:
    for j in range(n):
        if angles[j]:
            for i in range(n, len(body)):
                body[i, j] = wrap(body[i, j])


@inlined
def is_finite(body: Array) -> bool:
    probe = zeros()
    for k in range(0, body.shape[1], LANES):
        for i in range(len(body)):
            probe += 0.0 * load(body, i, k)
    return not any_nan(probe)


def failure(status: int, where: str = "") -> ValueError:
    """The error for a status other than FINE."""
    if status == IMPOSSIBLE:
        return ImpossibleReading(
            f"reading{where} has no noise, and contradicts what the belief knows for certain"
        )
    return ValueError(
        f"the belief{where} would not be finite: a model gave NaN or infinity, or it overflowed"
    )
