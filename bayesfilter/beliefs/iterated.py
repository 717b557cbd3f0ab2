"""The iterated extended Kalman filter (Bell and Cathey, 1993), for a precise nonlinear sensor.

The extended filter linearizes at the prior mean, so its posterior misses the reading by the error
of that linearization. Where this error exceeds the noise, the same reading taken again gives a
different Jacobian, and the filter grows certain along a direction that was never measured.
Linearizing at the posterior mean prevents that, since the next Jacobian is then the same.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.linalg import norm

from bayesfilter._checks.arguments import is_finite
from bayesfilter._kernels.kalman.packing import flags, measured
from bayesfilter._kernels.kalman.tangent import compiled_holds
from bayesfilter._math.angles import wrapped
from bayesfilter._math.covariance import deviations_of
from bayesfilter._math.differences import differences
from bayesfilter.beliefs.linearization import Linearization, pack, shape_error
from bayesfilter.beliefs.square_root import SquareRootForm, innovated, root_of, rows_of
from bayesfilter.protocols import Array, NoisyFunction

MAX_ITERATIONS = 50
MAX_HALVINGS = 30
# Iteration stops at a step this short, in the prior's standard deviations.
CONVERGED = 1e-12
# If the iterations run out, their result is still used when the last step was this short.
NEARLY_CONVERGED = 1e-3
# An output with no noise is already known if its residual and its deviation are this small,
# relative to the terms that they are sums of.
KNOWN = 1e-9


def iterated(
    belief: SquareRootForm, model: NoisyFunction, z: Array, prior: Linearization
) -> Linearization:
    """The linearization at the posterior mean, given that at the prior mean.

    `prior` is kept if the two differ by less than the noise, or if the search fails.
    """
    seen = ~np.isnan(z)
    if not (seen.any() and is_finite(prior.value) and is_finite(prior.matrix)):
        return prior
    mean = belief.mean
    root = root_of(belief).copy()
    angles = tuple(model.angles)
    known = ~prior.noise.any(axis=1)
    if not known.any():
        # Most readings need no iteration. The filter's own step shows that sooner than the search.
        packed = pack(belief, model, prior, z)
        step = innovated(belief, packed, measured(packed)).mean - mean
        found = _backtrack(model, prior.differenced, mean, step, root)
        if found and found[0] == 1 and _holds(belief, model, z, prior, step, *found[1:]):
            return prior
    else:
        deviations = deviations_of(prior.matrix @ root.T)
        sizes = np.abs(prior.value) + np.abs(prior.matrix) @ np.abs(mean)
        known &= np.abs(wrapped(z - prior.value, angles)) <= KNOWN * sizes
        known &= deviations <= KNOWN * np.abs(prior.matrix) @ deviations_of(root.T)
        value = np.where(known, z, prior.value)
        prior = replace(prior, value=value, matrix=np.where(known[:, None], 0.0, prior.matrix))

    # Gauss-Newton, in whitened coordinates: the state is mean + white @ root.
    linear = prior
    white = previous_step = np.zeros(len(mean))
    damping = 1.0
    for iteration in range(MAX_ITERATIONS):
        system = np.hstack([linear.matrix @ root.T, linear.noise])[seen]
        scales = deviations_of(system) + 1e-300
        residual = wrapped(z - linear.value, angles)[seen] / scales
        goal = np.linalg.lstsq(system / scales[:, None], residual, rcond=1e-8)[0][: len(mean)]
        step = goal - white
        if iteration and norm(step) < CONVERGED:
            return linear
        # A step that reverses the last one shows overshoot, as for a reading far from the prior.
        if step @ previous_step < -0.5 * (previous_step @ previous_step):
            damping /= 2
        previous_step = step
        start = mean + white @ root
        found = _backtrack(model, prior.differenced, start, damping * step @ root, root)
        if found is None:
            return prior
        share, value, jacobian = found
        white = white + share * damping * step
        if not iteration and share == 1:
            unknown = np.where(known, np.nan, z)
            if _holds(belief, model, unknown, prior, white @ root, value, jacobian):
                return prior
        linear = replace(prior, value=value - jacobian @ (white @ root), matrix=jacobian)
    return linear if norm(previous_step) < NEARLY_CONVERGED else prior


def _holds(
    belief: SquareRootForm,
    model: NoisyFunction,
    z: Array,
    prior: Linearization,
    step: Array,
    value: Array,
    jacobian: Array,
) -> bool:
    """Whether `prior` agrees with the value and Jacobian that were found `step` from the mean."""
    if value.shape != z.shape or jacobian.shape != prior.matrix.shape:
        raise shape_error(len(step), len(z), mean=value, jacobian=jacobian)
    circular = flags(tuple(model.angles), len(z))
    return compiled_holds()(
        rows_of(belief), prior.noise, prior.value, prior.matrix, value, jacobian, step, circular, z
    )


def _backtrack(
    model: NoisyFunction, differenced: bool, start: Array, step: Array, root: Array
) -> tuple[float, Array, Array] | None:
    """Halve a step until the model is defined at its end. Gives that share, value and Jacobian."""
    for halvings in range(MAX_HALVINGS):
        share = 0.5**halvings
        state = start + share * step
        with suppress(ArithmeticError, LookupError, ValueError), np.errstate(all="ignore"):
            value = np.asarray(model.mean(state[None].copy())[0], np.float64)
            if differenced:
                jacobian = differences(model.mean, state, value, model.angles, root)[0]
            else:
                jacobian = np.asarray(model.jacobian(state), np.float64)
            if is_finite(value) and is_finite(jacobian):
                return share, value, jacobian
    return None
