"""A copy, a product and a QR factorization. Each writes whole SIMD vectors, padding included."""

import math
from typing import Any

from bayesfilter._kernels.compiling import variable
from bayesfilter._kernels.kalman.matrices import (
    Matrix,
    allocate,
    at,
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
    """An uninitialized matrix of so many rows, which must go to `release`."""
    result = allocate(like, count, columns)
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
    probe = zeros()
    k = 0
    while k < width(a):
        for i in range(height(a)):
            probe += 0.0 * load(a, i, k)
        k += span(a)
    return not some(probe != 0.0)


@inner
def multiply(a: Matrix, b: Matrix, out: Matrix) -> None:
    """Put a[:, : height(b)] @ b at the top left of `out`, four rows at a time."""
    last = height(a) - 1
    i = 0
    while i <= last:
        i1 = i + (i < last)
        i2 = i1 + (i1 < last)
        i3 = i2 + (i2 < last)
        j = 0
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
def vector_start(a: Matrix, j: int) -> Any:
    """The first column of the SIMD vector that holds column j. It may be in a margin before 0.

    Vectors are aligned to the last column. The factorization finishes with columns from the left,
    so a vector that is only partly used costs least there.
    """
    return j - ((j - width(a)) & (span(a) - 1))


@inner
def triangularize(a: Matrix, dense: int, columns: int, errors: Matrix) -> None:
    """Zero a[:, :columns] below the diagonal by Householder reflections, which keep a'a.

    The rows above `dense` must be triangular already, and are skipped. `errors` has no rows, or one
    that bounds the rounding in each column. In that case, a column counts as zero if its pivot is
    zero and the rest of it is within its `propagated_error`.
    """
    j = variable(0)
    swapped = -1
    while j < columns:
        below = dense if dense > j else j + 1
        start = vector_start(a, j)
        pivot = at(a, j, j)
        start_dots, rest = _dots(a, below, j, start)
        total = pivot * pivot + rest
        is_zero = total < TINY
        if height(errors) and some(pivot == 0.0):
            error = where(pivot == 0.0, propagated_error(a, errors, j), 0.0)
            is_zero = total < TINY + error * error
        least = where(is_zero, 0.0, WEAK_PIVOT * total)
        if some(pivot * pivot < least) and swapped != j:
            _swap_in_largest(a, below, j, least)
            swapped = j
            continue
        # The reflection is I - v v' / (norm head), where v is the column with `head` on top.
        norm = math.copysign(math.sqrt(total), pivot)
        head = where(is_zero, pivot, pivot + norm)
        scale = where(is_zero, 0.0, 1.0 / (total + pivot * norm))
        k = start + span(a)
        while k < width(a):
            top = load(a, j, k)
            multiple = scale * (_dots(a, below, j, k)[0] + head * top)
            _subtract(a, below, j, k, head, multiple)
            k += span(a)
        # The vector that holds v goes last. A multiple of exactly one leaves exact zeros.
        multiple = scale * (start_dots + head * load(a, j, start))
        _subtract(a, below, j, start, head, with_column(a, multiple, j - start, 1.0))
        j += 1


@inner
def propagated_error(a: Matrix, errors: Matrix, j: int) -> Any:
    """Column j's own rounding, plus that which eliminating the earlier columns added to it."""
    error = at(errors, 0, j)
    for i in range(j):
        error += where(at(a, i, i) == 0.0, 0.0, abs(at(a, i, j) / at(a, i, i))) * at(errors, 0, i)
    return error


@inlined
def _dots(a: Matrix, below: int, j: int, k: int) -> Any:
    """v @ the vectors at a[below:, k], and v @ v, for v = a[below:, j]."""
    # Even and odd rows are summed apart, so that the processor can overlap the additions.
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
def _subtract(a: Matrix, below: int, j: int, k: int, head: Any, multiple: Any) -> None:
    """Subtract v times `multiple` from the vectors at a[:, k]."""
    store(a, j, k, load(a, j, k) - head * multiple)
    for i in range(below, height(a)):
        store(a, i, k, load(a, i, k) - at(a, i, j) * multiple)


@inner
def _swap_in_largest(a: Matrix, below: int, j: int, least: Any) -> None:
    """Row pivoting, without which a vague prior's rounding would swamp a precise sensor's noise.

    Only the tracks whose squared pivot is under `least` are changed.
    """
    weak = at(a, j, j) * at(a, j, j) < least
    for i in range(below, height(a)):
        larger = abs(at(a, j, j)) < where(weak, abs(at(a, i, j)), 0.0)
        k = vector_start(a, j)
        while some(larger) and k < width(a):
            top = load(a, j, k)
            low = load(a, i, k)
            store(a, j, k, where(larger, low, top))
            store(a, i, k, where(larger, top, low))
            k += span(a)
