"""Checks on users' arguments. Each returns a private copy or raises, naming the argument."""

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesfilter.protocols import Array


def floats(name: str, value: ArrayLike) -> Array:
    """A float array of any shape, with masked entries as NaN."""
    try:
        if isinstance(value, np.ma.MaskedArray):
            value = value.astype(np.float64).filled(np.nan)
        return np.array(value, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numbers: {error}") from None


def vector(name: str, value: ArrayLike, size: int | None = None, *, missing: bool = False) -> Array:
    """A finite vector, from a scalar, a flat list, a row or a column. `missing` allows NaN."""
    array = floats(name, value)
    if array.size not in (*array.shape, 1) or array.size == 0 or size not in (None, array.size):
        wanted = "be a vector" if size is None else f"have shape ({size},)"
        raise ValueError(f"{name} must {wanted}, but has shape {array.shape}")
    if not _finite(array) and (not missing or np.isinf(array).any()):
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
    if not _finite(array):
        raise ValueError(f"{name} must be finite")
    return array


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """A finite number from `low` to `high`, inclusive."""
    try:
        result = float(value)
    except (TypeError, ValueError):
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


def _finite(array: Array) -> bool:
    # On a few numbers, Python's sum is several times quicker than numpy's reductions.
    small = array.size <= 64 and math.isfinite(sum(array.ravel().tolist()))
    return small or bool(np.isfinite(array).all())
