"""A short vector that kernels keep in registers: the type, and its arithmetic.

LLVM maps the vectors to whatever registers the processor has. `_kalman.lanes` and `_grid.lanes`
add the loads, stores and bit tricks that each needs.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types

intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic
_Type: Any = types.Type
_Model: Any = extending.models.PrimitiveModel


class Lanes(_Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype}, {width})")


@extending.register_model(Lanes)
class _LanesModel(_Model):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.width))


def repeat(builder: Any, scalar: Any, width: int) -> Any:
    """Emit `scalar` in each of so many lanes."""
    empty = ir.VectorType(scalar.type, width)(ir.Undefined)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), width)(None))


def keep_rolled(builder: Any) -> None:
    """Unrolling loops that are already this wide makes them slower, and slower to compile."""
    builder.function.attributes.add("optsize")


def _define(symbol: Any, instruction: str) -> None:
    """Teach numba `lanes symbol lanes` and `float symbol lanes`. Products and sums may fuse."""

    def typer(_: Any) -> Any:
        return lambda a, b: b if isinstance(b, Lanes) and a in (b, b.dtype) else None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first, second = args
        if first.type != second.type:
            first = repeat(builder, first, second.type.count)
        return getattr(builder, instruction)(first, second, flags=["contract"])

    extending.type_callable(symbol)(typer)
    for left in (Lanes, types.Float):
        extending.lower_builtin(symbol, left, Lanes)(emit)


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
