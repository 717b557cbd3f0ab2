"""A belief, and a model y = offset + J x + noise, as one array each.

Handing an array to a kernel costs as much as the arithmetic of a small step, so each kernel takes
few. Rows are padded with zeros to whole lanes.

A belief of n components has the rows ANGLES (1.0 for each angle), SCORES (the log evidence, and
the NIS of the last reading), then from BODY on n rows of U and one row for the mean.

A model of k outputs has the rows HEADER, OFFSET, CIRCULAR (1.0 for each angle), VALUE (what was
measured), then from NOISE on a k x k triangular root of the noise, and last J'.
"""

import math
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numba import types

from bayesfilter._kalman.algebra import TINY, triangularize
from bayesfilter._kalman.lanes import LANES
from bayesfilter._kalman.memory import as_matrix
from bayesfilter.axes import require_axes
from bayesfilter.compiling import kernel, variable
from bayesfilter.protocols import Array

ANGLES, SCORES, BODY = range(3)
EVIDENCE, NIS = range(2)

HEADER, OFFSET, CIRCULAR, VALUE, NOISE = range(5)
# The header. PERFECT is 0 unless the noise is singular. Then it is the error of J in units of
# ROUNDING: 1.0, or DIFFERENCED.
OUTPUTS, INPUTS, KIND, PERFECT = range(4)
# The kinds. The last two hold for one belief only: their offset is the whole predicted mean, and
# an unscented model holds U J' in place of J'.
LINEAR, EXTENDED, UNSCENTED = range(3)

# A standard deviation this small, beside the numbers that it was computed from, is rounding.
ROUNDING = 2.0**-46
# A Jacobian from differences is good to about seven digits.
DIFFERENCED = 2.0**23

NO_MODEL = np.zeros((NOISE, LANES))


def pack_belief(mean: Array, root: Array, angles: tuple[int, ...]) -> bytearray:
    """N(mean, root root'), as bytes because they are quicker to copy than an array."""
    n = len(mean)
    state = np.zeros((BODY + n + 1, (n + LANES - 1) & -LANES))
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
    inputs, sources = matrix.shape[1], root.shape[1]
    k = variable(0)
    for j in range(len(matrix)):
        k += not math.isnan(value[j])
    width = max((k + LANES - 1) & -LANES, LANES)
    model = np.zeros((NOISE + k + inputs, width))
    noise = np.zeros((k + sources + 1, width))
    floors = noise[k + sources]
    column = 0
    for j in range(len(matrix)):
        if not math.isnan(value[j]):
            model[OFFSET, column], model[CIRCULAR, column] = offset[j], circular[j]
            model[VALUE, column] = value[j]
            for i in range(inputs):
                model[NOISE + k + i, column] = matrix[j, i]
            for i in range(sources):
                noise[k + i, column] = root[j, i]
                floors[column] += ROUNDING * ROUNDING * root[j, i] * root[j, i]
            column += 1

    # A source that starts in a column of its own is a row of the triangle as it stands.
    end = k
    for i in range(k, k + sources):
        first = 0
        while first < k and noise[i, first] * noise[i, first] < floors[first] + TINY:
            first += 1
        if first < k:
            free = noise[first, first] == 0.0
            row = first if free else end
            end += not free
            for j in range(k):
                noise[row, j] = noise[i, j] if j >= first else 0.0
    triangularize(noise[:end], k, k, width, floors)

    for i in range(k):
        for j in range(i, k):
            model[NOISE + i, j] = noise[i, j]
        if noise[i, i] == 0.0:
            model[HEADER, PERFECT] = 1.0
    model[HEADER, OUTPUTS], model[HEADER, INPUTS], model[HEADER, KIND] = k, inputs, kind
    return model


@kernel(nogil=False, _nrt=False)
def add_to_offset(model: Array, control: Array, u: bytes) -> bool:
    """offset += control u. Returns whether the sum is finite."""
    inputs, finite = as_matrix(u, 1), True
    for i in range(len(control)):
        for j in range(control.shape[1]):
            model[OFFSET, i] += control[i, j] * inputs[0, j]
        finite &= math.isfinite(model[OFFSET, i])
    return finite
