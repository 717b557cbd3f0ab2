"""Whether a belief's claimed uncertainty matches its readings and its errors.

A `Grid` or `Particles` is judged by the mean and covariance of the readings that it expects. Any
other belief is judged as the Gaussian with its own mean and covariance.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesfilter._checks import arguments
from bayesfilter._checks.roles import angles_of, require_reading, space_of, with_angles
from bayesfilter._math.angles import wrap, wrapped
from bayesfilter._math.covariance import covariance_root
from bayesfilter.beliefs.gaussian import Gaussian, expected_reading, prepare_reading
from bayesfilter.beliefs.grid import Grid
from bayesfilter.beliefs.particles import Particles
from bayesfilter.beliefs.square_root import innovated, last_nis
from bayesfilter.errors import ImpossibleReading
from bayesfilter.models.linear import LinearSensor
from bayesfilter.protocols import Array, HasCov, HasLoops, NoisyReading, offers
from bayesfilter.spaces import Box, Floor


def innovation(belief: Any, reading: NoisyReading) -> tuple[Array, Array]:
    """The residual z - h(x) (m,), NaN where z is missing, and its covariance S (m, m).

    `belief` is the one before the reading.
    """
    residual, spread, noise = projection(belief, reading)
    return residual, spread @ spread.T + noise @ noise.T


def projection(belief: Any, reading: NoisyReading) -> tuple[Array, Array, Array]:
    """The residual, and square roots of the two terms of its covariance, H P H' and R."""
    if isinstance(belief, Grid | Particles):
        return _weighted_projection(belief, reading)
    expected, spread, noise, angles = expected_reading(_as_gaussian(belief), reading)
    return wrapped(reading.value - expected, with_angles(reading, angles).angles), spread, noise


def _weighted_projection(belief: Grid | Particles, reading: Any) -> tuple[Array, Array, Array]:
    """`projection`, from the reading that each cell or particle expects.

    A tangent at the mean would not do, since between two peaks the mean is on neither.
    """
    require_reading(belief, reading, "noise_root")
    require_reading(belief, reading, "value")
    if isinstance(belief, Grid):
        states, weights = belief.space.states, belief.probabilities.ravel()
    else:
        states, weights = belief.states, belief.weights
    likeliest = states[weights.argmax()].copy()
    angles = tuple(with_angles(reading, belief.angles).angles)
    possible = weights > 0
    images = Particles(reading.mean(states[possible]), weights[possible], angles=angles)
    spread = covariance_root("cov", images.cov, len(reading.value))
    if np.any(within := cell_variances(belief)):
        spread = np.hstack([spread, reading.jacobian(likeliest) * np.sqrt(within)])
    return wrapped(reading.value - images.mean, angles), spread, reading.noise_root(likeliest)


def cell_variances(belief: Any) -> Array:
    """What `cov` leaves out on each continuous axis: the state is anywhere within its cell."""
    if isinstance(belief, Grid) and isinstance(belief.space, Box | Floor):
        return belief.space.step**2 / 12
    return np.zeros(len(belief.mean))


def nis(belief: Any, reading: NoisyReading) -> float:
    """The normalized innovation squared, r' S^-1 r, over the components that are not missing.

    If the belief before the reading is consistent, this is chi-squared with one degree of freedom
    for each of them. It is infinite for an impossible reading.
    """
    if isinstance(belief, Grid | Particles):
        residual, cov = innovation(belief, reading)
        belief = Gaussian(np.zeros(len(cov)), cov)
        reading = _zero_noise_sensor(len(cov))(residual)
    try:
        prepared = prepare_reading(_as_gaussian(belief), reading, for_nis=True)
        return last_nis(innovated(*prepared))
    except ImpossibleReading:
        return math.inf


def nees(belief: Any, truth: ArrayLike) -> float:
    """The normalized estimation error squared, e' P^-1 e, for the error e = truth - mean.

    If the belief is consistent, this is chi-squared with n degrees of freedom. It is infinite if
    the belief is certain of something false.
    """
    gaussian = _as_gaussian(belief)
    truth = arguments.vector("truth", truth, len(gaussian.mean))
    domain = space_of(belief) or belief
    for axis, _, period in domain.loops if offers(domain, HasLoops) else ():
        mean = gaussian.mean[axis]
        truth[axis] = mean + wrap(truth[axis] - mean, period)
    # The NIS of a zero-noise reading of the whole state is the NEES, even where P is singular.
    return nis(gaussian, _zero_noise_sensor(len(truth))(truth))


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
    # Asking the class first avoids computing the covariance twice.
    if isinstance(belief, type) or not (offers(type(belief), HasCov) or offers(belief, HasCov)):
        raise ValueError(f"belief must have a mean and a cov, but is {belief!r}")
    return Gaussian(belief.mean, belief.cov + np.diag(cell_variances(belief)), angles_of(belief))


@lru_cache(maxsize=8)
def _zero_noise_sensor(size: int) -> LinearSensor:
    return LinearSensor(np.eye(size), 0.0)


@lru_cache(maxsize=256)
def threshold(freedom: int, probability: float) -> float:
    """The value that a chi-squared variable stays under with this probability."""
    from scipy.special import chdtri

    return float(chdtri(freedom, 1 - probability))
