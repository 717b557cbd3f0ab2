"""Matrices for kernels that count no references.

One that calls `np.empty` or `np.frombuffer` instead makes an allocation for each of its arguments.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from bayesfilter._lanes import intrinsic

MATRIX = types.float64[:, ::1]


@intrinsic
def as_matrix(_: Any, data: Any, rows: Any) -> Any:
    """Bytes or a bytearray, seen as so many rows of floats."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source = context.make_array(data)(context, builder, args[0])
        floats = builder.bitcast(source.data, ir.DoubleType().as_pointer())
        columns = builder.udiv(source.nitems, builder.mul(args[1], args[1].type(8)))
        return _matrix(context, builder, floats, args[1], columns)

    return MATRIX(data, types.intp), emit


@intrinsic
def borrow(_: Any, rows: Any, columns: Any) -> Any:
    """An uninitialized matrix, with no rows if memory is short. It must go to `give_back`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows, columns = args
        stride = builder.mul(columns, rows.type(8))
        size = builder.add(builder.mul(rows, stride), rows.type(64))
        block = _call(builder, "malloc", cgutils.voidptr_t, size)
        # Start on the next cache line, and keep the block's address just before it.
        start = builder.or_(builder.ptrtoint(block, rows.type), rows.type(63))
        data = builder.inttoptr(builder.add(start, rows.type(1)), ir.DoubleType().as_pointer())
        granted = cgutils.is_not_null(builder, block)
        with builder.if_then(granted):
            builder.store(block, _before(builder, data))
        return _matrix(context, builder, data, builder.select(granted, rows, rows.type(0)), columns)

    return MATRIX(types.intp, types.intp), emit


@intrinsic
def give_back(_: Any, matrix: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(matrix)(context, builder, args[0]).data
        _call(builder, "free", ir.VoidType(), builder.load(_before(builder, data)))

    return types.void(matrix), emit


def _before(builder: Any, data: Any) -> Any:
    return builder.gep(builder.bitcast(data, cgutils.voidptr_t.as_pointer()), [ir.IntType(32)(-1)])


def _call(builder: Any, name: str, result: Any, argument: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [argument])


def _matrix(context: Any, builder: Any, data: Any, rows: Any, columns: Any) -> Any:
    matrix, item = context.make_array(MATRIX)(context, builder), rows.type(8)
    strides = [builder.mul(columns, item), item]
    context.populate_array(
        matrix, data=data, shape=[rows, columns], strides=strides, itemsize=item, meminfo=None
    )
    return matrix._getvalue()
