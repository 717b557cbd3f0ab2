"""SIMD vectors over flat arrays, and arithmetic on the bits of floats.

numba vectorizes only innermost loops, so a sum over a number of taps known at run time would go
through memory once for each tap. With explicit vectors the loop over taps is the inner one. A
vector of zeros is passed to `load` and `fill` to choose the width. No index is checked.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from bayesfilter._kernels.simd import Lanes, intrinsic, keep_rolled, repeat

_BIAS = 1023
# Adding a small whole number to 2**52 leaves that number in the low bits.
_MAGIC = 2.0**52
_MAGIC_BITS = 0x433 << 52


def _pointer(context: Any, builder: Any, kind: Any, args: Any) -> Any:
    keep_rolled(builder)
    lanes, array, at = args
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), lanes.type.as_pointer())


def _zeros(size: int) -> Any:
    """Makes `zeros(array)`: as many lanes of the array's type as fill `size` bytes, or one."""

    def zeros(_: Any, array: Any) -> Any:
        kind = Lanes(array.dtype, max(1, 8 * size // array.dtype.bitwidth))

        def build(context: Any, builder: Any, *_: Any) -> Any:
            keep_rolled(builder)
            return context.get_value_type(kind)(None)

        return kind(array), build

    return intrinsic(zeros)


# Vectors of zeros, with 32, 16, 8 and 1 lanes of float64.
long = _zeros(256)
medium = _zeros(128)
short = _zeros(64)
single = _zeros(0)


@intrinsic
def width(_: Any, lanes: Any) -> Any:
    return types.intp(lanes), lambda context, *_: context.get_constant(types.intp, lanes.width)


@intrinsic
def fill(_: Any, like: Any, value: Any) -> Any:
    """`value` in every lane."""
    return like(like, like.dtype), lambda _, builder, __, args: repeat(builder, args[1], like.width)


@intrinsic
def load(_: Any, like: Any, array: Any, at: Any) -> Any:
    """The entries of a contiguous array from the flat index `at` on."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, array, args), align=1)

    return like(like, array, types.intp), build


@intrinsic
def store(_: Any, lanes: Any, array: Any, at: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[0], _pointer(context, builder, array, args), align=1)

    return types.none(lanes, array, types.intp), build


def _reduction(emit: Callable[..., Any]) -> Any:
    """Combines all the lanes into a scalar, by halves."""

    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        lanes = args[0]
        while half := lanes.type.count // 2:
            picks = [ir.VectorType(ir.IntType(32), half)([*range(i, i + half)]) for i in (0, half)]
            lanes = emit(builder, *(builder.shuffle_vector(lanes, lanes, pick) for pick in picks))
        return builder.extract_element(lanes, ir.IntType(32)(0))

    return intrinsic(lambda _, lanes: (lanes.dtype(lanes), build))


def _unary(emit: Callable[..., Any]) -> Any:
    """An operation on a float64, or on each of its lanes."""
    return intrinsic(lambda _, a: (a(a), lambda _, builder, __, args: emit(builder, *args)))


def _binary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, a, b: (a(a, a), lambda _, builder, __, args: emit(builder, *args)))


def _bits(builder: Any, value: Any) -> Any:
    if not isinstance(value.type, ir.VectorType):
        return builder.bitcast(value, ir.IntType(64))
    whole = ir.IntType(32 if value.type.element == ir.FloatType() else 64)
    return builder.bitcast(value, ir.VectorType(whole, value.type.count))


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _above(builder: Any, a: Any, b: Any, value: Any = None) -> Any:
    """The value, or else 1, where a > b; and 0 elsewhere."""
    return builder.select(builder.fcmp_ordered(">", a, b), value or a.type(1.0), a.type(None))


def _min_except(builder: Any, none: Any, value: Any, least: Any) -> Any:
    """The smaller of the two, where a value that equals `none` does not count."""
    # Setting every bit makes it NaN, which no comparison picks.
    mask = builder.sext(builder.fcmp_ordered("==", value, none), _bits(builder, value).type)
    value = builder.bitcast(builder.or_(_bits(builder, value), mask), value.type)
    return _minimum(builder, value, least)


@intrinsic
def power_of_two(_: Any, exponent: Any, lift: Any) -> Any:
    """2**(exponent + lift) for whole numbers, up to 2**1023; 0 below 2**-1022 and for NaN."""

    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        power = args[0]
        bias = builder.fadd(args[1], args[1].type(_BIAS))
        if isinstance(exponent, Lanes):
            bias = repeat(builder, bias, exponent.width)
        floored = _maximum(builder, power, builder.fneg(bias))
        bits = _bits(builder, builder.fadd(floored, builder.fadd(bias, power.type(_MAGIC))))
        return builder.bitcast(builder.shl(bits, bits.type(52)), power.type)

    return exponent(exponent, types.float64), build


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


# Across the lanes of one vector.
total = _reduction(ir.IRBuilder.fadd)
lowest = _reduction(_minimum)
highest = _reduction(_maximum)

# Lane by lane, or on scalars.
maximum = _binary(_maximum)
is_above = _binary(_above)
zero_unless_above = _binary(lambda builder, a, b: _above(builder, a, b, a))
min_except = intrinsic(
    lambda _, a, b, c: (a(a, a, a), lambda _, builder, __, args: _min_except(builder, *args))
)
min_finite = _binary(lambda builder, a, b: _min_except(builder, a.type(float("-inf")), a, b))
mantissa = _unary(_mantissa)
exponent = _unary(_exponent)
