"""Sequences, on made-up and on published data."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.io import loadmat
from scipy.linalg import block_diag

import bayesfilter as bf
from bayesfilter._math.angles import wrap, wrapped

runs = pytest.mark.parametrize("run", [bf.filter_sequence, bf.smooth_sequence])
WALK, RULER, PRIOR = bf.LinearMotion(1, 1), bf.LinearSensor(1, 1), bf.Gaussian(0, 1)


@runs
@pytest.mark.parametrize("zs", [[1, 2], [[1], [2]], np.ma.array([1, 2, 9], mask=[0, 0, 1])])
def test_a_random_walk(run, zs):
    result = run(PRIOR, WALK, RULER, zs)
    assert_allclose([result.means[1, 0], result.covs[1, 0, 0]], [1.5, 0.625])


@runs
def test_a_list_of_masked_rows_and_nothing_but_gaps(run):
    rows = list(np.ma.array([[1.0], [2.0]], mask=True))
    for sensor in (RULER, bf.Sensor(lambda x: x, 1)):
        result = run(PRIOR, WALK, sensor, rows)
        assert_allclose(result.covs.ravel(), [2, 3])
        assert result.log_evidence == 0


@runs
def test_no_steps_and_no_motion(run):
    empty = run(PRIOR, WALK, RULER, [])
    assert (empty.means.shape, empty.covs.shape, empty.log_evidence) == ((0, 1), (0, 1, 1), 0)
    for sensor in (RULER, bf.Sensor(lambda x: x, 1)):
        assert_allclose(run(PRIOR, None, sensor, [1, 2, 5]).means[-1], [2])


@runs
def test_more_tracks_than_one_group_holds(run):
    zs = np.random.default_rng(0).normal(size=(600, 5, 1))
    result = run(PRIOR, WALK, RULER, zs)
    for track in (0, 300, 599):
        alone = run(PRIOR, WALK, RULER, zs[track])
        assert_allclose(result.means[track], alone.means)
        assert_allclose(result.covs[track], alone.covs)


@runs
def test_uneven_time_steps_equal_even_ones_with_gaps(run):
    prior, motion, fix = bf.Gaussian([0, 1], 1), bf.ConstantVelocity(0.5), bf.PositionFix(0.3, [0])
    uneven = run(prior, motion, fix, [1.2, 3.9, 6.1], controls=[1, 3, 2])
    even = run(prior, bf.ConstantVelocity(0.5, dt=1), fix, [1.2, None, None, 3.9, None, 6.1])
    assert_allclose(uneven.means, even.means[[0, 3, 5]])
    assert_allclose(uneven.covs, even.covs[[0, 3, 5]])


@runs
def test_a_heading_may_go_round_and_round(run):
    headings = 0.9 * np.arange(40) + np.random.default_rng(0).normal(0, 0.1, 40)
    prior, spin = bf.Gaussian([-0.9, 0.9], 0.1), bf.LinearMotion([[1, 1], [0, 1]], 0.01)
    straight = run(prior, spin, bf.PositionFix(0.1, [0]), headings)
    round_ = run(prior, spin, bf.Compass(0.1, axis=0), wrap(headings))
    assert round_.angles == (0,)
    assert_allclose(round_.means[:, 0], wrap(straight.means[:, 0]))


@pytest.mark.parametrize("kind", [bf.Gaussian, bf.Unscented])
def test_nonlinear_smoothing_equals_filtering_a_frozen_copy(kind):
    # With so little uncertainty, the two ways of placing sigma points agree too.
    def swing(x):
        return np.array([x[0] + 0.1 * x[1], x[1] - np.sin(x[0])])

    zs, Q, sensor = (
        [0.84, 0.8, np.nan, 0.55, 0.3],
        1e-4 * np.eye(2),
        bf.Sensor(lambda x: np.sin(x[0]), 1e-3),
    )
    prior, motion = kind([1, 0], 1e-3), bf.Motion(swing, Q)
    first = prior.predict(motion()).innovate(sensor(zs[0]))
    doubled = kind(np.tile(first.mean, 2), np.tile(first.cov, (2, 2)))
    frozen = bf.Motion(lambda x: np.r_[swing(x[:2]), x[2:]], block_diag(Q, np.zeros((2, 2))))
    wanted = bf.filter_sequence(doubled, frozen, sensor, zs[1:])
    result = bf.smooth_sequence(prior, motion, sensor, zs)
    assert_allclose(result.means[0], wanted.means[-1, 2:], atol=1e-4)
    assert_allclose(result.covs[0], wanted.covs[-1, 2:, 2:], atol=1e-6)


def test_the_extended_smoother_is_rauch_tung_striebel():
    rng, motion = np.random.default_rng(0), bf.Unicycle(0.1, 0.1, 0.05, dt=1)
    sensor, pose = bf.RangeBearing([[0, 5], [4, -3]], 0.1, 0.05), np.zeros((1, 3))
    move, zs = motion(1, 0.7), []
    for _ in range(20):
        pose = move.sample(pose, rng)
        zs.append(np.where(rng.random(4) < 0.4, np.nan, sensor.sample(pose, rng)[0]))
    arguments = bf.Gaussian(np.zeros(3), 0.1), motion, sensor, zs, [(1, 0.7)] * 20
    filtered, smoothed = bf.filter_sequence(*arguments), bf.smooth_sequence(*arguments)

    mean, cov = filtered.means[-1], filtered.covs[-1]
    for x, P in zip(filtered.means[-2::-1], filtered.covs[-2::-1], strict=True):
        F, root = move.jacobian(x), move.noise_root(x)
        predicted = F @ P @ F.T + root @ root.T
        gain = P @ F.T @ np.linalg.inv(predicted)
        mean = x + gain @ wrapped(mean - move.mean(x[None])[0], (2,))
        cov = P + gain @ (cov - predicted) @ gain.T
    assert_allclose(smoothed.means[0], mean)
    assert_allclose(smoothed.covs[0], cov)


def test_particles_and_grids_take_the_same_call():
    zs = [1, np.nan, 2]
    grid = bf.Grid.from_belief(PRIOR, bf.Box([-12], [12], [241]))
    particles = bf.Particles.from_belief(PRIOR, 50_000)
    for run, prior in [(bf.filter_sequence, particles), (bf.smooth_sequence, grid)]:
        got, wanted = run(prior, WALK, RULER, zs), run(PRIOR, WALK, RULER, zs)
        assert_allclose(got.means, wanted.means, atol=0.03)
        assert got.log_evidence == pytest.approx(wanted.log_evidence, abs=0.03)
    with pytest.raises(ValueError, match="prior must be a Gaussian"):
        bf.smooth_sequence(particles, WALK, RULER, zs)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((PRIOR, WALK, RULER, [1, np.inf]), "zs must be finite"),
        ((PRIOR, WALK, RULER, [[1, 2]]), r"\(1,\).*\(2,\)"),
        ((PRIOR, WALK, RULER, 1), "zs must have shape"),
        ((PRIOR, RULER(1), RULER, [1]), "motion must be a motion model"),
        ((PRIOR, WALK(), RULER, [1], [1]), "controls cannot be used"),
        ((PRIOR, WALK, RULER, [1, 2], [1]), "controls must have a row"),
        ((PRIOR, WALK, RULER, [1], [1]), "no `control`"),
        ((PRIOR, bf.LinearMotion(np.eye(2), 1), RULER, [1]), "move has F"),
        (([PRIOR] * 2, WALK, RULER, np.ones((3, 1, 1))), "2 beliefs"),
        ((PRIOR, None, bf.LinearSensor(1, 0), [1, 1, 2]), "at step 2 has no noise"),
        ((PRIOR, bf.LinearMotion(1e100, 1), RULER, [np.nan] * 5), "finite"),
        ((PRIOR, bf.LinearMotion(1e60, 0), RULER, [np.nan] * 5), "finite"),
        ((bf.Gaussian(np.zeros(200), 1), None, RULER, np.ones(10**5)), "size of the cov"),
    ],
)
def test_bad_input_is_refused_by_name(arguments, message):
    with pytest.raises(ValueError, match=message):
        bf.filter_sequence(*arguments)


def test_the_nile(data):
    flow = np.loadtxt(data / "kalman/nile.csv", delimiter=",", skiprows=1)[:, 1]
    level, gauge = bf.LinearMotion(1, 1469.1), bf.LinearSensor(1, 15099)
    first = bf.Gaussian(0, 1e7).innovate(gauge(flow[0]))
    evidence = bf.filter_sequence(first, level, gauge, flow[1:]).log_evidence
    assert evidence - first.log_evidence == pytest.approx(-632.54421, abs=1e-5)

    fit = bf.fit_noise(bf.Gaussian(0, 1e12), WALK, RULER, flow)
    assert_allclose([fit.motion_cov[0, 0], fit.sensor_cov[0, 0]], [1469.1, 15099], rtol=1e-3)


def test_matlab_results_for_a_five_state_robot(data):
    log = loadmat(data / "kalman/robot.mat")
    prior, readings = bf.Gaussian(log["x0"], log["P_0"]), (log["y"].T, log["b"].T)
    motion = bf.LinearMotion(log["A"], log["Q"], control=np.eye(5))
    sensor = bf.LinearSensor(log["C"], log["R"], log["d"])
    for run, name in ((bf.filter_sequence, "filt"), (bf.smooth_sequence, "smooth")):
        result = run(prior, motion, sensor, *readings)
        assert_allclose(result.means, log["x" + name].T[1:], atol=1e-8)
        assert_allclose(result.covs, np.stack(log["V" + name][0, 1:]), atol=1e-8)

    # Its 50 rounds of EM start from 10 I.
    start = prior, motion.with_cov(10), sensor.with_cov(10), *readings
    assert bf.filter_sequence(*start).log_evidence == pytest.approx(log["ll"][0, 0])
    fit = bf.fit_noise(*start, hold_motion="nothing", hold_sensor="nothing")
    assert fit.converged
    assert fit.log_evidence >= log["ll"].max()


@pytest.mark.parametrize("kind", [bf.Gaussian, bf.Unscented])
def test_a_real_robot_among_landmarks(data, kind):
    module = runpy.run_path(Path(__file__).parents[2] / "benchmarks/kalman_woods.py")
    woods = module["load"](data / "kalman/lost_in_the_woods.mat")
    arguments = kind(*woods.start), woods.motion, woods.sensor, woods.zs, woods.controls
    filtered = module["errors"](woods, bf.filter_sequence(*arguments).means)
    # filterpy's errors with the same models, which the benchmark measures, are these when rounded.
    assert np.all(filtered.round(4) <= [0.0632, 0.0295])
    assert module["errors"](woods, bf.smooth_sequence(*arguments).means)[0] < filtered[0]


@pytest.mark.parametrize("variance", [1e20, 1e30])
def test_an_all_but_infinite_prior_gives_least_squares(variance):
    times, rng = np.arange(12), np.random.default_rng(0)
    zs = 3 + 0.5 * times + rng.normal(0, 1e-4, 12)
    line, cov = np.polyfit(times, zs, 1, cov="unscaled")
    motion, sensor = bf.LinearMotion([[1, 1], [0, 1]], 0), bf.LinearSensor([[1, 0]], 1e-8)
    result = bf.smooth_sequence(bf.Gaussian([0, 0], variance), motion, sensor, zs)
    assert_allclose(result.means[0], line[::-1], rtol=1e-10)
    assert_allclose(result.covs[0], 1e-8 * cov[::-1, ::-1])
