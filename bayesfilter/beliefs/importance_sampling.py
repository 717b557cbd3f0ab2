"""A Gaussian's posterior after a curved reading, by adaptive importance sampling.

The points are quasi-random. The noise starts wide, and narrows in stages. Each stage draws its
points from the last one's Gaussian.

States are whitened: they are mean + white @ axes, where `white` is standard normal in the prior.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesfilter._math.angles import wrapped
from bayesfilter.beliefs.curvature import EXPLAINED
from bayesfilter.beliefs.square_root import SquareRootForm, root_of
from bayesfilter.beliefs.wide_angles import quasi_normals
from bayesfilter.protocols import Array, NoisyFunction

# The residuals (N, k) of the reading at states that lie at offsets (N, n) from the prior mean.
Residuals = Callable[[Array], Array]

# The points resolve a posterior in at most this many dimensions.
MAX_DIMENSIONS = 8
# Each stage narrows the noise as far as leaves the points this effective size.
EFFECTIVE_SIZE = 200
MAX_STAGES = 50
# The points are drawn this much wider than the last stage's Gaussian, to cover its tails.
COVER = 1.3
# The least variances that a stage tries for the noise, relative to those of the outputs.
LEAST_VARIANCES = np.geomspace(1e-3, 10, 11)
# An angle has a direction if its unit vectors have a mean this long.
HAS_DIRECTION = 0.3
# The stages end once the Gaussian changes by this little, in nats.
SETTLED = 0.1


class Posterior(NamedTuple):
    mean: Array
    cov: Array
    log_evidence: float
    nis: float
    errors: Array  # the deviation of each output from its best linear fit over this Gaussian
    bias: float  # the mean residual, in standard deviations of the residuals and the noise together


def sampled_posterior(
    belief: SquareRootForm,
    model: NoisyFunction,
    z: Array,
    outputs: NDArray[np.bool_],
    noise: Array,
    basis: Array,
) -> Posterior | None:
    """The posterior in whitened coordinates, or None if it has too many dimensions.

    Points that start across the prior can miss a small peak. Bearings from stations that are close
    together give one: from far away they all look parallel, and nothing leads to their crossing.
    So if those points do not explain the reading, others start at the posterior's mode.
    """
    d = basis.shape[1]
    if not 0 < d <= MAX_DIMENSIONS:
        return None
    mean = belief.mean
    axes = basis.T @ root_of(belief)

    def residuals_at(offsets: Array) -> Array:
        return wrapped(z - model.mean(mean + offsets), tuple(model.angles))[:, outputs]

    whole = _sampled(residuals_at, noise, axes, belief.angles, np.zeros(d), np.eye(d))
    if whole is None or whole.bias < EXPLAINED:
        return whole
    peak = _sampled(residuals_at, noise, axes, belief.angles, *_mode(residuals_at, noise, axes))
    return peak if peak and peak.bias < EXPLAINED else whole


def _mode(residuals_at: Residuals, noise: Array, axes: Array) -> tuple[Array, Array]:
    """The peak that a descent from the prior mean reaches, and a root of the covariance there.

    The iterated filter's steps will not do here: they need not descend, and overshoot on bearings.
    """
    from scipy.optimize import least_squares

    whitener = np.linalg.pinv(noise)

    def misfits(white: Array) -> Array:
        residual = residuals_at((white @ axes)[None])[0]
        return np.concatenate([white, whitener @ residual])

    fit = least_squares(misfits, np.zeros(len(axes)), x_scale="jac")
    information_root = np.asarray(np.linalg.qr(np.asarray(fit.jac, np.float64), mode="r"))
    return fit.x, np.linalg.inv(information_root).T


def _sampled(
    residuals_at: Residuals,
    noise: Array,
    axes: Array,
    angles: tuple[int, ...],
    centre: Array,
    root: Array,
) -> Posterior | None:
    """The posterior, from points that start at N(centre, root' root). None if the model fails.

    Where the points cannot resolve a thin curve, it is that of a noise as narrow as they can.
    """
    d = len(axes)
    normals = quasi_normals(d)
    spread = COVER * root
    # The posterior of an angle repeats with every turn, so one turn stands for them all.
    wide = [axis for axis in angles if np.linalg.norm(axes[:, axis]) > 0.5]
    turns = {axis: float(centre @ axes[:, axis]) for axis in wide}
    log_turns = 0.0
    for axis in turns:
        std = np.linalg.norm(axes[:, axis])
        log_turns += math.log(max(std / math.sqrt(math.tau), 1))
        direction = axes[:, axis] / std
        start_std = np.linalg.norm(root @ axes[:, axis])
        spread -= max(1 - 2 / start_std, 0) * np.outer(spread @ direction, direction)

    for _ in range(MAX_STAGES):
        white = centre + normals @ spread
        offsets = white @ axes
        logs = 0.5 * ((normals**2).sum(axis=1) - (white**2).sum(axis=1))
        logs += np.linalg.slogdet(spread)[1] + log_turns - math.log(len(white))
        for axis, middle in turns.items():
            logs[np.abs(offsets[:, axis] - middle) > math.pi] = -np.inf
        residuals = residuals_at(offsets)
        if not (np.isfinite(residuals).all() and np.isfinite(logs.max())):
            return None
        weights, log_evidence, misfit = _weighed(logs, residuals, noise)
        step = np.linalg.solve(spread.T, weights @ white - centre)
        centre = weights @ white
        root = np.asarray(np.linalg.qr((white - centre) * np.sqrt(weights)[:, None], mode="r"))
        shrinkage = np.linalg.slogdet(spread)[1] - np.linalg.slogdet(COVER * root)[1]
        if abs(shrinkage) + step @ step < SETTLED:
            break
        spread = COVER * root
        for axis in turns:
            direction = weights @ np.exp(1j * offsets[:, axis])
            if abs(direction) > HAS_DIRECTION:
                turns[axis] = float(np.angle(direction))

    # For a linear model, this is r' S^-1 r.
    nis = max(weights @ (white**2).sum(axis=1) + misfit - d, 0.0)
    fitted = normals @ (normals.T @ residuals) / len(normals)
    errors = (residuals - fitted).std(axis=0)
    bias = _bias(residuals, weights, noise)
    return Posterior(centre, root.T @ root, log_evidence, nis, errors, bias)


def _weighed(logs: Array, residuals: Array, noise: Array) -> tuple[Array, float, float]:
    """The points' normalized weights after the reading, the log of their sum, and mean r' R^-1 r.

    The noise is widened as little as leaves enough points, in proportion to each output's spread.
    """
    scales = np.sqrt((residuals**2).mean(axis=0))
    variances, rotation = np.linalg.eigh(noise @ noise.T / np.outer(scales, scales))
    squares = (residuals / scales @ rotation) ** 2
    logs = logs - np.log(scales).sum()
    tried = []
    for least in LEAST_VARIANCES:
        widened = np.maximum(variances, least)
        misfits = squares @ (1 / widened)
        weighed = logs - 0.5 * (misfits + np.log(math.tau * widened).sum())
        weights = np.exp(weighed - weighed.max())
        log_total = float(weighed.max() + np.log(weights.sum()))
        weights /= weights.sum()
        size = 1 / (weights @ weights)
        tried.append((size, weights, log_total, float(weights @ misfits)))
        if size >= EFFECTIVE_SIZE:
            break
    return max(tried, key=lambda each: each[0])[1:]


def _bias(residuals: Array, weights: Array, noise: Array) -> float:
    """The Mahalanobis distance of the weighted mean residual from zero."""
    mean = weights @ residuals
    offsets = residuals - mean
    cov = (offsets.T * weights) @ offsets + noise @ noise.T
    return math.sqrt(abs(mean @ np.linalg.lstsq(cov, mean, rcond=None)[0]))
