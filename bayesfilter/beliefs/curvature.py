"""The error of linearizing a curved reading, and how to keep it from passing for information.

A range confines the state to an arc. The Gaussian that matches an arc is as thick as the arc bends.
A plain extended or unscented filter grows thinner than that as the reading repeats, and then takes
each small turn of the Jacobian for a measurement along the arc.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.kalman.packing import flags, measured
from bayesfilter._kernels.kalman.sigma import moments, sigma_points
from bayesfilter._kernels.kalman.triage import (
    PRECISE,
    UNCHECKED,
    WEAK,
    compiled_tolerances,
    compiled_triage,
)
from bayesfilter._math.angles import wrapped
from bayesfilter._math.covariance import deviations_of
from bayesfilter.beliefs.iterated import iterated
from bayesfilter.beliefs.linearization import Linearization, pack
from bayesfilter.beliefs.square_root import (
    SquareRootForm,
    Stored,
    copied,
    innovated,
    layout_of,
    root_of,
    rows_of,
    state_of,
)
from bayesfilter.protocols import Array, NoisyFunction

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
    belief: Stored, model: NoisyFunction, z: Array, linear: Linearization
) -> tuple[Stored, Linearization]:
    """The extended filter's linearization of a reading, mended where the model is curved.

    The belief that comes with it also remembers a weak reading that was found straight.
    """
    triage = compiled_triage()
    strength = triage(state_of(belief), linear.matrix, linear.noise, z, False)
    if strength == UNCHECKED:
        return belief, linear
    mended = _with_curvature(belief, model, z, linear, is_weak=strength == WEAK)
    if strength == WEAK:
        if mended is linear:
            belief = copied(belief)
            triage(state_of(belief), linear.matrix, linear.noise, z, True)
        return belief, mended
    if mended is linear and strength != PRECISE:
        return belief, linear
    # Iterating on a repeat would slide along the curve, to where the Jacobian makes it look new.
    if not mended.matrix[~np.isnan(z)].any():
        return belief, mended
    converged = iterated(belief, model, z, linear)
    return belief, mended if converged is linear else _with_curvature(belief, model, z, converged)


def _with_curvature(
    belief: SquareRootForm,
    model: NoisyFunction,
    z: Array,
    linear: Linearization,
    is_weak: bool = False,
) -> Linearization:
    """A Taylor series, with its error over the posterior added to the noise.

    It is `linear` itself if that error is negligible. After a weak reading the posterior is close
    to the prior, which stands in for it.
    """
    tolerances = np.empty(len(z))
    if not compiled_tolerances()(state_of(belief), linear.matrix, linear.noise, z, tolerances):
        return linear
    posterior = belief
    if not is_weak:
        packed = pack(belief, model, linear, z)
        posterior = innovated(belief, packed, measured(packed))
    bias, error = _error(posterior, model, len(z), 1.0)
    if (deviations_of(error) <= tolerances).all():
        return linear
    # The tangent of a vague belief runs far past the curve that it stands for. Only the part of it
    # over which the model is a parabola counts.
    for halvings in range(1, MAX_HALVINGS):
        nearer = _error(posterior, model, len(z), 0.5**halvings)
        allowed = np.maximum(deviations_of(error) / PARABOLIC, tolerances)
        if np.isfinite(error).all() and (deviations_of(nearer[1]) <= allowed).all():
            break
        bias, error = nearer
    curved = deviations_of(error) > tolerances
    value = np.where(curved, linear.value + bias, linear.value)
    error = np.where(curved[:, None], error, 0.0)
    residual = wrapped(z - value, tuple(model.angles))
    repeats = is_repeat(residual, linear.matrix @ root_of(belief).T, linear.noise, error)
    matrix = np.where(repeats[:, None], 0.0, linear.matrix)
    noise = np.hstack([linear.noise, error])
    return replace(linear, value=value, matrix=matrix, noise=noise)


def _error(
    belief: SquareRootForm, model: NoisyFunction, outputs: int, share: float
) -> tuple[Array, Array]:
    """The mean (k,) and a root (k, n + 1) of a linearization's error, by the unscented transform.

    It is taken over this share of the belief's spread, and is NaN if the model fails there.
    """
    n = layout_of(belief).size
    points = np.empty((2 * n + 1, n))
    scale, _ = sigma_points(rows_of(belief), points)
    if share < 1:
        points = points[0] + share * (points - points[0])
    images = np.empty((len(points), outputs))
    try:
        with np.errstate(all="ignore"):
            images[:] = model.mean(points)
    except (ArithmeticError, LookupError, ValueError):
        images[:] = np.nan
    centre = images[0].copy()
    error = np.empty((outputs, n + 1))
    circular = flags(tuple(model.angles), outputs)
    moments(images, scale, np.empty((outputs, 0)), circular, np.empty((outputs, n)), error)
    return images[0] - centre, error
