"""Input as programs really pass it, through every kind of belief."""

import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayesfilter as bf

KINDS = {
    "Gaussian": lambda prior, _: prior,
    "Unscented": lambda prior, _: bf.Unscented(prior.mean, prior.cov, prior.angles),
    "Particles": lambda prior, _: bf.Particles.from_belief(prior, 20_000),
    "Grid": bf.Grid.from_belief,
}
HEADINGS = [
    (bf.Compass(0.1), [0.3]),
    (bf.RangeBearing([[3, 0]], 1, 1), [3, 0]),
    (bf.RangeOnly([[3, 0]], 1, mount=(0.2, 0, 0)), [3]),
]


@pytest.fixture(params=KINDS)
def convert(request):
    return KINDS[request.param]


@pytest.mark.parametrize(("sensor", "z"), HEADINGS)
def test_a_velocity_is_never_read_as_a_heading(convert, sensor, z):
    prior = convert(bf.Gaussian(np.zeros(4), 1), bf.Box([-2] * 4, [2] * 4, 5))
    motion = bf.ConstantVelocity(1, 2, dt=0.5)
    moved = prior.predict(motion()).innovate(bf.PositionFix(1)([0, 0]))
    for belief in moved, pickle.loads(pickle.dumps(moved)):
        with pytest.raises(ValueError, match="component 2 of the state is a velocity"):
            belief.innovate(sensor(z))
    with pytest.raises(ValueError, match="component 2 of the state is a velocity"):
        prior.innovate(sensor(z)).predict(motion()).innovate(sensor(z))
    for zs in [z], [z, z]:
        with pytest.raises(ValueError, match="component 2 of the state is a velocity"):
            bf.filter_sequence(prior, motion, sensor, zs)


def test_a_heading_may_be_one_of_the_positions():
    belief = bf.Gaussian([3.0, 1.0], [0.01, 0]).predict(bf.ConstantVelocity(0)(0.2))
    belief = belief.innovate(bf.Compass(0.1, axis=0)(-3.0))
    assert_allclose(belief.mean, [(3.2 - math.tau - 3.0) / 2, 1])


def test_a_linear_reading_of_an_angle_goes_the_short_way_round(convert):
    circle = bf.Box([-math.pi], [math.pi * 359 / 360], 720, wrap=0)
    prior = convert(bf.Gaussian([3.1], 0.01, angles=[0]), circle)
    sensor = bf.LinearSensor([[1]], 0.01)
    belief = prior.innovate(sensor(-3.0))
    assert_allclose(belief.mean, [(3.1 - math.tau - 3.0) / 2], atol=3e-3)
    residual = math.tau - 6.1
    evidence = -(residual**2) / 0.04 - 0.5 * math.log(math.tau * 0.02)
    assert belief.log_evidence == pytest.approx(evidence, abs=0.03)
    assert sensor.angles == ()


def test_masks_inside_lists_are_kept(convert):
    prior = convert(bf.Gaussian([0, 0], 1), bf.Box([-4, -4], [4, 4], 21))
    row, sensor = np.ma.array([2.0, 99.0], mask=[0, 1]), bf.PositionFix(1)
    expected = prior.innovate(sensor([2, np.nan])).mean
    for zs in [row], [[row]], [list(row)], ([row], np.ma.array([row])):
        assert_allclose(bf.filter_sequence(prior, None, sensor, zs).means.ravel()[:2], expected)
    assert_allclose(bf.RangeBearing([[0, 0]], 1, 1)([row]).value, [2, np.nan])


def test_refilling_a_buffer_does_not_change_a_move_or_a_reading():
    u, given = np.array([1.0]), [[2.0]]
    move = bf.Motion(lambda x, u: x + u, 0)(u)
    reading = bf.Sensor(lambda x, given: x + given[0][0], 1)(5.0, given)
    u[0] = given[0][0] = 100.0
    assert_allclose(bf.Gaussian(0, 1).predict(move).innovate(reading).mean, [2])


def test_every_belief_takes_the_same_forms_of_sequence(convert):
    prior = convert(bf.Gaussian(0, 1), bf.Box(-8, 8, 65))
    twin = convert(bf.Gaussian(0, 1), bf.Box(-8, 8, 65))
    walk, ruler = bf.LinearMotion(1, 1, control=1), bf.LinearSensor(1, 1)
    zs = [[[1.0], [2.0]]] * 2
    for motion, controls in [
        (walk(), None),
        (walk, [[[0], [0]]]),
        (lambda u: walk(math.sin(u)), [[0], [0]]),
    ]:
        result = bf.filter_sequence([prior, twin], motion, ruler, zs, controls)
        assert_allclose(result.means[:, -1, 0], 1.5, atol=0.03)
    with pytest.raises(ValueError, match="motion must be a model to call with nothing"):
        bf.filter_sequence(prior, ruler, walk, zs)


def test_grids_are_smoothed_together_only_over_the_same_space():
    def smoothed(*spaces):
        priors = [bf.Grid(space, [1, 1 + i]) for i, space in enumerate(spaces)]
        return bf.smooth_sequence(priors, None, bf.Likelihood, [[[1, 3]]] * 2).probabilities

    assert_allclose(smoothed(bf.Ring(2), bf.Ring(2))[:, 0, 0], [1 / 4, 1 / 7])
    for spaces in (bf.Ring(2), bf.Ring(2, 5)), (bf.Labels(["a", "b"]), bf.Labels(["b", "a"])):
        with pytest.raises(ValueError, match="same space"):
            smoothed(*spaces)


def test_sampling_takes_lists_and_seeds(convert):
    belief = convert(bf.Gaussian([0, 0, 0], 1), bf.Box([-2] * 3, [2] * 3, 5))
    states = belief.sample(count=2, rng=7)
    assert_allclose(states, belief.sample(2, np.random.default_rng(7)))
    for model in (
        bf.PositionFix(1),
        bf.RangeOnly([[0, 0]], 1),
        bf.Sensor(np.sin, 1),
        bf.Unicycle(1, 1)(1, 1, 1),
        bf.Shift({0: 0.5, 1: 0.5})(),
    ):
        expected = model.sample(states, np.random.default_rng(7))
        assert_allclose(model.sample(states.tolist(), 7), expected)
        assert_allclose(model.sample(states[0], 7), model.sample(states[:1], 7))


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: bf.LinearMotion(np.array([[1j]]), 1), "F"),
        (lambda: bf.Gaussian(10**400, 1), "mean"),
        (lambda: bf.Beta(10**400, 1), "alpha"),
        (lambda: bf.Gaussian(0, 1).sample(1, "seed"), "rng"),
        (lambda: bf.PositionFix(1).sample(None, 0), "states"),
        (lambda: bf.PositionFix([[1], [1, 2]]), "std"),
        (lambda: bf.PositionFix(1e300), "std"),
        (lambda: bf.ConstantVelocity(1)(1e300), "dt"),
        (lambda: bf.Likelihood([1, 1], space=np.ones(2)), "space"),
        (lambda: bf.Ring(3).centres(1), "component"),
        (lambda: bf.Gaussian(0, 1).innovate(bf.Sensor(lambda x: {}, 1)(0)), "function's result"),
    ],
)
def test_a_bad_argument_is_named(call, name):
    with pytest.raises(ValueError, match=f"^{name} must"):
        call()


@pytest.mark.parametrize(
    ("space", "move", "reading"),
    [
        (bf.Ring(4, 2), bf.Shift({0: 0.5, 1: 0.5})(2), bf.Likelihood([4, 3, 2, 1])),
        (bf.Box(1, 4, 4), bf.Shift()(1), bf.TableSensor(np.eye(4) * 0.6 + 0.1)(2)),
        (bf.Box(0, 6, 4), bf.Transition(np.eye(4)[::-1])(), bf.LogLikelihood([0, -1, -2, 0])),
        (bf.Labels([0.9, 0.2, 0.5, 0.1]), bf.Shift()(), bf.Trials(3, 1)),
        (bf.Labels(list("badc")), bf.Shift()(), bf.Likelihood({"a": 1, "b": 2, "c": 3, "d": 4})),
    ],
)
def test_particles_drawn_from_a_grid_take_its_models(space, move, reading):
    grid = bf.Grid(space, [1, 2, 3, 4])
    particles = bf.Particles.from_belief(grid, 50_000).predict(move).innovate(reading)
    grid = grid.predict(move).innovate(reading)
    shares = np.bincount(space.index(particles.states), particles.weights, 4)
    assert_allclose(shares, grid.probabilities, atol=0.01)
    assert particles.log_evidence == pytest.approx(grid.log_evidence, abs=0.02)


def test_the_error_on_a_ring_is_measured_the_short_way_round():
    grid = bf.Grid(bf.Ring(10), np.isin(range(10), [0, 9]))
    for belief in grid, bf.Particles.from_belief(grid, 50_000):
        assert [bf.nees(belief, truth) for truth in (0, 9, 10)] == pytest.approx([1] * 3, abs=0.05)


def test_numbers_as_labels_are_not_mistaken_for_states():
    grid = bf.Grid.uniform(bf.Labels([10, 20, 30]))
    for belief in grid, bf.Particles.from_belief(grid, 10):
        with pytest.raises(ValueError, match="use a Box"):
            belief.innovate(bf.LinearSensor(1, 25)(30))
        with pytest.raises(ValueError, match="use a Box"):
            belief.predict(bf.LinearMotion(1, 1)())


def test_a_jacobian_of_one_row_or_one_column_may_be_flat():
    twice = bf.Sensor(lambda x: [x[0], 2 * x[0]], 1, jacobian=lambda x: [1, 2])
    assert_allclose(bf.Gaussian(0, 1).innovate(twice([6, 6])).mean, [3])
    first = bf.Sensor(lambda x: x[0], 1, jacobian=lambda x: [1, 0])
    assert_allclose(bf.Gaussian([0, 0], 1).innovate(first(2)).mean, [1, 0])
