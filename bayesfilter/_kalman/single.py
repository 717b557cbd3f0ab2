"""One step of one belief, called from Python, where the call costs more than the arithmetic."""

from collections.abc import Callable
from typing import Any

from numba import types

from bayesfilter._kalman.memory import MATRIX, as_matrix, borrow, give_back
from bayesfilter._kalman.packing import ANGLES, BODY, HEADER, NIS, OUTPUTS, SCORES
from bayesfilter._kalman.step import NOT_FINITE, innovate, is_finite, predict, wrap_means
from bayesfilter.compiling import kernel
from bayesfilter.protocols import Array


@kernel(nogil=False, _nrt=False)
def _advance(belief: bytearray, mean: Array, move: Array, sensor: Array, z: bytes) -> int:
    n, m = len(mean), int(sensor[HEADER, OUTPUTS])
    state = as_matrix(belief, BODY + n + 1)
    body, angles = state[BODY:], state[ANGLES]
    work = borrow(2 * n + 3 * m + 4, sensor.shape[1] + state.shape[1])
    if not len(work):
        raise MemoryError
    if move[HEADER, OUTPUTS]:
        predict(move, body, n, work)
        wrap_means(body, n, angles)
    state[SCORES, NIS] = 0.0
    status = innovate(sensor, as_matrix(z, 1), body, n, angles, state[SCORES:BODY], work)
    give_back(work)
    wrap_means(body, n, angles)
    for j in range(n):
        mean[j] = body[n, j]
    # A reflection spreads NaN to every later row, so the last row of U speaks for all of them.
    return status if status or is_finite(body[n - 1 :]) else NOT_FINITE


def _first_call(belief: bytearray, mean: Array, move: Array, sensor: Array, z: bytes) -> int:
    """Swap in the compiled function itself, which skips numba's search for a matching version."""
    global advance
    dispatcher: Any = _advance
    buffer = types.ByteArray(types.uint8, 1, "C")
    data = types.Bytes(types.uint8, 1, "C", readonly=True)
    advance = dispatcher.compile((buffer, types.float64[::1], MATRIX, MATRIX, data))
    return int(advance(belief, mean, move, sensor, z))


# advance(belief, mean, move, sensor, z) predicts and innovates the bytes of a packed belief in
# place, copies out its mean (n,), and returns a status. Either model may be NO_MODEL. z is the
# bytes of the reading's floats.
advance: Callable[[bytearray, Array, Array, Array, bytes], int] = _first_call
