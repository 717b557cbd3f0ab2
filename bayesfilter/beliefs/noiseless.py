"""Packing a model that has zero noise in some output, when its slopes are finite differences.

Differences hold the rounding of the function's values. That is harmless where there is noise.
With zero noise the filter would take it for variance, so that a repeated reading would move the
mean and erase real variance. So the model is packed with a bound on that rounding, which the
kernels in `zero_noise` use to tell it from variance.
"""

import math
from contextlib import suppress

import numpy as np

from bayesfilter._kernels.kalman.packing import SLOPE_ERROR, SLOPES, measured, pack_model
from bayesfilter._math.angles import wrapped
from bayesfilter._math.differences import differences
from bayesfilter.beliefs.square_root import SquareRootForm, innovated, last_nis, root_of
from bayesfilter.protocols import Array, NoisyFunction

# A bound on the rounding of a function's value, relative to the summed sizes of its terms.
VALUE_ROUNDING = 2.0**-49


def pack_noiseless(
    belief: SquareRootForm,
    model: NoisyFunction,
    z: Array | None,
    kind: int,
    value: Array,
    matrix: Array,
    noise: Array,
    sources: int,
) -> Array:
    """A move, or a reading of z. The last five arguments are those of its `Linearization`."""
    angles = tuple(model.angles)
    root = root_of(belief).copy()
    unscented = kind == SLOPES
    jacobian, error = _jacobian(model, belief.mean, value, root, long=unscented)
    slopes = matrix if unscented else matrix @ root.T
    if unscented:
        curvature = noise[:, sources:]
        curvature[np.abs(curvature).max(axis=1) <= error] = 0.0

    def packed(value: Array, jacobian: Array, error: Array) -> Array:
        result = pack_model(SLOPES, value, np.hstack([slopes, jacobian]), noise, angles, z)
        seen = error if z is None else error[~np.isnan(z)]
        result[SLOPE_ERROR, : len(seen)] = seen
        return result

    result = packed(value, jacobian, error)
    if z is None:
        return result

    # A repeat of this reading will be linearized at the posterior mean. For outputs that are
    # linear, use the value and the Jacobian from there now, so that the repeat has no residual.
    posterior = innovated(belief, result, measured(result))
    # A function that is undefined at the posterior mean is not linear, and is left as it is.
    with suppress(ArithmeticError, ValueError), np.errstate(all="ignore"):
        new_value = model.mean(posterior.mean[None])[0]
        new_jacobian, new_error = _jacobian(model, posterior.mean, new_value, root, long=True)
        both_errors = error + new_error
        is_linear = np.abs(new_jacobian - jacobian) @ np.linalg.norm(root, axis=0) < both_errors
        residual = wrapped(new_value - z, angles)
        is_rounding = np.abs(residual) <= both_errors * (1.0 + math.sqrt(last_nis(posterior)))
        result = packed(
            np.where(is_linear & is_rounding & ~noise.any(axis=1), value + residual, value),
            np.where(is_linear[:, None], new_jacobian, jacobian),
            np.where(is_linear, both_errors, error),
        )
    return result


def _jacobian(
    model: NoisyFunction, state: Array, value: Array, root: Array, long: bool
) -> tuple[Array, Array]:
    """J at a state whose value is given, and a bound on the rounding in each column of root J'."""
    jacobian, spans = differences(model.mean, state, value, tuple(model.angles), root, long)
    sizes = np.abs(value) + np.abs(jacobian) @ np.abs(state)
    stds = np.linalg.norm(root, axis=0)
    steps = (jacobian != 0.0) @ (stds / spans)
    return jacobian, VALUE_ROUNDING * (sizes * (1.0 + steps) + np.abs(jacobian) @ stds)
