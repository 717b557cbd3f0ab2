"""Separable convolution on banded storage (see `bands.py`).

The exponents of rows and columns are folded into the taps' weights, so the sums are of plain
floats. Four rows at a time are convolved down the columns into four lines of scratch, and then
along those lines. A sum is exact if it is above `FLOOR` or if all its terms are zero. Any other
sum ends the attempt, and the caller falls back on an exponent for each cell.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import kernel, variable
from bayesfilter._kernels.grid import vectors as vec
from bayesfilter._kernels.grid.bands import (
    BOUND,
    FLOOR,
    MEDIUM,
    POWER,
    SCALE,
    SHORT,
    TOP,
    Bands,
    band_of,
    fill,
    maximize,
    rows_of,
)
from bayesfilter._kernels.grid.plain import inlined, subroutine
from bayesfilter._kernels.primitives import max, min
from bayesfilter.protocols import Array

# Lines 0 to 3 of the scratch hold rows. These hold, for each column: its bound, its exponent before
# and after the convolution, and its highest cell. LINES is the number of lines.
_BOUNDS, _POWERS, _TOPS, _PEAKS, LINES = range(4, 9)

# One axis's taps, as (sources, weights, origin). Tap j of output x reads cell sources[x + j], which
# is x + j - origin away from the edges and -1 for none. The weights (3, taps, 2, SHORT) are
# mantissas and exponents for the first vector of outputs, for those between, and for the last.
Axis = tuple[NDArray[np.int64], Array, int]


@subroutine
def _fold_exponents(
    axis: Axis, given: Array, lines: Array, table: Array, out: Array, to: int
) -> None:
    """Fill `table` with each output's weights, and `out` from `to` on with its exponent.

    The first row of `given` holds the sources' exponents, and the last holds their bounds.
    """
    sources, tap_weights, _ = axis
    zero = vec.short(lines)
    line = lines.shape[1]
    taps = tap_weights.shape[1]
    entry = 0
    last = len(sources) - tap_weights.shape[1] + 1 - SHORT
    for j in range(len(sources)):
        i = np.uint64(max(sources[j], 0))
        lines[_POWERS, j] = given[0, i] if sources[j] >= 0 else -np.inf
        lines[_BOUNDS, j] = given[len(given) - 1, i] if sources[j] >= 0 else -np.inf
    for start in range(0, last + SHORT, SHORT):
        cell = min(start, last)
        top = vec.fill(zero, -np.inf)
        position = 0 if cell == 0 else 2 if cell == last else 1
        at = 2 * SHORT * taps * position
        for j in range(taps):
            power = vec.load(zero, tap_weights, at + (2 * j + 1) * SHORT)
            top = vec.maximum(power + vec.load(zero, lines, _BOUNDS * line + cell + j), top)
        for j in range(taps):
            power = vec.load(zero, tap_weights, at + (2 * j + 1) * SHORT)
            scale = vec.power_of_two(
                vec.load(zero, lines, _POWERS * line + cell + j) + power - top, 0
            )
            vec.store(scale * vec.load(zero, tap_weights, at + 2 * j * SHORT), table, entry)
            entry += SHORT
        vec.store(top, out, to + cell)


@inlined
def _common_exponents(
    bands: Bands, sources: Any, first: int, stop: int, level: Array, scales: Array
) -> None:
    """Put the source rows `first` to `stop`, which may span bands, on common column exponents.

    Those go into `level`, and `scales` gets the factors that take each band's cells to them.
    """
    columns = bands[1]
    _, count, size = bands[1].shape
    zero = vec.medium(level)
    fill(-np.inf, level, variable(0), size)
    for second_pass in range(2):
        done = -1
        for j in range(first, stop):
            band = band_of(sources[j], bands)
            is_new = band >= 0 and band != done
            for start in range(0, size if is_new else 0, MEDIUM):
                i = min(start, size - MEDIUM)
                if second_pass:
                    power = vec.load(zero, columns, band * size + i) - vec.load(zero, level, i)
                    vec.store(vec.power_of_two(power, 0), scales, band * size + i)
                else:
                    maximize(vec.load(zero, columns, (count + band) * size + i), level, i)
            done = band


@inlined
def _term(cells: Array, scales: Array, reads: Any, j: int, i: int) -> Any:
    """One vector of the j-th source row, scaled. `reads` holds where rows and scales start."""
    zero = vec.short(cells)
    k = np.uint64(j)
    return vec.load(zero, cells, reads[k, 0] + i) * vec.load(zero, scales, reads[k, 1] + i)


@inlined
def _store(four: Any, out: Array, to: int) -> None:
    vec.store(four[0], out, to)
    vec.store(four[1], out, to + out.shape[1])
    vec.store(four[2], out, to + 2 * out.shape[1])
    vec.store(four[3], out, to + 3 * out.shape[1])


@subroutine
def _convolve_columns(
    cells: Array, scales: Array, reads: Any, weights: Any, along: Axis, lines: Array
) -> None:
    """Convolve down the columns into the four lines, and fill in their margins.

    a, b, c and d are the four sums. p, q and r are a sliding window of source rows.
    """
    table, entry, step = weights
    sources, _, origin = along
    size = cells.shape[1]
    to = _start(along) + origin
    j = variable(0)
    for start in range(0, size, SHORT):
        i = min(start, size - SHORT)
        w = np.uint64(entry)
        p, q = _term(cells, scales, reads, j, i), _term(cells, scales, reads, j + 1, i)
        r = _term(cells, scales, reads, j + 2, i)
        a = b = c = d = vec.short(lines)
        for k in range(3, len(reads)):
            a, b = a + table[w] * p, b + table[w + np.uint64(1)] * q
            p = q
            q = r
            r = _term(cells, scales, reads, k, i)
            c, d = c + table[w + np.uint64(2)] * q, d + table[w + np.uint64(3)] * r
            w += np.uint64(step)
        _store((a, b, c, d), lines, to + i)
    while j < len(sources):
        inside = 0 <= j - origin < size
        for row in range(0 if inside else 4):
            lines[row, to - origin + j] = lines[row, to + sources[j]] if sources[j] >= 0 else 0.0
        j = origin + size if inside else j + 1


@inlined
def _start(along: Axis) -> int:
    """Where `sources` start in a line, such that the cells inside the edges are aligned."""
    return max(-along[2], -along[2] & (SHORT - 1))


@subroutine
def _convolve_rows(
    lines: Array, along: Axis, weights: Any, factor: Array, out: Array, to: int, peaks: int
) -> float:
    """Convolve the four lines into four rows. Returns how many of the sums are above the floor."""
    table, entry, step = weights
    length = out.shape[1]
    line = lines.shape[1]
    zero = vec.short(lines)
    count = zero
    at = _start(along)
    for start in range(0, length, SHORT):
        cell = min(start, length - SHORT)
        a = b = c = d = zero
        for i in range(at + cell, at + cell + along[1].shape[1]):
            weight = vec.load(zero, table, entry)
            entry += step
            a += weight * vec.load(zero, lines, i)
            b += weight * vec.load(zero, lines, i + line)
            c += weight * vec.load(zero, lines, i + 2 * line)
            d += weight * vec.load(zero, lines, i + 3 * line)
        count += vec.is_above(a, FLOOR) + vec.is_above(b, FLOOR)
        count += vec.is_above(c, FLOOR) + vec.is_above(d, FLOOR)
        i = to + cell
        if len(factor):
            a = a * vec.load(zero, factor, i)
            b = b * vec.load(zero, factor, i + length)
            c = c * vec.load(zero, factor, i + 2 * length)
            d = d * vec.load(zero, factor, i + 3 * length)
        _store((a, b, c, d), out, i)
        maximize(vec.maximum(vec.maximum(a, b), vec.maximum(c, d)), lines, peaks * line + cell)
    return float(vec.total(count))


@subroutine
def _finish_band(bands: Bands, band: int, first: int, stop: int, lines: Array) -> None:
    """Finish a band's exponents and bounds, from the highest cell of each column."""
    cells, columns, rows, _ = bands
    zero = vec.medium(lines)
    line = lines.shape[1]
    length = cells.shape[1]
    high = -1e308
    for i in range(length):
        low = vec.exponent(lines[_PEAKS, i]) - TOP
        lines[_TOPS, i] = lines[_TOPS, i] if low > -np.inf else low
        low = vec.maximum(low, -1020.0)
        lines[_BOUNDS, i] = low
        lines[_PEAKS, i] = vec.power_of_two(-low, 0)
        high = vec.maximum(lines[_TOPS, i] + low, high)
    for i in range(length):
        power = columns[POWER, band, i] = lines[_TOPS, i] - high
        columns[BOUND, band, i] = power + lines[_BOUNDS, i]
        columns[SCALE, band, i] = vec.power_of_two(power, 0)
    for row in range(first, stop):
        highs = zero
        for start in range(0, length, MEDIUM):
            i = min(start, length - MEDIUM)
            cell = vec.load(zero, cells, row * length + i) * vec.load(
                zero, lines, _PEAKS * line + i
            )
            highs = vec.maximum(cell, highs)
        low = vec.exponent(vec.highest(highs)) - TOP
        rows[POWER, row] = rows[POWER, row] + high if low > -np.inf else low
        rows[BOUND, row] = rows[POWER, row] + vec.maximum(low, -TOP)


@kernel(_nrt=False)
def convolve_bands(
    source: Bands, bands: Bands, factor: Array, down: Axis, along: Axis, scratch: Any
) -> bool:
    """bands = source convolved, times a plain or empty factor. False if it may not be exact."""
    cells, _, rows, _ = source
    out, columns, tops, _ = bands
    sources = down[0]
    lines, level, scales, column_weights, row_weights, reads, huge, spare = scratch
    height, length = out.shape
    size = cells.shape[1]
    taps = len(reads) - 3
    zero = variable(0)
    lanes = vec.width(vec.short(lines))
    _fold_exponents(down, rows, lines, column_weights, tops, zero)
    for band in range(columns.shape[1]):
        first, stop = rows_of(band, bands)
        _common_exponents(source, sources, first, stop + taps - 1, level, scales)
        _fold_exponents(along, level, lines, row_weights, lines, _TOPS * lines.shape[1])
        fill(0.0, lines, _PEAKS * lines.shape[1], length)
        for step in range(first, (stop + SHORT - 1) & -SHORT, 4):
            # Rows come in groups of SHORT, each in two halves. The last group may overlap.
            row = min(step & -SHORT, height - SHORT) + (step & 4)
            top = -np.inf
            for j in range(len(reads)):
                i = max(sources[row + j], 0)
                top = vec.maximum(tops[POWER, row + (j & 3)], top)
                reads[j, 0], reads[j, 1] = i * size, band_of(i, source) * size
            if top == -np.inf:  # All four rows are zero.
                fill(0.0, out, row * length, 4 * length)
                continue
            weights = column_weights, (step & -SHORT) * taps + (step & 4), lanes
            _convolve_columns(cells, scales, reads, weights, along, lines)
            weights = row_weights, zero, lanes
            exact = _convolve_rows(lines, along, weights, factor, out, row * length, zero + _PEAKS)
            if exact < 4 * ((length + SHORT - 1) & -SHORT):
                # Some sums are under the floor, which is exact only if they are truly zero. With
                # huge weights every other sum ends above the floor, so the counts must agree.
                for j in range(len(reads)):
                    reads[j, 1] = 0
                weights = huge, zero, zero
                _convolve_columns(cells, huge, reads, weights, along, lines)
                nonzero = _convolve_rows(
                    lines, along, weights, factor[:0], spare, zero, zero + _BOUNDS
                )
                if exact != nonzero:
                    return False
        _finish_band(bands, band, first, stop, lines)
    return True
