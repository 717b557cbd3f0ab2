"""A copy, a product and a QR factorization. Each writes whole vectors, past its last column too."""

import math
from typing import Any

from bayesfilter._kernels.compiling import variable
from bayesfilter._kernels.kalman.matrices import (
    Matrix,
    at,
    borrow,
    entry,
    height,
    load,
    span,
    store,
    width,
    with_column,
)
from bayesfilter._kernels.kalman.numbers import inlined, inner, some, where, zeros

# A variance below this is zero. Its reciprocal is far from overflow.
TINY = 1e-290
# A pivot with less than this share of its column's sum of squares is swapped for the largest entry.
WEAK_PIVOT = 1e-5


@inlined
def scratch(like: Matrix, count: int, columns: int) -> Matrix:
    """An uninitialized matrix of so many rows, which must go to `give_back`."""
    result = borrow(like, count, columns)
    if not height(result):
        raise MemoryError
    return result


@inlined
def copy(source: Matrix, target: Matrix) -> None:
    """Copy `source` to the top left of `target`."""
    k = 0
    while k < width(source):
        for i in range(height(source)):
            store(target, i, k, load(source, i, k))
        k += span(source)


@inlined
def clear(a: Matrix) -> None:
    k = 0
    while k < width(a):
        for i in range(height(a)):
            store(a, i, k, zeros())
        k += span(a)


@inlined
def is_finite(a: Matrix) -> bool:
    probe, k = zeros(), 0
    while k < width(a):
        for i in range(height(a)):
            probe += 0.0 * load(a, i, k)
        k += span(a)
    return not some(probe != 0.0)


@inner
def multiply(a: Matrix, b: Matrix, out: Matrix) -> None:
    """Put a[:, : height(b)] @ b at the top left of `out`, four rows at a time."""
    last, i = height(a) - 1, 0
    while i <= last:
        i1 = i + (i < last)
        i2 = i1 + (i1 < last)
        i3, j = i2 + (i2 < last), 0
        while j < width(b):
            sum0 = sum1 = sum2 = sum3 = zeros()
            for k in range(height(b)):
                row = load(b, k, j)
                sum0 += at(a, i, k) * row
                sum1 += at(a, i1, k) * row
                sum2 += at(a, i2, k) * row
                sum3 += at(a, i3, k) * row
            store(out, i, j, sum0)
            store(out, i1, j, sum1)
            store(out, i2, j, sum2)
            store(out, i3, j, sum3)
            j += span(b)
        i += 4


@inlined
def home_of(a: Matrix, j: int) -> Any:
    """Where the vector that holds column j starts, if the last vector ends with the last column.

    Columns are used up from the left, so that is where a part of a vector wastes least. It may
    start in a margin before column 0.
    """
    return j - ((j - width(a)) & (span(a) - 1))


@inner
def triangularize(a: Matrix, dense: int, columns: int, errors: Matrix) -> None:
    """Zero a[:, :columns] below the diagonal by Householder reflections, which keep a'a.

    The rows above `dense` must be triangular already, and are skipped. `errors` has no row, or
    one with the rounding in each column. Then a column that has a pivot of zero, and no more left
    than its `inherited` error, counts as zero.
    """
    j, swapped = variable(0), -1
    while j < columns:
        below, home = dense if dense > j else j + 1, home_of(a, j)
        pivot, (home_dots, rest) = at(a, j, j), _dots(a, below, j, home)
        total = pivot * pivot + rest
        empty = total < TINY
        if height(errors) and some(pivot == 0.0):
            error = where(pivot == 0.0, inherited(a, errors, j), 0.0)
            empty = total < TINY + error * error
        least = where(empty, 0.0, WEAK_PIVOT * total)
        if some(pivot * pivot < least) and swapped != j:
            _swap_in_largest(a, below, j, least)
            swapped = j
            continue
        # The reflection is I - v v' / (norm head), where v is the column with `head` on top.
        norm = math.copysign(math.sqrt(total), pivot)
        head = where(empty, pivot, pivot + norm)
        scale = where(empty, 0.0, 1.0 / (total + pivot * norm))
        k = home + span(a)
        while k < width(a):
            top = load(a, j, k)
            share = scale * (_dots(a, below, j, k)[0] + head * top)
            _subtract(a, below, j, k, head, share)
            k += span(a)
        # The vector that holds v goes last. A share of exactly one leaves exact zeros.
        share = scale * (home_dots + head * load(a, j, home))
        _subtract(a, below, j, home, head, with_column(a, share, j - home, 1.0))
        j += 1


@inner
def inherited(a: Matrix, errors: Matrix, j: int) -> Any:
    """Column j's own rounding, and what it took on from the triangle to its left."""
    error = at(errors, 0, j)
    for i in range(j):
        error += where(at(a, i, i) == 0.0, 0.0, abs(at(a, i, j) / at(a, i, i))) * at(errors, 0, i)
    return error


@inlined
def _dots(a: Matrix, below: int, j: int, k: int) -> Any:
    """v @ the vectors at a[below:, k], and v @ v, for v = a[below:, j]. Two sums halve the wait."""
    even = odd = zeros()
    squares = more = entry(a, 0.0)
    i = below
    while i + 1 < height(a):
        first, second = at(a, i, j), at(a, i + 1, j)
        even += first * load(a, i, k)
        odd += second * load(a, i + 1, k)
        squares += first * first
        more += second * second
        i += 2
    if i < height(a):
        first = at(a, i, j)
        even += first * load(a, i, k)
        squares += first * first
    return even + odd, squares + more


@inlined
def _subtract(a: Matrix, below: int, j: int, k: int, head: Any, share: Any) -> None:
    """Take v times `share` from the vectors at a[:, k]."""
    store(a, j, k, load(a, j, k) - head * share)
    for i in range(below, height(a)):
        store(a, i, k, load(a, i, k) - at(a, i, j) * share)


@inner
def _swap_in_largest(a: Matrix, below: int, j: int, least: Any) -> None:
    """Row pivoting, without which a vague prior's rounding would swamp a precise sensor's noise.

    It is for the tracks whose pivot has a square under `least`.
    """
    weak = at(a, j, j) * at(a, j, j) < least
    for i in range(below, height(a)):
        larger = abs(at(a, j, j)) < where(weak, abs(at(a, i, j)), 0.0)
        k = home_of(a, j)
        while some(larger) and k < width(a):
            top, low = load(a, j, k), load(a, i, k)
            store(a, j, k, where(larger, low, top))
            store(a, i, k, where(larger, top, low))
            k += span(a)
