import math

import numpy as np
import pytest

import bayesfilter as bf
from bayesfilter.models.noisy import Noisy
from bayesfilter.robot import Odometry


def driven(model, step, steps):
    states, rng = np.zeros((40_000, 3)), np.random.default_rng(0)
    for _ in range(steps):
        states = model(np.array(step) / steps).sample(states, rng)
    return states


@pytest.mark.parametrize("steps", [1, 20])
def test_noise_does_not_depend_on_the_number_of_steps(steps):
    model = Odometry(travel=0.05, turn=0.08, veer=0)
    assert driven(model, (4, 0, 0), steps).std(axis=0) == pytest.approx([0.1, 0, 0], abs=0.002)
    assert driven(model, (0, 0, 1), steps).std(axis=0) == pytest.approx([0, 0, 0.08], abs=0.002)
    # A heading that wanders as Brownian motion moves the robot sideways by veer sqrt(d^3 / 3).
    veering = driven(Odometry(0, 0, veer=0.02), (3, 0, 0), steps).std(axis=0)
    assert veering[1:] == pytest.approx([0.06, 0.02 * math.sqrt(3)], rel=0.05)


def test_only_an_omnidirectional_drive_errs_sideways():
    spread = driven(Odometry(0.05, 0, drive="omni"), (0, 1, 0), 5)
    assert spread.mean(axis=0) == pytest.approx([0, 1, 0], abs=0.002)
    assert spread.std(axis=0) == pytest.approx([0.05, 0.05, 0], abs=0.002)


def test_a_gaussian_agrees_with_samples():
    prior = bf.Gaussian([1, 2, 3.1], np.diag([0.01, 0.02, 0.001]))
    move = Odometry(0.1, 0.1)((0.8, 0.1, 0.3))
    particles = bf.Particles.from_belief(prior, 200_000).predict(move)
    assert prior.predict(move).mean == pytest.approx(particles.mean, abs=0.003)
    assert prior.predict(move).cov == pytest.approx(particles.cov, abs=3e-4)
    assert move.jacobian(prior.mean) == pytest.approx(Noisy.jacobian(move, prior.mean), abs=1e-8)


@pytest.mark.parametrize(
    "bad", [{"travel": -1}, {"turn": math.inf}, {"veer": "x"}, {"drive": "car"}]
)
def test_bad_parameters_are_refused_by_name(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        Odometry(**bad)
