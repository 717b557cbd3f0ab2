"""Statistical linearization over an angle that is too uncertain for sigma points.

The three sigma points along a direction fit a parabola, which is far from a sine over more than a
quarter turn. So the model is regressed on thousands of quasi-random points instead.
"""

import math
from functools import lru_cache

import numpy as np

from bayesfilter._math.angles import wrapped
from bayesfilter.protocols import Array, HasNoiseAxes, NoisyFunction, offers

# The least number of antithetic pairs of points, x and -x.
PAIRS = 2_048
# The points over which noise that depends on the state is averaged.
NOISE_POINTS = 32
# A residual this small, relative to the model's values, is rounding.
ROUNDING = 2.0**-44


def regression(
    model: NoisyFunction, mean: Array, root: Array, angles: tuple[int, ...], guess: Array
) -> tuple[Array, Array, Array, Array]:
    """The mean (k,), the slopes (k, n) along the rows of `root`, and roots of the noise and error.

    The belief is N(mean, root' root). Outputs that are angles are unwrapped about the slopes
    `guess`.
    """
    n = len(mean)
    # Sobol's first coordinates are the most even, so they are rotated onto the angles.
    widest = sorted(angles, key=lambda axis: -np.linalg.norm(root[:, axis]))
    normals = quasi_normals(n) @ np.linalg.qr(root[:, widest], mode="complete")[0].T
    points = mean + normals @ root
    line = model.mean(mean[None].copy()) + normals @ guess.T
    images = line + wrapped(model.mean(points.copy()) - line, tuple(model.angles))

    centre = images.mean(axis=0)
    slopes = (images - centre).T @ normals / len(normals)
    residuals = images - centre - normals @ slopes.T
    residuals[:, np.abs(residuals).max(axis=0) <= ROUNDING * np.abs(images).max(axis=0)] = 0.0
    error_root = np.asarray(np.linalg.qr(residuals / math.sqrt(len(normals)), mode="r")).T

    is_constant = offers(model, HasNoiseAxes) and model.noise_axes == ()
    samples = points[:1] if is_constant else points[:NOISE_POINTS]
    noise = np.hstack([model.noise_root(point) for point in samples]) / math.sqrt(len(samples))
    return centre, slopes, noise, error_root


@lru_cache(maxsize=4)
def quasi_normals(size: int) -> Array:
    """Quasi-random standard normal points whose mean and covariance are exact."""
    from scipy.special import ndtri
    from scipy.stats.qmc import Sobol

    count = max(PAIRS, 2 ** math.ceil(math.log2(2 * size)))
    half = ndtri(Sobol(size, scramble=False).random(count) + 0.25 / count)
    # Sobol's first point is extreme on every axis at once, and would skew the covariance.
    half[0, 1:] = 0.0
    half = np.roll(half, -NOISE_POINTS, axis=0)
    white = half @ np.linalg.inv(np.linalg.cholesky(half.T @ half / count)).T
    return np.vstack([white, -white])
