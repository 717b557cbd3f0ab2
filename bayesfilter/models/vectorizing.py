"""Running a function that was written for one state over many states at once.

Handing such a function a 2-D array is not safe: ``x / np.linalg.norm(x)`` runs, has the right
shape, and mixes the states. So the function still gets a vector of n numbers, but each number is
a `Column`, which holds that component of every state and allows only arithmetic that treats each
state alone. Whatever needs one concrete value (``if``, ``math.atan2``, ``float``) raises, and the
caller falls back on a loop. It does so too if the function catches that error itself.
"""

import operator
import sys
from collections.abc import Callable
from functools import partial, partialmethod
from types import FrameType
from typing import Any

import numpy as np

from bayesfilter._compat import has_handlers
from bayesfilter.protocols import Array

NUMBERS = (float, int, np.generic)
_FLOAT = np.dtype(np.float64)
_OBJECT = np.dtype(object)


def _operators(function: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    """The methods for `self op other` and for `other op self`."""

    def forward(self: "Column", other: Any) -> Any:
        kind = type(other)
        if kind is float or kind is int:
            return Column(function(self._values, other))
        if kind is Column and other._values.dtype is _FLOAT:
            return Column(function(self._values, other._values))
        return _elementwise(function, self, other)

    def backward(self: "Column", other: Any) -> Any:
        if type(other) is float or type(other) is int:
            return Column(function(other, self._values))
        return _elementwise(function, other, self)

    return forward, backward


class Column:
    """Acts as one number, and stands for that number in each of N states."""

    __slots__ = ("_values",)

    def __init__(self, values: Any) -> None:
        self._values = values

    def __bool__(self) -> bool:
        raise TypeError("the answer differs from state to state")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.signature or ufunc.nout != 1:
            return NotImplemented
        return Column(ufunc(self._values)) if len(inputs) == 1 else _elementwise(ufunc, *inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function in (np.where, np.clip) and len(args) == 3 and not options:
            return _elementwise(function, *args)
        if function in (np.stack, np.hstack, np.concatenate, np.atleast_1d):
            return function.__wrapped__(*args, **options)
        return NotImplemented

    # With no in-place forms, `a += b` leaves other names for `a` alone, as it does for a float.
    __add__, __radd__ = _operators(np.add)
    __sub__, __rsub__ = _operators(np.subtract)
    __mul__, __rmul__ = _operators(np.multiply)
    __truediv__, __rtruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__ = _operators(np.remainder)
    __pow__, __rpow__ = _operators(operator.pow)
    __and__, __rand__ = _operators(np.bitwise_and)
    __or__, __ror__ = _operators(np.bitwise_or)
    __lt__, __gt__ = _operators(np.less)
    __le__, __ge__ = _operators(np.less_equal)
    __eq__ = _operators(np.equal)[0]
    __ne__ = _operators(np.not_equal)[0]

    def __neg__(self) -> "Column":
        return Column(-self._values)

    def __pos__(self) -> "Column":
        return Column(+self._values)

    def __abs__(self) -> "Column":
        return Column(abs(self._values))


# On an array of objects, numpy computes sin(x) by calling each element's `.sin()`.
for _name, _ufunc in vars(np).items():
    if isinstance(_ufunc, np.ufunc):
        setattr(Column, _name, partialmethod(_ufunc))


def _elementwise(function: Callable[..., Any], *inputs: Any) -> Any:
    values = []
    has_column = False
    for item in inputs:
        if type(item) is Column:
            values.append(item._values)
            has_column = True
        elif isinstance(item, NUMBERS):
            values.append(item)
        else:
            each = np.frompyfunc(partial(_elementwise, function), len(inputs), 1)
            return each(*(np.array(item, dtype=object) for item in inputs))
    result = function(*values)
    if function is np.add and result.dtype.kind == "b":
        raise TypeError("`a + b` of flags is their or, but `np.sum([a, b])` counts them")
    return Column(result) if has_column else result


class Traced:
    """A function that fails if anything raises inside it, even where it handles the exception.

    A handler could catch a `Column`'s error, and then return its fallback value for every state.
    Such errors also come from within numpy, so only Python's tracing sees them all.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._raised = False
        # Whether any of the code that ran has a `try` or a `with`.
        self.has_handlers = False

    def __call__(self, *given: Any) -> Any:
        previous = sys.gettrace()
        sys.settrace(self._on_call)
        try:
            result = self._function(*given)
        finally:
            sys.settrace(previous)
        if self._raised:
            raise TypeError("the function handled an exception")
        return result

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        module = str(frame.f_globals.get("__name__"))
        if not has_handlers(frame.f_code) or module.startswith(("numpy.", "importlib.")):
            return None
        self.has_handlers = True
        frame.f_trace_lines = False
        return self._on_event

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "exception" and argument[0] not in (StopIteration, GeneratorExit):
            self._raised = True
        return self._on_event


def vectorized(
    function: Callable[..., Any], states: Array, extra: tuple[Any, ...] = ()
) -> Array | None:
    """function(x, *extra) for states (N, n), as (N, k); None if it needs one state at a time."""
    columns = np.asarray(states, _FLOAT).T
    state = np.fromiter(map(Column, columns), _OBJECT, len(columns))
    try:
        outputs = function(state, *extra)
        if type(outputs) is Column:
            outputs = [outputs]
        elif not (type(outputs) is list and {Column}.issuperset(map(type, outputs))):
            outputs = np.array(outputs, dtype=object).ravel().tolist()
        result = np.empty((len(states), len(outputs)))
        for axis, output in enumerate(outputs):
            values = output._values if type(output) is Column else _values_of(output)
            if values.dtype.kind not in "fiub":
                return None
            result[:, axis] = values
    except Exception:  # A real fault in the function comes up again in the caller's loop.
        return None
    return result


def _values_of(output: Any) -> Any:
    """The array for an output that is a constant, or is wrapped in an array of one entry."""
    number = output.item() if type(output) is np.ndarray else output
    if type(number) is Column:
        return number._values
    if np.ndim(number):
        raise TypeError("an output must be one number")
    return np.asarray(number)
