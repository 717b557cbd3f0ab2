"""Eight neighbouring floats of a matrix row as one value, inside kernels.

The loops of a Kalman step are too short for the compiler to vectorize with profit, unless it is
told their sizes, and then every size costs a compile. So rows are padded to a multiple of `LANES`
and the loops are written in whole vectors. Indices are not checked, and are never negative.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from bayesfilter._lanes import Lanes, intrinsic, keep_rolled, repeat
from bayesfilter.compiling import helper

LANES = 8

inner = helper(fastmath={"contract"})
inlined = helper(fastmath={"contract"}, forceinline=True)

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_lanes = Lanes(types.float64, LANES)


def _address(context: Any, builder: Any, signature: Any, args: Any, pointee: Any) -> Any:
    keep_rolled(builder)
    kind = signature.args[0]
    matrix = context.make_array(kind)(context, builder, args[0])
    element = cgutils.get_item_pointer(context, builder, kind, matrix, args[1:3])
    return builder.bitcast(element, pointee.as_pointer())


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
        index = repeat(builder, args[1], LANES)
        chosen = builder.icmp_signed("==", index, ir.Constant(index.type, list(range(LANES))))
        return builder.select(chosen, repeat(builder, args[2], LANES), args[0])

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
        chosen = builder.fcmp_ordered("<=", args[0], repeat(builder, args[1], LANES))
        return builder.select(chosen, _VECTOR([1.0] * LANES), _VECTOR(None))

    return _lanes(_lanes, types.float64), emit
