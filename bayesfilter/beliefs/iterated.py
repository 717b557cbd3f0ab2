"""The iterated extended Kalman filter (Bell and Cathey, 1993), for a sharp sensor that bends.

One extended step follows the tangent at the prior mean, and misses the reading by the bend. If that
exceeds the noise, a repeat finds another tangent, and the two cross at a point that passes for
certain. Taking the tangent at the posterior mean leaves a repeat nothing to do.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from numba import typeof, types

from bayesfilter._kernels.compiling import kernel
from bayesfilter._kernels.kalman.matrices import at, from_bytes
from bayesfilter._kernels.kalman.packing import BODY
from bayesfilter._math.angles import wrapped
from bayesfilter._math.differences import differences
from bayesfilter.protocols import Array

# A sensor is sharp if the belief's deviation, seen through it, is this many times its noise.
SHARP = 10.0
MAX_ITERATIONS, MAX_HALVINGS = 50, 30
# A miss this small, beside the belief's deviation or the function's terms, is rounding.
OF_SPREAD, OF_SIZE = 1e-6, 1e-12
# Iteration stops when the mean moves by this many of the prior's deviations.
SETTLED = 1e-12
# An output with no noise repeats an earlier one if its residual and its deviation are this small,
# beside the terms that they are sums of.
REPEATED = 1e-9


@cache
def sharpness_test() -> Callable[[bytearray, Array, Array], bool]:
    """`_is_sharp`, compiled once for float64 matrices of any layout."""
    matrix = types.Array(types.float64, 2, "A", readonly=True)
    dispatcher: Any = _is_sharp
    compiled: Callable[..., bool] = dispatcher.compile((typeof(bytearray()), matrix, matrix))
    return compiled


@kernel(nogil=False, _nrt=False)
def _is_sharp(state: bytearray, jacobian: Array, noise: Array) -> bool:
    """Whether any output is sharp, for a packed belief."""
    n = jacobian.shape[1]
    packed = from_bytes(state, BODY + n + 1)
    for j in range(len(jacobian)):
        spread, variance = 0.0, 0.0
        for row in range(BODY, BODY + n):
            slope = 0.0
            for i in range(n):
                slope += at(packed, row, i) * jacobian[j, i]
            spread += slope * slope
        for i in range(noise.shape[1]):
            variance += noise[j, i] ** 2
        if spread > SHARP**2 * variance:
            return True
    return False


def iterated(
    belief: Any, model: Any, z: Array, image: Array, jacobian: Array, noise: Array
) -> tuple[Array, Array]:
    """The tangent at the posterior mean, as its value at the prior mean and its Jacobian.

    The tangent that is given stays if the two differ by less than the noise, or the search fails.
    """
    mean, root, angles = belief.mean, belief._root().copy(), tuple(model.angles)
    seen = ~np.isnan(z)
    if not (seen.any() and np.isfinite(image).all() and np.isfinite(jacobian).all()):
        return image, jacobian
    deviations = _lengths(jacobian @ root.T)
    sizes = np.abs(image) + np.abs(jacobian) @ np.abs(mean)
    slack = _lengths(noise) + OF_SPREAD * deviations + OF_SIZE * sizes
    repeated = ~noise.any(axis=1) & (np.abs(wrapped(z - image, angles)) <= REPEATED * sizes)
    repeated &= deviations <= REPEATED * np.abs(jacobian) @ _lengths(root.T)
    if repeated.any():
        image = np.where(repeated, z, image)
        jacobian = np.where(repeated[:, None], 0.0, jacobian)

    offset, tangent = image, jacobian
    # The state is mean + white @ root.
    white = np.zeros(len(mean))
    damping, previous = 1.0, np.zeros(len(mean))
    for iteration in range(MAX_ITERATIONS):
        system = np.hstack([tangent @ root.T, noise])[seen]
        scales = _lengths(system) + 1e-300
        residual = wrapped(z - offset, angles)[seen] / scales
        goal = np.linalg.lstsq(system / scales[:, None], residual, rcond=1e-8)[0][: len(mean)]
        step = goal - white
        if iteration and np.linalg.norm(step) < SETTLED:
            return offset, tangent
        # Gauss-Newton overshoots where the reading is far from the prior, and then turns back.
        damping = damping / 2 if step @ previous < -0.5 * (previous @ previous) else damping
        previous = step
        found = _defined_along(model, mean + white @ root, damping * step @ root, root)
        if found is None:
            break
        share, value, slopes = found
        white = white + share * damping * step
        miss = wrapped(value - offset - tangent @ (white @ root), angles)
        turn = _lengths((slopes - tangent) @ root.T)
        if not iteration and share == 1 and (np.hypot(miss, turn) <= slack)[seen & ~repeated].all():
            break
        offset, tangent = value - slopes @ (white @ root), slopes
    else:
        if np.linalg.norm(previous) < OF_SPREAD**0.5:
            return offset, tangent
    return image, jacobian


def _defined_along(
    model: Any, start: Array, step: Array, root: Array
) -> tuple[float, Array, Array] | None:
    """The largest share of a step, by halves, at which the model has a value and a Jacobian."""
    for halvings in range(MAX_HALVINGS):
        share = 0.5**halvings
        state = start + share * step
        with suppress(ArithmeticError, LookupError, ValueError), np.errstate(all="ignore"):
            value = np.asarray(model.mean(state[None].copy())[0], np.float64)
            if getattr(model, "lacks_jacobian", False):
                slopes = differences(model.mean, state, value, model.angles, root)[0]
            else:
                slopes = np.asarray(model.jacobian(state), np.float64)
            if np.isfinite(value).all() and np.isfinite(slopes).all():
                return share, value, slopes
    return None


def _lengths(rows: Array) -> Array:
    """`np.linalg.norm` of each row, in a third of the time."""
    return np.asarray(np.sqrt(np.vecdot(rows, rows)))
