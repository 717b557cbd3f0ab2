"""Probabilities that never underflow, at the speed of plain floats while those are enough.

Plain values are one flat array, with a bound on the least entry above zero. When a step could
take that entry out of the range of floats, it runs on wide values instead: an array (2, cells) of
mantissas m and whole exponents e, for m 2**e, in which zero has e = -inf. Unlike logarithms, they
need no `exp` to be added. Values turn plain again as soon as they fit. `banded` has a quicker
form of wide values for tails that slope gently.
"""

import math
from typing import Any, Protocol, Self

import numpy as np

from bayesfilter._grid import buffers
from bayesfilter._grid.arithmetic import (
    Values,
    copy_extremes,
    narrow,
    weigh_plain,
    weigh_wide,
    widen,
)
from bayesfilter.protocols import Array

SINGLE, DOUBLE, WIDE = range(3)
# The least entry that each kind of storage holds with full precision.
_FLOORS = (1e-37, 1e-305, 0.0)
# Far enough above the floor that values do not change kind at every step.
PLAIN_FROM = 2.0**-900
_LN2 = math.log(2)
_NOTHING = np.empty(0)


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

    __slots__ = ("_converted", "kind", "least", "log_scale", "values")

    def __init__(self, values: Values, least: float, log_scale: float = 0.0) -> None:
        self.values, self.least, self.log_scale = values, least, log_scale
        self.kind = WIDE if values.ndim == 2 else DOUBLE if values.itemsize == 8 else SINGLE
        self._converted: dict[int, Values] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self.values, self.least, self.log_scale)

    @classmethod
    def of(cls, name: str, values: Values) -> Self:
        """A checked copy of an array of floats."""
        flat = buffers.empty(values.size, values.dtype)
        least, highest = copy_extremes(values.ravel(), flat)
        if not least > 0:
            bad = flat[~((flat >= 0) & np.isfinite(flat))][0]
            raise ValueError(f"{name} must be finite and not negative, but holds {bad}")
        if 1e-6 < highest < 1e6 or highest == 0:
            return cls(flat, (least if least < 1 else 1.0) / (highest if highest > 1 else 1.0))
        # Scaling by a power of two is exact, and keeps sums and their reciprocals in range.
        power, least = math.frexp(highest)[1], least / highest / 2
        if least >= _FLOORS[flat.itemsize // 8]:
            return cls(np.ldexp(flat, -power), least, power * _LN2)
        wide = widened(flat)
        wide[1] -= power
        return cls(wide, 0.0, power * _LN2)

    @classmethod
    def of_logs(cls, name: str, logs: Values) -> Self:
        flat = logs.reshape(-1).astype(np.float64, copy=False)
        top = float(flat.max(initial=-math.inf))
        if not top < math.inf:
            raise ValueError(f"{name} must be finite or -inf, but holds {top}")
        if top == -math.inf:
            return cls(np.zeros(len(flat)), 1.0)
        lowest = float(flat.min())
        if lowest == -math.inf:
            lowest = float(flat.min(where=flat > -math.inf, initial=top))
        if (least := math.exp(lowest - top)) >= PLAIN_FROM:
            shifted = np.subtract(flat, top, out=buffers.empty(len(flat), flat.dtype))
            return cls(np.exp(shifted, out=shifted), least, top)
        with np.errstate(over="ignore", invalid="ignore"):
            shifted = (flat - top) / _LN2
            powers = np.floor(shifted)
            return cls(np.stack([np.exp2(np.fmax(shifted - powers, 0.0)), powers]), 0.0, top)

    def plain(self) -> Values:
        """The values as plain floats, with 0 for those that are too small."""
        return _narrowed(self.values) if self.kind == WIDE else self.values

    def holds(self, cell: int) -> bool:
        """Whether this cell's value is above zero."""
        return bool(self.values[1, cell] > -math.inf if self.kind == WIDE else self.values[cell])

    def logs(self) -> Array:
        """The logarithms of the values."""
        with np.errstate(divide="ignore"):
            if self.kind == WIDE:
                return np.asarray(np.log(self.values[0]) + _LN2 * self.values[1])
            return np.asarray(np.log(self.values, dtype=np.float64))

    def held_as(self, kind: int) -> Values:
        """The values in this kind of storage, which is no narrower than their own."""
        if kind == self.kind:
            return self.values
        return widened(self.values) if kind == WIDE else self.values.astype(np.float64)

    def kept_as(self, kind: int) -> Values:
        """`held_as` for a likelihood, which may be used many times."""
        if kind == self.kind:
            return self.values
        converted = self._converted or {}
        if kind not in converted:
            converted = self._converted = {**converted, kind: self.held_as(kind)}
        return converted[kind]

    def weighed(self, factor: "Mass | None" = None) -> "Mass":
        """The product with `factor`, as values that sum to one and the log of their total.

        That `log_scale` is -inf where nothing is left, and the values then mean nothing.
        """
        kind, log_scale = self.kind_for(1.0 if factor is None else factor.least), self.log_scale
        if factor is not None:
            kind, log_scale = max(kind, factor.kind), log_scale + factor.log_scale
        values = self.held_as(kind)
        other = None if factor is None else factor.kept_as(max(factor.kind, min(kind, DOUBLE)))
        out = buffers.empty(values.size, values.dtype)
        if kind == WIDE:
            out = out.reshape(2, -1)
            log_total, power = weigh_wide(values, _NOTHING if other is None else other, out)
            if 2.0**power < PLAIN_FROM:
                return Mass(out, 0.0, log_scale + log_total)
            return Mass(_narrowed(out), 2.0**power, log_scale + log_total)
        total, least = weigh_plain(values, other, out)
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
        while least < _FLOORS[kind]:
            kind += 1
        return kind


def _restored(values: Values, least: float, log_scale: float) -> Mass:
    # Some pickle transports hand over read-only memory, which kernels would be compiled anew for.
    return Mass(np.require(values, requirements=["C", "W", "E"]), least, log_scale)


def widened(values: Values) -> Array:
    out = buffers.empty(2 * len(values), np.dtype(np.float64)).reshape(2, -1)
    widen(values.astype(np.float64, copy=False), out)
    return out


def _narrowed(wide: Array) -> Array:
    out = buffers.empty(wide.shape[1], wide.dtype)
    narrow(wide, out)
    return out
