"""Checks on users' arguments. Each returns the clean value or raises, naming the argument."""

import math
import operator
from datetime import date, timedelta
from itertools import chain
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from bayesfilter._checks import labelled
from bayesfilter.protocols import Array

_FLOAT = np.dtype(np.float64)
REAL = {float, int, np.float64, np.float32}
_PLAIN = {*REAL, np.ndarray}
_ROWS = {list, tuple}
_SECOND = np.timedelta64(1, "s")
_DATES = "dates have no natural zero; subtract a start, or take differences for time steps"


def floats(name: str, value: ArrayLike) -> Array:
    """A private float array of any shape, with durations in seconds and missing entries as NaN."""
    if type(value) is ndarray and value.dtype is _FLOAT:
        return value.copy()
    kind = type(value)
    try:
        if kind in REAL or (kind in _ROWS and REAL.issuperset(map(type, value))):  # type: ignore[arg-type]
            return np.array(value, _FLOAT)
        return _converted(value)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be numbers: {error}") from None


def states(value: ArrayLike) -> Array:
    """States (N, n) for a model to read. An array of that form is not copied."""
    if type(value) is np.ndarray and value.ndim == 2 and value.size and value.dtype.kind == "f":
        return value
    return matrix("states", value)


def generator(rng: Any) -> np.random.Generator:
    """The generator itself, or a new one from a seed or from None."""
    if isinstance(rng, np.random.Generator):
        return rng
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise ValueError(f"rng must be a numpy Generator or a seed, but is {rng!r}") from None


def deviations(name: str, value: ArrayLike, size: int) -> Array:
    """`size` standard deviations, from one for all components or from one for each."""
    given = floats(name, value)
    given = vector(name, given, size if given.ndim else 1)
    for extreme in given.min(), given.max():
        number(name, float(extreme), 0, 1e150)
    return np.resize(given, size)


def vector(name: str, value: ArrayLike, size: int | None = None, *, missing: bool = False) -> Array:
    """A finite vector, from a scalar, a flat list, a row or a column. `missing` allows NaN."""
    array = floats(name, value)
    is_valid = _has_no_infinity(array) if missing else is_finite(array)
    if is_valid and size and array.shape == (size,):
        return array
    if array.size not in (*array.shape, 1) or array.size == 0 or size not in (None, array.size):
        wanted = "be a vector" if size is None else f"have shape ({size},)"
        raise ValueError(f"{name} must {wanted}, but has shape {array.shape}")
    if not is_valid:
        raise ValueError(f"{name} must be finite, but is {array.ravel()}")
    return array.reshape(-1)


def matrix(
    name: str, value: ArrayLike, rows: int | None = None, columns: int | None = None
) -> Array:
    """A finite matrix. A scalar is 1 x 1 and a flat list is one row."""
    array = np.atleast_2d(floats(name, value))
    wanted = (rows or array.shape[0], columns or array.shape[1])
    if array.shape != wanted or array.size == 0:
        raise ValueError(f"{name} must be a matrix of shape {wanted}, but has shape {array.shape}")
    if not is_finite(array):
        raise ValueError(f"{name} must be finite")
    return array


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """A finite number from `low` to `high`, inclusive."""
    if type(value) is float and low < value < high:
        return value + 0.0
    try:
        if type(value) not in REAL and (value is None or np.ndim(value)):
            raise TypeError
        real = value if type(value) in REAL else _converted(value)
        result = float(real) + 0.0  # numpy refuses -0.0 as a scale
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"{name} must be a number, but is {value!r}") from None
    if not (math.isfinite(result) and low <= result <= high):
        limits = f" and at least {low:g}" if low > -math.inf else ""
        limits += f" and at most {high:g}" if high < math.inf else ""
        raise ValueError(f"{name} must be finite{limits}, but is {value!r}")
    return result


def positive(name: str, value: Any) -> float:
    """A finite number above zero."""
    result = number(name, value)
    if result <= 0:
        raise ValueError(f"{name} must be above 0, but is {value!r}")
    return result


def count(name: str, value: Any, low: int, high: int) -> int:
    """A whole number from `low` to `high`, inclusive."""
    try:
        result = operator.index(value)
    except TypeError:
        raise ValueError(f"{name} must be a whole number, but is {value!r}") from None
    if not low <= result <= high:
        raise ValueError(f"{name} must be from {low:,} to {high:,}, but is {result:,}")
    return result


def _converted(value: Any) -> Array:
    """Any array-like as floats. Masked entries become NaN, and durations become seconds."""
    listed = isinstance(value, list | tuple)
    if listed and _holds_mask(value):
        return np.array([_converted(row) for row in value])
    array = np.asanyarray(value)
    kind = array.dtype.kind
    if kind in "cV":
        raise TypeError("they must be real")
    if kind == "M":
        raise TypeError(_DATES)
    if listed and (kind == "m" or (kind == "O" and array.ndim > 1)):
        # numpy gives the unit of a duration to the whole numbers beside it, or drops that unit.
        return np.array([_converted(row) for row in value])
    if kind == "m":
        array = array / _SECOND
    if type(array) is not np.ndarray and np.ma.isMaskedArray(array):
        array = np.ma.filled(array if kind == "O" else array.astype(np.float64), np.nan)
    if kind == "O":
        return np.fromiter(map(_entry, array.flat), _FLOAT, array.size).reshape(array.shape)
    return np.array(array, dtype=np.float64, order="C")


def _entry(value: Any) -> float:
    """One entry of an array of objects."""
    if type(value) in REAL:
        return float(value)
    if labelled.is_missing(value):
        return math.nan
    if isinstance(value, date):
        raise TypeError(_DATES)
    if isinstance(value, timedelta):
        return value / timedelta(seconds=1)
    return float(_converted(value) if isinstance(value, np.generic) else value)


def _holds_mask(rows: list[Any] | tuple[Any, ...]) -> bool:
    """Whether a nested list holds a masked array, whose mask `np.array` would silently drop."""
    kinds = set(map(type, rows))
    if kinds <= _PLAIN:
        return False
    if kinds <= _ROWS:
        return _holds_mask(list(chain.from_iterable(rows)))
    return any(
        _holds_mask(row) if isinstance(row, list | tuple) else np.ma.isMaskedArray(row)
        for row in rows
    )


def is_finite(array: Array) -> bool:
    # On a few numbers, Python's sum is several times quicker than numpy's reductions.
    small = array.size <= 64 and math.isfinite(sum(array.ravel().tolist()))
    return small or bool(np.isfinite(array).all())


def _has_no_infinity(array: Array) -> bool:
    # A quick test for short arrays: both infinities hold the byte 0xF0, and most numbers do not.
    if array.size <= 64 and 0xF0 not in array.tobytes():
        return True
    return not np.count_nonzero(np.isinf(array))
