"""A belief, and a model y = offset + J x + noise, as one array each.

Passing an array to a kernel costs as much as the arithmetic of a small step, so kernels take few.
Rows are padded with zeros to a whole number of SIMD vectors.

The rows of a belief of n components:

    ANGLES        1.0 for each component that is an angle
    SCORES        the log evidence, the last reading's normalized innovation squared (NIS), 1.0 if
                  the last move left the covariance regular, and what `triage` keeps of the readings
                  that it found straight
    BODY on       n rows of U, and then the mean

The rows of a model of k outputs:

    HEADER        the fields OUTPUTS, INPUTS, KIND and ZERO_NOISE
    OFFSET        the constant term
    CIRCULAR      1.0 for each output that is an angle
    VALUE         what was measured
    SLOPE_ERROR   a bound on the rounding in U J', where that comes from finite differences
    NOISE on      a k x k triangular square root of the noise, and then INPUTS rows of J'
"""

import math
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numba import types

from bayesfilter._checks.axes import require_axes
from bayesfilter._kernels.compiling import COMPILES, kernel, variable
from bayesfilter._kernels.kalman.algebra import clear, copy, scratch, triangularize
from bayesfilter._kernels.kalman.matrices import (
    Matrix,
    as_matrix,
    at,
    from_bytes,
    height,
    pick,
    put,
    release,
    rows,
)
from bayesfilter._kernels.kalman.numbers import LANES, inlined, inner
from bayesfilter._kernels.primitives import whole
from bayesfilter.protocols import Array

ANGLES, SCORES, BODY = range(3)
EVIDENCE, NIS, REGULAR, AGE, STRAIGHT = range(5)

HEADER, OFFSET, CIRCULAR, VALUE, SLOPE_ERROR, NOISE = range(6)
OUTPUTS, INPUTS, KIND, ZERO_NOISE = range(4)
# The values of KIND. An EXTENDED or SLOPES model is linearized at one belief, and its offset is
# the whole predicted mean. SLOPES has n rows of U J' in place of J' and, if it has zero noise,
# n rows of J' after them.
LINEAR, EXTENDED, SLOPES = range(3)
# The values of ZERO_NOISE besides 0: the noise covariance is singular; some output has no noise.
SINGULAR, NOISELESS = 1, 2

# A standard deviation this small, relative to the numbers that it was computed from, is rounding.
ROUNDING = 2.0**-46

UNEQUAL_ROWS = "a model's mean, Jacobian and noise root must have one row per output"

NO_MODEL = np.zeros((NOISE, LANES))
# The types of float64 arrays of any memory layout, read-only ones too.
ANY_VECTOR = types.Array(types.float64, 1, "A", readonly=True)
ANY_MATRIX = types.Array(types.float64, 2, "A", readonly=True)


@inlined
def header(model: Matrix, field: int) -> int:
    return whole(pick(model, HEADER, field, 0))


def padded(size: int) -> int:
    """The length of a row that holds so many components."""
    return (size + LANES - 1) & -LANES


def pack_belief(mean: Array, root: Array, angles: tuple[int, ...]) -> bytearray:
    """N(mean, root root'), as bytes because they are quicker to copy than an array."""
    n = len(mean)
    state = np.zeros((BODY + n + 1, padded(n)))
    for axis in angles:
        state[ANGLES, axis] = 1.0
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
        raise ValueError(UNEQUAL_ROWS)
    if not COMPILES:
        # No kernel will read this. A move with a control input still finds its offset in it.
        return np.vstack([np.zeros(k), offset, root.T, matrix.T])
    # A kernel takes longer to return an array than to fill one. So this has room for every output.
    packed = np.zeros((NOISE + k + matrix.shape[1], padded(k or 1)))
    missing = _packer()(packed, kind, offset, flags(angles, k), value, matrix, root)
    return packed[:-missing, : padded(k - missing or 1)].copy() if missing else packed


def measured(packed: Array) -> bytes:
    """The floats of a packed reading's z, without its missing components."""
    z: bytes = packed[VALUE].tobytes()
    return z


@lru_cache(maxsize=256)
def flags(axes: tuple[int, ...], size: int) -> Array:
    """1.0 at each of `axes`. The array is shared, and must not be changed."""
    require_axes("angles", axes, size)
    return np.bincount(np.array(axes, dtype=np.intp), minlength=size).astype(np.float64)


def compiled_for(function: Any, *signature: Any) -> Callable[..., Any]:
    """A kernel for these types only. Calling it skips numba's search for a matching version."""
    compiled: Callable[..., Any] = function.compile(signature)
    return compiled


@cache
def _packer() -> Callable[..., int]:
    arguments = types.float64[:, ::1], types.intp, *[ANY_VECTOR] * 3, ANY_MATRIX, ANY_MATRIX
    return compiled_for(_pack, *arguments)


@kernel(nogil=False, _nrt=False)
def _pack(
    packed: Array,
    kind: int,
    offset: Array,
    circular: Array,
    value: Array,
    matrix: Array,
    root: Array,
) -> int:
    """Fill the top left of `packed`, which is zero. Returns how many outputs are missing."""
    inputs = matrix.shape[1]
    sources = root.shape[1]
    k = variable(0)
    for j in range(len(matrix)):
        k += not math.isnan(value[j])
    width = ((k - 1) | (LANES - 1)) + 1 if k else LANES
    model = as_matrix(packed)
    noise = scratch(model, k + sources + 1, width)
    clear(noise)
    errors = rows(noise, k + sources, k + sources + 1)
    column = 0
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
    put(model, HEADER, ZERO_NOISE, float(_triangle(noise, k, errors)))
    copy(rows(noise, 0, k), rows(model, NOISE, NOISE + k))
    release(noise)
    put(model, HEADER, OUTPUTS, float(k))
    put(model, HEADER, INPUTS, float(inputs))
    put(model, HEADER, KIND, float(kind))
    return len(matrix) - k


@inner
def _triangle(noise: Matrix, k: int, errors: Matrix) -> int:
    """Reduce the rows of `noise` after the first k to a triangle in those k. Gives ZERO_NOISE."""
    # A row whose first nonzero entry is in an unused column joins the triangle unchanged.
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
    finite = True
    for i in range(len(control)):
        for j in range(control.shape[1]):
            u_j = at(from_bytes(u, 1), 0, j) if COMPILES else np.frombuffer(u)[j]
            model[OFFSET, i] += control[i, j] * u_j
        finite &= math.isfinite(model[OFFSET, i])
    return finite
