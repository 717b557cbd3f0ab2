"""A short vector that kernels keep in registers: the type, and its arithmetic.

LLVM maps the vectors to whatever registers the processor has. `kalman/matrices.py` and
`grid/vectors.py` add the loads, stores and bit tricks that each needs.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core.typeconv import Conversion

intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic
_Type: Any = types.Type
_Model: Any = extending.models.PrimitiveModel


class Lanes(_Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype}, {width})")

    def can_convert_from(self, _: Any, other: Any) -> Any:
        """A float stands for itself in each lane."""
        return Conversion.safe if other == self.dtype else None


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


@extending.lower_cast(types.Float, Lanes)  # type: ignore[untyped-decorator]
def _spread(_: Any, builder: Any, __: Any, target: Lanes, value: Any) -> Any:
    return repeat(builder, value, target.width)


def define(symbol: Any, emit: Callable[..., Any], arity: int = 2, result: Any = None) -> None:
    """Teach numba a function of lanes. `emit` takes the builder and the arguments."""

    def common(*given: Any) -> Any:
        kind: Any = next((each for each in given if isinstance(each, Lanes)), None)
        fits = kind is not None and all(each in (kind, kind.dtype) for each in given)
        return (result or kind)(*[kind] * arity) if fits else None

    typer = (lambda a: common(a)) if arity == 1 else (lambda a, b: common(a, b))
    extending.type_callable(symbol)(lambda _: typer)
    lower = extending.lower_builtin(symbol, *[Lanes] * arity)
    lower(lambda _, builder, __, args: emit(builder, *args))


# Products and sums may fuse.
define(operator.add, partial(ir.IRBuilder.fadd, flags=["contract"]))
define(operator.iadd, partial(ir.IRBuilder.fadd, flags=["contract"]))
define(operator.sub, partial(ir.IRBuilder.fsub, flags=["contract"]))
define(operator.mul, partial(ir.IRBuilder.fmul, flags=["contract"]))
define(operator.truediv, partial(ir.IRBuilder.fdiv, flags=["contract"]))
