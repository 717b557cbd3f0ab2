"""One step of one belief, called from Python, where the call costs more than the arithmetic."""

from collections.abc import Callable
from typing import Any

from numba import typeof

from bayesfilter._kernels.compiling import kernel, pasted
from bayesfilter._kernels.kalman import zero_noise
from bayesfilter._kernels.kalman.algebra import is_finite
from bayesfilter._kernels.kalman.matrices import (
    Matrix,
    as_matrix,
    at,
    block,
    from_bytes,
    load,
    put,
    release,
    rows,
    width,
)
from bayesfilter._kernels.kalman.numbers import LANES, inlined, some
from bayesfilter._kernels.kalman.packing import (
    AGE,
    ANGLES,
    BODY,
    EXTENDED,
    KIND,
    NIS,
    OUTPUTS,
    REGULAR,
    SCORES,
    ZERO_NOISE,
    compiled_for,
    header,
)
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

# The status of a step that was not begun, because its sensor has zero noise.
DECLINED = -1


# A first step waits for `_advance`, which this makes an eighth quicker to compile.
_predict, _innovate = pasted(predict), pasted(innovate)


@kernel(nogil=False, _nrt=False, fastmath={"contract"})
def _advance(
    belief: bytearray,
    mean: Array,
    packed_move: Array,
    packed_sensor: Array,
    z: bytes,
    has_zero_noise: bool | None,
) -> int:
    """Predict, then innovate. If `has_zero_noise` is None, the code for that is not compiled."""
    n = len(mean)
    move = as_matrix(packed_move)
    sensor = as_matrix(packed_sensor)
    zs = from_bytes(z, 1)
    if has_zero_noise is None and header(sensor, ZERO_NOISE):
        return DECLINED
    state = from_bytes(belief, BODY + n + 1)
    body = block(state, BODY, BODY + n + 1, 0, n)
    scores = rows(state, SCORES, BODY)
    angles = _if_any(block(state, ANGLES, SCORES, 0, n))
    means = rows(body, n, n + 1)
    work = work_for(body, header(sensor, OUTPUTS))
    status = FINE
    if header(move, OUTPUTS):
        _predict(move, body, n, work)
        put(scores, 0, REGULAR, 0.0 if header(move, ZERO_NOISE) else 1.0)
        wrap_means(means, angles)
    put(scores, 0, NIS, 0.0)
    if header(sensor, KIND) == EXTENDED:
        put(scores, 0, AGE, at(scores, 0, AGE) + 1.0)
    joint = _innovate(sensor, zs, body, n, angles, scores, work)
    if has_zero_noise is not None and not zero_noise.conclude(
        sensor, zs, body, joint, scores, work
    ):
        status = IMPOSSIBLE
    release(work)
    wrap_means(means, angles)
    for j in range(n):
        mean[j] = at(means, 0, j)
    # A reflection spreads NaN to every later row, so of U only the last row needs checking.
    return status if status or is_finite(rows(body, n - 1, n + 1)) else NOT_FINITE


@inlined
def _if_any(angles: Matrix) -> Matrix:
    """`angles`, or none of its columns if it marks none."""
    found = False
    k = 0
    while k < width(angles):
        found = found | some(load(angles, 0, k) != 0.0)
        k = k + LANES
    return block(angles, 0, 1, 0, width(angles) * found)


def finish(
    status: int, belief: bytearray, mean: Array, move: Array, sensor: Array, z: bytes
) -> None:
    """Follow up a status other than FINE from `advance`: make the step after all, or raise."""
    if status == DECLINED:
        status = _advance(belief, mean, move, sensor, z, True)
    if status != FINE:
        raise failure(status)


def _first_call(*given: Any) -> int:
    """Compile `_advance`, and let it replace this function as `advance`."""
    global advance
    advance = compiled_for(_advance, *map(typeof, given))
    return int(advance(*given))


# advance(belief, mean, move, sensor, z, None) predicts and innovates the bytes of a packed belief
# in place, copies out its mean (n,), and returns a status. Either model may be NO_MODEL. z is the
# bytes of the reading's floats.
advance: Callable[[bytearray, Array, Array, Array, bytes, None], int] = _first_call
