"""Kernels over values that have one exponent for each run of cells along a row.

Tails that slope gently pass the range of floats across a grid, but not within a run. They can be
blurred with the plain inner loops, by folding the exponents into the weights. Every kernel here
returns NaN or False where that might not be exact.

A packed array holds the cells, then `STATS` numbers for each run, then one scale for all of them.
A cell's probability is its value times that scale times 2**POWER. HIGH and LOW are the exponents,
with POWER included, of the run's total and of its least entry above zero.
"""

import math
from typing import Any

import numpy as np

from bayesfilter._grid import lanes as v
from bayesfilter._grid.arithmetic import inner
from bayesfilter._grid.convolution import EDGE, FIRST, LAST, SIZE_IN, Indices, gather, row_terms
from bayesfilter._grid.edges import CLAMP, WRAP
from bayesfilter._grid.sums import block, combine
from bayesfilter.compiling import REORDER, kernel, variable
from bayesfilter.protocols import Array

POWER, HIGH, LOW = range(3)
STATS = 3
# A run's total is held near 2**_LIFT, which leaves room above for what its neighbours bring in.
_LIFT = 500
_FLOOR, _CEILING = 2.0**-1010, 2.0**960
# The range in bits that a run may have when it is packed, short of what a step can take.
_RANGE = 1300


@kernel(_nrt=False, fastmath=REORDER | {"nnan"})
def pack(wide: Array, length: int, run: int, out: Array) -> bool:
    """Wide values in rows of `length`, as runs. False if one of them is too steep."""
    at = cells = wide.shape[1]
    for row in range(0, cells, length):
        for start in range(row, row + length, run):
            first, stop = np.uint64(start), np.uint64(min(start + run, row + length))
            high, low = -np.inf, np.inf
            for i in range(first, stop):
                high = max(high, wide[1, i])
                low = min(low, wide[1, i] if wide[1, i] > -np.inf else np.inf)
            # Past 2**50, exponents would no longer add up exactly.
            if high - low > _RANGE or low < -(2.0**50):
                return False
            power = max(high, -(2.0**50)) - _LIFT
            for i in range(first, stop):
                out[i] = wide[0, i] * v.power_of_two(wide[1, i] - power)
            out[at + POWER] = power if high > -np.inf else high
            out[at + HIGH], out[at + LOW], at = high, low - 1, at + STATS
    out[at] = 1.0
    return True


@kernel(_nrt=False)
def unpack(packed: Array, length: int, run: int, wide: Array) -> None:
    """The reverse of `pack`."""
    at, scale = wide.shape[1], packed[len(packed) - 1]
    for row in range(0, wide.shape[1], length):
        for start in range(row, row + length, run):
            power, at = packed[at + POWER], at + STATS
            for i in range(np.uint64(start), np.uint64(min(start + run, row + length))):
                value = packed[i] * scale
                wide[0, i], wide[1, i] = v.mantissa(value), power + v.exponent(value)


@inner
def _across(
    count: int, line: Array, to: int, source: Array, at: int, stats: int, terms: Any, least: float
) -> float:
    """Sum one run of each of the rows in `terms` into the line. Returns the power of the sum.

    After the terms come as many again, with the place of each row's stats and its bare weight.
    """
    starts, weights, first, _, last = terms
    top, low, bare = -np.inf, np.inf, last - first
    for k in range(last, last + bare):
        top = v.larger(source[np.uint64(stats + starts[np.uint64(k)] + HIGH)] - _LIFT, top)
    for k in range(first, last):
        own = np.uint64(stats + starts[np.uint64(k + bare)])
        # Too high a power makes the weight infinite, which shows in the total.
        scale = v.power_of_two(-v.larger(top - source[own], -1024.0))
        live = source[own] > -np.inf
        weights[np.uint64(k)] = weights[np.uint64(k + bare)] * scale if live else 0.0
        low = min(low, source[own], source[own + np.uint64(LOW)]) if live else low
    combine(count, line, to, source, at, terms, line[:0])
    return top if low - top >= v.exponent(least) + 2 else np.nan


@inner
def _margins(line: Array, index: int, start: int, count: int, row: Any, least: float) -> float:
    """Fill a run's margins from its neighbours in the line. Returns the power that it is in."""
    length, shift, edge, before, after, origin, pitch = row
    top: float = line[index]
    empty = top == -np.inf
    # A run of zeros takes the power of what comes into it, which a first round finds.
    for last_round in range(0 if empty else 1, 2):
        for k in range(-before, after):
            place = k if k < 0 else count + k
            cell, value = start + place, 0.0
            if edge == WRAP:
                cell += length if cell < 0 else -length if cell >= length else 0
            if 0 <= cell < length:
                other = cell >> shift
                value = line[np.uint64(origin + other * pitch + cell - (other << shift))]
                if value > 0 and not last_round:
                    top = v.larger(line[np.uint64(other)], top)
                elif value > 0:
                    # In two factors, since runs can be further apart than one float spans.
                    gap = min(line[np.uint64(other)] - top, 2000.0)
                    half = np.floor(gap / 2)
                    value = value * v.power_of_two(half) * v.power_of_two(gap - half)
                    if not least <= value <= _CEILING:
                        return np.nan
            line[np.uint64(origin + index * pitch + place)] = value
    return top


@inner
def _measure(out: Array, start: int, stop: int, stats: int, power: float) -> float:
    """Set a run's stats, but with its total in place of HIGH. Returns that total."""
    zero = v.some(out)
    totals, leasts = zero, v.fill(zero, np.inf)
    while start + v.width(zero) <= stop:
        lanes, start = v.load(zero, out, start), start + v.width(zero)
        totals, leasts = totals + lanes, v.least_nonzero(lanes, leasts)
    total, least = float(v.summed(totals)), v.lowest(leasts)
    for i in range(np.uint64(start), np.uint64(stop)):
        total, least = total + out[i], v.least_nonzero(out[i], least)
    out[stats + POWER], out[stats + HIGH] = power if total else -np.inf, total
    out[stats + LOW] = power + v.exponent(least) if total else np.inf
    return total


@inner
def _normalize(out: Array, plain: Array, length: int, run: int, top: float) -> tuple[float, float]:
    """Finish the stats and write the probabilities. Returns log total and the least exponent."""
    cells, total, low = len(plain), 0.0, 0.0
    for at in range(cells, len(out) - 1, STATS):
        size = out[at + HIGH]
        out[at + HIGH] = out[at + POWER] + v.exponent(size) - top
        total += v.mantissa(size) * v.power_of_two(out[at + HIGH])
    extra, at, few = v.exponent(total), cells, v.few(out)
    scale = out[len(out) - 1] = 1 / v.mantissa(total)
    for row in range(0, cells, length):
        for start in range(row, row + length, run):
            power, high = out[at + POWER] - top - extra, out[at + HIGH] - extra
            out[at + POWER], out[at + HIGH] = power, high
            out[at + LOW] -= top + extra
            low, at = min(low, out[at + LOW] - 1), at + STATS
            # In two factors, which stay in range; and what would be subnormal is zeroed first.
            floor = v.power_of_two(min(-1021 - power, 1024.0))
            down, share = v.power_of_two(power - high), scale * v.power_of_two(high)
            i, stop = start, min(start + run, row + length)
            while i + v.width(few) <= stop:
                kept = v.at_least(v.load(few, out, i), v.fill(few, floor))
                kept = kept * v.fill(few, down) * v.fill(few, share)
                v.store(kept, plain, i)
                i += v.width(few)
            for j in range(np.uint64(i), np.uint64(stop)):
                plain[j] = v.at_least(out[j], floor) * down * share
    return math.log(total) + top * math.log(2), low


@kernel(_nrt=False)
def step(
    source: Array,
    out: Array,
    plain: Array,
    factor: Array,
    shift: int,
    smallest: float,
    plan: Indices,
    offsets: Indices,
    shares: Array,
    line: Array,
    starts: Indices,
    weights: Array,
) -> tuple[float, float]:
    """Blur runs of 2**shift cells on one or two axes, weigh them by `factor`, and normalize.

    `smallest` bounds the blur's least entry times the factor's. Returns as `_normalize` does.
    """
    terms, rank, cells, run = (starts, weights), len(plan) - 1, len(plain), 1 << shift
    length, edge, least = plan[rank, SIZE_IN], plan[rank, EDGE], _FLOOR / smallest
    first, last = plan[rank, FIRST], plan[rank, LAST]
    before, after, low = max(0, offsets[last - 1]), max(0, -offsets[first]), 2 * last - first
    taps = (*terms, last, row_terms(offsets, shares, first, last, terms), low)
    high = gather(plan, rank, variable(0), offsets, terms, low)
    spare = gather(plan, rank, length - 1, offsets, terms, high)
    # The line holds one row: the power of each run, and then the runs with margins between them.
    runs, top = (length + run - 1) >> shift, -np.inf
    origin, pitch = (runs + before + 7) & -8, (run + before + after + 7) & -8
    layout = (length, shift, edge, before, after, origin, pitch)
    for row in range(cells // length):
        starts[spare], weights[spare] = 0, 1.0
        end = gather(plan, variable(0), row, offsets, terms, spare) if rank else spare + 1
        for k in range(spare, end):
            starts[k + end - spare] = starts[k] // length * runs * STATS
            weights[k + end - spare] = weights[k] * source[len(source) - 1]
        for index in range(runs):
            start, at, rows = index << shift, origin + index * pitch, (*terms, spare, spare, end)
            count, stats = min(run, length - start), cells + index * STATS
            line[index] = _across(count, line, at, source, start, stats, rows, least)
        stats = cells + row * runs * STATS
        for index in range(runs):
            start = index << shift
            power = _margins(line, index, start, min(run, length - start), layout, least)
            if math.isnan(power):
                return np.nan, 0.0
            out[stats + index * STATS] = power
        for index in range(runs):
            start, at = index << shift, origin + index * pitch
            count, to = min(run, length - start), row * length + start
            combine(count, out, to, line, at, taps, factor)
            if edge == CLAMP and index == 0:
                block(v.one(out), out, to, line, at, (*terms, low, low, high), factor)
            if edge == CLAMP and index == runs - 1:
                high_end = (*terms, high, high, spare)
                block(v.one(out), out, to + count - 1, line, at - start, high_end, factor)
            total = _measure(out, to, to + count, stats, out[stats])
            if not total < 2.0**1000:
                return np.nan, 0.0
            top, stats = v.larger(out[stats] + v.exponent(total), top), stats + STATS
    return _normalize(out, plain, length, run, top) if top > -np.inf else (np.nan, 0.0)
