"""Fitting the noise of odometry to its errors."""

import math

import numpy as np

from bayesfilter.angles import wrap
from bayesfilter.protocols import Array
from bayesfilter_sim.metrics.result import NoiseFit
from bayesfilter_sim.scenario.settings import ODOMETRY
from bayesfilter_sim.sensors.odometry import OdometryAssumed
from bayesfilter_sim.world.terrain import World

ROUNDS = 50


def odometry(
    measured: Array, true: Array, assumed: OdometryAssumed, world: World
) -> list[NoiseFit]:
    """`travel`, `turn` and `veer`, from measured and true steps (T, 3)."""
    distance, turn = np.hypot(true[:, 0], true[:, 1]), abs(true[:, 2])
    moved = distance > 1e-6
    along = ((measured - true)[moved, :2] * true[moved, :2]).sum(axis=1) / distance[moved]
    found = {"travel": (float(np.sum(along**2 / distance[moved])), float(moved.sum()))}
    if world.angles:
        squares = wrap(measured[:, 2] - true[:, 2]) ** 2
        shares = _components(squares, np.column_stack([turn, distance]))
        found |= dict(zip(("turn", "veer"), shares, strict=True))
    return [
        NoiseFit(ODOMETRY, key, getattr(assumed, key), math.sqrt(total / count), round(count))
        for key, (total, count) in found.items()
        if count >= 1
    ]


def _components(squares: Array, causes: Array) -> list[tuple[float, float]]:
    """Maximum-likelihood v for errors of variance causes @ v, each as (v * samples, samples).

    Each round scales v by how far the errors exceed it, which never lowers the likelihood.
    """
    active = causes.sum(axis=1) > 1e-6
    squares, causes, variances = squares[active], causes[active], np.full(2, 0.01)
    for _ in range(ROUNDS):
        expected = (causes @ variances).clip(1e-30)
        weights = causes / expected[:, None]
        variances *= (squares / expected) @ weights / weights.sum(axis=0).clip(1e-30)
    samples = ((weights * variances) ** 2).sum(axis=0)
    return list(zip((variances * samples).tolist(), samples.tolist(), strict=True))
