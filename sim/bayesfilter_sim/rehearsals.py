"""Small runs that between them use every kernel, since numba compiles one only as it is called."""

from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np

import bayesfilter as bf
from bayesfilter.robot import Laser, Localizer, Mapper, OccupancyMap, PoseGrid
from bayesfilter.robot.mapping.correlation import unique_fit
from bayesfilter_sim.engine.runner import Run
from bayesfilter_sim.scenario.catalog import bundled_scenarios

ROOM = OccupancyMap(np.pad(np.zeros((24, 32)), 1, constant_values=100), 0.1)
LASER = Laser(ROOM, 0.0, np.pi / 45, beams=90)


def _localizer() -> None:
    Localizer(ROOM).warm_up()
    Localizer(ROOM, filter="particles").warm_up()
    localizer = Localizer(ROOM, initial=(1.0, 1.0, 0.0))
    rng = np.random.default_rng(0)
    # The robot is parked, then creeps, and is then carried off.
    for ahead in 0.0, 0.0, 0.0, 0.04, 0.08, 0.12:
        ranges = LASER.sample(np.array([[1.0 + ahead, 1.0, 0.0]]), rng)[0]
        localizer.update((ahead, 0.0, 0.0), LASER(ranges))
    scan = LASER(LASER.ranges((2.7, 2.0, 2.0)))
    localizer.update((0.16, 0.0, 0.0), scan)
    PoseGrid.uniform(ROOM).innovate(scan).innovate(scan)


def _mapper() -> None:
    mapper = Mapper()
    for ahead in np.linspace(0, 2, 11):
        mapper.update((ahead, 0.0, 0.0), LASER(LASER.ranges((0.6 + ahead, 1.0, 0.0))))
    # Only a long beam is checked against the walls that it crosses.
    mapper.update((2.5, 0.0, 0.0), LASER(np.full(90, 9.0)))
    mapper.to_map()
    mapper.fault()
    # Only a long loop sets off this search.
    unique_fit(np.ones((1, 9)), np.ones((1, 9)), 1.0, 0.1)


def _kalman_filters() -> None:
    prior = bf.Gaussian([0, 0], np.eye(2))
    motion = bf.LinearMotion(np.eye(2), np.eye(2))
    prior.predict(bf.LinearMotion(np.eye(2), np.eye(2), control=np.eye(2))([1.0, 1.0]))
    prior.innovate(bf.Sensor(np.sin, np.eye(2))([0.0, 0.0]))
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
    beliefs: list[Any] = [prior, bf.Unscented(prior.mean, prior.cov, angles=[2])]
    beliefs.append(bf.Particles.from_belief(prior, 100, seed=0))
    for belief in beliefs:
        for reading in readings:
            belief = belief.predict(drive(0.1, 0.1, dt=1.0)).innovate(reading)


def _grids() -> None:
    for size in 1, 2:
        space = bf.Box([-5] * size, [5] * size, cells=[201] * size)
        prior = bf.Grid.from_belief(bf.Gaussian(np.zeros(size), np.eye(size)), space)
        shift = bf.Shift({-1: 0.1, 0: 0.8, 1: 0.1})
        motion = bf.LinearMotion(0.9 * np.eye(size), np.eye(size) / 10)
        walk = bf.LinearMotion(np.eye(size), np.eye(size) / 100)
        # Sharp sensors leave probabilities too small for a float, which are stored otherwise.
        for noise in 1.0, 1e-2, 1e-3:
            reading = bf.LinearSensor(np.eye(size), noise * np.eye(size))(np.zeros(size))
            belief = prior
            for move in walk(), shift(np.full(size, 0.3)), shift(np.ones(size)), motion():
                belief = belief.innovate(reading).predict(move)
                _ = belief.cov, belief.mode, belief.log_evidence


def _hidden_markov_models() -> None:
    prior = bf.Grid.uniform(bf.Labels(["rain", "sun"]))
    weather = bf.Transition([[0.7, 0.3], [0.3, 0.7]])
    for error in 0.1, 1e-305:
        sensor = bf.TableSensor([[1 - error, error], [error, 1 - error]])
        prior.predict(weather()).innovate(sensor(0))
        for run in bf.filter_sequence, bf.smooth_sequence, bf.most_likely_path:
            run(prior, weather, sensor, [0, 1, 0])


def _scenarios() -> None:
    for path in bundled_scenarios().values():
        list(islice(Run(path), 10))


# The localizer comes first, as a robot needs nothing else.
REHEARSALS: list[tuple[str, Callable[[], None]]] = [
    ("the localizer", _localizer),
    ("the mapper", _mapper),
    ("Kalman filters", _kalman_filters),
    ("nonlinear models and particles", _other_beliefs),
    ("grids", _grids),
    ("hidden Markov models", _hidden_markov_models),
    ("the simulator", _scenarios),
]
