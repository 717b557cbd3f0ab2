"""Packing a function that lacks noise somewhere, when its slopes come from differences.

Differences hold the rounding of the function's values. Beside noise that is harmless, but with none
it would pass for variance: a repeated reading would then move the mean, and wipe out a real one.
So the model is packed with a bound on that rounding, for `bayesfilter._kernels.kalman.perfect`.
"""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from bayesfilter._kernels.kalman.packing import (
    BLUR,
    NIS,
    NO_MODEL,
    SCORES,
    SLOPES,
    VALUE,
    pack_model,
)
from bayesfilter._math.angles import wrapped
from bayesfilter._math.differences import differences
from bayesfilter.protocols import Array

# The rounding of a function's value, beside the sum of the sizes of its terms, with room to spare.
GRAIN = 2.0**-49


def pack_noiseless(
    belief: Any, model: Any, z: Array | None, kind: int, offset: Array, matrix: Array, root: Array
) -> Array:
    """A move, or a reading of z, from what the belief's `_linearize` made of it."""
    angles, unscented, spread = tuple(model.angles), kind == SLOPES, belief._root().copy()
    tangent, blur = _tangent(model, belief.mean, offset, spread, long=unscented)
    slopes = matrix if unscented else matrix @ spread.T
    if unscented:
        bends = root[:, -1 - len(spread) :]
        bends[np.abs(bends).max(axis=1) <= blur] = 0.0

    def packed(offset: Array, tangent: Array, blur: Array) -> Array:
        result = pack_model(SLOPES, offset, np.hstack([slopes, tangent]), root, angles, z)
        seen = blur if z is None else blur[~np.isnan(z)]
        result[BLUR, : len(seen)] = seen
        return result

    result = packed(offset, tangent, blur)
    if z is None:
        return result

    # A repeat will look from the new mean. Where the function is straight, take its value and its
    # slopes from there, so that the repeat finds nothing to do. If it is undefined there, it bends.
    after = belief._advanced(NO_MODEL, result, result[VALUE].tobytes())
    with suppress(ArithmeticError, ValueError), np.errstate(all="ignore"):
        image = model.mean(after.mean[None])[0]
        there, more = _tangent(model, after.mean, image, spread, long=True)
        straight = np.abs(there - tangent) @ np.linalg.norm(spread, axis=0) < blur + more
        miss, score = wrapped(image - z, angles), after._packed()[SCORES, NIS]
        close = (np.abs(miss) <= (blur + more) * (1.0 + math.sqrt(score))) & ~root.any(axis=1)
        result = packed(
            np.where(straight & close, offset + miss, offset),
            np.where(straight[:, None], there, tangent),
            np.where(straight, blur + more, blur),
        )
    return result


def _tangent(
    model: Any, state: Array, image: Array, root: Array, long: bool
) -> tuple[Array, Array]:
    """J at a state whose image is given, and a bound on the rounding in each column of root J'."""
    tangent, spans = differences(model.mean, state, image, tuple(model.angles), root, long)
    sizes = np.abs(image) + np.abs(tangent) @ np.abs(state)
    stds = np.linalg.norm(root, axis=0)
    steps = (tangent != 0.0) @ (stds / spans)
    return tangent, GRAIN * (sizes * (1.0 + steps) + np.abs(tangent) @ stds)
