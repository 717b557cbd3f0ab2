"""Small runs that between them use every kernel, since numba compiles one only as it is called."""

from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np

import bayesfilter as bf
from bayesfilter.robot import Localizer, OccupancyMap
from bayesfilter_sim.engine.runner import Run
from bayesfilter_sim.scenario.catalog import bundled_scenarios


def _localizer() -> None:
    room = OccupancyMap(np.pad(np.zeros((24, 32)), 1, constant_values=100), 0.1)
    Localizer(room).warm_up()
    Localizer(room, filter="particles").warm_up()


def _kalman_filters() -> None:
    prior = bf.Gaussian([0, 0], np.eye(2))
    motion = bf.LinearMotion(np.eye(2), np.eye(2))
    tracks = np.ones((20, 3, 1))
    with_gaps = np.where(np.eye(20, 3)[..., None], np.nan, tracks)
    for noise in 1.0, 0.0:
        sensor = bf.LinearSensor([[1, 0]], [[noise]])
        prior.predict(motion()).innovate(sensor([1.0]))
        for readings in tracks[0], tracks, with_gaps:
            bf.filter_sequence(prior, motion, sensor, readings)
            bf.smooth_sequence(prior, motion, sensor, readings)


def _other_beliefs() -> None:
    prior = bf.Gaussian([1, 1, 0], np.eye(3) / 10, angles=[2])
    drive = bf.Unicycle(0.1, 0.1)
    readings = [bf.PositionFix(0.5)([1, 1]), bf.RangeBearing([[3, 3]], 0.5, 0.5)([[2.8, 0.8]])]
    beliefs: list[Any] = [prior, bf.Unscented.from_belief(prior)]
    beliefs.append(bf.Particles.from_belief(prior, 100, seed=0))
    for belief in beliefs:
        for reading in readings:
            belief = belief.predict(drive(0.1, 0.1, dt=1.0)).innovate(reading)


def _scenarios() -> None:
    for path in bundled_scenarios().values():
        list(islice(Run(path), 10))


# The localizer comes first, as a robot needs nothing else.
REHEARSALS: list[tuple[str, Callable[[], None]]] = [
    ("the localizer", _localizer),
    ("Kalman filters", _kalman_filters),
    ("nonlinear models and particles", _other_beliefs),
    ("the simulator", _scenarios),
]
