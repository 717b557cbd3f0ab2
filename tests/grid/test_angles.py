"""Angles on a `Box` that was not told to wrap."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesfilter as bf
from bayesfilter._math.angles import wrap

STD = math.radians(3)
BOXES = {
    "both ends": bf.Box([-math.pi], [math.pi], 361),
    "one cell short": bf.Box([-math.pi], [math.pi * 179 / 180], 360),
    "rounded": bf.Box([-3.14], [3.14], 629),
    "from zero": bf.Box([0], [math.tau], 361, edge="drop"),
}
SENSORS = {
    "compass": bf.Compass(STD, axis=0),
    "matrix": bf.LinearSensor(1, STD**2, angles=[0]),
    "function": bf.Sensor(lambda x: x[0], STD**2, angles=[0]),
}
boxes = pytest.mark.parametrize("box", BOXES.values(), ids=BOXES)


def seam(box):
    return box.low[0] + math.tau


@boxes
@pytest.mark.parametrize("sensor", SENSORS.values(), ids=SENSORS)
def test_readings_on_either_side_of_the_seam_fuse_at_it(box, sensor):
    zs = wrap(seam(box) + np.radians([-1, 1]))
    belief = bf.Grid.uniform(box).innovate(sensor(zs[0])).innovate(sensor(zs[1]))
    assert belief.angles == belief.marginal(0).angles == (0,)
    assert wrap(belief.mean[0] - seam(box)) == pytest.approx(0, abs=0.002)
    assert belief.cov[0, 0] == pytest.approx(STD**2 / 2, rel=0.04)
    assert np.ptp(belief.interval(0.95)) == pytest.approx(2 * 1.96 * STD / 2**0.5, rel=0.06)
    for run in bf.filter_sequence, bf.smooth_sequence:
        assert_allclose(run(bf.Grid.uniform(box), None, sensor, zs).means[-1], belief.mean)


@boxes
@pytest.mark.parametrize("particles", [False, True])
def test_a_turn_carries_the_belief_across_the_seam(box, particles):
    kalman = bf.Gaussian([seam(box) - 0.1], 0.1**2, angles=[0])
    belief = bf.Grid.from_belief(kalman, box)
    belief = bf.Particles.from_belief(belief, 20_000) if particles else belief
    for move, turn, variance in [
        (bf.LinearMotion(1, 0.01, offset=[0.3])(), 0.3, 0.02),
        (bf.Motion(lambda x: x + 0.1, 0.01, angles=[0])(), 0.1, 0.02),
        (bf.Shift()(20), 20 * box.step[0], 0.01),
    ]:
        moved = belief.predict(move)
        assert wrap(moved.mean[0] - kalman.mean[0] - turn) == pytest.approx(0, abs=0.005)
        assert moved.cov[0, 0] == pytest.approx(variance, rel=0.04)
        assert moved.log_evidence == pytest.approx(0, abs=1e-9)


def test_a_heading_at_both_ends_of_a_box_counts_once():
    box, compass = bf.Box([-math.pi], [math.pi], 37), bf.Compass(0.15, axis=0)
    density = stats.norm.pdf(wrap(box.centres()[:-1] - 3.0), 0, 0.15)
    stepped = bf.Grid.uniform(box).innovate(compass(3.0))
    whole = bf.smooth_sequence(bf.Grid.uniform(box), None, compass, [3.0])
    for result in stepped, whole:
        headings = np.bincount(np.arange(37) % 36, result.probabilities.ravel())
        assert_allclose(headings, density / density.sum(), atol=1e-12)
        assert result.log_evidence == pytest.approx(-math.log(math.tau), abs=1e-5)
    assert stepped.mean[0] == pytest.approx(3.0, abs=1e-4)


def test_a_heading_given_at_one_end_keeps_its_probability():
    box = bf.Box([0, -math.pi], [1, math.pi], [2, 5])
    prior = bf.Grid(box, [[2, 0, 2, 0, 0], [1, 0, 3, 0, 1]])
    still = prior.predict(bf.Motion(lambda x: x, np.zeros((2, 2)), angles=[1])())
    assert_allclose(8 * still.probabilities, [[1, 0, 2, 0, 1], [0.5, 0, 3, 0, 0.5]])


def test_an_arc_with_a_gap_averages_across_the_gap():
    ends = bf.Grid(bf.Box([-3], [3], 61), np.isin(range(61), [0, 60]))
    belief = ends.innovate(bf.Compass(1.0, axis=0)(math.pi))
    assert abs(belief.mean[0]) == pytest.approx(math.pi, abs=0.05)


def test_a_unicycle_turns_through_the_seam_as_on_a_wrapping_box():
    prior, move = bf.Gaussian([0, 0, 3.0], 0.09, angles=[2]), bf.Unicycle(0.3, 0.3)(0.5, 0.3, 1)
    open_box = bf.Box([-3, -3, -math.pi], [3, 3, math.pi], [21, 21, 37])
    wrapping = bf.Box([-3, -3, -math.pi], [3, 3, math.pi * 17 / 18], [21, 21, 36], wrap=2)
    got, wanted = (bf.Grid.from_belief(prior, box).predict(move) for box in (open_box, wrapping))
    assert_allclose(got.mean, wanted.mean, atol=1e-9)
    assert_allclose(got.cov, wanted.cov, atol=1e-9)


def test_a_position_that_spans_two_pi_is_no_angle():
    bearing = bf.Sensor(lambda x: np.arctan2(1.0, x[0]), 0.1, angles=[0])
    assert bf.Grid.uniform(BOXES["both ends"]).innovate(bearing(1.0)).angles == ()
