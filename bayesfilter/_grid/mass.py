"""Probabilities that never underflow, at the speed of plain floats while those are enough.

Plain values are one flat array, with a bound on the least entry above zero. When a step could
take that entry out of the range of floats, it runs on wide values instead: an array (2, cells) of
mantissas m and whole exponents e, for m 2**e, in which zero has e = -inf. Unlike logarithms, they
need no `exp` to be added. Values turn plain again as soon as they fit. `bands` are a quicker form
of wide values on two axes.
"""

import math
from copy import deepcopy
from typing import Any, Protocol, Self

import numpy as np

from bayesfilter._kernels.grid import bands, buffers, wide
from bayesfilter._kernels.grid.arithmetic import Values, extremes, weigh_plain
from bayesfilter._kernels.grid.bands import Bands
from bayesfilter._kernels.grid.wide import LN2
from bayesfilter.protocols import Array

SINGLE, DOUBLE, WIDE = range(3)
# The least entry that each kind of storage holds with full precision.
FLOORS = (1e-37, 1e-305, 0.0)
# Far enough above the floor that values do not change kind at every step.
_PLAIN_FROM = 2.0**-900
# The factor that changes nothing.
NOTHING = np.empty(0)

# The number m 2**e, as (m, e).
Unit = tuple[float, float]


class Spread(Protocol):
    """A move on one space: a linear map from the mass before it to the mass after it."""

    @property
    def least(self) -> float:
        """A lower bound on the entries of the map that are above zero."""

    @property
    def lossless(self) -> bool:
        """Whether the total stays the same."""

    def __call__(self, values: Values, /) -> Values:
        """The map applied to plain or wide values."""

    def transposed(self) -> "Spread":
        """The map that carries a likelihood back in time."""

    def matrix(self) -> Any:
        """The map as a scipy sparse array [from, to]."""


class Mass:
    """Numbers from zero up, one for each cell: `values` times exp(`log_scale`). Never modified."""

    __slots__ = ("_double", "kind", "least", "log_scale", "values")
    # The steps for which bands are not to be tried, since they have just failed.
    wait = 0

    def __init__(self, values: Values, least: float, log_scale: float = 0.0) -> None:
        self.values, self.least, self.log_scale = values, least, log_scale
        self.kind = WIDE if values.ndim == 2 else values.itemsize >> 3

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (Mass, self.values, self.least, self.log_scale)

    @classmethod
    def of(cls, name: str, values: Values) -> Self:
        """A checked copy of an array of floats."""
        flat = buffers.empty(values.size, values.dtype)
        least, highest = extremes(values.ravel(), 0.0, flat)
        if not (least > 0 and highest < math.inf):
            bad = flat[~((flat >= 0) & np.isfinite(flat))][0]
            raise ValueError(f"{name} must be finite and not negative, but holds {bad}")
        if 1e-6 < highest < 1e6 or highest <= 0:
            return cls(flat, (least if least < 1 else 1.0) / (highest if highest > 1 else 1.0))
        # Scaling by a power of two is exact, and keeps sums and their reciprocals in range.
        power, least = math.frexp(highest)[1], least / highest / 2
        if least >= FLOORS[flat.itemsize >> 3]:
            return cls(np.ldexp(flat, -power), least, power * LN2)
        values = _widened(flat)
        values[1] -= power
        return cls(values, 0.0, power * LN2)

    @classmethod
    def of_logs(cls, name: str, values: Values) -> Self:
        """As `of`, from logarithms."""
        flat = values.ravel().astype(np.float64, copy=not values.flags.writeable)
        lowest, top = extremes(flat, -math.inf, NOTHING)
        if not top < math.inf:
            raise ValueError(f"{name} must be finite or -inf, but holds {flat.max()}")
        if top == -math.inf:
            return cls(np.zeros(len(flat)), 1.0)
        least = math.exp(lowest - top)
        out = buffers.empty(len(flat)) if least >= _PLAIN_FROM else room_for(len(flat))
        wide.exponentiate(flat, top, out.ravel())
        return cls(out, least if least >= _PLAIN_FROM else 0.0, top)

    def plain(self) -> Values:
        """The values as plain floats, with 0 for those that are too small."""
        if self.kind != WIDE:
            return self.values
        out = buffers.empty(self.values.shape[1])
        wide.narrow(self.values, out, 0, len(out), 1.0, 0.0)
        return out

    def holds(self, cell: int) -> bool:
        """Whether this cell's value is above zero."""
        if self.kind == WIDE:
            return bool(self.values.item(1, cell) > -math.inf)
        return bool(self.values.item(cell))

    def logs(self) -> Array:
        """The logarithms of the values."""
        with np.errstate(divide="ignore"):
            if self.kind == WIDE:
                mantissas, powers = self.values
                return np.asarray(np.log(mantissas) + LN2 * powers)
            return np.asarray(np.log(self.values, dtype=np.float64))

    def held_as(self, kind: int) -> Values:
        """The values in this kind of storage, which is no narrower than their own."""
        if kind == self.kind:
            return self.values
        return _widened(self.values) if kind == WIDE else self.values.astype(np.float64)

    def as_factor(self, kind: int) -> Values:
        """The flat values, as kernels take them to weigh this kind of storage."""
        if self.kind == WIDE:
            return self.values.ravel()
        if self.kind == DOUBLE or kind == SINGLE:
            return self.values
        # Kept, since a likelihood may be used many times.
        if not hasattr(self, "_double"):
            self._double = self.held_as(DOUBLE)
        return self._double

    def unscaled(self) -> tuple[Array | Bands, Unit]:
        """Wide values or bands, and what they are still to be divided by."""
        return self.held_as(WIDE), (1.0, 0.0)

    def weighed(self, factor: "Mass | None" = None) -> "Mass":
        """The product with `factor`, as values that sum to one and the log of their total.

        That `log_scale` is -inf where nothing is left, and the values then mean nothing.
        """
        kind, log_scale, other = self.kind_for(1.0), self.log_scale, NOTHING
        if factor is not None:
            kind = max(self.kind_for(factor.least), factor.kind)
            log_scale, other = log_scale + factor.log_scale, factor.as_factor(kind)
        if kind == WIDE:
            parts, unit = self.unscaled()
            return normalized(multiplied(parts, other), unit, log_scale)
        values = self.held_as(kind)
        out = buffers.empty(values.size, values.dtype)
        total, least = weigh_plain(values, values[:0] if factor is None else other, out)
        return Mass(out, least, log_scale + math.log(total) if total else -math.inf)

    def spread(self, spread: Spread) -> "Mass":
        """The mass after a move, in the same form as from `weighed`."""
        # Each move lowers the bound by its worst case, so find the true least entry if it matters.
        mass = self if self.kind_for(spread.least) == self.kind else self.weighed()
        values = spread(mass.held_as(mass.kind_for(spread.least)))
        moved = Mass(values, mass.least * spread.least, mass.log_scale)
        return moved if spread.lossless else moved.weighed()

    def kind_for(self, least: float) -> int:
        """The narrowest kind that holds these values times a number no smaller than `least`."""
        kind, least = self.kind, self.least * least
        while least < FLOORS[kind]:
            kind += 1
        return kind


class Weighed(Mass):
    """Wide values or bands that are divided by their total only on demand.

    The next step divides anyway, and `plain` has been worked out along with the total.
    """

    __slots__ = ("_plain", "parts", "unit", "wait")

    def __init__(
        self, parts: Array | Bands, unit: Unit, plain: Array, log_scale: float, wait: int
    ) -> None:
        self.parts, self.unit, self._plain, self.wait = parts, unit, plain, wait
        self.kind, self.least, self.log_scale = WIDE, 0.0, log_scale

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (Weighed, self.parts, self.unit, self._plain, self.log_scale, self.wait)

    @property
    def values(self) -> Array:  # type: ignore[override]
        (mantissas, powers), out = unpacked(self.parts), room_for(len(self._plain))
        np.multiply(mantissas, 1 / self.unit[0], out=out[0])
        np.subtract(powers, self.unit[1], out=out[1])
        return out

    def plain(self) -> Array:
        return self._plain

    def holds(self, cell: int) -> bool:
        if isinstance(self.parts, tuple):
            return self.parts[0].item(cell) > 0
        return self.parts.item(1, cell) > -math.inf

    def unscaled(self) -> tuple[Array | Bands, Unit]:
        # Exponents drift with the evidence, and must stay where floats count in ones.
        return (self.parts, self.unit) if -1e9 < self.unit[1] < 1e9 else super().unscaled()


def normalized(parts: Array | Bands, unit: Unit, log_scale: float, wait: int = 0) -> Mass:
    """Wide values or bands, times exp(log_scale) / unit, as `Mass.weighed` gives them."""
    if isinstance(parts, tuple):
        total, top, lowest = bands.normalize(parts, plain := buffers.empty(parts[0].size))
        if not total:
            return normalized(unpacked(parts), unit, log_scale)
    else:
        total, top, lowest = wide.normalize(parts, plain := buffers.empty(parts.size >> 1))
        if not total:
            return Mass(plain, 0.0, -math.inf)
    log_scale += math.log(total / unit[0]) + (top - unit[1]) * LN2
    if (least := 2.0 ** (lowest - top) / 4) >= _PLAIN_FROM:
        return Mass(plain, least, log_scale)
    return Weighed(parts, (total, top), plain, log_scale, wait)


def unpacked(parts: Array | Bands) -> Array:
    """Wide values, from those or from bands."""
    if not isinstance(parts, tuple):
        return parts
    bands.unpack(parts, out := room_for(parts[0].size))
    return out


def multiplied(parts: Array | Bands, factor: Array) -> Array:
    values = unpacked(parts)
    wide.multiply(values, factor, out := room_for(values.shape[1]) if values is parts else values)
    return out


def _widened(values: Values) -> Array:
    out = room_for(len(values))
    np.frexp(values, out=(out[0], out[1]))
    out[1][values == 0] = -np.inf
    return out


def room_for(cells: int) -> Array:
    """Uninitialized wide values."""
    return buffers.empty(2 * cells, buffers.FLOAT, (2, cells))


def _restored(kind: type[Mass], *fields: Any) -> Mass:
    # Some pickle transports hand over read-only memory, which kernels would be compiled anew for.
    return kind(*deepcopy(fields))
