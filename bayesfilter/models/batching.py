"""Running a function that was written for one state over many states at once.

Handing such a function a 2-D array is not safe: ``x / np.linalg.norm(x)`` runs, has the right
shape, and mixes the states. So the function still gets a vector of n numbers, but each number is
a `Lanes`, which holds that component of every state and allows only arithmetic that treats each
state alone. Whatever needs one concrete value (``if``, ``math.atan2``, ``float``) raises, and the
caller falls back on a loop.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from bayesfilter.protocols import Array


class Lanes(NDArrayOperatorsMixin):
    """Acts as one number, and stands for that number in each of N states."""

    __slots__ = ("_values",)

    def __init__(self, values: Any) -> None:
        self._values = values

    def __bool__(self) -> bool:
        raise TypeError("the answer differs from state to state")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.signature or ufunc.nout != 1:
            return NotImplemented
        return _elementwise(ufunc, *inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if options:
            return NotImplemented
        if function in (np.where, np.clip) and len(args) == 3:
            return _elementwise(function, *args)
        if function in (np.stack, np.hstack, np.concatenate, np.atleast_1d):
            return function.__wrapped__(*args)
        return NotImplemented

    def __getattr__(self, name: str) -> Any:
        # On an array of objects, numpy computes sin(x) by calling each element's `.sin()`.
        ufunc = vars(np).get(name)
        if not isinstance(ufunc, np.ufunc):
            raise AttributeError(name)
        return partial(ufunc, self)

    def _rebind(self, other: Any) -> Any:
        return NotImplemented

    # As with a float, `a += b` makes a new number and leaves other names for the old one alone.
    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = __ipow__ = _rebind


def _elementwise(function: Callable[..., Any], *inputs: Any) -> Any:
    if all(isinstance(item, Lanes | float | int | np.generic) for item in inputs):
        values = [item._values if isinstance(item, Lanes) else item for item in inputs]
        result = function(*values)
        if function is np.add and result.dtype == np.bool_:
            raise TypeError("`a + b` of flags is their or, but `np.sum([a, b])` counts them")
        return Lanes(result) if np.ndim(result) else result
    each = np.frompyfunc(partial(_elementwise, function), len(inputs), 1)
    return each(*(np.array(item, dtype=object) for item in inputs))


def all_at_once(function: Callable[[Any], Any], states: Array) -> Array | None:
    """function(x) for states (N, n), as (N, k); None if it needs one state at a time."""
    state = np.array([Lanes(column) for column in states.T.copy()], dtype=object)
    try:
        outputs = np.array(function(state), dtype=object).reshape(-1)
        result = np.empty((len(states), len(outputs)))
        for axis, output in enumerate(outputs):
            number = output.item() if isinstance(output, np.ndarray) else output
            result[:, axis] = number._values if isinstance(number, Lanes) else float(number)
    except Exception:  # A real fault in the function comes up again in the caller's loop.
        return None
    return result
