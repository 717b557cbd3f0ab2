"""The arithmetic and the conversion that linear motion and linear sensors share."""

import struct
from typing import Any

import numpy as np

from bayesfilter._checks import arguments
from bayesfilter._math.covariance import covariance_root
from bayesfilter.protocols import Array

_ARRAY = np.ndarray
_FLOAT = np.dtype(np.float64)


def affine(states: Array, matrix: Array, offset: Array) -> Array:
    """matrix x + offset, for each of states (N, n)."""
    result: Array = states.dot(matrix.T)
    if any(offset.tolist()):
        result += offset
    return result


def step_matrix(name: str, given: Any) -> Array:
    """The F or the H of one step."""
    return arguments.matrix(name, _one_step(name, given))


def step_root(cov: Any, size: int, index: Any) -> Array:
    """The root of the noise of one step."""
    _one_step("cov", cov)
    return covariance_root("cov", cov, size, index)


def _one_step(name: str, given: Any) -> Array:
    array = arguments.floats(name, given)
    if array.ndim == 3:
        raise ValueError(
            f"{name} must be one matrix, but has shape {array.shape}; for a different one at each"
            " step, give the sequence a list of models, as in"
            " [LinearSensor(H, R) for H, R in zip(Hs, Rs)]"
        )
    return array


def as_bytes(name: str, given: Any, size: int) -> bytes:
    """The bytes of a vector's floats. Lists, tuples and arrays skip the general checks."""
    kind = type(given)
    numbers = None
    if kind is list or kind is tuple:
        numbers = given if arguments.REAL.issuperset(map(type, given)) else None
    elif kind is _ARRAY and given.shape in ((size,), (size, 1)):
        if given.dtype is _FLOAT:
            return given.tobytes()  # type: ignore[no-any-return]
        numbers = given.ravel().tolist() if given.dtype.kind in "fiu" else None
    elif kind in arguments.REAL:
        numbers = (given,)
    if numbers is not None:
        try:
            return struct.pack(f"{size}d", *numbers)
        except struct.error:
            pass
    return arguments.vector(name, given, size, missing=True).tobytes()
