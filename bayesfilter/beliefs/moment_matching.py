"""The mean and covariance after a reading that is too curved for sigma points.

A range has no trend across a prior that is wider than the distance to its beacon, so the unscented
transform learns nothing from it. Across a somewhat narrower prior, the transform grows too sure.
Here the posterior's moments are sampled, and turned into a linear reading that gives the same ones.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.kalman.packing import SLOPES, pack_model
from bayesfilter._math.angles import wrapped
from bayesfilter._math.covariance import deviations_of
from bayesfilter.beliefs.curvature import EXPLAINED
from bayesfilter.beliefs.importance_sampling import Posterior, sampled_posterior
from bayesfilter.beliefs.linearization import Linearization, pack
from bayesfilter.beliefs.square_root import (
    SquareRootForm,
    Stored,
    layout_of,
    root_of,
    with_evidence,
    with_layout,
)
from bayesfilter.protocols import Array, NoisyFunction

# An output is curved if the error of its linearization is this many times its noise.
CURVED = 2.0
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
    bearings = np.isin(np.arange(len(z)), model.angles)
    if layout_of(belief).is_curved:
        # The Gaussian for a bearing's wedge has the station in its tail, beyond the sigma points.
        # They then find another bearing straight, although it crosses the wedge in that tail.
        curved |= seen & bearings
    # Outputs that share noise with a curved one are sampled with it.
    curved |= seen & (noise @ noise[curved].T).any(axis=1)
    straight = seen & ~curved
    if not (curved.any() and stds[straight].all()):
        return belief, packed
    residual = wrapped(z - linear.value, tuple(model.angles))
    is_expected = (np.abs(residual) < EXPECTED * errors + EXPLAINED * stds)[curved].all()
    may_be_right = is_expected or linear.matrix[curved].any()
    # The transform is right for one output that has a trend, or repeats what the belief knows. But
    # a bearing jumps by half a turn at its station, and sigma points take that jump for a trend.
    if curved.sum() == 1 and (is_expected if bearings[curved].any() else may_be_right):
        return belief, packed

    try:
        with np.errstate(all="ignore"):
            basis = _directions(belief, model, curved)
            posterior = sampled_posterior(belief, model, z, curved, noise[curved], basis)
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


def _divergence(posterior: Posterior, slopes: Array, noise: Array, residual: Array) -> float:
    """How far the posterior of a linear reading is from `posterior`, in nats."""
    whitener = np.linalg.pinv(noise)
    slopes = whitener @ slopes
    information = np.eye(slopes.shape[1]) + slopes.T @ slopes
    offset = np.linalg.solve(information, slopes.T @ whitener @ residual) - posterior.mean
    ratio = information @ posterior.cov
    total = ratio.trace() - np.linalg.slogdet(ratio)[1] - len(ratio)
    return 0.5 * float(total + offset @ information @ offset)
