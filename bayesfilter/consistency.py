"""Whether a belief's claimed uncertainty matches its readings and its errors.

A belief that is not a `Gaussian` is judged as the Gaussian with its mean and covariance.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesfilter._checks import arguments
from bayesfilter._checks.roles import with_angles
from bayesfilter._kernels.kalman.packing import NIS, SCORES, SLOPES
from bayesfilter._math.angles import wrap, wrapped
from bayesfilter.beliefs.gaussian import Gaussian
from bayesfilter.errors import ImpossibleReading
from bayesfilter.models.linear import LinearSensor
from bayesfilter.protocols import Array, NoisyReading


def innovation(belief: Any, reading: NoisyReading) -> tuple[Array, Array]:
    """The residual z - h(x) (m,), NaN where z is missing, and its covariance S (m, m).

    `belief` is the one before the reading.
    """
    residual, spread, noise = projection(belief, reading)
    return residual, spread @ spread.T + noise @ noise.T


def projection(belief: Any, reading: NoisyReading) -> tuple[Array, Array, Array]:
    """The residual, and roots of the belief's share of its covariance and of the noise's."""
    gaussian = _as_gaussian(belief)._prepare_reading(reading)[0]
    kind, expected, matrix, noise = gaussian._linearize(reading, len(reading.value))
    spread = matrix if kind == SLOPES else matrix @ gaussian._root().T
    angles = with_angles(reading, gaussian.angles).angles
    return wrapped(reading.value - expected, angles), spread, noise


def nis(belief: Any, reading: NoisyReading) -> float:
    """The normalized innovation squared, r' S^-1 r, over the components that are not missing.

    If the belief before the reading is consistent, this is chi-squared with one degree of freedom
    for each of them. It is infinite for an impossible reading.
    """
    try:
        return float(_as_gaussian(belief).innovate(reading)._packed()[SCORES, NIS])
    except ImpossibleReading:
        return math.inf


def nees(belief: Any, truth: ArrayLike) -> float:
    """The normalized estimation error squared, e' P^-1 e, for the error e = truth - mean.

    If the belief is consistent, this is chi-squared with n degrees of freedom. It is infinite if
    the belief is certain of something false.
    """
    gaussian = _as_gaussian(belief)
    truth = arguments.vector("truth", truth, gaussian._size)
    for axis, _, period in getattr(getattr(belief, "space", belief), "loops", ()):
        mean = gaussian.mean[axis]
        truth[axis] = mean + wrap(truth[axis] - mean, period)
    return nis(gaussian, _perfect_sensor(len(truth))(truth))


def gate(belief: Any, reading: NoisyReading, probability: float = 0.99) -> bool:
    """Whether to accept the reading: True for this share of those that the belief expects.

    A belief that has gone wrong refuses every reading, so to filter with a gate use `Gated`.
    """
    probability = arguments.number("probability", probability, low=0, high=1)
    score = nis(belief, reading)
    seen = sum(not math.isnan(component) for component in reading.value.tolist())
    return not seen or (score <= threshold(seen, probability) and score < math.inf)


def _as_gaussian(belief: Any) -> Gaussian:
    if isinstance(belief, Gaussian):
        return belief
    cov = None if isinstance(belief, type) else getattr(belief, "cov", None)
    if cov is None:
        raise ValueError(f"belief must have a mean and a cov, but is {belief!r}")
    return Gaussian(belief.mean, cov, getattr(belief, "angles", ()))


@lru_cache(maxsize=8)
def _perfect_sensor(size: int) -> LinearSensor:
    return LinearSensor(np.eye(size), 0.0)


@lru_cache(maxsize=256)
def threshold(freedom: int, probability: float) -> float:
    """The value that a chi-squared variable stays under with this probability."""
    from scipy.special import chdtri

    return float(chdtri(freedom, 1 - probability))
