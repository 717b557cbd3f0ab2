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

from bayesfilter._math.angles import wrapped
from bayesfilter._math.differences import differences
from bayesfilter.beliefs.linearization import Linearization
from bayesfilter.beliefs.square_root import SquareRootForm, root_of
from bayesfilter.protocols import Array, NoisyFunction

MAX_ITERATIONS = 50
MAX_HALVINGS = 30
# A linearization error is ignored below these shares of an output's deviation and of its size.
DEVIATION_TOLERANCE = 1e-6
SIZE_TOLERANCE = 1e-12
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
    if not (seen.any() and np.isfinite(prior.value).all() and np.isfinite(prior.matrix).all()):
        return prior
    mean = belief.mean
    root = root_of(belief).copy()
    angles = tuple(model.angles)
    deviations = norm(prior.matrix @ root.T, axis=1)
    sizes = np.abs(prior.value) + np.abs(prior.matrix) @ np.abs(mean)
    tolerance = (
        norm(prior.noise, axis=1) + DEVIATION_TOLERANCE * deviations + SIZE_TOLERANCE * sizes
    )

    known = ~prior.noise.any(axis=1) & (np.abs(wrapped(z - prior.value, angles)) <= KNOWN * sizes)
    known &= deviations <= KNOWN * np.abs(prior.matrix) @ norm(root, axis=0)
    if known.any():
        value = np.where(known, z, prior.value)
        prior = replace(prior, value=value, matrix=np.where(known[:, None], 0.0, prior.matrix))

    # Gauss-Newton, in whitened coordinates: the state is mean + white @ root.
    linear = prior
    white = previous_step = np.zeros(len(mean))
    damping = 1.0
    for iteration in range(MAX_ITERATIONS):
        system = np.hstack([linear.matrix @ root.T, linear.noise])[seen]
        scales = norm(system, axis=1) + 1e-300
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
            value_error = wrapped(value - prior.value - prior.matrix @ (white @ root), angles)
            slope_error = norm((jacobian - prior.matrix) @ root.T, axis=1)
            if (np.hypot(value_error, slope_error) <= tolerance)[seen & ~known].all():
                return prior
        linear = replace(prior, value=value - jacobian @ (white @ root), matrix=jacobian)
    return linear if norm(previous_step) < NEARLY_CONVERGED else prior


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
            if np.isfinite(value).all() and np.isfinite(jacobian).all():
                return share, value, jacobian
    return None
