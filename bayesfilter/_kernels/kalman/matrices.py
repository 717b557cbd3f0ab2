"""The matrices that the kernels are written for, in either of two layouts.

The loops of a Kalman step are too short for the compiler to vectorize with profit, unless it is
told their sizes, and then every size costs a compile. So they are written in SIMD vectors:

    plain     an entry is a float, and a vector is LANES neighbours in a row
    batched   an entry is itself a vector, which holds that entry for each of LANES tracks

A kernel compiles for both if it steps along rows by `span`, and uses only the operations in
`numbers`. A matrix is only a view: it keeps no memory alive, and no index is checked.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from bayesfilter._kernels.kalman.numbers import LANES, VECTOR
from bayesfilter._kernels.simd import intrinsic, keep_rolled, repeat

Matrix: TypeAlias = Any

_Type: Any = types.Type
_Model: Any = extending.models.StructModel
_INDEX = types.intp
_FLOATS = ir.DoubleType().as_pointer()


class _Layout(_Type):  # type: ignore[misc]
    def __init__(self, name: str, entry: Any, depth: int) -> None:
        self.entry = entry
        self.depth = depth
        self.span = LANES // depth
        super().__init__(name)


@extending.register_model(_Layout)
class _LayoutModel(_Model):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Layout) -> None:
        sizes = [(name, _INDEX) for name in ("height", "width", "stride")]
        super().__init__(manager, kind, [("data", types.CPointer(types.float64)), *sizes])


_PLAIN = _Layout("plain", types.float64, 1)
_BATCHED = _Layout("batched", VECTOR, LANES)


class _View:
    """Emits the LLVM instructions that access one matrix. Its stride is counted in floats."""

    def __init__(self, builder: Any, layout: _Layout, value: Any) -> None:
        self.builder = builder
        self.layout = layout
        fields = (builder.extract_value(value, index) for index in range(4))
        self.data, self.height, self.width, self.stride = fields

    def address(self, row: Any, column: Any, *lane: Any) -> Any:
        builder = self.builder
        keep_rolled(builder)
        across = builder.mul(column, column.type(self.layout.depth))
        pointer = builder.gep(self.data, [builder.add(builder.mul(row, self.stride), across)])
        return builder.gep(pointer, lane) if lane and self.layout is _BATCHED else pointer

    def read(self, kind: Any, *index: Any) -> Any:
        return self.builder.load(
            self.builder.bitcast(self.address(*index), kind.as_pointer()), "", 8
        )

    def write(self, *index_and_value: Any) -> None:
        *index, value = index_and_value
        pointer = self.builder.bitcast(self.address(*index), value.type.as_pointer())
        self.builder.store(value, pointer, 8)

    def block(self, top: Any, bottom: Any, left: Any, right: Any) -> Any:
        sizes = self.builder.sub(bottom, top), self.builder.sub(right, left)
        return _joined(self.builder, self.address(top, left), *sizes, self.stride)


def _joined(builder: Any, *fields: Any) -> Any:
    return cgutils.make_anonymous_struct(builder, fields)


def _typed(result: Any, layout: _Layout, rest: list[Any], emit: Callable[..., Any]) -> Any:
    """An intrinsic's signature and code. `emit` gets the view, then the other arguments."""

    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return emit(_View(builder, layout, args[0]), *args[1:])

    return result(layout, *rest), build


def _code_type(kind: Any) -> Any:
    return ir.VectorType(ir.DoubleType(), LANES) if kind == VECTOR else ir.DoubleType()


@intrinsic
def height(_: Any, a: Any) -> Any:
    return _typed(_INDEX, a, [], lambda view: view.height)


@intrinsic
def width(_: Any, a: Any) -> Any:
    return _typed(_INDEX, a, [], lambda view: view.width)


@intrinsic
def span(_: Any, a: Any) -> Any:
    """How many columns one vector covers."""
    return _typed(_INDEX, a, [], lambda view: view.width.type(a.span))


@intrinsic
def rows(_: Any, a: Any, top: Any, bottom: Any) -> Any:
    """a[top:bottom]"""
    return _typed(a, a, [_INDEX] * 2, lambda view, i, j: view.block(i, j, i.type(0), view.width))


@intrinsic
def block(_: Any, a: Any, top: Any, bottom: Any, left: Any, right: Any) -> Any:
    """a[top:bottom, left:right]"""
    return _typed(a, a, [_INDEX] * 4, _View.block)


@intrinsic
def load(_: Any, a: Any, row: Any, column: Any) -> Any:
    """The vector that starts at a[row, column]."""
    return _typed(VECTOR, a, [_INDEX] * 2, lambda view, *ij: view.read(_code_type(VECTOR), *ij))


@intrinsic
def store(_: Any, a: Any, row: Any, column: Any, value: Any) -> Any:
    return _typed(types.void, a, [_INDEX, _INDEX, VECTOR], _View.write)


@intrinsic
def at(_: Any, a: Any, row: Any, column: Any) -> Any:
    """The entry a[row, column]."""
    return _typed(a.entry, a, [_INDEX] * 2, lambda view, *ij: view.read(_code_type(a.entry), *ij))


@intrinsic
def put(_: Any, a: Any, row: Any, column: Any, value: Any) -> Any:
    return _typed(types.void, a, [_INDEX, _INDEX, a.entry], _View.write)


@intrinsic
def pick(_: Any, a: Any, row: Any, column: Any, lane: Any) -> Any:
    """One track's float of an entry. In a plain matrix, every lane has the same."""
    return _typed(types.float64, a, [_INDEX] * 3, lambda view, *ij: view.read(ir.DoubleType(), *ij))


@intrinsic
def place(_: Any, a: Any, row: Any, column: Any, lane: Any, value: Any) -> Any:
    return _typed(types.void, a, [_INDEX, _INDEX, _INDEX, types.float64], _View.write)


@intrinsic
def entry(_: Any, a: Any, value: Any) -> Any:
    """A float, as an entry of `a`."""
    return _typed(a.entry, a, [a.entry], lambda _, value: value)


@intrinsic
def with_column(_: Any, a: Any, vector: Any, column: Any, value: Any) -> Any:
    """A copy of one of a's vectors, with `value` in the given one of its columns."""

    def emit(view: _View, vector: Any, column: Any, value: Any) -> Any:
        wanted = repeat(view.builder, column, LANES)
        columns = wanted.type([lane // a.depth for lane in range(LANES)])
        return view.builder.select(view.builder.icmp_signed("==", wanted, columns), value, vector)

    return _typed(VECTOR, a, [VECTOR, _INDEX, VECTOR], emit)


@intrinsic
def as_matrix(_: Any, array: Any) -> Any:
    """A C array (rows, columns) as a plain matrix, or (rows, columns, LANES) as batched."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        source = context.make_array(array)(context, builder, args[0])
        count, columns, *depth = cgutils.unpack_tuple(builder, source.shape)
        stride = builder.mul(columns, *depth) if depth else columns
        return _joined(builder, source.data, count, columns, stride)

    return ({2: _PLAIN, 3: _BATCHED}[array.ndim](array), emit) if array.layout == "C" else None


@intrinsic
def from_bytes(_: Any, data: Any, count: Any) -> Any:
    """Bytes or a bytearray, seen as so many rows of floats."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        source = context.make_array(data)(context, builder, args[0])
        count = args[1]
        columns = builder.udiv(source.nitems, builder.mul(count, count.type(8)))
        return _joined(builder, builder.bitcast(source.data, _FLOATS), count, columns, columns)

    return _PLAIN(data, _INDEX), emit


@intrinsic
def allocate(_: Any, like: Any, count: Any, columns: Any) -> Any:
    """An uninitialized matrix, with no rows if memory is short. It must go to `release`.

    A kernel that calls `np.empty` instead makes an allocation for each of its arguments too.
    """

    def emit(view: _View, count: Any, columns: Any) -> Any:
        builder = view.builder
        whole = count.type
        stride = builder.and_(builder.add(columns, whole(like.span - 1)), whole(-like.span))
        stride = builder.mul(stride, whole(like.depth))
        size = builder.add(builder.mul(builder.mul(count, stride), whole(8)), whole(64))
        memory = _call(builder, "malloc", cgutils.voidptr_t, size)
        # Start on the next cache line, and keep the allocation's address just before it.
        start = builder.add(builder.or_(builder.ptrtoint(memory, whole), whole(63)), whole(1))
        data = builder.inttoptr(start, _FLOATS)
        granted = cgutils.is_not_null(builder, memory)
        with builder.if_then(granted):
            builder.store(memory, _before(builder, data))
        return _joined(builder, data, builder.select(granted, count, whole(0)), columns, stride)

    return _typed(like, like, [_INDEX] * 2, emit)


@intrinsic
def release(_: Any, a: Any) -> Any:
    def emit(view: _View) -> None:
        _call(
            view.builder, "free", ir.VoidType(), view.builder.load(_before(view.builder, view.data))
        )

    return _typed(types.void, a, [], emit)


def _before(builder: Any, data: Any) -> Any:
    return builder.gep(builder.bitcast(data, cgutils.voidptr_t.as_pointer()), [ir.IntType(32)(-1)])


def _call(builder: Any, name: str, result: Any, argument: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [argument])
