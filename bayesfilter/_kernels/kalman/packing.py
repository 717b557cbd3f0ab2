"""A belief, and a model y = offset + J x + noise, as one array each.

Handing an array to a kernel costs as much as the arithmetic of a small step, so each kernel takes
few. Rows are padded with zeros to whole lanes.

A belief of n components has the rows ANGLES (1.0 for each angle), SCORES (the log evidence, and
the NIS of the last reading), then from BODY on n rows of U and one row for the mean.

A model of k outputs has the rows HEADER, OFFSET, CIRCULAR (1.0 for each angle), VALUE (what was
measured), BLUR (the error of U J', where that comes from differences of a function), then from
NOISE on a k x k triangular root of the noise, and last INPUTS rows of J'.
"""

import math
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numba import types

from bayesfilter._checks.axes import require_axes
from bayesfilter._kernels.compiling import kernel, variable
from bayesfilter._kernels.kalman.algebra import clear, copy, scratch, triangularize
from bayesfilter._kernels.kalman.matrices import (
    Matrix,
    as_matrix,
    at,
    from_bytes,
    give_back,
    height,
    pick,
    put,
    rows,
)
from bayesfilter._kernels.kalman.numbers import LANES, inlined, inner
from bayesfilter.protocols import Array

ANGLES, SCORES, BODY = range(3)
EVIDENCE, NIS = range(2)

HEADER, OFFSET, CIRCULAR, VALUE, BLUR, NOISE = range(6)
# The header.
OUTPUTS, INPUTS, KIND, PERFECT = range(4)
# The kinds. The last two hold for one belief only: their offset is the whole predicted mean. SLOPES
# has n rows of U J' in place of J', and if it is perfect, n rows of J' after them.
LINEAR, EXTENDED, SLOPES = range(3)
# PERFECT is 0, or says that the noise is singular, or further that some output has none.
SINGULAR, NOISELESS = 1, 2

# A standard deviation this small, beside the numbers that it was computed from, is rounding.
ROUNDING = 2.0**-46

NO_MODEL = np.zeros((NOISE, LANES))


@inlined
def header(model: Matrix, field: int) -> int:
    return int(pick(model, HEADER, field, 0))


def padded(size: int) -> int:
    """The length of a row that holds so many components."""
    return (size + LANES - 1) & -LANES


def pack_belief(mean: Array, root: Array, angles: tuple[int, ...]) -> bytearray:
    """N(mean, root root'), as bytes because they are quicker to copy than an array."""
    n = len(mean)
    state = np.zeros((BODY + n + 1, padded(n)))
    state[ANGLES, list(angles)] = 1.0
    state[BODY:-1, :n], state[-1, :n] = root.T, mean
    return bytearray(state.data)


def pack_model(
    kind: int,
    offset: Array,
    matrix: Array,
    root: Array,
    angles: tuple[int, ...] = (),
    value: Array | None = None,
) -> Array:
    """From the offset (k,), J (k, n) and a noise root (k, r). Missing outputs are left out."""
    k = len(offset)
    value = flags((), k) if value is None else value
    if not len(matrix) == len(root) == len(value) == k:
        raise ValueError("a model's mean, Jacobian and noise root must have one row per output")
    return _packer()(kind, offset, flags(angles, k), value, matrix, root)


@lru_cache(maxsize=256)
def flags(axes: tuple[int, ...], size: int) -> Array:
    """1.0 at each of `axes`. The array is shared, and must not be changed."""
    require_axes("angles", axes, size)
    return np.bincount(np.array(axes, dtype=np.intp), minlength=size).astype(np.float64)


@cache
def _packer() -> Callable[..., Array]:
    """`_pack`, compiled once for float64 arrays of any layout, read-only ones too."""
    vector, matrix = (types.Array(types.float64, ndim, "A", readonly=True) for ndim in (1, 2))
    dispatcher: Any = _pack
    compiled: Callable[..., Array] = dispatcher.compile((types.intp, *[vector] * 3, matrix, matrix))
    return compiled


@kernel(nogil=False)
def _pack(
    kind: int, offset: Array, circular: Array, value: Array, matrix: Array, root: Array
) -> Array:
    inputs, sources, k = matrix.shape[1], root.shape[1], variable(0)
    for j in range(len(matrix)):
        k += not math.isnan(value[j])
    width = ((k - 1) | (LANES - 1)) + 1 if k else LANES
    packed = np.zeros((NOISE + k + inputs, width))
    model = as_matrix(packed)
    noise = scratch(model, k + sources + 1, width)
    clear(noise)
    errors, column = rows(noise, k + sources, k + sources + 1), 0
    for j in range(len(matrix)):
        if not math.isnan(value[j]):
            put(model, OFFSET, column, offset[j])
            put(model, CIRCULAR, column, circular[j])
            put(model, VALUE, column, value[j])
            for i in range(inputs):
                put(model, NOISE + k + i, column, matrix[j, i])
            variance = 0.0
            for i in range(sources):
                source = root[j, i]
                put(noise, k + i, column, source)
                variance += source * source
            put(errors, 0, column, ROUNDING * math.sqrt(variance))
            column += 1
    put(model, HEADER, PERFECT, float(_triangle(noise, k, errors)))
    copy(rows(noise, 0, k), rows(model, NOISE, NOISE + k))
    give_back(noise)
    put(model, HEADER, OUTPUTS, float(k))
    put(model, HEADER, INPUTS, float(inputs))
    put(model, HEADER, KIND, float(kind))
    return packed


@inner
def _triangle(noise: Matrix, k: int, errors: Matrix) -> int:
    """Fold the sources under the first k rows of `noise` into those. Returns PERFECT."""
    # A source that starts in a column of its own is a row of the triangle as it stands.
    end = k
    for i in range(k, height(noise) - 1):
        first = 0
        while first < k and abs(at(noise, i, first)) <= at(errors, 0, first):
            first += 1
        if first < k:
            free = at(noise, first, first) == 0.0
            row = first if free else end
            end += not free
            for j in range(k):
                put(noise, row, j, at(noise, i, j) if j >= first else 0.0)
    triangularize(rows(noise, 0, end), k, k, errors)
    result = 0
    for j in range(k):
        if at(noise, j, j) == 0.0 and result != NOISELESS:
            result = SINGULAR if at(errors, 0, j) else NOISELESS
    return result


@kernel(nogil=False, _nrt=False)
def add_to_offset(model: Array, control: Array, u: bytes) -> bool:
    """offset += control u. Returns whether the sum is finite."""
    inputs, finite = from_bytes(u, 1), True
    for i in range(len(control)):
        for j in range(control.shape[1]):
            model[OFFSET, i] += control[i, j] * at(inputs, 0, j)
        finite &= math.isfinite(model[OFFSET, i])
    return finite
