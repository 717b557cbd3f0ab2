"""One step of one belief, called from Python, where the call costs more than the arithmetic."""

from collections.abc import Callable
from typing import Any

from numba import typeof

from bayesfilter._kernels.compiling import kernel
from bayesfilter._kernels.kalman import perfect
from bayesfilter._kernels.kalman.algebra import is_finite
from bayesfilter._kernels.kalman.matrices import (
    Matrix,
    as_matrix,
    at,
    block,
    from_bytes,
    give_back,
    load,
    put,
    rows,
    width,
)
from bayesfilter._kernels.kalman.numbers import LANES, inlined, some
from bayesfilter._kernels.kalman.packing import ANGLES, BODY, NIS, OUTPUTS, PERFECT, SCORES, header
from bayesfilter._kernels.kalman.step import (
    FINE,
    IMPOSSIBLE,
    NOT_FINITE,
    failure,
    innovate,
    predict,
    work_for,
    wrap_means,
)
from bayesfilter.protocols import Array

# The status of a step that was not begun, because its sensor is perfect.
DECLINED = -1


@kernel(nogil=False, _nrt=False)
def _advance(
    belief: bytearray, mean: Array, moving: Array, sensing: Array, z: bytes, careful: bool | None
) -> int:
    """With None for `careful`, what only perfect sensors need is not even compiled."""
    n, move, sensor, zs = len(mean), as_matrix(moving), as_matrix(sensing), from_bytes(z, 1)
    if careful is None and header(sensor, PERFECT):
        return DECLINED
    state = from_bytes(belief, BODY + n + 1)
    body, scores = block(state, BODY, BODY + n + 1, 0, n), rows(state, SCORES, BODY)
    angles, means = _if_any(block(state, ANGLES, SCORES, 0, n)), rows(body, n, n + 1)
    work, status = work_for(body, header(sensor, OUTPUTS)), FINE
    if header(move, OUTPUTS):
        predict(move, body, n, work)
        wrap_means(means, angles)
    put(scores, 0, NIS, 0.0)
    joint = innovate(sensor, zs, body, n, angles, scores, work)
    if careful is not None and not perfect.conclude(sensor, zs, body, joint, scores, work):
        status = IMPOSSIBLE
    give_back(work)
    wrap_means(means, angles)
    for j in range(n):
        mean[j] = at(means, 0, j)
    # A reflection spreads NaN to every later row, so the last row of U speaks for all of them.
    return status if status or is_finite(rows(body, n - 1, n + 1)) else NOT_FINITE


@inlined
def _if_any(angles: Matrix) -> Matrix:
    """`angles`, or none of its columns if it marks none."""
    found, k = False, 0
    while k < width(angles):
        found, k = found | some(load(angles, 0, k) != 0.0), k + LANES
    return block(angles, 0, 1, 0, width(angles) * found)


def finish(
    status: int, belief: bytearray, mean: Array, move: Array, sensor: Array, z: bytes
) -> None:
    """Follow up a status other than FINE from `advance`: make the step after all, or raise."""
    if status != DECLINED or (status := _advance(belief, mean, move, sensor, z, True)):
        raise failure(status)


def _first_call(*given: Any) -> int:
    """Swap in the compiled function itself, which skips numba's search for a matching version."""
    global advance
    dispatcher: Any = _advance
    advance = dispatcher.compile(tuple(map(typeof, given)))
    return int(advance(*given))


# advance(belief, mean, move, sensor, z, None) predicts and innovates the bytes of a packed belief
# in place, copies out its mean (n,), and returns a status. Either model may be NO_MODEL. z is the
# bytes of the reading's floats.
advance: Callable[[bytearray, Array, Array, Array, bytes, None], int] = _first_call
