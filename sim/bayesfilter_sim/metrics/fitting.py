"""Fitting the noise of odometry to its errors."""

import math

import numpy as np
from numpy.typing import NDArray

from bayesfilter._math.angles import wrap
from bayesfilter.protocols import Array
from bayesfilter_sim.metrics.series import NoiseFit
from bayesfilter_sim.sensors.odometry import ODOMETRY, OdometryAssumed

# Iterations of the fixed-point search for the most likely variances.
ROUNDS = 60
# Likelihood-ratio test: chance gives a statistic above this less than once in 10,000 runs.
LIKELIHOOD_RATIO = 15.0


def odometry(measured: Array, true: Array, assumed: OdometryAssumed) -> list[NoiseFit]:
    """`travel`, `turn` and `veer`, from measured and true steps (T, 3)."""
    distance = np.hypot(true[:, 0], true[:, 1])
    moved = distance > 1e-6
    fits = []
    if moved.any():
        along = ((measured - true)[moved, :2] * true[moved, :2]).sum(axis=1) / distance[moved]
        travel = math.sqrt(np.mean(along**2 / distance[moved]))
        fits.append(NoiseFit(ODOMETRY, "travel", assumed.travel, travel, int(moved.sum())))
    causes = np.column_stack([abs(true[:, 2]), distance])
    active = causes.sum(axis=1) > 1e-6
    if active.any() and (measured[:, 2].any() or true[:, 2].any()):
        squares = wrap(measured[active, 2] - true[active, 2]) ** 2
        fits += _heading(squares, causes[active], assumed)
    return fits


def _heading(squares: Array, causes: Array, assumed: OdometryAssumed) -> list[NoiseFit]:
    """`turn` and `veer`, from squared heading errors and each step's (angle, distance).

    A run may not tell the two apart, so each is given only if a likelihood-ratio test prefers its
    fitted value to the assumed one.
    """
    variances, best = _fitted(squares, causes, np.full(2, 0.01), np.full(2, True))
    fits = []
    for index, key in enumerate(("turn", "veer")):
        free = np.arange(2) != index
        std = getattr(assumed, key)
        _, held = _fitted(squares, causes, np.where(free, 0.01, max(std, 1e-3) ** 2), free)
        if best - held > LIKELIHOOD_RATIO:
            fits.append(NoiseFit(ODOMETRY, key, std, math.sqrt(variances[index]), len(squares)))
    return fits


def _fitted(
    squares: Array, causes: Array, variances: Array, free: NDArray[np.bool_]
) -> tuple[Array, float]:
    """The most likely v for errors of variance causes @ v, and twice its log-likelihood."""
    for _ in range(ROUNDS):
        expected = causes @ variances + 1e-30
        excess = (squares / expected**2) @ causes / ((1 / expected) @ causes + 1e-30)
        variances = variances * np.where(free, excess, 1.0)
    return variances, -float(np.sum(np.log(expected) + squares / expected))
