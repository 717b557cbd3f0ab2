"""The blur of `bands`, in which the exponents fold into weights for each row and each column.

A sum is exact if it is above `FLOOR` or if all of its terms are zero. Any other ends the attempt.
Rows go four at a time, down the columns into four lines of scratch and then along those lines.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import kernel, variable
from bayesfilter._kernels.grid import lanes as v
from bayesfilter._kernels.grid.arithmetic import called, inner
from bayesfilter._kernels.grid.bands import (
    BOUND,
    FEW,
    FLOOR,
    POWER,
    SCALE,
    SOME,
    TOP,
    Bands,
    band_of,
    raise_to,
    rows_of,
    set_to,
)
from bayesfilter.protocols import Array

# The lines of scratch that follow those four.
_BOUNDS, _POWERS, _TOPS, _PEAKS, LINES = range(4, 9)

# (sources, shares, origin). Output x sums, over the taps j, a share of the source sources[x + j],
# which is x + j - origin inside the edges and -1 for none. `shares` (3, taps, 2, FEW) are the
# mantissas and exponents for the first vector of outputs, for those between, and for the last.
Axis = tuple[NDArray[np.int64], Array, int]


@called
def _tabulate(axis: Axis, given: Array, lines: Array, table: Array, out: Array, to: int) -> None:
    """The weights and the outputs' exponents, from the sources' exponents above their bounds."""
    (sources, shares, _), zero, line = axis, v.few(lines), lines.shape[1]
    taps, entry, last = shares.shape[1], 0, len(sources) - shares.shape[1] + 1 - FEW
    for j in range(len(sources)):
        i = np.uint64(max(sources[j], 0))
        lines[_POWERS, j] = given[0, i] if sources[j] >= 0 else -np.inf
        lines[_BOUNDS, j] = given[len(given) - 1, i] if sources[j] >= 0 else -np.inf
    for start in range(0, last + FEW, FEW):
        cell, top = min(start, last), v.fill(zero, -np.inf)
        at = 2 * FEW * taps * (0 if cell == 0 else 2 if cell == last else 1)
        for j in range(taps):
            power = v.load(zero, shares, at + (2 * j + 1) * FEW)
            top = v.larger(power + v.load(zero, lines, _BOUNDS * line + cell + j), top)
        for j in range(taps):
            power = v.load(zero, shares, at + (2 * j + 1) * FEW)
            scale = v.power_of_two(v.load(zero, lines, _POWERS * line + cell + j) + power - top, 0)
            v.store(scale * v.load(zero, shares, at + 2 * j * FEW), table, entry)
            entry += FEW
        v.store(top, out, to + cell)


@inner
def _level(bands: Bands, sources: Any, first: int, stop: int, level: Array, scales: Array) -> None:
    """One exponent for each column of these source rows, and the scales that take bands to it."""
    columns, (_, count, size), zero = bands[1], bands[1].shape, v.some(level)
    set_to(-np.inf, level, variable(0), size)
    for scaling in range(2):
        done = -1
        for j in range(first, stop):
            band = band_of(sources[j], bands)
            for start in range(0, size if done != band >= 0 else 0, SOME):
                i = min(start, size - SOME)
                if scaling:
                    power = v.load(zero, columns, band * size + i) - v.load(zero, level, i)
                    v.store(v.power_of_two(power, 0), scales, band * size + i)
                else:
                    raise_to(v.load(zero, columns, (count + band) * size + i), level, i)
            done = band


@inner
def _term(cells: Array, scales: Array, reads: Any, j: int, i: int) -> Any:
    zero, k = v.few(cells), np.uint64(j)
    return v.load(zero, cells, reads[k, 0] + i) * v.load(zero, scales, reads[k, 1] + i)


@inner
def _store(four: Any, out: Array, to: int) -> None:
    v.store(four[0], out, to)
    v.store(four[1], out, to + out.shape[1])
    v.store(four[2], out, to + 2 * out.shape[1])
    v.store(four[3], out, to + 3 * out.shape[1])


@called
def _down(cells: Array, scales: Array, reads: Any, weights: Any, along: Axis, lines: Array) -> None:
    """Fill the four lines and their margins. Each of the rows in `reads` is loaded only once."""
    (table, entry, step), (sources, _, origin), size = weights, along, cells.shape[1]
    to, j = _start(along) + origin, variable(0)
    for start in range(0, size, FEW):
        i, w = min(start, size - FEW), np.uint64(entry)
        p, q = _term(cells, scales, reads, j, i), _term(cells, scales, reads, j + 1, i)
        r = _term(cells, scales, reads, j + 2, i)
        a = b = c = d = v.few(lines)
        for k in range(3, len(reads)):
            a, b = a + table[w] * p, b + table[w + np.uint64(1)] * q
            p, q, r = q, r, _term(cells, scales, reads, k, i)
            c, d = c + table[w + np.uint64(2)] * q, d + table[w + np.uint64(3)] * r
            w += np.uint64(step)
        _store((a, b, c, d), lines, to + i)
    while j < len(sources):
        inside = 0 <= j - origin < size
        for row in range(0 if inside else 4):
            lines[row, to - origin + j] = lines[row, to + sources[j]] if sources[j] >= 0 else 0.0
        j = origin + size if inside else j + 1


@inner
def _start(along: Axis) -> int:
    """Where `sources` start in a line, such that the cells inside the edges are aligned."""
    return max(-along[2], -along[2] & (FEW - 1))


@called
def _along(
    lines: Array, along: Axis, weights: Any, factor: Array, out: Array, to: int, peaks: int
) -> float:
    """Blur the four lines into four rows. Returns how many of the sums are above the floor."""
    (table, entry, step), length, line, zero = weights, out.shape[1], lines.shape[1], v.few(lines)
    count, at = zero, _start(along)
    for start in range(0, length, FEW):
        cell = min(start, length - FEW)
        a = b = c = d = zero
        for i in range(at + cell, at + cell + along[1].shape[1]):
            weight, entry = v.load(zero, table, entry), entry + step
            a, b = a + weight * v.load(zero, lines, i), b + weight * v.load(zero, lines, i + line)
            c += weight * v.load(zero, lines, i + 2 * line)
            d += weight * v.load(zero, lines, i + 3 * line)
        count += (v.above(a, FLOOR) + v.above(b, FLOOR)) + (v.above(c, FLOOR) + v.above(d, FLOOR))
        i = to + cell
        if len(factor):
            a, b = a * v.load(zero, factor, i), b * v.load(zero, factor, i + length)
            c, d = (
                c * v.load(zero, factor, i + 2 * length),
                d * v.load(zero, factor, i + 3 * length),
            )
        _store((a, b, c, d), out, i)
        raise_to(v.larger(v.larger(a, b), v.larger(c, d)), lines, peaks * line + cell)
    return float(v.summed(count))


@called
def _bound(bands: Bands, band: int, first: int, stop: int, lines: Array) -> None:
    """Finish a band's exponents and bounds, from the highest cell of each column."""
    (cells, columns, rows, _), zero, line = bands, v.some(lines), lines.shape[1]
    length, high = cells.shape[1], -1e308
    for i in range(length):
        low = v.exponent(lines[_PEAKS, i]) - TOP
        lines[_TOPS, i] = lines[_TOPS, i] if low > -np.inf else low
        lines[_BOUNDS, i] = low = v.larger(low, -1020.0)
        lines[_PEAKS, i], high = v.power_of_two(-low, 0), v.larger(lines[_TOPS, i] + low, high)
    for i in range(length):
        power = columns[POWER, band, i] = lines[_TOPS, i] - high
        columns[BOUND, band, i] = power + lines[_BOUNDS, i]
        columns[SCALE, band, i] = v.power_of_two(power, 0)
    for row in range(first, stop):
        highs = zero
        for start in range(0, length, SOME):
            i = min(start, length - SOME)
            share = v.load(zero, cells, row * length + i) * v.load(zero, lines, _PEAKS * line + i)
            highs = v.larger(share, highs)
        low = v.exponent(v.highest(highs)) - TOP
        rows[POWER, row] = rows[POWER, row] + high if low > -np.inf else low
        rows[BOUND, row] = rows[POWER, row] + v.larger(low, -TOP)


@kernel(_nrt=False)
def blur(source: Bands, bands: Bands, factor: Array, down: Axis, along: Axis, scratch: Any) -> bool:
    """Blur, and multiply by a plain or empty factor. False where that might not be exact."""
    (cells, _, rows, _), (out, columns, tops, _), sources = source, bands, down[0]
    lines, level, scales, downs, alongs, reads, huge, spare = scratch
    (height, length), size, taps, zero = out.shape, cells.shape[1], len(reads) - 3, variable(0)
    few = v.width(v.few(lines))
    _tabulate(down, rows, lines, downs, tops, zero)
    for band in range(columns.shape[1]):
        first, stop = rows_of(band, bands)
        _level(source, sources, first, stop + taps - 1, level, scales)
        _tabulate(along, level, lines, alongs, lines, _TOPS * lines.shape[1])
        set_to(0.0, lines, _PEAKS * lines.shape[1], length)
        for step in range(first, (stop + FEW - 1) & -FEW, 4):
            row, top = min(step & -FEW, height - FEW) + (step & 4), -np.inf
            for j in range(len(reads)):
                i, top = max(sources[row + j], 0), v.larger(tops[POWER, row + (j & 3)], top)
                reads[j, 0], reads[j, 1] = i * size, band_of(i, source) * size
            if top == -np.inf:
                set_to(0.0, out, row * length, 4 * length)
                continue
            _down(
                cells, scales, reads, (downs, (step & -FEW) * taps + (step & 4), few), along, lines
            )
            exact = _along(
                lines, along, (alongs, zero, few), factor, out, row * length, zero + _PEAKS
            )
            if exact < 4 * ((length + FEW - 1) & -FEW):
                # With huge weights, every sum that is not all zeros ends above the floor.
                for j in range(len(reads)):
                    reads[j, 1] = 0
                _down(cells, huge, reads, (huge, zero, zero), along, lines)
                if exact != _along(
                    lines, along, (huge, zero, zero), factor[:0], spare, zero, zero + _BOUNDS
                ):
                    return False
        _bound(bands, band, first, stop, lines)
    return True
