"""Probabilities that never underflow, at the speed of plain floats while those are enough.

Plain storage is one flat array, with a lower bound on its least entry above zero. When a step
could make that entry underflow, the step runs on extended-range floats instead: an array
(2, cells) of mantissas and exponents. Unlike logarithms, those need no `exp` to be added. Values
turn plain again as soon as they fit. Bands are a quicker extended-range form on two axes.
"""

import math
from copy import deepcopy
from typing import Any

import numpy as np
from typing_extensions import Self

from bayesfilter._kernels.grid import bands, buffers, extended
from bayesfilter._kernels.grid.bands import Bands
from bayesfilter._kernels.grid.extended import LN2
from bayesfilter._kernels.grid.plain import Values, extremes, normalized_product
from bayesfilter.protocols import Array

# The kinds of storage, from the narrowest: float32, float64 and extended range.
SINGLE, DOUBLE, EXTENDED = range(3)
# The least entry that each holds with full precision.
SMALLEST = (1e-37, 1e-305, 0.0)
# Values turn plain from this exponent, far enough above underflow not to turn back at once.
_PLAIN_FROM = -900.0
_LOG_ZERO = -math.inf
# What kernels take for "multiply by nothing".
NO_FACTOR = np.empty(0)
# log 2 in two parts. Whole multiples of the first are exact (Cody and Waite's reduction).
_LN2_HIGH = 0.6931471803691238
_LN2_LOW = 1.9082149292705877e-10

# The number m 2**e, as (m, e).
Divisor = tuple[float, float]


class Mass:
    """One number from zero up for each cell: `values` times exp(`log_scale`). Never modified.

    No value lies between zero and `least`. A belief's values sum to one, and its `log_scale` is
    the log evidence.
    """

    __slots__ = ("is_zero", "least", "log_scale", "storage", "values")
    # Steps left before banded storage is tried again.
    band_backoff = 0

    def __init__(self, values: Values, least: float, log_scale: float = 0.0) -> None:
        self.values = values
        self.least = least
        self.log_scale = log_scale
        self.is_zero = log_scale == _LOG_ZERO
        self.storage = EXTENDED if values.ndim == 2 else values.itemsize // 8

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (Mass, self.values, self.least, self.log_scale)

    @classmethod
    def of(cls, name: str, values: Values) -> Self:
        """A checked copy of an array of floats, which errors call `name`."""
        flat = buffers.empty(values.size, values.dtype)
        least, highest = extremes(values.ravel(), 0.0, flat)
        if least > 0.0 and 1e-6 < highest < 1e6:
            return cls(flat, least / highest if highest > 1.0 else least)
        if not (least > 0 and highest < math.inf):
            bad = flat[~((flat >= 0) & np.isfinite(flat))][0]
            raise ValueError(f"{name} must be finite and not negative, but holds {bad}")
        if highest <= 0:
            return cls(flat, 1.0)
        # Scaling by a power of two is exact, and keeps sums and their reciprocals in range.
        exponent = math.frexp(highest)[1]
        least = least / highest / 2
        if least >= SMALLEST[flat.itemsize // 8]:
            return cls(np.ldexp(flat, -exponent), least, exponent * LN2)
        values = _to_extended(flat)
        values[1] -= exponent
        return cls(values, 0.0, exponent * LN2)

    @classmethod
    def of_logs(cls, name: str, logs: Values) -> Self:
        """As `of`, from logarithms."""
        flat = logs.ravel().astype(np.float64, copy=not logs.flags.writeable)
        lowest, top = extremes(flat, -math.inf, NO_FACTOR)
        if not top < math.inf:
            raise ValueError(f"{name} must be finite or -inf, but holds {flat.max()}")
        if top == -math.inf:
            return cls(np.zeros(len(flat)), 1.0)
        least = math.exp(lowest - top)
        if least < 2.0**_PLAIN_FROM:
            return cls(_extended_exp(flat, top), 0.0, top)
        values = np.subtract(flat, top, out=buffers.empty(len(flat)))
        return cls(np.exp(values, out=values), least, top)

    def evaluated(self) -> "Mass":
        """Itself, so that it can stand wherever a `filtering.Deferred` can."""
        return self

    def times(self, factor: "Mass | None") -> "Mass":
        """The product with `factor`, divided by its total, whose log is added to `log_scale`.

        Where the total is zero, the result `is_zero` and its values mean nothing.
        """
        if factor is None:
            storage = self.storage_for(1.0)
            other = NO_FACTOR
            log_scale = self.log_scale
        else:
            storage = max(self.storage_for(factor.least), factor.storage)
            other = factor.as_factor(storage)
            log_scale = self.log_scale + factor.log_scale
        if storage == EXTENDED:
            values, divisor = self.undivided()
            return normalize(multiply(values, other), divisor, log_scale)
        plain = self.stored_as(storage)
        out = buffers.empty(plain.size, plain.dtype)
        total, least = normalized_product(plain, plain[:0] if factor is None else other, out)
        return Mass(out, least, log_scale + math.log(total) if total else -math.inf)

    def normalized(self) -> "Mass":
        """The same numbers, as values that sum to one."""
        return self.times(None)

    def plain(self) -> Values:
        """The values as plain floats, with 0 for those that underflow."""
        if self.storage != EXTENDED:
            return self.values
        out = buffers.empty(self.values.shape[1])
        extended.to_plain(self.values, out, 0.0)
        return out

    def logs(self) -> Array:
        """The logarithms of the values."""
        with np.errstate(divide="ignore"):
            if self.storage == EXTENDED:
                mantissas, exponents = self.values
                return np.asarray(np.log(mantissas) + LN2 * exponents)
            return np.asarray(np.log(self.values, dtype=np.float64))

    def is_positive(self, cell: int) -> bool:
        if self.storage == EXTENDED:
            return bool(self.values.item(1, cell) > -math.inf)
        return bool(self.values.item(cell))

    def storage_for(self, least: float) -> int:
        """The narrowest storage that holds these values times a number no smaller than `least`."""
        storage = self.storage
        while self.least * least < SMALLEST[storage]:
            storage += 1
        return storage

    def stored_as(self, storage: int) -> Values:
        """The values in a storage that is no narrower than their own."""
        if storage == self.storage:
            return self.values
        return _to_extended(self.values) if storage == EXTENDED else self.values.astype(np.float64)

    def as_factor(self, storage: int) -> Values:
        """The flat array that kernels take to multiply values in `storage` by these."""
        if self.storage == EXTENDED:
            return self.values.ravel()
        return self.values if self.storage == DOUBLE else self.stored_as(min(storage, DOUBLE))

    def undivided(self) -> tuple[Array | Bands, Divisor]:
        """Extended-range values or bands, and what they are still to be divided by."""
        return self.stored_as(EXTENDED), (1.0, 0.0)


class LazyMass(Mass):
    """Extended-range values or bands that are divided by their total only on demand.

    The next step divides anyway, and the plain floats are a by-product of finding the total.
    """

    __slots__ = ("_divisor", "_plain", "band_backoff", "raw")

    def __init__(
        self, raw: Array | Bands, divisor: Divisor, plain: Array, log_scale: float, backoff: int
    ) -> None:
        self.raw = raw
        self._divisor = divisor
        self._plain = plain
        self.band_backoff = backoff
        self.storage = EXTENDED
        self.least = 0.0
        self.log_scale = log_scale
        self.is_zero = log_scale == _LOG_ZERO

    def __reduce__(self) -> tuple[Any, ...]:
        fields = self.raw, self._divisor, self._plain, self.log_scale, self.band_backoff
        return _unpickled, (LazyMass, *fields)

    @property
    def values(self) -> Array:  # type: ignore[override]
        mantissas, exponents = unpacked(self.raw)
        out = empty_extended(len(self._plain))
        np.multiply(mantissas, 1 / self._divisor[0], out=out[0])
        np.subtract(exponents, self._divisor[1], out=out[1])
        return out

    def plain(self) -> Array:
        return self._plain

    def is_positive(self, cell: int) -> bool:
        if isinstance(self.raw, tuple):
            return self.raw[0].item(cell) > 0
        return self.raw.item(1, cell) > -math.inf

    def undivided(self) -> tuple[Array | Bands, Divisor]:
        # Exponents drift with the evidence, and must stay small enough to be exact as floats.
        return (self.raw, self._divisor) if -1e9 < self._divisor[1] < 1e9 else super().undivided()


def normalize(raw: Array | Bands, divisor: Divisor, log_scale: float, backoff: int = 0) -> Mass:
    """raw exp(log_scale) / divisor, as values that sum to one, and plain ones if they fit."""
    if isinstance(raw, tuple):
        plain = buffers.empty(raw[0].size)
        mantissa, exponent, lowest = bands.normalize(raw, plain)
        if not mantissa:  # The bands could not give the total exactly.
            return normalize(unpacked(raw), divisor, log_scale)
    else:
        plain = buffers.empty(raw.size // 2)
        mantissa, exponent, lowest = extended.normalize(raw, plain)
        if not mantissa:
            return Mass(plain, 0.0, -math.inf)
    log_scale += math.log(mantissa / divisor[0]) + (exponent - divisor[1]) * LN2
    if lowest - exponent - 2.0 >= _PLAIN_FROM:
        return Mass(plain, 2.0 ** (lowest - exponent - 2.0), log_scale)
    return LazyMass(raw, (mantissa, exponent), plain, log_scale, backoff)


def unpacked(raw: Array | Bands) -> Array:
    """Extended-range values, from those or from bands."""
    if not isinstance(raw, tuple):
        return raw
    out = empty_extended(raw[0].size)
    bands.unpack(raw, out)
    return out


def multiply(raw: Array | Bands, factor: Array) -> Array:
    """New extended-range values: raw times a factor from `Mass.as_factor`."""
    values = unpacked(raw)
    out = empty_extended(values.shape[1]) if values is raw else values
    extended.multiply(values, factor, out)
    return out


def empty_extended(cells: int) -> Array:
    return buffers.empty(2 * cells, buffers.FLOAT, (2, cells))


def _to_extended(values: Values) -> Array:
    out = empty_extended(len(values))
    np.frexp(values, out=(out[0], out[1]))
    out[1][values == 0] = -np.inf
    return out


def _extended_exp(logs: Array, top: float) -> Array:
    """exp(logs - top) = exp(rest) 2**exponent, where the rest is within half of log 2."""
    rest, exponents = out = empty_extended(len(logs))
    with np.errstate(all="ignore"):
        np.subtract(logs, top, out=rest)
        np.rint(rest * (1 / LN2), out=exponents)
        rest -= exponents * _LN2_HIGH
        rest -= exponents * _LN2_LOW
    # The rest is NaN for -inf, and mere rounding for a huge logarithm.
    np.exp(np.fmin(np.fmax(rest, -0.5), 0.5), out=rest)
    return out


def _unpickled(kind: type[Mass], *fields: Any) -> Mass:
    # Some pickle transports hand over read-only memory, which kernels would be compiled anew for.
    return kind(*deepcopy(fields))
