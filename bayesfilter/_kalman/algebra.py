"""A copy, a product and a QR factorization, for matrices whose rows are padded to whole lanes."""

import math
from typing import Any

from bayesfilter._kalman.lanes import (
    LANES,
    at,
    inlined,
    inner,
    load,
    store,
    with_lane,
    zeros,
)
from bayesfilter.compiling import variable
from bayesfilter.protocols import Array

# A variance below this is zero. Its reciprocal is far from overflow.
TINY = 1e-290
# A pivot with less than this share of its column's sum of squares is swapped for the largest entry.
WEAK_PIVOT = 1e-5


@inlined
def copy(source: Array, start: int, target: Array, to: int, width: int) -> None:
    """target[: len(source), to : to + width] = source[:, start : start + width]"""
    k = 0
    while k < width:
        for i in range(len(source)):
            store(target, i, to + k, load(source, i, start + k))
        k += LANES


@inner
def multiply(a: Array, b: Array, width: int, out: Array) -> None:
    """out[: len(a), :width] = a[:, : len(b)] @ b[:, :width], four rows at a time."""
    last = len(a) - 1
    for i in range(0, len(a), 4):
        i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        for j in range(0, width, LANES):
            sum0 = sum1 = sum2 = sum3 = zeros()
            for k in range(len(b)):
                row = load(b, k, j)
                sum0 += at(a, i, k) * row
                sum1 += at(a, i1, k) * row
                sum2 += at(a, i2, k) * row
                sum3 += at(a, i3, k) * row
            store(out, i, j, sum0)
            store(out, i1, j, sum1)
            store(out, i2, j, sum2)
            store(out, i3, j, sum3)


@inner
def triangularize(a: Array, dense: int, columns: int, width: int, floors: Array) -> None:
    """Zero a[:, :columns] below the diagonal by Householder reflections, which keep a'a.

    The rows above `dense` must be triangular already, and are skipped. The reflections act on
    a[:, :width]. What is left of column j counts as zero if its squares sum to under floors[j].
    """
    j = variable(0)
    while j < columns:
        below, home = max(dense, j + 1), j & -LANES
        pivot, (home_dots, rest) = at(a, j, j), _dots(a, below, j, home)
        total = pivot * pivot + rest
        if total < floors[j] + TINY:
            a[j, j] = 0.0
            for i in range(below, len(a)):
                a[i, j] = 0.0
        elif pivot * pivot < WEAK_PIVOT * total and _swap_in_largest(a, below, j, width):
            continue
        else:
            # The reflection is I - v v' / (norm head), where v is the column with `head` on top.
            norm = math.copysign(math.sqrt(total), pivot)
            head = pivot + norm
            scale = 1.0 / (total + pivot * norm)
            k = home + LANES
            while k < width:
                top = load(a, j, k)
                share = scale * (_dots(a, below, j, k)[0] + head * top)
                store(a, j, k, top - head * share)
                for i in range(below, len(a)):
                    store(a, i, k, load(a, i, k) - at(a, i, j) * share)
                k += LANES
            # The lanes that hold v go last. A share of exactly one leaves exact zeros.
            top = load(a, j, home)
            share = with_lane(scale * (home_dots + head * top), j - home, 1.0)
            store(a, j, home, top - head * share)
            for i in range(below, len(a)):
                store(a, i, home, load(a, i, home) - at(a, i, j) * share)
        j += 1


@inlined
def _dots(a: Array, below: int, j: int, k: int) -> Any:
    """v @ a[below:, k : k + LANES] and v @ v, for v = a[below:, j]. Two sums halve the wait."""
    even = odd = zeros()
    i, squares, more = below, 0.0, 0.0
    while i + 1 < len(a):
        even += at(a, i, j) * load(a, i, k)
        odd += at(a, i + 1, j) * load(a, i + 1, k)
        squares += at(a, i, j) * at(a, i, j)
        more += at(a, i + 1, j) * at(a, i + 1, j)
        i += 2
    if i < len(a):
        even += at(a, i, j) * load(a, i, k)
        squares += at(a, i, j) * at(a, i, j)
    return even + odd, squares + more


@inner
def _swap_in_largest(a: Array, below: int, j: int, width: int) -> bool:
    """Row pivoting, without which a vague prior's rounding would swamp a precise sensor's noise."""
    best, largest = j, abs(at(a, j, j))
    for i in range(below, len(a)):
        if abs(at(a, i, j)) > largest:
            best, largest = i, abs(at(a, i, j))
    for k in range(j & -LANES, width, LANES):
        top = load(a, j, k)
        store(a, j, k, load(a, best, k))
        store(a, best, k, top)
    return best != j
