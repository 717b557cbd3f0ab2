"""Wide mass with one exponent for each run of cells, for as long as its tails are gentle."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from bayesfilter._grid import buffers, runs
from bayesfilter._grid.blur import Blur
from bayesfilter._grid.mass import DOUBLE, PLAIN_FROM, WIDE, Mass
from bayesfilter.protocols import Array

# Runs have 2**shift cells. Long ones are quicker, and short ones hold steeper tails.
_SHIFTS = (8, 7, 6)
_FARTHEST = 32
# Likelihoods or moves with more range than this make tails that no run holds.
_SMALLEST = 2.0**-400
_FLOAT = np.dtype(np.float64)


class Banded(Mass):
    """Packed as `runs` describes. To all but the next step it is wide mass, unpacked on demand."""

    def __init__(
        self, packed: Array, plain: Array, length: int, shift: int, log_scale: float
    ) -> None:
        self.packed, self._plain, self.length, self.shift = packed, plain, length, shift
        self.kind, self.least, self.log_scale = WIDE, 0.0, log_scale

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self.packed, self._plain, self.length, self.shift, self.log_scale)

    @cached_property
    def values(self) -> Array:  # type: ignore[override]
        wide = buffers.empty(2 * len(self._plain), _FLOAT).reshape(2, -1)
        runs.unpack(self.packed, self.length, 1 << self.shift, wide)
        return wide

    def holds(self, cell: int) -> bool:
        return bool(self.packed[cell])

    def plain(self) -> Array:
        return self._plain


def stepped(mass: Mass, blur: Blur, factor: Mass) -> Mass | None:
    """`mass` after `blur`, weighed by `factor`; None where runs would not be exact."""
    layout, smallest = blur.layout, blur.least * factor.least
    length = layout.length
    if smallest < _SMALLEST or layout.rank > 2 or layout.reach > min(_FARTHEST, length):
        return None
    if type(mass) is Banded:
        source, shift = mass.packed, mass.shift
    else:
        wide = mass.held_as(WIDE)
        for shift in _SHIFTS:
            count = layout.size // length * math.ceil(length / 2**shift)
            source = buffers.empty(layout.size + runs.STATS * count + 1, _FLOAT)
            if runs.pack(wide, length, 1 << shift, source):
                break
        else:
            return None
    out, plain = buffers.empty(len(source), _FLOAT), buffers.empty(layout.size, _FLOAT)
    room = ((length >> shift) + 2) * ((1 << shift) + 2 * _FARTHEST + 9)
    line, starts, weights, _ = buffers.work(plain, room, layout.terms)
    log_total, low = runs.step(
        source, out, plain, factor.kept_as(DOUBLE), shift, smallest,
        layout.plan, layout.offsets, blur.shares, line, starts, weights,
    )  # fmt: skip
    if math.isnan(log_total):
        return None
    log_scale = mass.log_scale + factor.log_scale + log_total
    if 2.0**low >= PLAIN_FROM:
        return Mass(plain, 2.0**low, log_scale)
    return Banded(out, plain, length, shift, log_scale)


def _restored(packed: Array, plain: Array, *rest: Any) -> Banded:
    # Copied, since some pickle transports hand over read-only memory.
    return Banded(packed.copy(), plain.copy(), *rest)
