"""The textbook filters against exact answers, and the fast beliefs against the textbook filters."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayesfilter as bf
from bayesfilter.textbook import HistogramFilter, KalmanFilter, ParticleFilter, transition_matrix
from grid import oracle
from kalman.conftest import Problem

SLIPS = {-1: 0.2, 0: 0.5, 2: 0.3}
FLOOR = [[1, 1, 1, 1], [1, 0, 1, 1], [1, 1, 1, 0]]


def assert_same(got, wanted, tolerance):
    for name in "mean", "cov", "log_evidence":
        assert_allclose(getattr(got, name), getattr(wanted, name), 0, tolerance, err_msg=name)


def test_the_filters_import_no_numba():
    code = "import sys, bayesfilter.textbook; assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_histogram_gives_the_published_umbrella_answers():
    """Russell and Norvig's example: rain has probability 0.818, and then 0.883."""
    weather = bf.Transition([[0.7, 0.3], [0.3, 0.7]])
    belief = HistogramFilter(bf.Labels(["rain", "dry"]), np.array([0.5, 0.5]))
    for rain in 0.818, 0.883:
        belief = belief.predict(weather()).innovate(bf.Likelihood({"dry": 0.2, "rain": 0.9}))
        assert belief.probabilities[0] == pytest.approx(rain, abs=5e-4)


@pytest.mark.parametrize("edge", ["wrap", "clamp", "drop"])
def test_the_histogram_equals_enumeration_of_every_path(edge):
    rng = np.random.default_rng(0)
    space = bf.Ring(6) if edge == "wrap" else bf.Box([0], [5], 6, edge)
    prior, commands, rows = rng.dirichlet(np.ones(6)), [1, -0.3, 2.5], rng.normal(size=(3, 6))
    belief = HistogramFilter(space, prior)
    for command, row in zip(commands, rows, strict=True):
        belief = belief.predict(bf.Shift(SLIPS)(command)).innovate(bf.LogLikelihood(row))
    matrices = [oracle.axis_matrix(6, SLIPS, command, edge) for command in commands]
    joint = oracle.every_path(np.log(prior), matrices, rows)
    assert_allclose(belief.probabilities, np.exp(oracle.marginal(joint, 2)))
    assert belief.log_evidence == pytest.approx(np.log(np.exp(joint).sum()))


@pytest.mark.parametrize("seed", range(5))
def test_the_kalman_filter_equals_conditioning_the_joint_gaussian(seed):
    p = Problem(seed, n=4, m=3)
    belief = KalmanFilter(p.x, p.P)
    for u, z in zip(p.us, p.zs, strict=True):
        belief = belief.predict(p.motion(u)).innovate(p.sensor(z))
    exact = p.joint(p.zs, p.us)
    assert_allclose(belief.mean, exact.means[-1])
    assert_allclose(belief.cov, exact.covs[-1])
    assert belief.log_evidence == pytest.approx(exact.log_evidence)


def test_the_three_filters_agree_on_a_linear_problem():
    move, sensor = bf.LinearMotion([[0.9]], 0.3, offset=[0.2])(), bf.LinearSensor([[2]], 0.5)
    box = bf.Box([-8], [8], 161)
    density = np.exp(-(box.centres() ** 2) / 2)
    states = np.random.default_rng(1).normal(size=(100_000, 1))
    beliefs = [
        KalmanFilter(np.zeros(1), np.eye(1)),
        HistogramFilter(box, density / density.sum()),
        ParticleFilter(states, np.full(100_000, 1e-5)),
    ]
    for z in 1.0, np.nan, 2.5:
        beliefs = [belief.predict(move).innovate(sensor(z)) for belief in beliefs]
    assert_same(beliefs[1], beliefs[0], 1e-9)
    assert_same(beliefs[2], beliefs[0], 0.015)
    assert np.array_equal(beliefs[2].predict(move).states, beliefs[2].predict(move).states)


@pytest.mark.parametrize("slips", [SLIPS, {(0, 0): 0.6, (1, -1): 0.4}], ids=["by axis", "joint"])
@pytest.mark.parametrize(
    "space",
    [
        bf.Box([0, 0], [4, 6], [5, 7], "drop"),
        bf.Box([0, 0], [4, 6], [5, 7], wrap=[1]),
        bf.Floor(FLOOR),
    ],
    ids=["drop", "wrap", "floor"],
)
def test_grid_is_the_histogram_filter(space, slips):
    rng = np.random.default_rng(0)
    fast = bf.Grid(space, rng.random(space.shape))
    plain = HistogramFilter(space, fast.probabilities.ravel())
    for _ in range(4):
        move = bf.Shift(slips)(rng.uniform(-1.5, 1.5, 2))
        reading = bf.Likelihood(rng.random(space.shape))
        fast, plain = (each.predict(move).innovate(reading) for each in (fast, plain))
        assert_allclose(fast.probabilities.ravel(), plain.probabilities, 1e-12)
        assert fast.log_evidence == pytest.approx(plain.log_evidence)


def test_gaussian_and_particles_follow_the_textbook_filters_across_the_angle_seam():
    drive, camera = bf.Unicycle(0.05, 0.05, 0.02), bf.RangeBearing([[4, 0], [-5, 3]], 0.3, 0.1)
    prior = bf.Gaussian([0, 0, 3.0], [0.02, 0.02, 0.01], angles=[2])
    particles = bf.Particles.from_belief(prior, 50_000)
    beliefs = [
        prior,
        KalmanFilter(prior.mean, prior.cov, angles=(2,)),
        particles,
        ParticleFilter(particles.states, particles.weights, angles=(2,)),
    ]
    for z in [4.5, 3.1, 5.3, -0.6], [np.nan, np.nan, 5.0, -0.9]:
        beliefs = [each.predict(drive(1, 0.4, 0.5)).innovate(camera(z)) for each in beliefs]
    assert beliefs[1].mean[2] < 0
    assert_same(beliefs[0], beliefs[1], 1e-10)
    assert_same(beliefs[2], beliefs[3], 0.02)


def test_a_labelled_transition_is_put_in_the_order_of_the_space():
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame([[0.9, 0.1], [0.4, 0.6]], ["b", "a"], ["b", "a"])
    matrix = transition_matrix(bf.Transition(table)(), bf.Labels(["a", "b"]))
    assert_allclose(matrix, [[0.6, 0.4], [0.1, 0.9]])


def test_an_impossible_reading_is_refused():
    reading = bf.Likelihood([0.0, 1.0])
    with pytest.raises(bf.ImpossibleReading):
        HistogramFilter(bf.Ring(2), np.array([1.0, 0.0])).innovate(reading)
    with pytest.raises(bf.ImpossibleReading):
        ParticleFilter(np.zeros((1, 1)), np.ones(1)).innovate(reading)


def test_without_the_compiler_the_textbook_filter_runs_and_gaussian_points_to_it():
    code = """
import numpy as np, bayesfilter as bf
move = bf.LinearMotion([[2]], 1, control=[[1]], offset=[0.5])(3)
belief = bf.textbook.KalmanFilter(np.ones(1), np.eye(1)).predict(move)
belief = belief.innovate(bf.LinearSensor([[1]], 5, offset=[1])(8.5))
print(belief.mean[0], belief.cov[0, 0])
bf.Gaussian(0, 1)
"""
    environment = {**os.environ, "NUMBA_DISABLE_JIT": "1"}
    command = [sys.executable, "-c", code]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert list(map(float, result.stdout.split())) == pytest.approx([6.5, 2.5])
    assert "use bayesfilter.textbook.KalmanFilter" in result.stderr.splitlines()[-1]
