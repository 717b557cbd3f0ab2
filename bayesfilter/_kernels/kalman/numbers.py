"""Operations that apply both to a float and to a SIMD vector of floats, one for each track.

Beside arithmetic, both take `<`, `==`, `!=`, `abs`, and math's `sqrt`, `log` and `copysign`.
Lanes cannot take different branches, so pass a comparison to `where` or `some`, and not to `if`.
"""

import math
import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from bayesfilter._kernels.compiling import helper
from bayesfilter._kernels.simd import Lanes, define, intrinsic

LANES = 8
VECTOR = Lanes(types.float64, LANES)
_MASK = Lanes(types.boolean, LANES)

inner = helper(fastmath={"contract"})
inlined = helper(fastmath={"contract"}, forceinline=True)


@intrinsic
def zeros(_: Any) -> Any:
    return VECTOR(), lambda context, *_: context.get_value_type(VECTOR)(None)


@intrinsic
def where(_: Any, condition: Any, chosen: Any, other: Any) -> Any:
    """chosen if condition else other, for each track."""
    kind = VECTOR if condition == _MASK or VECTOR in (chosen, other) else types.float64
    return kind(condition, kind, kind), lambda _, builder, __, args: builder.select(*args)


@intrinsic
def some(_: Any, condition: Any) -> Any:
    """Whether a comparison holds in any lane."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], ir.IntType(LANES if condition == _MASK else 1))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(condition), emit


def _define_function(function: Any, name: str) -> None:
    def emit(builder: Any, *args: Any) -> Any:
        kind = ir.FunctionType(args[0].type, [each.type for each in args])
        symbol = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f64")
        return builder.call(symbol, args)

    define(function, emit, 2 if function is math.copysign else 1, VECTOR)


define(operator.lt, lambda builder, a, b: builder.fcmp_ordered("<", a, b), 2, _MASK)
define(operator.eq, lambda builder, a, b: builder.fcmp_ordered("==", a, b), 2, _MASK)
define(operator.ne, lambda builder, a, b: builder.fcmp_unordered("!=", a, b), 2, _MASK)
_define_function(abs, "fabs")
_define_function(math.sqrt, "sqrt")
_define_function(math.log, "log")
_define_function(math.copysign, "copysign")
