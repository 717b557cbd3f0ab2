"""The mean and covariance after a reading that is too curved for sigma points.

A range has no trend across a prior that is wider than the distance to its beacon, so the unscented
transform learns nothing from it. Across a somewhat narrower prior, the transform grows too sure.
Here the posterior's moments are found by adaptive importance sampling on quasi-random points. The
noise starts wide, and narrows in stages. Each stage draws its points from the last one's Gaussian.

States are whitened: they are mean + white @ axes, where `white` is standard normal in the prior.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.kalman.packing import SLOPES, pack_model
from bayesfilter._math.angles import wrapped
from bayesfilter._math.covariance import deviations_of
from bayesfilter.beliefs.curvature import EXPLAINED
from bayesfilter.beliefs.linearization import Linearization, pack
from bayesfilter.beliefs.square_root import (
    SquareRootForm,
    Stored,
    layout_of,
    root_of,
    with_evidence,
    with_layout,
)
from bayesfilter.beliefs.wide_angles import quasi_normals
from bayesfilter.protocols import Array, NoisyFunction

# An output is curved if the error of its linearization is this many times its noise.
CURVED = 2.0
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
# A reading is expected if its residual, beyond noise, is under this share of the linearization's
# error.
EXPECTED = 0.25
# A reading may repeat a curve that the belief stands for if its residual is under this many errors.
# That covers every residual of a bearing that could point anywhere.
ON_CURVE = 2.0
# The transform's result is kept if it is within this Kullback-Leibler divergence, in nats.
CLOSE = 0.5
# A Kalman update only narrows a belief. It keeps at most this share of a variance.
MOST_KEPT = 0.999


class _Posterior(NamedTuple):
    mean: Array
    cov: Array
    log_evidence: float
    nis: float
    errors: Array  # the deviation of each output from its best linear fit over this Gaussian


def moment_matched(
    belief: Stored,
    model: NoisyFunction,
    z: Array,
    linear: Linearization,
    packed: Array,
    for_nis: bool,
) -> tuple[Stored, Array]:
    """`belief` and the packed reading `linear`, or substitutes that give the true moments.

    The substitute is a linear reading. None has both the posterior and the NIS of the curved one,
    so it has the NIS if `for_nis`, and otherwise the posterior.
    """
    noise, error = linear.split_noise()
    stds, errors = deviations_of(noise), deviations_of(error)
    seen = ~np.isnan(z)
    curved = seen & (errors > CURVED * stds)
    # Outputs that share noise with a curved one are sampled with it.
    curved |= seen & (noise @ noise[curved].T).any(axis=1)
    straight = seen & ~curved
    if not (curved.any() and stds[straight].all()):
        return belief, packed
    residual = wrapped(z - linear.value, tuple(model.angles))
    has_trend = linear.matrix[curved].any()
    # The transform is right for one output with a trend, or one that repeats what the belief knows.
    is_expected = (np.abs(residual) < EXPECTED * errors + EXPLAINED * stds)[curved].all()
    may_be_right = has_trend or is_expected
    if may_be_right and curved.sum() == 1:
        return belief, packed

    try:
        with np.errstate(all="ignore"):
            basis = _directions(belief, model, curved)
            posterior = _sampled(belief, model, z, curved, noise[curved], basis)
    except (ArithmeticError, LookupError, ValueError):  # The model is undefined at some point.
        return belief, packed
    if posterior is None:
        return belief, packed
    # A Gaussian that stands for a ring or for two peaks spills off them. Matching moments again to
    # the same curve would take that spill for information, and shrink it to an arbitrary point.
    still_curved = np.flatnonzero(curved)[posterior.errors > CURVED * stds[curved]]
    is_on_curve = (np.abs(residual) < ON_CURVE * errors + EXPLAINED * stds)[curved].all()
    if len(still_curved) and is_on_curve and layout_of(belief).is_curved:
        slopes = linear.matrix.copy()
        slopes[still_curved] = 0.0
        return belief, pack(belief, model, replace(linear, matrix=slopes), z)
    belief = with_layout(belief, is_curved=len(still_curved) > 0)
    transformed = linear.matrix[curved] @ basis, linear.noise[curved], residual[curved]
    if may_be_right and _divergence(posterior, *transformed) < CLOSE:
        return belief, packed

    if for_nis:
        values, slopes, root = np.sqrt([posterior.nis]), np.zeros((1, len(basis))), np.eye(1)
    else:
        # The reading that turns N(0, 1) into N(m, v) is m / (1 - v), with variance v / (1 - v).
        variances, axes = np.linalg.eigh(posterior.cov)
        variances = variances.clip(0, MOST_KEPT)
        gains = 1 - variances
        values = posterior.mean @ axes / gains
        slopes = (basis @ axes).T
        root = np.diag(np.sqrt(variances / gains))
        log_density = 0.5 * np.sum(np.log(gains / math.tau) - values**2 * gains)
        belief = with_evidence(belief, belief.log_evidence + posterior.log_evidence - log_density)

    from scipy.linalg import block_diag

    values = np.concatenate([values, residual[straight]])
    slopes = np.vstack([slopes, linear.matrix[straight]])
    root = block_diag(root, linear.noise[straight])
    return belief, pack_model(SLOPES, np.zeros(len(values)), slopes, root, (), values)


def _directions(belief: SquareRootForm, model: NoisyFunction, outputs: NDArray[np.bool_]) -> Array:
    """An orthonormal basis (n, d) of the whitened directions that these outputs depend on."""
    root = root_of(belief)
    n = len(root)
    first, *others = belief.mean + np.random.default_rng(0).standard_normal((4, n)) @ root
    matters = np.zeros(n, np.bool_)
    for other in others:
        images = model.mean(np.vstack([other, np.where(np.eye(n, dtype=bool), first, other)]))
        matters |= (images[1:] != images[0])[:, outputs].any(axis=1)
    columns = root[:, matters]
    basis, sizes, _ = np.linalg.svd(columns / deviations_of(columns.T), full_matrices=False)
    return np.asarray(basis[:, sizes > 1e-14])


def _sampled(
    belief: SquareRootForm,
    model: NoisyFunction,
    z: Array,
    outputs: NDArray[np.bool_],
    noise: Array,
    basis: Array,
) -> _Posterior | None:
    """The posterior in whitened coordinates, or None if it has too many dimensions.

    Where the points cannot resolve a thin curve, it is that of a noise as narrow as they can.
    """
    d = basis.shape[1]
    if not 0 < d <= MAX_DIMENSIONS:
        return None
    mean = belief.mean
    axes = basis.T @ root_of(belief)
    normals = quasi_normals(d)
    centre = np.zeros(d)
    spread = COVER * np.eye(d)
    # The posterior of an angle repeats with every turn, so one turn stands for them all.
    turns = {axis: 0.0 for axis in belief.angles if np.linalg.norm(axes[:, axis]) > 0.5}
    log_turns = 0.0
    for axis in turns:
        std = np.linalg.norm(axes[:, axis])
        log_turns += math.log(max(std / math.sqrt(math.tau), 1))
        direction = axes[:, axis] / std
        spread -= max(1 - 2 / std, 0) * np.outer(spread @ direction, direction)

    posterior = None
    for _ in range(MAX_STAGES):
        white = centre + normals @ spread
        offsets = white @ axes
        logs = 0.5 * ((normals**2).sum(axis=1) - (white**2).sum(axis=1))
        logs += np.linalg.slogdet(spread)[1] + log_turns - math.log(len(white))
        for axis, middle in turns.items():
            logs[np.abs(offsets[:, axis] - middle) > math.pi] = -np.inf
        residuals = wrapped(z - model.mean(mean + offsets), tuple(model.angles))[:, outputs]
        if not np.isfinite(residuals).all():
            return None
        weights, log_evidence, misfit = _weighed(logs, residuals, noise)
        step = np.linalg.solve(spread.T, weights @ white - centre)
        centre = weights @ white
        root = np.asarray(np.linalg.qr((white - centre) * np.sqrt(weights)[:, None], mode="r"))
        # For a linear model, this is r' S^-1 r.
        nis = max(weights @ (white**2).sum(axis=1) + misfit - d, 0.0)
        fitted = normals @ (normals.T @ residuals) / len(normals)
        errors = (residuals - fitted).std(axis=0)
        posterior = _Posterior(centre, root.T @ root, log_evidence, nis, errors)
        shrinkage = np.linalg.slogdet(spread)[1] - np.linalg.slogdet(COVER * root)[1]
        if abs(shrinkage) + step @ step < SETTLED:
            break
        spread = COVER * root
        for axis in turns:
            direction = weights @ np.exp(1j * offsets[:, axis])
            if abs(direction) > HAS_DIRECTION:
                turns[axis] = float(np.angle(direction))
    return posterior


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


def _divergence(posterior: _Posterior, slopes: Array, noise: Array, residual: Array) -> float:
    """How far the posterior of a linear reading is from `posterior`, in nats."""
    whitener = np.linalg.pinv(noise)
    slopes = whitener @ slopes
    information = np.eye(slopes.shape[1]) + slopes.T @ slopes
    offset = np.linalg.solve(information, slopes.T @ whitener @ residual) - posterior.mean
    ratio = information @ posterior.cov
    total = ratio.trace() - np.linalg.slogdet(ratio)[1] - len(ratio)
    return 0.5 * float(total + offset @ information @ offset)
