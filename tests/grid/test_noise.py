"""Moves that are a function plus Gaussian noise."""

import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesfilter as bf
from bayesfilter._grid import operators
from bayesfilter.robot import Odometry

CART, GPS = np.array([[1.0, 1], [0, 1]]), np.array([[1.0, 0]])
BOX = bf.Box([-8, -5], [8, 5], cells=[161, 101])


@pytest.mark.parametrize(
    ("moves", "noise", "tolerance"),
    [
        (CART, 0.1 * np.eye(2), 1e-8),
        ([[0.9, 0.37], [-0.21, 0.8]], np.diag([0.1, 0.05]), 1e-5),
        (CART, [[0.1 / 3, 0.05], [0.05, 0.1]], 1e-5),
        (CART, [[0.1, 0.1], [0.1, 0.1]], 1e-7),
        (CART, np.diag([0, 0.1]), 1e-8),
    ],
)
def test_grid_and_gaussian_both_match_the_textbook_kalman_filter(moves, noise, tolerance):
    moves, mean, cov, zs = np.array(moves), np.array([0.2, -0.1]), 0.3 * np.eye(2), [1.1, 1.4, 2.3]
    motion, sensor = bf.LinearMotion(moves, noise), bf.LinearSensor(GPS, [[0.25]])
    exact = bf.textbook.KalmanFilter(mean, cov)
    for z in zs:
        exact = exact.predict(motion()).innovate(sensor([z]))
    prior = bf.Gaussian(mean, cov)
    for belief in (prior, bf.Grid.from_belief(prior, BOX)):
        for z in zs:
            belief = belief.predict(motion()).innovate(sensor([z]))
        for name in "mean", "cov", "log_evidence":
            assert_allclose(getattr(belief, name), getattr(exact, name), 0, tolerance)


def test_a_reading_far_in_the_tail_still_matches_kalman():
    prior = bf.Gaussian([0.0], [[0.01]])
    move, reading = bf.LinearMotion([[1]], [[0.01]])(), bf.LinearSensor([[1]], [[0.01]])([7.5])
    grid = bf.Grid.from_belief(prior, bf.Box([-8], [8], 801)).predict(move).innovate(reading)
    assert_allclose([grid.mean[0], grid.cov[0, 0]], [5, 0.02 / 3], 1e-8)
    assert grid.log_evidence == pytest.approx(-0.5 * (7.5**2 / 0.03 + math.log(math.tau * 0.03)))


SQUARE = bf.Box([-6, -6], [6, 6], 81)
CORRELATED = bf.LinearMotion(np.eye(2), [[0.1, 0.07], [0.07, 0.1]])
NEAR_A_CORNER = bf.Gaussian([-4, -3], 0.04)


def assert_same(grid, exact):
    assert_allclose(grid.mean, exact.mean, 0, 2e-3)
    assert_allclose(grid.cov, exact.cov, 0, 1e-3)
    assert grid.log_evidence == pytest.approx(exact.log_evidence, abs=0.02)


@pytest.mark.parametrize("moves", [1, 3])
@pytest.mark.parametrize(
    ("space", "motion"),
    [
        (SQUARE, CORRELATED),
        (SQUARE, bf.LinearMotion([[1, 0.1], [0, 0.9]], [[0.1, 0.04], [0.04, 0.1]])),
        (bf.Box([-12, -5], [6, 3], [91, 41], wrap=0), CORRELATED),
        (bf.Floor(np.ones((16, 48)), 0.2, (-5.6, -4.6)), bf.LinearMotion(np.eye(2), [0.06, 0.02])),
    ],
    ids=["correlated", "sheared", "wrapping", "floor"],
)
def test_an_outlier_reaches_the_tails_of_any_noise(space, motion, moves):
    exact, grid = NEAR_A_CORNER, bf.Grid.from_belief(NEAR_A_CORNER, space)
    for _ in range(moves):
        exact, grid = exact.predict(motion()), grid.predict(motion())
    grid = pickle.loads(pickle.dumps(grid))
    outlier = bf.PositionFix(0.2, [0])(2.5)
    assert_same(grid.innovate(outlier), exact.innovate(outlier))


def test_an_outlier_reaches_back_past_a_shift_and_other_readings():
    exact = NEAR_A_CORNER.predict(CORRELATED()).predict(
        bf.LinearMotion(np.eye(2), 0, offset=[0.3, 0])()
    )
    grid = bf.Grid.from_belief(NEAR_A_CORNER, SQUARE).predict(CORRELATED())
    grid = grid.predict(bf.Shift()((2, 0)))
    # Each of these is 2.7 deviations off at most, and together they are an outlier.
    for _ in range(12):
        reading = bf.PositionFix(0.6, [0])(exact.mean[0] + 2.7 * (exact.cov[0, 0] + 0.36) ** 0.5)
        exact, grid = exact.innovate(reading), grid.innovate(reading)
    assert_same(grid, exact)
    outlier = bf.PositionFix(0.2, [0])(3.0)
    assert_same(grid.innovate(outlier), exact.innovate(outlier))


def test_sequences_follow_an_outlier_as_the_kalman_smoother_does():
    space = bf.Box([-5, -4], [3, 3], [41, 36])
    given = CORRELATED, bf.PositionFix(0.2, [0]), [-4.0, -3.9, 2.0, 2.1]
    prior = bf.Grid.from_belief(NEAR_A_CORNER, space)
    for run in bf.filter_sequence, bf.smooth_sequence:
        grid, exact = run(prior, *given), run(NEAR_A_CORNER, *given)
        assert_allclose(grid.means, exact.means, 0, 2e-3)
        assert grid.log_evidence == pytest.approx(exact.log_evidence, abs=0.02)
    assert_allclose(bf.most_likely_path(prior, *given).states, exact.means, 0, 0.2)


def test_a_narrow_correlated_prior_has_its_tails():
    exact = bf.Gaussian([-4, -3], [[0.1, 0.08], [0.08, 0.1]])
    outlier = bf.PositionFix(0.2, [0])(1.5)
    assert_same(bf.Grid.from_belief(exact, SQUARE).innovate(outlier), exact.innovate(outlier))


def test_a_move_that_keeps_only_its_tail_has_that_for_evidence():
    floor = bf.Floor(np.ones((1, 3)), wall="drop")
    move = bf.LinearMotion(np.eye(2), [4, 0], offset=[20, 0])()
    kept = stats.norm.pdf([0, 1, 2], 20, 2)
    belief = bf.Grid(floor, [[1, 0, 0]]).predict(move)
    assert_allclose(belief.probabilities[0] * math.exp(belief.log_evidence), kept, 1e-6)


def test_tails_too_long_to_follow_name_the_remedy(monkeypatch):
    monkeypatch.setattr("bayesfilter._grid.noise.MAX_LINKS_IN_TAILS", 1000)
    belief = bf.Grid.from_belief(bf.Gaussian([-4, -3], 0.04), SQUARE).predict(CORRELATED())
    with pytest.raises(bf.ImpossibleReading, match="gate it"):
        belief.innovate(bf.PositionFix(0.2, [0])(2.5))


@pytest.mark.parametrize("variance", [0, 0.1, 0.21, 0.3])
def test_a_fraction_of_a_cell_adds_only_the_variance_that_it_must(variance):
    space = bf.Box([-5], [5], 11)
    move = bf.LinearMotion(1, variance, offset=[0.3])()
    belief = bf.Grid(space, space.centres() == 0).predict(move)
    assert_allclose([belief.mean[0], belief.cov[0, 0]], [0.3, max(variance, 0.3 * 0.7)], 0.01)


@pytest.mark.parametrize("seed", range(24))
def test_any_noise_keeps_the_mean_and_adds_at_most_a_quarter_cell(seed):
    rng = np.random.default_rng(seed)
    d = seed % 3 + 1
    space = bf.Box([-15] * d, [15] * d, 31)
    root = rng.normal(0, rng.choice([0, 0.01, 0.3, 0.8]), (d, rng.integers(1, d + 1)))
    wanted, mean = root @ root.T + seed % 2 * 0.6 * np.eye(d), rng.uniform(-1, 1, d)
    belief = bf.Grid.from_belief(bf.Gaussian(mean, wanted), space)
    assert_allclose(belief.mean, mean, 0, 1e-6)
    extra = belief.cov - wanted
    assert_allclose(extra, np.diag(extra.diagonal()), 0, 1e-5)
    assert -1e-5 < extra.diagonal().min() <= extra.diagonal().max() < (1e-5 if seed % 2 else 0.2501)


def test_noise_far_narrower_than_a_cell_still_adds_up():
    belief = bf.Grid.from_belief(bf.Gaussian([0], [[0]]), bf.Box([-20], [20], 41))
    for _ in range(100):
        belief = belief.predict(bf.LinearMotion([[1]], [[0.01]])())
    assert belief.cov[0, 0] == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("edge", ["clamp", "drop"])
@pytest.mark.parametrize("gain", [1.0, 1.3])
def test_noise_brings_back_mass_that_the_function_takes_outside(edge, gain):
    space, far = bf.Box([0], [20], 21, edge), np.arange(-100, 121)
    belief = bf.Grid(space, np.eye(21)[18]).predict(
        bf.LinearMotion([[gain]], [[9]], offset=[3.5])()
    )
    density = np.exp(-((far - 18 * gain - 3.5) ** 2) / 18) / math.sqrt(18 * math.pi)
    wanted = np.bincount(far.clip(0, 20), density) if edge == "clamp" else density[100:121]
    assert_allclose(belief.probabilities * math.exp(belief.log_evidence), wanted, 0, 3e-5)


def test_a_nonlinear_motion_has_the_moments_of_its_definition():
    def swing(x):
        return np.array([x[0] + 0.3 * x[1], x[1] - 0.8 * np.sin(x[0])])

    prior = bf.Grid.from_belief(bf.Gaussian([1, 0], 0.2 * np.eye(2)), bf.Box([-4, -4], [5, 4], 61))
    noise, weights = [[0.04, 0.01], [0.01, 0.03]], prior.probabilities.ravel()
    moved = swing(prior.space.states.T)
    belief = prior.predict(bf.Motion(swing, noise)())
    assert_allclose(belief.mean, moved @ weights, 0, 1e-8)
    assert_allclose(belief.cov, np.cov(moved, aweights=weights, ddof=0) + noise, 0, 1e-8)


def test_odometry_whose_noise_turns_with_the_heading():
    space = bf.Box([-1, -1, -math.pi], [1, 1, math.pi * 11 / 12], [21, 21, 24], wrap=[2])
    move, start = Odometry(travel=0.15, turn=0.3)((0.3, 0, 0.9)), space.to_states(5063)
    assert start[2] + 0.9 > math.pi
    belief = bf.Grid(space, np.arange(space.size) == 5063).predict(move)
    assert_allclose(belief.mean, move.mean(start[None])[0], 0, 1e-3)
    wanted = move.noise_root(start) @ move.noise_root(start).T
    extra = (belief.cov - wanted) / space.step / space.step[:, None]
    assert_allclose(extra - np.diag(extra.diagonal()), 0, 0, 0.01)
    assert -0.01 < extra.diagonal().min() <= extra.diagonal().max() < 0.25


class Mud:
    """Noise in one cell only, from a model that does not say what its noise depends on."""

    angles = state_angles = ()

    def mean(self, states):
        return states

    def noise_root(self, state):
        return np.eye(2) * (state == [2, -1]).all()


def test_noise_that_depends_on_the_place():
    space = bf.Box([-9, -9], [9, 9], 19)
    for start, variance in (([2, -1], 1), ([2, 0], 0)):
        belief = bf.Grid(space, (space.states == start).all(axis=1)).predict(Mud())
        assert_allclose(belief.cov, variance * np.eye(2), 0, 1e-8)


def test_links_made_on_demand_give_the_same_belief(monkeypatch):
    move = bf.LinearMotion([[0.9, 0.3], [0, 1]], [[1, 0.9], [0.9, 1]])()
    kept = bf.Grid.uniform(bf.Box([0, 0], [9, 9], 40)).predict(move)
    monkeypatch.setattr(operators, "KEPT_LINKS", 10)
    made = bf.Grid.uniform(bf.Box([0, 0], [9, 9], 40)).predict(move)
    assert_allclose(made.log_probabilities, kept.log_probabilities, 1e-12)


def test_179_degrees_fused_with_minus_179():
    std = math.radians(5)
    prior = bf.Grid.from_belief(
        bf.Gaussian([math.radians(179)], [[std**2]], [0]), bf.Ring(720, math.tau)
    )
    belief = prior.innovate(bf.Compass(std, axis=0)(math.radians(-179)))
    assert_allclose([belief.mean[0], belief.cov[0, 0]], [math.pi, std**2 / 2], 1e-9)


def test_an_angle_on_an_axis_with_the_wrong_period_is_refused():
    belief = bf.Grid.uniform(bf.Box([-math.pi], [math.pi], 37, wrap=[0]))
    with pytest.raises(ValueError, match="leave out the last cell"):
        belief.predict(bf.Motion(lambda x: x, [[0.1]], angles=[0])())


def test_particles_become_a_grid_with_their_mean():
    states = np.random.default_rng(0).normal(1, 0.5, (500, 2))
    assert_allclose(bf.Grid.from_belief(bf.Particles(states), BOX).mean, states.mean(axis=0))


@pytest.mark.parametrize("edge", ["clamp", "drop"])
@pytest.mark.parametrize("offset", [(0, 0), (2.4, -3.7), (9, 1), (-400, 0.5)])
@pytest.mark.parametrize("noise", [[[9, 6], [6, 7]], [[16, -7], [-7, 5]]])
def test_correlated_noise_matches_its_density_at_the_edges(noise, offset, edge):
    space, start = bf.Box([0, 0], [20, 14], [21, 15], edge), np.array([17, 3])
    belief = bf.Grid(space, (space.states == start).all(axis=1))
    move = bf.LinearMotion(np.eye(2), noise, offset=offset)()
    cells = np.indices((81, 81)).reshape(2, -1).T - 40 + np.rint(start + offset).astype(int)
    density = stats.multivariate_normal(start + offset, noise).pdf(cells)
    inside, wanted = cells.clip(0, [20, 14]), np.zeros(space.shape)
    np.add.at(wanted, tuple(inside.T), density * (edge == "clamp" or (inside == cells).all(axis=1)))
    if not wanted.any():
        with pytest.raises(bf.ImpossibleReading):
            belief.predict(move)
        return
    belief = belief.predict(move)
    assert_allclose(belief.probabilities * math.exp(belief.log_evidence), wanted, 0, 1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_correlated_noise_on_three_axes_keeps_its_moments(seed):
    rng = np.random.default_rng(seed)
    root, offset = rng.normal(0, 0.7, (3, 3)), rng.uniform(-1, 1, 3).round(seed % 2)
    noise, space = root @ root.T + 0.6 * np.eye(3), bf.Box([-13] * 3, [13] * 3, 27)
    belief = bf.Grid(space, ~space.states.any(axis=1))
    belief = belief.predict(bf.LinearMotion(np.eye(3), noise, offset=offset)())
    assert_allclose(belief.mean, offset, 0, 1e-6)
    assert_allclose(belief.cov, noise, 0, 1e-5)


def test_a_move_that_is_only_a_blur_still_keeps_its_velocities_from_being_angles():
    class Drift(Mud):
        rates, noise_axes = (1,), ()

        def noise_root(self, state):
            return np.eye(2)

    space = bf.Box([0, 0], [1, math.tau * 7 / 8], [2, 8], wrap=[1])
    with pytest.raises(ValueError, match="component 1 of the state is a velocity"):
        bf.Grid.uniform(space).predict(Drift())


def test_linear_moves_that_differ_in_one_number_are_not_mistaken_for_each_other():
    belief = bf.Grid.from_belief(bf.Gaussian([1], [[0.25]]), bf.Box([-8], [8], cells=[321]))
    moves = [(0.9, 0.0, 0.1), (0.9, 0.5, 0.1), (0.8, 0.5, 0.1), (0.8, 0.5, 0.2)]
    for gain, u, noise in moves + moves[::-1]:
        moved = belief.predict(bf.LinearMotion([[gain]], noise, control=[1])([u]))
        assert moved.mean[0] == pytest.approx(gain + u, abs=1e-9)
        assert moved.cov[0, 0] == pytest.approx(gain**2 * 0.25 + noise, abs=1e-9)
