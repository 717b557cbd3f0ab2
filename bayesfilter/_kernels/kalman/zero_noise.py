"""Telling a variance that is exactly zero from rounding, for models whose noise is singular.

Without this, a repeated reading with zero noise would divide one rounding error by another.
"""

import math

from bayesfilter._kernels.kalman.algebra import propagated_error
from bayesfilter._kernels.kalman.matrices import Matrix, at, block, entry, height, put, rows, width
from bayesfilter._kernels.kalman.numbers import inlined, inner, some, where
from bayesfilter._kernels.kalman.packing import (
    INPUTS,
    KIND,
    NIS,
    NOISE,
    OFFSET,
    OUTPUTS,
    REGULAR,
    ROUNDING,
    SLOPE_ERROR,
    SLOPES,
    header,
)
from bayesfilter._kernels.primitives import max, whole

# The relative and absolute tolerances for a zero-noise reading of something that is known.
RELATIVE_TOLERANCE = 1e-9
ABSOLUTE_TOLERANCE = 1e-12
# A component may shrink further than the outputs that it is read by, by up to this factor.
MARGIN = 1e-3
# The last rows of `work` hold the state's deviations before a step, and the deviation that
# rounding alone could give each output.
ROWS = 2
STDS, ERRORS = range(ROWS)
# A constraint's pivot column holds one of these until a pivot is chosen for it.
WAITING, UNUSABLE = -1.0, -2.0


@inner
def find_errors(model: Matrix, root: Matrix, joint: Matrix, work: Matrix) -> Matrix:
    """Fill the last rows of `work`, and return ERRORS. Clear outputs that are all rounding.

    `joint` is the noise root above U J'.
    """
    k = header(model, OUTPUTS)
    n = height(root)
    scales = rows(work, height(work) - ROWS, height(work))
    jacobian = _jacobian(model, n)
    columns = rows(joint, 0, k + n)
    for i in range(n):
        put(scales, STDS, i, _deviation(root, i))
    for j in range(k):
        scale = deviation = _deviation(columns, j)
        for i in range(height(jacobian)):
            scale += abs(at(jacobian, i, j)) * at(scales, STDS, i)
        error = ROUNDING * scale + at(model, SLOPE_ERROR, j)
        put(scales, ERRORS, j, error)
        is_rounding = deviation < where(at(joint, j, j) == 0.0, error, 0.0)
        if some(is_rounding):
            for i in range(k + n):
                put(columns, i, j, where(is_rounding, 0.0, at(columns, i, j)))
    return rows(scales, ERRORS, ERRORS + 1)


@inlined
def _jacobian(model: Matrix, n: int) -> Matrix:
    top = NOISE + header(model, OUTPUTS)
    return rows(model, top + n * (header(model, KIND) == SLOPES), top + header(model, INPUTS))


@inlined
def _deviation(root: Matrix, j: int) -> float:
    total = entry(root, 0.0)
    for i in range(height(root)):
        total += at(root, i, j) * at(root, i, j)
    return math.sqrt(total)


@inner
def conclude(
    sensor: Matrix, zs: Matrix, body: Matrix, joint: Matrix, scores: Matrix, work: Matrix
) -> bool:
    """Finish the `innovate` that gave `joint`. Returns whether the reading is possible.

    A combination of outputs with no noise is a constraint h'x = constant, so U h should be zero.
    It holds rounding of the old U's size instead, which a repeated reading would take for variance.
    So for each constraint, one column of U is recomputed from the others.
    """
    if not height(joint):
        return True
    n = width(body)
    m = header(sensor, OUTPUTS)
    root = rows(body, 0, n)
    scales = rows(work, height(work) - ROWS, height(work))
    constraints = block(work, height(joint), height(joint) + m, 0, m + n + 2)
    growth = 1.0
    for j in range(m):
        if at(joint, j, j) == 0.0 and at(scales, ERRORS, j):
            error = propagated_error(joint, rows(scales, ERRORS, ROWS), j)
            growth = max(growth, error / at(scales, ERRORS, j))
    _find_constraints(sensor, zs, root, scales, growth, constraints)
    # Only a singular covariance lets a constraint fix a component that it does not involve.
    rounding = 0.0 if at(scores, 0, REGULAR) else _rounding(sensor, scales)
    put(scores, 0, REGULAR, 0.0)
    for i in range(n):
        _clear_if_under(root, i, rounding * at(scales, STDS, i))
    for j in range(m):
        solved = whole(at(constraints, j, m + n + 1)) - m
        if solved >= 0:
            terms = 0.0
            for i in range(n):
                terms += abs(at(constraints, j, m + i)) * _deviation(root, i) * (i != solved)
            for row in range(n):
                put(root, row, solved, 0.0)
                others = _dot(root, row, constraints, j)
                put(root, row, solved, -others / at(constraints, j, m + solved))
            _clear_if_under(root, solved, ROUNDING * terms / abs(at(constraints, j, m + solved)))
    return _agrees(sensor, zs, body, joint, scores, growth)


@inner
def _rounding(sensor: Matrix, scales: Matrix) -> float:
    """The share of a component's old deviation under which its new one is taken for rounding.

    An output that has noise leaves a real deviation, however vague the prior was.
    """
    m = header(sensor, OUTPUTS)
    noise_root = rows(sensor, NOISE, NOISE + m)
    share = ROUNDING
    for j in range(m):
        noise = _deviation(noise_root, j)
        if noise > 0.0:
            share = min(share, MARGIN * ROUNDING * noise / at(scales, ERRORS, j))
    return share


@inner
def _clear_if_under(root: Matrix, i: int, least: float) -> None:
    if _deviation(root, i) < least:
        for row in range(height(root)):
            put(root, row, i, 0.0)


@inner
def _find_constraints(
    sensor: Matrix, zs: Matrix, root: Matrix, scales: Matrix, growth: float, constraints: Matrix
) -> None:
    """Gauss-Jordan elimination of the outputs, in the sources of noise first and then the state.

    A row of `constraints` holds an output's m noise terms, n slopes, error and pivot column.
    `growth` is how far nearly parallel outputs have multiplied the errors.
    """
    n = height(root)
    m = height(constraints)
    jacobian = _jacobian(sensor, height(root))
    noise = rows(sensor, NOISE, NOISE + m)
    error = m + n
    pivot = m + n + 1
    for j in range(m):
        for i in range(error):
            put(constraints, j, i, at(noise, i, j) if i < m else 0.0)
        for i in range(height(jacobian)):
            put(constraints, j, m + i, at(jacobian, i, j))
        put(constraints, j, error, at(scales, ERRORS, j))
        put(constraints, j, pivot, UNUSABLE if math.isnan(at(zs, 0, j)) else WAITING)
    for j in range(m):
        best = -1
        largest = ROUNDING * _deviation(noise, j)
        if at(constraints, j, pivot) == WAITING:
            for i in range(m):
                if abs(at(constraints, j, i)) > largest:
                    best = i
                    largest = abs(at(constraints, j, i))
        if best >= 0:
            _pivot_on(constraints, j, best)
    for _ in range(m):
        j, i = _best_pivot(scales, constraints)
        if j < 0:
            break
        variance_left = 0.0
        for row in range(n):
            variance_left += _dot(root, row, constraints, j) ** 2
        if variance_left <= (growth * at(constraints, j, error)) ** 2:
            _pivot_on(constraints, j, m + i)
        else:  # U h is more than rounding, so the output is not linear.
            put(constraints, j, pivot, UNUSABLE)


@inner
def _best_pivot(scales: Matrix, constraints: Matrix) -> tuple[int, int]:
    """The waiting constraint and the component whose term is largest relative to its error."""
    m = height(constraints)
    error = width(constraints) - 2
    constraint = -1
    component = -1
    largest = 1.0
    for j in range(m):
        if at(constraints, j, error + 1) == WAITING:
            for i in range(error - m):
                term = abs(at(constraints, j, m + i)) * at(scales, STDS, i)
                ratio = term / at(constraints, j, error)
                if ratio > largest:
                    constraint = j
                    component = i
                    largest = ratio
    return constraint, component


@inner
def _pivot_on(constraints: Matrix, j: int, column: int) -> None:
    error = width(constraints) - 2
    put(constraints, j, error + 1, float(column))
    for other in range(height(constraints)):
        factor = 0.0 if other == j else at(constraints, other, column) / at(constraints, j, column)
        if factor:
            for i in range(error):
                rest = at(constraints, other, i) - factor * at(constraints, j, i)
                put(constraints, other, i, 0.0 if i == column else rest)
        put(
            constraints,
            other,
            error,
            at(constraints, other, error) + abs(factor) * at(constraints, j, error),
        )


@inner
def _dot(root: Matrix, row: int, constraints: Matrix, j: int) -> float:
    total = 0.0
    for i in range(height(root)):
        total += at(root, row, i) * at(constraints, j, height(constraints) + i)
    return total


@inner
def _agrees(
    sensor: Matrix, zs: Matrix, body: Matrix, joint: Matrix, scores: Matrix, growth: float
) -> bool:
    """Whether each output that has zero variance agrees with each track's mean."""
    n = width(body)
    m = header(sensor, OUTPUTS)
    jacobian = _jacobian(sensor, n)
    for j in range(m):
        if at(joint, j, j) == 0.0:
            for track in range(height(body) - n):
                scale = abs(at(zs, track, j)) + abs(at(sensor, OFFSET, j))
                for i in range(height(jacobian)):
                    scale += abs(at(jacobian, i, j) * at(body, n + track, i))
                slope_error = (
                    growth * at(sensor, SLOPE_ERROR, j) * (1.0 + math.sqrt(at(scores, track, NIS)))
                )
                tolerance = RELATIVE_TOLERANCE * scale + ABSOLUTE_TOLERANCE + slope_error
                if abs(at(joint, m + n + track, j)) > tolerance:
                    return False
    return True
