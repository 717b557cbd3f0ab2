"""Copies of the data that a model is called with, since a loop may refill it before it is used."""

import copy
from collections import deque
from typing import Any

import numpy as np

from bayesfilter._checks import arguments, labelled


def snapshot(given: Any) -> Any:
    """A copy of arrays and of containers, however nested. Any other object is shared."""
    kind = type(given)
    if kind in arguments.REAL:
        return given
    if isinstance(given, np.ndarray):
        return given.copy() if _can_change(given) else given
    if kind is list or kind is tuple:
        return kind(map(snapshot, given))
    if isinstance(given, tuple) and hasattr(given, "_make"):
        return given._make(map(snapshot, given))
    if isinstance(given, dict | list | deque):
        result: Any = copy.copy(given)
        for key, value in given.items() if isinstance(given, dict) else enumerate(given):
            result[key] = snapshot(value)
        return result
    if isinstance(given, set | bytearray) or labelled.is_pandas(given):
        return given.copy()
    return given


def _can_change(array: Any) -> bool:
    """A read-only view still changes with the memory that it shows."""
    while isinstance(array, np.ndarray):
        if array.flags.writeable:
            return True
        array = array.base
    try:
        return array is not None and not memoryview(array).readonly
    except TypeError:  # It belongs to something that is not a buffer, such as a tensor.
        return True
