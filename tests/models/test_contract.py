"""What every belief promises."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pytest

import bayesfilter as bf
from bayesfilter import robot
from bayesfilter.robot.beliefs.monte_carlo import MonteCarlo


class Case(NamedTuple):
    prior: Any
    motion: Any
    u: tuple
    sensor: Any
    z: Any
    foreign_move: Any = "forward"
    foreign_reading: Any = 1.5

    def step(self, belief):
        if self.motion is not None:
            belief = belief.predict(self.motion(*self.u))
        return belief.innovate(self.sensor(self.z))


def room():
    cells = np.full((30, 40), 100)
    cells[1:-1, 1:-1] = 0
    return robot.OccupancyMap(cells, 0.1)


def one_trial(success):
    return bf.Trials(success, 1 - success)


def line():
    return bf.Gaussian([0, 0], np.eye(2))


def pose():
    return bf.Gaussian([2, 1.5, 0], [0.02, 0.02, 0.01])


def linear(prior, **foreign):
    return Case(prior, bf.ConstantVelocity(1.0), (0.5,), bf.PositionFix(1, [0]), 0.3, **foreign)


def curved(prior, motion=None):
    sensor = bf.RangeBearing([[0, 0]], 0.3, 0.2)
    return Case(prior, motion or bf.Unicycle(0.1, 0.1), ((0.2, 0, 0.1),), sensor, [2.6, -2.5])


TABLES = {"foreign_move": bf.Shift({0: 1.0})(1), "foreign_reading": bf.Likelihood([0.5, 0.5])}
BUILDERS = {
    "Gaussian": lambda: linear(line(), **TABLES),
    "extended Gaussian": lambda: curved(pose()),
    "Unscented": lambda: linear(bf.Unscented([0, 0], 1), **TABLES),
    "Particles": lambda: curved(bf.Particles.from_belief(pose(), 500)),
    "adaptive Particles": lambda: linear(
        bf.Particles.from_belief(line(), 500, adapt=bf.KLD([1, 1]))
    ),
    "Grid on a box": lambda: linear(bf.Grid.from_belief(line(), bf.Box([-5, -5], [5, 5], 31))),
    "Grid on a ring": lambda: Case(
        bf.Grid.uniform(bf.Ring(3)), bf.Shift({0: 0.9, 1: 0.1}), (1,), bf.Likelihood, [1, 0.2, 0.5]
    ),
    "Beta": lambda: Case(bf.Beta(1, 1), None, (), one_trial, 1, **TABLES),
    "PoseGrid": lambda: curved(robot.PoseGrid.from_belief(pose(), room()), robot.Odometry()),
    "MonteCarlo": lambda: curved(
        MonteCarlo.from_grid(robot.PoseGrid.from_belief(pose(), room()), None, 0), robot.Odometry()
    ),
}
ARRAYS = ("mean", "cov", "states", "weights", "probabilities", "log_probabilities")


@pytest.fixture(params=BUILDERS)
def case(request):
    return build(request.param)


@cache
def build(name):
    return BUILDERS[name]()


def snapshot(belief):
    arrays = [getattr(belief, name).tolist() for name in ARRAYS if hasattr(belief, name)]
    return [belief.log_evidence, *arrays]


def test_a_prior_has_no_evidence_and_a_reading_adds_some(case):
    assert case.prior.log_evidence == 0.0
    after = case.step(case.prior)
    assert type(after) is type(case.prior)
    assert isinstance(after.log_evidence, float)
    assert np.isfinite(after.log_evidence) and after.log_evidence != 0.0


def test_steps_leave_a_belief_as_it_was_and_repeat_exactly(case):
    belief = case.step(case.prior)
    before, first = snapshot(belief), snapshot(case.step(belief))
    case.step(case.step(belief))
    assert snapshot(belief) == before
    assert snapshot(case.step(belief)) == first != before


def test_nothing_that_a_belief_hands_out_can_change_it(case):
    belief = case.step(case.prior)
    for each in belief, pickle.loads(pickle.dumps(belief)):
        before = snapshot(each)
        for name in filter(lambda name: hasattr(each, name), ARRAYS):
            array = getattr(each, name)
            if array.flags.writeable:
                array += 1
        with pytest.raises(AttributeError):
            each.log_evidence = 1.0
        assert snapshot(each) == before


def test_beliefs_and_models_survive_pickling_and_copying(case):
    case = case._replace(prior=case.step(case.prior))
    expected = snapshot(case.step(case.prior))
    for restored in pickle.loads(pickle.dumps(case)), copy.deepcopy(case):
        assert snapshot(restored.step(restored.prior)) == expected


def test_threads_can_share_a_belief_and_its_models(case):
    def run(steps):
        belief = case.prior
        for _ in range(steps):
            belief = case.step(belief)
        return snapshot(belief)

    lengths = [1, 2, 3, 4] * 4
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, lengths)) == list(map(run, lengths))


def test_a_mix_up_is_refused_and_leaves_the_belief_usable(case):
    belief = case.step(case.prior)
    expected = snapshot(case.step(belief))
    motion, u = (case.motion, case.u) if case.motion else (bf.ConstantVelocity(1), (1,))
    static = "static" if case.motion is None else None
    for verb, given, message in [
        (belief.predict, motion, static or "uncalled"),
        (belief.predict, case.sensor(case.z), static or "pass it to innovate"),
        (belief.predict, case.foreign_move, "move"),
        (belief.predict, None, "move"),
        (belief.innovate, case.sensor, "uncalled"),
        (belief.innovate, motion(*u), "pass it to predict"),
        (belief.innovate, case.foreign_reading, "reading"),
        (belief.innovate, None, "reading"),
        (belief.predict, bf.LinearMotion(np.eye(5), 1)(), "."),
        (belief.innovate, bf.LinearSensor(np.eye(5), 1)(np.zeros(5)), "."),
    ]:
        with pytest.raises(ValueError, match=message):
            verb(given)
    assert snapshot(case.step(belief)) == expected


def test_a_missing_reading_changes_nothing(case):
    belief = case.step(case.prior)
    blank = bf.Trials(0, 0) if case.motion is None else bf.PositionFix(1, [0])(np.nan)
    after = belief.innovate(blank)
    assert after.log_evidence == pytest.approx(belief.log_evidence, abs=1e-12)
    np.testing.assert_allclose(after.mean, belief.mean, atol=1e-12)
    np.testing.assert_allclose(after.cov, belief.cov, atol=1e-12)
