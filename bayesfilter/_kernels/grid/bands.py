"""Values on two axes, as plain cells times 2**(exponent of the row + exponent of the column).

Each band of rows has its own exponents for the columns. Tails of any steepness fit, as long as
within a band they are roughly a function of the row times a function of the column.

Bands are `cells` (height, length), none of them subnormal, `columns` (3, bands, length), `rows`
(2, height) and `shift`, for bands of 2**shift rows. No value is above 2**(TOP + 1 + BOUND of its
row + BOUND of its column), and the highest BOUND of a band's columns is 0. SCALE is 2**POWER, which
only the blur fills in.
"""

from typing import Any

import numpy as np

from bayesfilter._kernels.compiling import kernel
from bayesfilter._kernels.grid import lanes as v
from bayesfilter._kernels.grid.arithmetic import inner
from bayesfilter._kernels.grid.wide import INVISIBLE, NEGLIGIBLE
from bayesfilter.protocols import Array

POWER, BOUND, SCALE = range(3)
TOP = 960
# The lanes of `v.few` and of `v.some`. The last vector of a row overlaps the one before.
FEW, SOME = 8, 16
# What underflows is about 2**(TOP - 1022), so a sum above this is exact. It also stays normal when
# multiplied by any likelihood.
FLOOR = 2.0**100

Bands = tuple[Array, Array, Array, int]


@inner
def band_of(row: int, bands: Bands) -> int:
    """The last band also takes the rows that are left over."""
    return min(row >> bands[3], bands[1].shape[1] - 1)


@inner
def rows_of(band: int, bands: Bands) -> tuple[int, int]:
    cells, columns, _, shift = bands
    return band << shift, len(cells) if band == columns.shape[1] - 1 else (band + 1) << shift


@inner
def raise_to(lanes: Any, array: Array, at: int) -> None:
    """array = max(array, lanes). Without the sum, it compiles to a masked store, which is slow."""
    v.store(v.larger(lanes, v.load(lanes, array, at)) + 0.0, array, at)


@inner
def set_to(value: float, array: Array, at: int, count: int) -> None:
    for i in range(0, count, FEW):
        v.store(v.fill(v.few(array), value), array, at + min(i, count - FEW))


@kernel(_nrt=False)
def pack(wide: Array, bands: Bands) -> bool:
    """Wide values as bands. False if they do not fit."""
    (cells, columns, rows, _), (height, length), zero = bands, bands[0].shape, v.some(wide)
    for band in range(columns.shape[1]):
        (first, stop), bounds, lows = rows_of(band, bands), (columns.shape[1] + band) * length, zero
        set_to(-np.inf, columns, bounds, length)
        for row in range(first, stop):
            powers, highs = (height + row) * length, v.fill(zero, -np.inf)
            for i in range(0, length, SOME):
                highs = v.larger(v.load(zero, wide, powers + min(i, length - SOME)), highs)
            high = rows[POWER, row] = v.highest(highs)
            for start in range(0, length, SOME):
                i = min(start, length - SOME)
                raise_to(v.load(zero, wide, powers + i) - high, columns, bounds + i)
        for row in range(first, stop):
            at, high = row * length, rows[POWER, row]
            for start in range(0, length, SOME):
                i = min(start, length - SOME)
                column = v.load(zero, columns, bounds + i)
                below = v.load(zero, wide, height * length + at + i) - high - column
                v.store(column, columns, band * length + i)
                # Short of the top, since wide mantissas may be far above 2.
                v.store(v.power_of_two(below, TOP - 32) * v.load(zero, wide, at + i), cells, at + i)
                lows = v.least_finite(below, lows)
            rows[POWER, row] = rows[BOUND, row] = high - (TOP - 32)
            if v.lowest(lows) < -1900:
                return False
    return True


@inner
def _wide(zero: Any, bands: Bands, row: int, i: int, top: float) -> tuple[Any, Any]:
    """The mantissas and exponents of one vector of values over 2**top."""
    (cells, columns, rows, _), length = bands, bands[0].shape[1]
    share = v.load(zero, cells, row * length + i)
    column = v.load(zero, columns, band_of(row, bands) * length + i)
    return v.mantissa(share), rows[POWER, row] - top + column + v.exponent(share)


@kernel(_nrt=False)
def unpack(bands: Bands, wide: Array) -> None:
    """The reverse of `pack`."""
    height, length = bands[0].shape
    for row in range(height):
        for start in range(0, length, FEW):
            i = min(start, length - FEW)
            share, power = _wide(v.few(wide), bands, row, i, 0.0)
            v.store(share, wide, row * length + i)
            v.store(power, wide, (height + row) * length + i)


@inner
def _total(bands: Bands, best: int) -> float:
    """The total over 2**(the highest bound of a row), which is that of row `best`."""
    (cells, columns, rows, _), (height, length), total = bands, bands[0].shape, 0.0
    for step in range(best, best + height):
        row = step if step < height else step - height
        if rows[BOUND, row] - rows[BOUND, best] + (TOP + NEGLIGIBLE) > v.exponent(total):
            band, sums, rest = band_of(row, bands), v.some(cells), 0.0
            for i in range(0, length & -SOME, SOME):
                scale = v.load(sums, columns, (SCALE * columns.shape[1] + band) * length + i)
                sums += scale * v.load(sums, cells, row * length + i)
            for j in range(length & -SOME, length):
                rest += cells[row, j] * columns[SCALE, band, j]
            scale = v.power_of_two(rows[POWER, row] - rows[BOUND, best], 0)
            total += scale * (v.summed(sums) + rest)
    return total


@kernel(_nrt=False)
def normalize(bands: Bands, plain: Array) -> tuple[float, float, float]:
    """As `wide.normalize`, with a total of 0 also where that might not be exact.

    The least exponent is only a bound, unless every value shows in `plain`.
    """
    (cells, columns, rows, _), (height, length), zero = bands, bands[0].shape, v.few(plain)
    best, lowest, lows, plane = 0, np.inf, zero, columns.shape[1] * length
    for row in range(height):
        best = row if rows[BOUND, row] > rows[BOUND, best] else best
        lowest = v.least_finite(rows[BOUND, row], lowest)
    for i in range(0, plane, FEW):
        lows = v.least_finite(v.load(zero, columns, plane + min(i, plane - FEW)), lows)
    total = _total(bands, best)
    if not total > FLOOR:
        return 0.0, 0.0, 0.0
    top, scale = rows[BOUND, best] + v.exponent(total), 1 / v.mantissa(total)
    far = v.lowest(lows) + min(lowest - top + TOP, 0.0) < -INVISIBLE
    for row in range(height):
        at, scales = row * length, SCALE * plane + band_of(row, bands) * length
        power, bound = rows[POWER, row] - top, rows[BOUND, row] - top + TOP
        if not bound > -INVISIBLE:
            set_to(0.0, plain, at, length)
        elif far and bound < -50:
            # What underflows here does not show. In two factors, as one might be out of range.
            half, floor = np.floor(power / 2), v.power_of_two(min(-1022 - power, 1023.0), 0)
            first, second = scale * v.power_of_two(half, 0), v.power_of_two(power - half, 0)
            for start in range(0, length, FEW):
                i = min(start, length - FEW)
                share = v.load(zero, cells, at + i) * v.load(zero, columns, scales + i)
                v.store(second * (first * v.beyond(share, floor)), plain, at + i)
        else:
            for start in range(0, length, FEW):
                i = min(start, length - FEW)
                share, powers = _wide(zero, bands, row, i, top)
                v.store(scale * share * v.power_of_two(powers, 0), plain, at + i)
                lows = v.least_finite(powers, lows)
    return v.mantissa(total), top, -np.inf if far else top + v.lowest(lows)
