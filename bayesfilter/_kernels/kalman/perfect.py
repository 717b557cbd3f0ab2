"""Telling a variance that is exactly zero from rounding, for models whose noise is singular.

Without this, a perfect sensor that repeats itself would divide one rounding error by another.
"""

import math

from bayesfilter._kernels.kalman.algebra import inherited
from bayesfilter._kernels.kalman.matrices import Matrix, at, block, entry, height, put, rows, width
from bayesfilter._kernels.kalman.numbers import inlined, inner, some, where
from bayesfilter._kernels.kalman.packing import (
    BLUR,
    INPUTS,
    KIND,
    NIS,
    NOISE,
    OFFSET,
    OUTPUTS,
    ROUNDING,
    SLOPES,
    header,
)

# How closely a perfect reading of something known must agree: relatively, and near zero.
AGREEMENT, AGREEMENT_NEAR_ZERO = 1e-9, 1e-12
# The last rows of `work` hold the state's deviations before a step, and the deviation that
# rounding alone could give each output.
ROWS = 2
STDS, ERRORS = range(ROWS)
# In place of a pivot.
WAITING, UNUSABLE = -1.0, -2.0


@inner
def find_errors(model: Matrix, root: Matrix, joint: Matrix, work: Matrix) -> Matrix:
    """Fill the last rows of `work`, and return ERRORS. Clear outputs that are all rounding.

    `joint` is the noise root above U J'.
    """
    k, n, notes = (
        header(model, OUTPUTS),
        height(root),
        rows(work, height(work) - ROWS, height(work)),
    )
    tangent, spread = _tangent(model, n), rows(joint, 0, k + n)
    for i in range(n):
        put(notes, STDS, i, _deviation(root, i))
    for j in range(k):
        scale = deviation = _deviation(spread, j)
        for i in range(height(tangent)):
            scale += abs(at(tangent, i, j)) * at(notes, STDS, i)
        error = ROUNDING * scale + at(model, BLUR, j)
        put(notes, ERRORS, j, error)
        void = deviation < where(at(joint, j, j) == 0.0, error, 0.0)
        for i in range(k + n if some(void) else 0):
            put(spread, i, j, where(void, 0.0, at(spread, i, j)))
    return rows(notes, ERRORS, ERRORS + 1)


@inlined
def _tangent(model: Matrix, n: int) -> Matrix:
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

    For a combination h of outputs that has no noise, U h should be zero, but holds rounding of the
    old U's size, which a repeat would take for variance. So a column of U is solved for anew.
    """
    if not height(joint):
        return True
    n, m = width(body), header(sensor, OUTPUTS)
    root, notes = rows(body, 0, n), rows(work, height(work) - ROWS, height(work))
    links = block(work, height(joint), height(joint) + m, 0, m + n + 2)
    growth = 1.0
    for j in range(m):
        if at(joint, j, j) == 0.0 and at(notes, ERRORS, j):
            growth = max(
                growth, inherited(joint, rows(notes, ERRORS, ROWS), j) / at(notes, ERRORS, j)
            )
    _find_links(sensor, zs, root, notes, growth, links)
    for j in range(m):
        solved = int(at(links, j, m + n + 1)) - m
        for row in range(n if solved >= 0 else 0):
            put(root, row, solved, 0.0)
            put(root, row, solved, -_dot(root, row, links, j) / at(links, j, m + solved))
    for i in range(n):
        for row in range(n if _deviation(root, i) < ROUNDING * at(notes, STDS, i) else 0):
            put(root, row, i, 0.0)
    return _agrees(sensor, zs, body, joint, scores, growth)


@inner
def _find_links(
    sensor: Matrix, zs: Matrix, root: Matrix, notes: Matrix, growth: float, links: Matrix
) -> None:
    """Gauss-Jordan elimination of the outputs, in the sources of noise first and then the state.

    A row of `links` is an output's m sources, its n slopes, its error, and its pivot if it has one.
    `growth` is how far nearly parallel outputs have multiplied the errors.
    """
    n, m, tangent = height(root), height(links), _tangent(sensor, height(root))
    noise, error, pivot = rows(sensor, NOISE, NOISE + m), m + n, m + n + 1
    for j in range(m):
        for i in range(error):
            put(links, j, i, at(noise, i, j) if i < m else 0.0)
        for i in range(height(tangent)):
            put(links, j, m + i, at(tangent, i, j))
        put(links, j, error, at(notes, ERRORS, j))
        put(links, j, pivot, UNUSABLE if math.isnan(at(zs, 0, j)) else WAITING)
    for j in range(m):
        best, largest = -1, ROUNDING * _deviation(noise, j)
        for i in range(m if at(links, j, pivot) == WAITING else 0):
            if abs(at(links, j, i)) > largest:
                best, largest = i, abs(at(links, j, i))
        if best >= 0:
            _pivot_on(links, j, best)
    for _ in range(m):
        j, i = _clearest(notes, links)
        if j < 0:
            break
        left = 0.0
        for row in range(n):
            left += _dot(root, row, links, j) ** 2
        if left <= (growth * at(links, j, error)) ** 2:
            _pivot_on(links, j, m + i)
        else:  # More than rounding is left of U h, so the model bends.
            put(links, j, pivot, UNUSABLE)


@inner
def _clearest(notes: Matrix, links: Matrix) -> tuple[int, int]:
    """The waiting link, and the component, whose part in it stands furthest above its error."""
    m, error = height(links), width(links) - 2
    link, component, largest = -1, -1, 1.0
    for j in range(m):
        for i in range(error - m if at(links, j, error + 1) == WAITING else 0):
            ratio = abs(at(links, j, m + i)) * at(notes, STDS, i) / at(links, j, error)
            if ratio > largest:
                link, component, largest = j, i, ratio
    return link, component


@inner
def _pivot_on(links: Matrix, j: int, column: int) -> None:
    error = width(links) - 2
    put(links, j, error + 1, float(column))
    for other in range(height(links)):
        factor = 0.0 if other == j else at(links, other, column) / at(links, j, column)
        for i in range(error if factor else 0):
            rest = at(links, other, i) - factor * at(links, j, i)
            put(links, other, i, 0.0 if i == column else rest)
        put(links, other, error, at(links, other, error) + abs(factor) * at(links, j, error))


@inner
def _dot(root: Matrix, row: int, links: Matrix, j: int) -> float:
    total = 0.0
    for i in range(height(root)):
        total += at(root, row, i) * at(links, j, height(links) + i)
    return total


@inner
def _agrees(
    sensor: Matrix, zs: Matrix, body: Matrix, joint: Matrix, scores: Matrix, growth: float
) -> bool:
    """Whether each output that has no variance reads what each track knows."""
    n, m = width(body), header(sensor, OUTPUTS)
    tangent = _tangent(sensor, n)
    for j in range(m):
        for track in range(height(body) - n if at(joint, j, j) == 0.0 else 0):
            scale = abs(at(zs, track, j)) + abs(at(sensor, OFFSET, j))
            for i in range(height(tangent)):
                scale += abs(at(tangent, i, j) * at(body, n + track, i))
            blur = growth * at(sensor, BLUR, j) * (1.0 + math.sqrt(at(scores, track, NIS)))
            if abs(at(joint, m + n + track, j)) > AGREEMENT * scale + AGREEMENT_NEAR_ZERO + blur:
                return False
    return True
