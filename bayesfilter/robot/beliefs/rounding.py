"""Readings that are sharper than a lattice's cells.

A cell stands for all the poses around its centre x, so a reading z = f(x) + noise of covariance R
has the likelihood N(z; f(x), R + J S J'), where J is the slope of f and S is the spread of those
poses. Without S, the cells whose centres happen to fit best would take all the probability.
"""

import math
from collections.abc import Sequence

import numpy as np
from typing_extensions import TypeIs

from bayesfilter._checks.weighing import log_likelihoods, where_defined
from bayesfilter._math.angles import wrapped
from bayesfilter.models.noisy import Measured
from bayesfilter.protocols import Array, Reading

# The variance, in cells squared, of the narrowest Gaussian that a lattice can hold. Its samples sum
# to its integral within 0.3%, wherever its peak lies between them.
NARROWEST = 1 / 3
# A Gaussian is negligible beyond this many standard deviations.
TAILS = 7.0
# Slopes are measured over this share of the spread, to either side.
PROBE = 0.25
# They are measured along the axes. Bends need the diagonal of x and y too.
DIRECTIONS = np.vstack([np.eye(3), [1, 1, 0]])
# The most expected values that are held at once.
BATCH = 65_536


def is_gaussian(reading: Reading) -> TypeIs[Measured]:
    """Whether a reading is a function of the state plus Gaussian noise of one covariance."""
    return isinstance(reading, Measured) and reading.noise_axes == ()


class Rounded:
    """Independent Gaussian readings as one, no sharper than cells with these `sides` (3,)."""

    def __init__(self, readings: Sequence[Measured], sides: Array) -> None:
        self._readings = readings
        self._spread = math.sqrt(NARROWEST) * sides

    def log_likelihood(self, states: Array, /) -> Array:
        logs: Array = np.sum([log_likelihoods(each, states) for each in self._readings], axis=0)
        best = logs.argmax()
        columns, scales, _ = self._linearized(states[[best]])
        sharpness = float(np.square(columns[:3] * scales).sum())
        if not sharpness > 1:
            return logs
        near = np.flatnonzero(logs > logs[best] - TAILS**2 * (1 + sharpness) / 2)
        components = sum(len(each.value) for each in self._readings)
        for batch in np.array_split(near, min(len(near) * components // BATCH + 1, len(near))):
            columns, _, log_peaks = self._linearized(states[batch])
            logs[batch] = log_peaks + _log_widened(columns)
        return logs

    def information(self, pose: Array) -> Array:
        """J' (R + J S J')^-1 J at a pose: what the readings add to an inverse covariance (3, 3)."""
        slopes = self._linearized(pose[None])[0][:3, :, 0]
        axes, lengths, _ = np.linalg.svd(slopes, full_matrices=False)
        root = axes * lengths / np.hypot(1, lengths) / self._spread[:, None]
        return np.asarray(root @ root.T)

    def _linearized(self, states: Array) -> tuple[Array, Array, Array]:
        """The columns (4, k, N) of [J root(S), z - f(x)] in units of the noise, over the measured
        components; how many times (k, N) that noise is the sensor's own; and the log-likelihoods
        (N,) of a perfect fit.

        What f bends away from its tangent within a cell counts as noise too.
        """
        steps = PROBE * DIRECTIONS * self._spread
        probes = states + np.concatenate([np.zeros((1, 3)), steps, -steps])[:, None]
        blocks = []
        log_peak = 0.0
        for reading in self._readings:
            means = reading.mean(probes.reshape(-1, 3)).reshape(*probes.shape[:2], -1)
            seen = ~np.isnan(reading.value)
            residuals = wrapped(reading.value - means[:1], reading.angles)[..., seen]
            changes = wrapped(means[1:] - means[0], reading.angles)[..., seen]
            ahead, behind = np.split(np.where(np.isfinite(changes), changes, 0.0), 2)
            slopes = (ahead - behind)[:3] / (2 * PROBE)
            bends = (ahead + behind) / PROBE**2
            root = reading.noise_root(states[0])[seen]
            lower = np.linalg.cholesky(root @ root.T)
            terms = np.concatenate([slopes, residuals, bends]).transpose(0, 2, 1)
            blocks.append(np.linalg.inv(lower) @ terms)
            log_peak -= np.log(math.sqrt(math.tau) * lower.diagonal()).sum()
        white = np.concatenate(blocks, axis=1)
        scales = np.sqrt(1 + np.square(white[4:]).sum(axis=0))
        return white[:4] / scales, scales, log_peak - np.log(scales).sum(axis=0)


def _log_widened(columns: Array) -> Array:
    """log N(r; 0, I + G G') - log N(0; 0, I), for the columns (4, k, N) of [G, r].

    The noise has some width already, so G is scaled down to add only what is missing. The rest is
    a QR factorization of [[G, r], [I, 0]] by modified Gram-Schmidt, for all N at once.
    """
    sharpness = np.square(columns[:3]).sum(axis=(0, 1))
    columns[:3] *= np.sqrt(1 - 1 / sharpness.clip(1))
    below = np.broadcast_to(np.eye(4, 3)[:, :, None], (4, 3, len(sharpness)))
    columns = np.concatenate([columns, below], axis=1)
    logs = np.zeros(len(sharpness))
    for axis in range(3):
        length = np.linalg.norm(columns[axis], axis=0)
        unit = columns[axis] / length
        later = columns[axis + 1 :]
        later -= unit * (unit * later).sum(axis=1, keepdims=True)
        logs -= np.log(length)
    return np.asarray(logs - np.square(columns[3]).sum(axis=0) / 2)


def least_noise(reading: Reading, pose: Array, sides: Array) -> Array:
    """The standard deviations (3,) that a move needs before a reading, near this pose.

    Repeated readings would narrow a belief without limit, until it fell between the cells. This
    much noise widens a belief of variance `NARROWEST` as much as the reading narrows it.
    """
    steps = np.diag(sides)
    logs = where_defined(reading, pose + np.concatenate([steps, -steps, np.zeros((1, 3))]))
    with np.errstate(invalid="ignore"):
        curvatures = np.nan_to_num(np.abs(2 * logs[6] - logs[:3] - logs[3:6]), posinf=0.0)
    # The same on both axes, so that no direction is favoured.
    curvatures[:2] = curvatures[:2].sum()
    return np.asarray(sides * np.sqrt(NARROWEST * np.minimum(NARROWEST * curvatures, 1)))
