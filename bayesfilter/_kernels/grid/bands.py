"""Banded storage: a block floating-point form of extended-range values on two axes.

    value[row, column] = cells[row, column] 2**(row's exponent + column's exponent)

Each band of 2**shift rows has its own column exponents. Tails of any steepness fit, as long as
within a band they are roughly a function of the row times a function of the column.

`Bands` is the tuple (cells, columns, rows, shift), of shapes (height, length), (3, bands, length)
and (2, height). No cell is subnormal. The first index of `columns` and `rows` is one of:

- POWER, the exponent;
- BOUND, such that no value is above 2**(TOP + 1 + row's BOUND + column's BOUND), and the highest
  BOUND of a band's columns is 0;
- SCALE, which is 2**POWER, for columns only. The convolution fills it in.
"""

from typing import Any

import numpy as np

from bayesfilter._kernels.compiling import kernel
from bayesfilter._kernels.grid import vectors as vec
from bayesfilter._kernels.grid.plain import inlined
from bayesfilter._kernels.primitives import min
from bayesfilter.protocols import Array

POWER, BOUND, SCALE = range(3)
# Cells are kept near 2**TOP, which leaves them almost the whole range of floats to fall through.
TOP = 960
# A value this many powers of two below the highest adds nothing to the total.
NEGLIGIBLE = 100
# A value this many powers of two below the total is zero as a plain float.
INVISIBLE = 1100
# The lanes of `vec.short` and of `vec.medium`. The last vector of a row overlaps the one before.
SHORT, MEDIUM = 8, 16
# Terms that underflow are below about 2**(TOP - 1022), so a sum above this has lost nothing. It
# also stays normal when multiplied by any likelihood.
FLOOR = 2.0**100

Bands = tuple[Array, Array, Array, int]


@inlined
def band_of(row: int, bands: Bands) -> int:
    """The band that holds a row. The last band also takes the rows that are left over."""
    return min(row >> bands[3], bands[1].shape[1] - 1)


@inlined
def rows_of(band: int, bands: Bands) -> tuple[int, int]:
    """A band's first row, and the row after its last."""
    cells, columns, _, shift = bands
    return band << shift, len(cells) if band == columns.shape[1] - 1 else (band + 1) << shift


@inlined
def maximize(lanes: Any, array: Array, at: int) -> None:
    """array = max(array, lanes). Without the sum, it compiles to a masked store, which is slow."""
    vec.store(vec.maximum(lanes, vec.load(lanes, array, at)) + 0.0, array, at)


@inlined
def fill(value: float, array: Array, at: int, count: int) -> None:
    """array.flat[at : at + count] = value, for a count of at least SHORT."""
    for i in range(0, count, SHORT):
        vec.store(vec.fill(vec.short(array), value), array, at + min(i, count - SHORT))


@kernel(_nrt=False)
def pack(values: Array, bands: Bands) -> bool:
    """Write extended-range values as bands. False if they do not fit."""
    cells, columns, rows, _ = bands
    height, length = bands[0].shape
    zero = vec.medium(values)
    for band in range(columns.shape[1]):
        first, stop = rows_of(band, bands)
        bounds = (columns.shape[1] + band) * length
        lows = zero
        fill(-np.inf, columns, bounds, length)
        # A row's exponent is its highest, and a column's is its highest relative to the rows'.
        for row in range(first, stop):
            powers = (height + row) * length
            highs = vec.fill(zero, -np.inf)
            for i in range(0, length, MEDIUM):
                highs = vec.maximum(vec.load(zero, values, powers + min(i, length - MEDIUM)), highs)
            high = rows[POWER, row] = vec.highest(highs)
            for start in range(0, length, MEDIUM):
                i = min(start, length - MEDIUM)
                maximize(vec.load(zero, values, powers + i) - high, columns, bounds + i)
        for row in range(first, stop):
            at = row * length
            high = rows[POWER, row]
            for start in range(0, length, MEDIUM):
                i = min(start, length - MEDIUM)
                column = vec.load(zero, columns, bounds + i)
                below = vec.load(zero, values, height * length + at + i) - high - column
                vec.store(column, columns, band * length + i)
                # Short of the top, since the mantissas of sums may be has_invisible above 2.
                vec.store(
                    vec.power_of_two(below, TOP - 32) * vec.load(zero, values, at + i),
                    cells,
                    at + i,
                )
                lows = vec.min_finite(below, lows)
            rows[POWER, row] = rows[BOUND, row] = high - (TOP - 32)
            if vec.lowest(lows) < -1900:
                return False
    return True


@inlined
def _extended_vector(zero: Any, bands: Bands, row: int, i: int, top: float) -> tuple[Any, Any]:
    """The mantissas and exponents of one vector of a row's values, divided by 2**top."""
    cells, columns, rows, _ = bands
    length = bands[0].shape[1]
    cell = vec.load(zero, cells, row * length + i)
    column = vec.load(zero, columns, band_of(row, bands) * length + i)
    return vec.mantissa(cell), rows[POWER, row] - top + column + vec.exponent(cell)


@kernel(_nrt=False)
def unpack(bands: Bands, values: Array) -> None:
    """The reverse of `pack`."""
    height, length = bands[0].shape
    for row in range(height):
        for start in range(0, length, SHORT):
            i = min(start, length - SHORT)
            cell, power = _extended_vector(vec.short(values), bands, row, i, 0.0)
            vec.store(cell, values, row * length + i)
            vec.store(power, values, (height + row) * length + i)


@inlined
def _total(bands: Bands, best: int) -> float:
    """The sum of all values, divided by 2**BOUND of row `best`, whose bound is the highest."""
    cells, columns, rows, _ = bands
    height, length = bands[0].shape
    total = 0.0
    for step in range(best, best + height):
        row = step if step < height else step - height
        if rows[BOUND, row] - rows[BOUND, best] + (TOP + NEGLIGIBLE) > vec.exponent(total):
            band = band_of(row, bands)
            sums = vec.medium(cells)
            rest = 0.0
            for i in range(0, length & -MEDIUM, MEDIUM):
                scale = vec.load(sums, columns, (SCALE * columns.shape[1] + band) * length + i)
                sums += scale * vec.load(sums, cells, row * length + i)
            for j in range(length & -MEDIUM, length):
                rest += cells[row, j] * columns[SCALE, band, j]
            scale = vec.power_of_two(rows[POWER, row] - rows[BOUND, best], 0)
            total += scale * (vec.total(sums) + rest)
    return total


@kernel(_nrt=False)
def normalize(bands: Bands, plain: Array) -> tuple[float, float, float]:
    """As `extended.normalize`, with a total of 0 also where that might not be exact.

    The least exponent is only a bound, unless every value shows in `plain`.
    """
    cells, columns, rows, _ = bands
    height, length = bands[0].shape
    zero = vec.short(plain)
    best = 0
    lowest = np.inf
    lows = zero
    plane = columns.shape[1] * length
    for row in range(height):
        best = row if rows[BOUND, row] > rows[BOUND, best] else best
        lowest = vec.min_finite(rows[BOUND, row], lowest)
    for i in range(0, plane, SHORT):
        lows = vec.min_finite(vec.load(zero, columns, plane + min(i, plane - SHORT)), lows)
    total = _total(bands, best)
    if not total > FLOOR:
        return 0.0, 0.0, 0.0
    top = rows[BOUND, best] + vec.exponent(total)
    scale = 1 / vec.mantissa(total)
    has_invisible = vec.lowest(lows) + min(lowest - top + TOP, 0.0) < -INVISIBLE
    for row in range(height):
        at = row * length
        scales = SCALE * plane + band_of(row, bands) * length
        power = rows[POWER, row] - top
        bound = rows[BOUND, row] - top + TOP
        if not bound > -INVISIBLE:
            fill(0.0, plain, at, length)
        elif has_invisible and bound < -50:
            # A row far below the total. Its scale is split in two, as it may underflow.
            half = np.floor(power / 2)
            floor = vec.power_of_two(min(-1022 - power, 1023.0), 0)
            first = scale * vec.power_of_two(half, 0)
            second = vec.power_of_two(power - half, 0)
            for start in range(0, length, SHORT):
                i = min(start, length - SHORT)
                cell = vec.load(zero, cells, at + i) * vec.load(zero, columns, scales + i)
                vec.store(second * (first * vec.zero_unless_above(cell, floor)), plain, at + i)
        else:
            for start in range(0, length, SHORT):
                i = min(start, length - SHORT)
                cell, powers = _extended_vector(zero, bands, row, i, top)
                vec.store(scale * cell * vec.power_of_two(powers, 0), plain, at + i)
                lows = vec.min_finite(powers, lows)
    return vec.mantissa(total), top, -np.inf if has_invisible else top + vec.lowest(lows)
