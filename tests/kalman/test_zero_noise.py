"""Sensors and moves without noise, against conditioning in exact fractions."""

import math
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayesfilter as bf

FORMS = {
    "linear": (bf.Gaussian, bf.LinearSensor),
    "extended": (bf.Gaussian, lambda H, cov: bf.Sensor(H.dot, cov, lambda x: H)),
    "differenced": (bf.Gaussian, lambda H, cov: bf.Sensor(H.dot, cov)),
    "unscented": (bf.Unscented, lambda H, cov: bf.Sensor(H.dot, cov)),
}
forms = pytest.mark.parametrize(("kind", "sensor_of"), FORMS.values(), ids=FORMS)
both = pytest.mark.parametrize("kind", [bf.Gaussian, bf.Unscented])
exact = np.vectorize(Fraction, otypes=[object])
SEEDS = [*range(10), 17, 104]


def conditioned(mean, root, H, z):
    """The mean and covariance of N(mean, root root'), given H x = z."""
    mean, cov = exact(mean), exact(root) @ exact(root).T
    for row, value in zip(exact(H), exact(z), strict=True):
        gain = cov @ row / (row @ cov @ row)
        mean, cov = mean + gain * (value - row @ mean), cov - np.outer(gain, row @ cov)
    return mean.astype(float), cov.astype(float)


def draw(seed, place):
    """A prior's mean and root, independent rows H, and a true state."""
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 8)
    root, H = (
        np.tril(rng.normal(size=(n, n)), -1) + np.eye(n),
        rng.normal(size=(rng.integers(1, n), n)),
    )
    mean = rng.normal(size=n)
    if place == "far":
        mean *= 1e4
    if place == "mixed":
        mean[0] = 1e5
    if place == "vague":
        root[: len(H)] *= 1e4
    truth = mean + root @ rng.normal(size=n)
    if place == "zero":
        truth[:] = 0.0
    return mean, root, H, truth


def assert_is(got_mean, got_cov, mean, cov):
    for one_mean, one_cov in zip(
        np.atleast_2d(got_mean), got_cov.reshape(-1, *cov.shape), strict=True
    ):
        assert_allclose(one_mean, mean, rtol=0, atol=1e-4 * cov.max() ** 0.5)
        assert_allclose(one_cov, cov, rtol=0, atol=1e-4 * cov.max())


@forms
@pytest.mark.parametrize("place", ["near", "zero", "far", "mixed", "vague"])
@pytest.mark.parametrize("redundant", [False, True])
def test_a_repeated_reading_changes_nothing(kind, sensor_of, place, redundant):
    # With 137 the first rows are nearly dependent. Beside 1e5, differences cannot resolve those.
    for seed in SEEDS if place == "mixed" else [*SEEDS, 137]:
        mean, root, H, truth = draw(seed, place)
        prior, wanted = kind(mean, root @ root.T), conditioned(mean, root, H, H @ truth)
        if redundant:
            H = np.random.default_rng(seed + 1).normal(size=(len(H) + 1, len(H))) @ H
        sensor, z = sensor_of(H, 0), H @ truth
        once = prior.innovate(sensor(z))
        often = once.innovate(sensor(z)).innovate(sensor(z)).innovate(sensor(z))
        assert_is(often.mean, often.cov, *wanted)
        assert often.log_evidence == once.log_evidence
        for run in bf.filter_sequence, bf.smooth_sequence:
            result = run(prior, None, sensor, [z] * 3)
            assert_is(result.means, result.covs, *wanted)
        with pytest.raises(bf.ImpossibleReading):
            once.innovate(sensor(z + 0.01))


@forms
def test_noise_that_is_common_to_two_outputs_leaves_their_difference_known(kind, sensor_of):
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        H, root = rng.normal(size=(2, 3)), np.diag([1e4, 1e4, 1.0])
        sensor, z = sensor_of(H, np.ones((2, 2))), rng.normal(size=2)
        belief = kind(np.zeros(3), root**2).innovate(sensor(z)).innovate(sensor(z + 0.5))
        # The two draws of the noise are two more components of the state.
        rows = np.c_[H[[0, 1, 0]], [[1, 0], [1, 0], [0, 1]]]
        mean, cov = conditioned(np.zeros(5), np.diag([1e4, 1e4, 1, 1, 1]), rows, [*z, z[0] + 0.5])
        assert_is(belief.mean, belief.cov, mean[:3], cov[:3, :3])


@both
@pytest.mark.parametrize("place", ["near", "zero", "far"])
def test_what_is_known_stays_known_through_a_function_without_noise(kind, place):
    for seed in SEEDS:
        mean, root, H, truth = draw(seed, place)
        H, F = H[:1], np.vstack([H[0], np.eye(len(mean))[1:]])
        known = kind(mean, root @ root.T).innovate(bf.Sensor(H.dot, 0)(H @ truth))
        belief = known.predict(bf.Motion(F.dot, 0)()).innovate(bf.PositionFix(0, [0])(H @ truth))
        mean, cov = conditioned(mean, root, H, H @ truth)
        assert_is(belief.mean, belief.cov, F @ mean, F @ cov @ F.T)


@both
def test_a_perfect_output_may_repeat_beside_a_curved_one_and_a_gap(kind):
    def function(x):
        return [np.sin(x[2]), x[0] + 0.7 * x[1], x[0]]

    reading = bf.Sensor(function, [0.1, 0, 0])([0.3, 1.1, np.nan])
    root = np.array([[1.0, 0, 0], [0.4, 2, 0], [0, 0, 0.5]])
    belief = kind([0.2, -0.3, 0.1], root @ root.T)
    for _ in range(5):
        belief = belief.innovate(reading)
    mean, cov = conditioned([0.2, -0.3], root[:2, :2], [[1, 0.7]], [1.1])
    assert_is(belief.mean[:2], belief.cov[:2, :2], mean, cov)


def test_unscented_closes_in_on_a_curved_reading_and_then_stays():
    root = np.array([[0.3, 0], [0.1, 0.2]])
    belief, reading = bf.Unscented([0, 0], root @ root.T), bf.Sensor(lambda x: np.exp(x[0]), 0)(1.2)
    for _ in range(20):
        belief = belief.innovate(reading)
    assert_is(belief.mean, belief.cov, *conditioned([0, 0], root, [[1, 0]], [math.log(1.2)]))


def test_a_curved_perfect_reading_is_met_exactly():
    reading = bf.Sensor(lambda x: math.sqrt(x[0] + x[1]), 0)(0.1)
    belief = bf.Gaussian([0.5, 0.5], 1).innovate(
        reading
    )  # One extended step would leave its domain.
    assert_is(belief.mean, belief.cov, *conditioned([0.5, 0.5], np.eye(2), [[1, 1]], [0.01]))


@both
def test_perfect_ranges_taken_in_turn_meet_at_their_crossing(kind):
    beacons, truth = np.array([[0, 0], [6, 0], [0, 7]]), np.array([4.5, 3.4])
    belief = kind([4, 3], [[0.5, 0.1], [0.1, 0.2]])
    for beacon in np.tile(beacons, (3, 1)):
        belief = belief.innovate(bf.RangeOnly([beacon], 0)(math.dist(beacon, truth)))
        assert bf.nees(belief, truth) < 2
    assert_allclose(belief.mean, truth, atol=1e-9)


@pytest.mark.parametrize("vague", [1e30, 1e60, 1e200])
def test_a_vague_prior_keeps_the_variance_that_a_perfect_sensor_leaves(vague):
    std = vague**0.5
    belief = bf.Gaussian([0, 0], [vague, 1]).innovate(bf.LinearSensor([[1, 1]], 0)(1))
    assert_is(belief.mean, belief.cov, *conditioned([0, 0], np.diag([std, 1]), [[1, 1]], [1]))

    # The noise of the second output is a third component of the state.
    H = np.array([[1, 0.7, 0], [0.3, 1, 1]])
    belief = bf.Gaussian([0, 0], vague).innovate(bf.LinearSensor(H[:, :2], [0, 1])([1, 2]))
    mean, cov = conditioned(np.zeros(3), np.diag([std, std, 1]), H, [1, 2])
    assert_is(belief.mean, belief.cov, mean[:2], cov[:2, :2])

    # Two exact positions leave a third of the variance that the velocity gains between them.
    move, fix = bf.ConstantVelocity(1, dt=1), bf.PositionFix(0, [0])
    belief = prior = bf.Gaussian([0, 0], vague)
    for z in 1, 3:
        belief = belief.predict(move()).innovate(fix(z))
    result = bf.filter_sequence(prior, move, fix, [1, 3])
    for mean, cov in (belief.mean, belief.cov), (result.means[-1], result.covs[-1]):
        assert_is(mean, cov, [3, 2], np.diag([0, 1 / 3]))
