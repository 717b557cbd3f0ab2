"""Small operations that add next to nothing to the time that a kernel takes to compile.

numba compiles `min`, `max`, `int` and `np.zeros` as functions of their own: anew in each process,
and for each set of types and options. These emit their few instructions in place. Each also runs
as plain Python, for NUMBA_DISABLE_JIT.
"""

import builtins
import operator
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numba import extending, types
from numba.core import cgutils
from numpy.typing import NDArray

from bayesfilter._kernels.simd import keep_rolled


def _define(function: Any, typer: Callable[..., Any], emit: Callable[..., Any]) -> None:
    """Teach numba a function. `typer` takes the typing context, and then the arguments' types."""
    extending.type_callable(function)(lambda context: partial(typer, context))
    extending.lower_builtin(function, types.VarArg(types.Any))(emit)


def _extreme(function: Callable[..., Any], beats: Callable[[Any, Any], Any]) -> Any:
    """`function` of two to four numbers. As in Python, the first wins unless another `beats` it."""

    def extreme(*values: Any) -> Any:
        return function(*values)

    def typer(context: Any, a: Any, b: Any, c: Any = None, d: Any = None) -> Any:
        given = [types.unliteral(each) for each in (a, b, c, d) if each is not None]
        kind = context.unify_types(*given)
        return kind(*[kind] * len(given)) if isinstance(kind, types.Number) else None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        compare = context.get_function(beats, types.boolean(*signature.args[:2]))
        best, *others = values
        for value in others:
            best = builder.select(compare(builder, (value, best)), value, best)
        return best

    _define(extreme, typer, emit)
    return extreme


if TYPE_CHECKING:
    from builtins import max as max
    from builtins import min as min
else:
    max = _extreme(builtins.max, operator.gt)
    min = _extreme(builtins.min, operator.lt)

# In place of `int`.
whole: Callable[[Any], int] = types.intp


def local_zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> NDArray[Any]:
    """Scratch space on the stack. Keep it small, and never return it or make it in a loop."""
    return np.zeros(shape, dtype)


def _type_zeros(_: Any, shape: Any, dtype: Any = None) -> Any:
    kind = types.Array(dtype.dtype if dtype else types.float64, len(shape), "C")
    return kind(types.UniTuple(types.intp, len(shape)), *[dtype] if dtype else [])


def _emit_zeros(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = signature.return_type
    shape = cgutils.unpack_tuple(builder, values[0])
    size = itemsize = shape[0].type(kind.dtype.bitwidth // 8)
    strides: list[Any] = []
    for length in reversed(shape):
        strides.insert(0, size)
        size = builder.mul(size, length)
    memory = builder.alloca(cgutils.int8_t, size)
    memory.align = 64
    cgutils.memset(builder, memory, size, 0)
    header = cgutils.alloca_once(builder, context.get_value_type(kind), zfill=True)
    array = context.make_array(kind)(context, builder, ref=header)
    data = builder.bitcast(memory, array.data.type)
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=itemsize, meminfo=None
    )
    return builder.load(header)


def no_unrolling() -> None:
    """Keeps the calling kernel's loops from being unrolled, so that it compiles sooner."""


def _emit_rolled(context: Any, builder: Any, *_: Any) -> Any:
    keep_rolled(builder)
    return context.get_dummy_value()


_define(local_zeros, _type_zeros, _emit_zeros)
_define(no_unrolling, lambda _: types.void(), _emit_rolled)
