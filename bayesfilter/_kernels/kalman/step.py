"""One Kalman step, in square-root form. A prime is a transpose, and P = U'U.

`body` is n rows of U above one row for each mean, so tracks that share a covariance share the work
on it. Tracks with different covariances go through these same functions eight at a time, one in
each SIMD lane (see `matrices`). Columns of `body` beyond the state's own n are transformed with it,
for the smoother. `angles` is a row with 1.0 for each angle, and has no columns if there are none.
"""

import math

from bayesfilter._kernels.angles import wrap
from bayesfilter._kernels.kalman import zero_noise
from bayesfilter._kernels.kalman.algebra import (
    clear,
    copy,
    multiply,
    scratch,
    triangularize,
    vector_start,
)
from bayesfilter._kernels.kalman.matrices import (
    Matrix,
    at,
    block,
    entry,
    height,
    load,
    pick,
    place,
    put,
    rows,
    span,
    store,
    width,
    with_column,
)
from bayesfilter._kernels.kalman.numbers import LANES, inlined, inner, some, where, zeros
from bayesfilter._kernels.kalman.packing import (
    CIRCULAR,
    EVIDENCE,
    INPUTS,
    KIND,
    LINEAR,
    NIS,
    NOISE,
    NOISELESS,
    OFFSET,
    OUTPUTS,
    SLOPES,
    ZERO_NOISE,
    header,
)
from bayesfilter.errors import ImpossibleReading

FINE, IMPOSSIBLE, NOT_FINITE = range(3)
ROOT_TAU = math.sqrt(math.tau)


@inner
def predict(move: Matrix, body: Matrix, n: int, work: Matrix) -> Matrix:
    """x <- F x + offset, and P <- F P F' + Q by a QR factorization, which is returned:

    | root of Q |      | new U |
    |   U F'    |  ->  |   0   |
    """
    size = width(body)
    end = n + height(body)
    joint = _project(move, body, n, size, work)
    copy(block(body, 0, height(body), n, size), block(joint, n, end, n, size))
    if header(move, ZERO_NOISE) == NOISELESS:
        zero_noise.find_errors(move, rows(body, 0, n), joint, work)
    # Nothing is divided by these pivots, so even a tiny one is kept.
    triangularize(rows(joint, 0, 2 * n), n, n, rows(work, 0, 0))
    copy(rows(joint, 0, n), body)
    copy(rows(joint, 2 * n, end), rows(body, n, height(body)))
    return joint


@inner
def innovate(
    sensor: Matrix, zs: Matrix, body: Matrix, n: int, angles: Matrix, scores: Matrix, work: Matrix
) -> Matrix:
    """x <- x + K (z - H x - offset), and P <- P - K S K' by a QR factorization, which is returned:

        | root of R   0 |      | C    C K'  |
        |   U H'      U |  ->  | 0    new U |       where C'C = S = H P H' + R

    Each mean has a row of `zs` and of `scores`. All rows of `zs` have NaN in the same places.
    If all are missing, the result has no rows. With zero noise, call `zero_noise.conclude` next.
    """
    m = header(sensor, OUTPUTS)
    any_missing = any_seen = False
    for j in range(m):
        z = at(zs, 0, j)
        any_missing |= some(z != z)
        any_seen |= some(z == z)
    if not any_seen:
        return rows(work, 0, 0)

    size = m + width(body)
    end = m + height(body)
    joint = _project(sensor, body, n, size, work)
    errors = rows(work, 0, 0)
    if header(sensor, ZERO_NOISE):
        errors = zero_noise.find_errors(sensor, rows(body, 0, n), joint, work)
    if any_missing:
        _drop_missing(zs, m, joint, errors, rows(work, end, end))
    copy(body, block(joint, m, end, m, size))
    means = rows(joint, m + n, end)
    _subtract_readings(sensor, zs, angles, means)
    triangularize(rows(joint, 0, m + n), m, m, errors)
    _eliminate(rows(joint, 0, m), means, scores)
    copy(block(joint, m, end, m, size), body)
    return joint


@inlined
def work_for(body: Matrix, m: int) -> Matrix:
    """Scratch space for steps of `body` with readings of up to m components."""
    return scratch(body, 2 * height(body) + 3 * m + zero_noise.ROWS, m + width(body) + 2 * LANES)


@inner
def _project(model: Matrix, body: Matrix, n: int, size: int, work: Matrix) -> Matrix:
    """`size` columns of `work` that start with the noise root, U J' and the predicted means."""
    k = header(model, OUTPUTS)
    kind = header(model, KIND)
    end = k + height(body)
    margin = -size & (span(work) - 1)  # so that the last column ends a SIMD vector
    joint = block(work, 0, end, margin, margin + size)
    top = NOISE + k
    clear(block(work, 0, end, 0, margin))
    copy(block(model, NOISE, top, 0, k), joint)
    clear(block(joint, 0, k, k, size))
    if kind == SLOPES:
        copy(block(model, top, top + n, 0, k), rows(joint, k, end))
    else:
        multiply(body, block(model, top, top + header(model, INPUTS), 0, k), rows(joint, k, end))
    j = 0
    while j < k:
        for i in range(k + n, end):
            # The offset of a linearized model is already its whole predicted mean.
            linear_term = where(kind == LINEAR, load(joint, i, j), 0.0)
            store(joint, i, j, linear_term + load(model, OFFSET, j))
        j += span(joint)
    return joint


@inlined
def _eliminate(factor: Matrix, means: Matrix, scores: Matrix) -> None:
    """Update the means and their scores, by forward substitution with the rows `factor` = C, C K'.

    A mean's row is | H x + offset - z, x |. Eliminating its left part leaves the new x on the
    right. The eliminated residuals are left in place, for the smoother.
    """
    # log sqrt(det(2 pi S)) over the components that vary is total + log(product).
    total = entry(factor, 0.0)
    product = entry(factor, 1.0)
    for track in range(height(means)):
        put(scores, track, NIS, 0.0)
    for j in range(height(factor)):
        pivot = at(factor, j, j)
        inverse = where(pivot == 0.0, 0.0, 1.0 / pivot)
        product = product * where(pivot == 0.0, 1.0, ROOT_TAU * abs(pivot))
        if some(product < 1e-100) | some(1e100 < product):  # noqa: SIM300
            total = total + math.log(product)
            product = entry(factor, 1.0)
        for track in range(height(means)):
            white = at(means, track, j) * inverse
            put(scores, track, NIS, at(scores, track, NIS) + white * white)
        k = width(factor) - span(factor)
        first_vector = vector_start(factor, j)
        while k >= first_vector:
            gain = with_column(factor, inverse * load(factor, j, k), j - k, 0.0)
            for track in range(height(means)):
                store(means, track, k, load(means, track, k) - at(means, track, j) * gain)
            k -= span(factor)
    total += math.log(product)
    for track in range(height(means)):
        minus_log_density = total + 0.5 * at(scores, track, NIS)
        put(scores, track, EVIDENCE, at(scores, track, EVIDENCE) - minus_log_density)


@inner
def _drop_missing(zs: Matrix, m: int, joint: Matrix, errors: Matrix, spare: Matrix) -> None:
    """Zero the columns of missing components, and fold their rows of noise into the others'."""
    for j in range(m):
        z = at(zs, 0, j)
        if some(z != z):
            for i in range(height(joint)):
                put(joint, i, j, where(z != z, 0.0, at(joint, i, j)))
    # `spare` gets the noise rows of the seen components, with those of the missing ones below.
    count = m
    k = 0
    for j in range(m):
        z = at(zs, 0, j)
        k = 0
        while k < m:
            store(spare, j, k, where(z != z, zeros(), load(joint, j, k)))
            store(spare, count, k, where(z != z, load(joint, j, k), zeros()))
            k += span(spare)
        count += some(z != z)
    triangularize(block(spare, 0, count, 0, k), m, m, errors)
    copy(block(spare, 0, m, 0, m), joint)


@inlined
def _subtract_readings(sensor: Matrix, zs: Matrix, angles: Matrix, predicted: Matrix) -> None:
    """Subtract z from the prediction, the short way round where it is an angle.

    A linear reading that adds or subtracts an angle of the state is an angle, declared or not.
    """
    m = header(sensor, OUTPUTS)
    for j in range(m):
        for track in range(height(predicted)):
            z = at(zs, track, j)
            put(predicted, track, j, where(z == z, at(predicted, track, j) - z, 0.0))
        circular = pick(sensor, CIRCULAR, j, 0) != 0.0
        if width(angles) and header(sensor, KIND) == LINEAR:
            for i in range(header(sensor, INPUTS)):
                circular |= at(angles, 0, i) * abs(pick(sensor, NOISE + m + i, j, 0)) == 1.0
        if circular:
            _wrap_column(predicted, j)


@inlined
def wrap_means(means: Matrix, angles: Matrix) -> None:
    for j in range(width(angles)):
        if at(angles, 0, j):
            _wrap_column(means, j)


@inner
def _wrap_column(a: Matrix, j: int) -> None:
    for i in range(height(a)):
        for lane in range(LANES // span(a)):
            place(a, i, j, lane, wrap(pick(a, i, j, lane)))


def failure(status: int, place: str = "") -> ValueError:
    """The error for a status other than FINE."""
    if status == IMPOSSIBLE:
        return ImpossibleReading(
            f"reading{place} has no noise, and contradicts what the belief knows for certain"
        )
    return ValueError(
        f"the belief{place} would not be finite: a model gave NaN or infinity, or it overflowed"
    )
