"""Eight neighbouring floats of a matrix row as one value, inside kernels.

The loops of a Kalman step are too short for the compiler to vectorize with profit, unless it is
told their sizes, and then every size costs a compile. So rows are padded to a multiple of `LANES`
and the loops are written in whole vectors, which LLVM maps to whatever registers the processor
has. Indices are not checked, and are never negative.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from bayesfilter.compiling import kernel

LANES = 8

# For kernels that only other kernels call. They allocate nothing, so they count no references.
_INNER = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
inner = kernel(**_INNER, fastmath={"contract"})
inlined = kernel(**_INNER, fastmath={"contract"}, forceinline=True)

# numba compiles a kernel anew for each constant that it is passed, unless it is wrapped in this.
variable: Callable[[int], int] = types.intp

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INDICES = ir.VectorType(ir.IntType(32), LANES)
_Type: Any = types.Type
_Model: Any = extending.models.PrimitiveModel


class _LanesType(_Type):  # type: ignore[misc]
    pass


@extending.register_model(_LanesType)
class _LanesModel(_Model):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_lanes = _LanesType("Lanes")
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic


def _address(context: Any, builder: Any, signature: Any, args: Any, pointee: Any) -> Any:
    # These loops are vectorized already. Unrolling them again would only slow the compile.
    builder.function.attributes.add("optsize")
    kind = signature.args[0]
    matrix = context.make_array(kind)(context, builder, args[0])
    element = cgutils.get_item_pointer(context, builder, kind, matrix, args[1:3])
    return builder.bitcast(element, pointee.as_pointer())


def _repeat(builder: Any, scalar: Any) -> Any:
    vector = ir.Constant(ir.VectorType(scalar.type, LANES), None)
    first = builder.insert_element(vector, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, vector, ir.Constant(_INDICES, None))


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """matrix[row, column : column + LANES]"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, _VECTOR), align=8)

    return _lanes(matrix, types.intp, types.intp), emit


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """matrix[row, column : column + LANES] = value"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[3], _address(context, builder, signature, args, _VECTOR), align=8)

    return types.void(matrix, types.intp, types.intp, _lanes), emit


@intrinsic
def at(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """matrix[row, column], without the test for negative indices."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, ir.DoubleType()))

    return types.float64(matrix, types.intp, types.intp), emit


@intrinsic
def put(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """matrix[row, column] = value, without the test for negative indices."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[3], _address(context, builder, signature, args, ir.DoubleType()))

    return types.void(matrix, types.intp, types.intp, types.float64), emit


@intrinsic
def zeros(_: Any) -> Any:
    return _lanes(), lambda *_: ir.Constant(_VECTOR, None)


@intrinsic
def any_nan(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered("uno", args[0], args[0]), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(_lanes), emit


@intrinsic
def with_lane(_: Any, value: Any, index: Any, scalar: Any) -> Any:
    """A copy of value, with value[index] = scalar."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        index = _repeat(builder, args[1])
        chosen = builder.icmp_signed("==", index, ir.Constant(index.type, list(range(LANES))))
        return builder.select(chosen, _repeat(builder, args[2]), args[0])

    return _lanes(_lanes, types.intp, types.float64), emit


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, name = ir.FunctionType(_VECTOR, [_VECTOR]), f"llvm.sqrt.v{LANES}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return _lanes(_lanes), emit


@intrinsic
def at_most(_: Any, value: Any, limit: Any) -> Any:
    """1.0 in each lane where value <= limit, and 0.0 elsewhere."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = builder.fcmp_ordered("<=", args[0], _repeat(builder, args[1]))
        return builder.select(chosen, _VECTOR([1.0] * LANES), _VECTOR(None))

    return _lanes(_lanes, types.float64), emit


def _define(symbol: Any, instruction: str) -> None:
    """Teach numba `lanes symbol lanes` and `float symbol lanes`. Products and sums may fuse."""

    def typer(_: Any) -> Any:
        return lambda a, b: _lanes if a in (_lanes, types.float64) and b == _lanes else None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = args[0] if signature.args[0] == _lanes else _repeat(builder, args[0])
        return getattr(builder, instruction)(first, args[1], flags=["contract"])

    extending.type_callable(symbol)(typer)
    for left in (_lanes, types.float64):
        extending.lower_builtin(symbol, left, _lanes)(emit)


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
