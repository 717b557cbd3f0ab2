"""The error of linearizing a curved reading, and how to keep it from passing for information.

A range confines the state to an arc. The Gaussian that matches an arc is as thick as the arc bends.
A plain extended or unscented filter grows thinner than that as the reading repeats, and then takes
each small turn of the Jacobian for a measurement along the arc.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.linalg import norm
from numpy.typing import NDArray

from bayesfilter._kernels.kalman.packing import flags, measured
from bayesfilter._kernels.kalman.sigma import moments, sigma_points
from bayesfilter._kernels.kalman.single import precision_test
from bayesfilter._math.angles import wrapped
from bayesfilter.beliefs.iterated import iterated
from bayesfilter.beliefs.linearization import Linearization, pack
from bayesfilter.beliefs.square_root import SquareRootForm, innovated, root_of, rows_of, state_of
from bayesfilter.protocols import Array, NoisyFunction

# If the belief's deviation in some output is this many times the noise's, the posterior may be far
# from where the model was linearized, however straight the model is across it.
PRECISE = 10.0
# An error below this share of the noise's standard deviation is ignored.
NEGLIGIBLE = 0.2
# A residual is explained up to this many standard deviations of the noise and the error together.
EXPLAINED = 4.0
# Halving the spread divides a parabola's error by 4, and a cone's by 2.
PARABOLIC = 3.0
MAX_HALVINGS = 40


def is_repeat(residual: Array, slopes: Array, noise: Array, error: Array) -> NDArray[np.bool_]:
    """Which outputs say nothing new, given roots of their variance from three sources.

    The filter treats the linearization's error as independent noise, but it is the same at every
    reading. So once the belief is thinner than that error, a reading that agrees must not count.
    """
    bend = (error * error).sum(axis=1)
    is_thin: NDArray[np.bool_] = (slopes * slopes).sum(axis=1) < bend
    if is_thin.any():
        is_thin &= residual**2 < EXPLAINED**2 * (bend + (noise * noise).sum(axis=1))
    return is_thin


def relinearized(
    belief: SquareRootForm, model: NoisyFunction, z: Array, linear: Linearization
) -> Linearization:
    """The extended filter's linearization of a reading, mended where the model is curved."""
    is_precise = precision_test()
    state = state_of(belief)
    # Looking for curvature takes twice as long as the step, so a weak reading is spared it.
    if not is_precise(state, linear.matrix, linear.noise, 1.0):
        return linear
    mended = _with_curvature(belief, model, z, linear)
    if mended is linear and not is_precise(state, linear.matrix, linear.noise, PRECISE):
        return linear
    # Iterating on a repeat would slide along the curve, to where the Jacobian makes it look new.
    if not mended.matrix[~np.isnan(z)].any():
        return mended
    return _with_curvature(belief, model, z, iterated(belief, model, z, linear))


def _with_curvature(
    belief: SquareRootForm, model: NoisyFunction, z: Array, linear: Linearization
) -> Linearization:
    """A Taylor series, with its error over the posterior added to the noise.

    It is `linear` itself if that error is negligible. An output with no noise is a constraint, and
    stays exact.
    """
    stds = norm(linear.noise, axis=1)
    tolerances = np.where((stds > 0) & ~np.isnan(z), NEGLIGIBLE * stds, np.inf)
    if np.isinf(tolerances).all():
        return linear
    packed = pack(belief, model, linear, z)
    posterior = innovated(belief, packed, measured(packed))
    bias, error = _error(posterior, model, len(z), 1.0)
    if (norm(error, axis=1) <= tolerances).all():
        return linear
    # The tangent of a vague belief runs far past the curve that it stands for. Only the part of it
    # over which the model is a parabola counts.
    for halvings in range(1, MAX_HALVINGS):
        nearer = _error(posterior, model, len(z), 0.5**halvings)
        allowed = np.maximum(norm(error, axis=1) / PARABOLIC, tolerances)
        if np.isfinite(error).all() and (norm(nearer[1], axis=1) <= allowed).all():
            break
        bias, error = nearer
    curved = norm(error, axis=1) > tolerances
    value = np.where(curved, linear.value + bias, linear.value)
    error = np.where(curved[:, None], error, 0.0)
    residual = wrapped(z - value, tuple(model.angles))
    repeats = is_repeat(residual, linear.matrix @ root_of(belief).T, linear.noise, error)
    matrix = np.where(repeats[:, None], 0.0, linear.matrix)
    return replace(linear, value=value, matrix=matrix, noise=np.hstack([linear.noise, error]))


def _error(
    belief: SquareRootForm, model: NoisyFunction, outputs: int, share: float
) -> tuple[Array, Array]:
    """The mean (k,) and a root (k, n + 1) of a linearization's error, by the unscented transform.

    It is taken over this share of the belief's spread, and is NaN if the model fails there.
    """
    mean = belief.mean
    n = len(mean)
    points = np.empty((2 * n + 1, n))
    scale, _ = sigma_points(rows_of(belief), points)
    images = np.full((len(points), outputs), np.nan)
    with suppress(ArithmeticError, LookupError, ValueError), np.errstate(all="ignore"):
        images[:] = model.mean(mean + share * (points - mean))
    centre = images[0].copy()
    error = np.empty((outputs, n + 1))
    circular = flags(tuple(model.angles), outputs)
    moments(images, scale, np.empty((outputs, 0)), circular, np.empty((outputs, n)), error)
    return images[0] - centre, error
