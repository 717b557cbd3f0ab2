"""A short vector that kernels keep in registers, and arithmetic on the bits of floats.

numba vectorizes only innermost loops, so a sum over a number of taps known at run time would go
through memory once for each tap. With `Lanes` the loop over taps is the inner one. LLVM lowers
the vectors to whatever the processor has. Loads and stores are not checked against bounds.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

_BIAS = 1023
# Adding a small whole number to 2**52 leaves that number in the low bits.
_MAGIC, _MAGIC_BITS = 2.0**52, 0x433 << 52


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype}, {width})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.width))


def _spread(builder: Any, value: Any, vector: Any) -> Any:
    first = builder.insert_element(vector(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.count)(None))


def _pointer(context: Any, builder: Any, kind: Any, array: Any, index: Any, vector: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _zeros(size: int) -> Any:
    """Makes `zeros(array)`: as many lanes of the array's type as fill `size` bytes, or one."""

    def zeros(_: Any, array: Any) -> Any:
        kind = Lanes(array.dtype, max(1, size * 8 // array.dtype.bitwidth))
        return kind(array), lambda context, *_: context.get_value_type(kind)(None)

    return intrinsic(zeros)


many, few, one = _zeros(128), _zeros(32), _zeros(0)


@intrinsic
def width(_: Any, lanes: Any) -> Any:
    return types.intp(lanes), lambda context, *_: context.get_constant(types.intp, lanes.width)


@intrinsic
def fill(_: Any, like: Any, value: Any) -> Any:
    """`value` in every lane."""
    return like(like, like.dtype), lambda _, builder, __, args: _spread(
        builder, args[1], args[0].type
    )


@intrinsic
def load(_: Any, like: Any, array: Any, index: Any) -> Any:
    """The entries of a contiguous array from this flat index on."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, array, *args[1:], args[0].type), align=1)

    return like(like, array, types.intp), build


@intrinsic
def store(_: Any, lanes: Any, array: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[0], _pointer(context, builder, array, *args[1:], args[0].type), align=1)

    return types.none(lanes, array, types.intp), build


def _unary(emit: Callable[..., Any]) -> Any:
    """An operation on a float64, or on each of its lanes."""
    return intrinsic(lambda _, a: (a(a), lambda _, builder, __, args: emit(builder, *args)))


def _binary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, a, b: (a(a, a), lambda _, builder, __, args: emit(builder, *args)))


def _bits(builder: Any, value: Any) -> Any:
    whole = ir.IntType(64)
    is_vector = isinstance(value.type, ir.VectorType)
    return builder.bitcast(value, ir.VectorType(whole, value.type.count) if is_vector else whole)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _power_of_two(builder: Any, exponent: Any) -> Any:
    """2**exponent for a whole exponent up to 1023; 0 below -1022 and for NaN."""
    floored = _larger(builder, exponent, exponent.type(-float(_BIAS)))
    bits = _bits(builder, builder.fadd(floored, exponent.type(_MAGIC + _BIAS)))
    return builder.bitcast(builder.shl(bits, bits.type(52)), exponent.type)


def _mantissa(builder: Any, value: Any) -> Any:
    """m in value = m 2**e with 1 <= m < 2, for a positive normal number; 1 for zero."""
    bits = _bits(builder, value)
    fraction = builder.and_(bits, bits.type((1 << 52) - 1))
    return builder.bitcast(builder.or_(fraction, bits.type(_BIAS << 52)), value.type)


def _exponent(builder: Any, value: Any) -> Any:
    """e in value = m 2**e with 1 <= m < 2, for a positive normal number; -inf for zero."""
    bits = _bits(builder, value)
    biased = builder.or_(builder.lshr(bits, bits.type(52)), bits.type(_MAGIC_BITS))
    exponent = builder.fsub(builder.bitcast(biased, value.type), value.type(_MAGIC + _BIAS))
    positive = builder.fcmp_ordered(">", value, value.type(0.0))
    return builder.select(positive, exponent, value.type(float("-inf")))


add = _binary(lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
subtract = _binary(lambda builder, a, b: builder.fsub(a, b))
multiply = _binary(lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
larger = _binary(_larger)
power_of_two, mantissa, exponent = _unary(_power_of_two), _unary(_mantissa), _unary(_exponent)
