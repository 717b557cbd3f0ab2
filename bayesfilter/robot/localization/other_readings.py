"""Weighing Gaussian places by readings other than scans, at a fixed set of sample poses."""

import math
from functools import cache

import numpy as np
from scipy.special import logsumexp, ndtri

from bayesfilter._checks.weighing import log_likelihoods
from bayesfilter._math.angles import wrapped
from bayesfilter.errors import ImpossibleReading
from bayesfilter.protocols import Array, Reading
from bayesfilter.robot.beliefs.unlisted import SURPRISE
from bayesfilter.robot.localization.hypotheses import Hypotheses

SAMPLES = 128


class Together:
    """Independent readings as one."""

    allows_smoothing = False

    def __init__(self, readings: list[Reading]) -> None:
        self.readings = readings

    def log_likelihood(self, states: Array, /) -> Array:
        total: Array = np.sum([reading.log_likelihood(states) for reading in self.readings], axis=0)
        return total


@cache
def _standard_normal() -> Array:
    """Evenly spread points (SAMPLES, 3) whose mean is exactly 0 and whose covariance is I."""
    # Powers of the plastic number's kin for three dimensions give a low-discrepancy sequence.
    steps = 1.2207440846 ** -np.arange(1.0, 4.0)
    half = ndtri((0.5 + np.outer(np.arange(1, SAMPLES // 2 + 1), steps)) % 1)
    points = np.concatenate([half, -half])
    return np.asarray(points @ np.linalg.inv(np.linalg.cholesky(points.T @ points / SAMPLES)).T)


def sample_offsets(covs: Array) -> Array:
    """For covariances (K, 3, 3), offsets (K, SAMPLES, 3) from the mean that stand for each."""
    return np.asarray(_standard_normal() @ np.linalg.cholesky(covs).transpose(0, 2, 1))


def weighed(places: Hypotheses, reading: Reading, anywhere: Array) -> Hypotheses:
    """The places after a reading. `anywhere` holds poses (N, 3) from all over the floor."""
    offsets = sample_offsets(places.covs)
    poses = wrapped((places.poses[:, None] + offsets).reshape(-1, 3), (2,))
    logs = log_likelihoods(reading, np.concatenate([poses, anywhere]))
    if logs.max() == -math.inf:
        raise ImpossibleReading("reading has a likelihood of zero at every pose")
    if not len(poses):
        return places
    elsewhere = logsumexp(logs[len(poses) :]) - math.log(len(anywhere))
    logs = np.maximum(logs[: len(poses)].reshape(-1, SAMPLES), -1e12)
    totals = logsumexp(logs, axis=1)
    # Such a reading tells places apart, but is no proof that the map shows any of them. And one
    # wild reading costs no place more than SURPRISE.
    gains = totals - math.log(SAMPLES)
    gains = np.maximum(gains - max(elsewhere, gains.max()), -SURPRISE)
    weights = np.exp(logs - totals[:, None])
    weights[gains <= -SURPRISE] = 1 / SAMPLES
    shifts = np.einsum("kn,kni->ki", weights, offsets)
    errors = offsets - shifts[:, None]
    covs = np.einsum("kn,kni,knj->kij", weights, errors, errors)
    # Where a few samples hold all the weight, the truth may be anywhere between them.
    gaps = np.maximum((weights**2).sum(axis=1) - 2 / SAMPLES, 0.0) * SAMPLES ** (-2 / 3)
    return places._replace(
        poses=wrapped(places.poses + shifts, (2,)),
        covs=covs + gaps[:, None, None] * places.covs,
        log_odds=places.log_odds + gains,
    )
