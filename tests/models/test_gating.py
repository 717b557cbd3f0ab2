"""`Gated` against a filter that is told which readings are bad, and against the truth."""

import pickle

import numpy as np
import pytest

import bayesfilter as bf

GPS, COMPASS, DRIVE = bf.PositionFix(0.3), bf.Compass(0.05), bf.Unicycle(0.05, 0.02, dt=0.1)
BEACONS = np.array([[0, 20], [30, 0], [-10, -20]])
SENSORS = {
    "gps": [GPS],
    "gps and compass": [GPS, COMPASS],
    "camera": [bf.RangeBearing(BEACONS, 0.1, 0.02)],
    "a radio for each beacon": [bf.RangeOnly([beacon], 0.1) for beacon in BEACONS],
}


def drive(belief, sensors, fault, steps=150, seed=0):
    """Each step's error, and the share of readings refused. `fault` changes the true pose."""
    rng = np.random.default_rng(seed)
    pose, errors, refused = np.zeros((1, 3)), [], []
    for step in range(steps):
        pose = fault(step, pose, DRIVE(1.0, 0.05).sample(pose, rng))
        belief = belief.predict(DRIVE(1.0, 0.05))
        for sensor in sensors:
            belief = belief.innovate(sensor(sensor.sample(pose, rng)[0]))
            refused.append(not belief.accepted)
        errors.append(np.hypot(*(belief.mean - pose[0])[:2]))
    return np.array(errors), np.mean(refused)


def wheel_spin(step, before, after):
    return before if 40 <= step < 60 else after


def kidnap(step, before, after):
    return after + np.array([6, -8, 2]) * (step == 60)


@pytest.mark.parametrize("kind", [bf.Gaussian, bf.Unscented])
@pytest.mark.parametrize("sensors", SENSORS)
@pytest.mark.parametrize("fault", [wheel_spin, kidnap])
def test_a_sensor_is_not_locked_out(kind, sensors, fault):
    errors, refused = drive(bf.Gated(kind([0, 0, 0], 0.01)), SENSORS[sensors], fault)
    assert errors[100:].max() < 0.5
    assert refused < 0.15


@pytest.mark.parametrize("burst", [1, 30])
def test_outliers_are_ignored_even_in_a_burst(burst):
    rng = np.random.default_rng(0)
    told = bf.Gaussian([0, 0, 0], 0.01)
    gated = bf.Gated(told)
    for step in range(200):
        told, gated = (each.predict(DRIVE(1.0, 0.0)) for each in (told, gated))
        fix = np.array([0.1 * (step + 1), 0]) + rng.uniform(-0.3, 0.3, 2)
        bad = step % 50 >= 50 - burst
        gated = gated.innovate(GPS(fix + bad * rng.normal(0, 100, 2)))
        told = told if bad else told.innovate(GPS(fix))
        assert gated.accepted != bad
    np.testing.assert_allclose(gated.mean, told.mean)
    assert gated.log_evidence == pytest.approx(told.log_evidence)


def test_a_biased_sensor_stays_refused_beside_a_sound_one():
    belief = bf.Gated(bf.Gaussian([0, 0], 0.1))
    for _ in range(30):
        belief = belief.innovate(GPS([9, 9]))
        assert not belief.accepted
        belief = belief.innovate(GPS([0, 0]))


@pytest.mark.parametrize(
    ("wrong", "bias", "period"), [(GPS, [9, 0], 10), (COMPASS, [1.0], 1), (COMPASS, [1.0], 10)]
)
def test_a_slower_sound_sensor_overrules_a_steadily_wrong_one(wrong, bias, period):
    rng = np.random.default_rng(100)
    belief, pose, errors = bf.Gated(bf.Gaussian([0, 0, 0], 0.01)), np.zeros((1, 3)), []
    for step in range(200):
        pose = DRIVE(1.0, 0.05).sample(pose, rng)
        z = wrong.sample(pose, rng)[0] + np.multiply(bias, step >= 30)
        belief = belief.predict(DRIVE(1.0, 0.05)).innovate(wrong(z))
        if step % period == 0:
            belief = belief.innovate(GPS(GPS.sample(pose, rng)[0]))
        errors.append(np.hypot(*(belief.mean - pose[0])[:2]))
    assert max(errors[80:]) < 0.7


@pytest.mark.parametrize("period", [1, 8])
def test_a_sensor_without_gaussian_noise_supports_the_belief_too(period):
    line = bf.Box([0], [10], 101)
    belief = bf.Gated(bf.Grid.from_belief(bf.Gaussian([2], 0.1), line))
    near_two = bf.Likelihood(np.where(abs(line.states[:, 0] - 2) < 1, 0.95, 0.05))
    means = []
    for step in range(60):
        belief = belief.innovate(bf.PositionFix(0.3, [0])(8))
        belief = belief.innovate(near_two) if step % period == 0 else belief
        means.append(belief.mean[0])
    np.testing.assert_allclose(means[20:], 2, atol=0.1)


def test_the_replaced_belief_comes_back_when_a_fault_ends_and_can_be_replaced_again():
    belief = told = bf.Gaussian([0, 0, 7], 0.01)
    belief = bf.Gated(belief)
    for z in [[9, 9]] * 10 + [[0, 0]] * 40:
        belief = belief.innovate(GPS(z))
        told = told if z[0] else told.innovate(GPS(z))
    np.testing.assert_allclose(belief.cov, told.cov)
    for _ in range(5):
        belief = belief.innovate(GPS([-9, 9]))
    np.testing.assert_allclose(belief.mean[:2], [-9, 9], atol=0.02)


def test_a_fast_sensor_with_outliers_does_not_keep_a_slow_one_out():
    belief = bf.Gated(bf.Gaussian([0, 0, 0], 0.01))
    for _ in range(5):
        for heading in [0.0] * 10 + [2.0] + [0.0] * 10:
            belief = belief.predict(DRIVE(0, 0)).innovate(COMPASS(heading))
        belief = belief.innovate(GPS([9, 9]))
    np.testing.assert_allclose(belief.mean, [9, 9, 0], atol=0.02)


START = bf.Gaussian([0, 0], 0.01)


@pytest.mark.parametrize(
    "start",
    [
        lambda: START,
        lambda: bf.Particles.from_belief(START, 5000),
        lambda: bf.Grid.from_belief(START, bf.Box([-2, -2], [8, 8], [101, 101])),
    ],
    ids=["Gaussian", "Particles", "Grid"],
)
def test_after_its_patience_the_belief_is_that_of_the_refused_readings(start):
    belief, accepted = bf.Gated(start(), patience=4), []
    for _ in range(4):
        belief = pickle.loads(pickle.dumps(belief.innovate(GPS([5, 6]))))
        accepted.append(belief.accepted)
    assert accepted == [False, False, False, True]
    assert type(belief.belief) is type(start())
    np.testing.assert_allclose(belief.mean, [5, 6], atol=0.02)
    np.testing.assert_allclose(belief.cov.diagonal(), 0.3**2 / 4, rtol=0.15)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("z", [[1e300, 0], [1e100, np.nan]])
def test_a_wild_reading_is_only_refused(z):
    belief = bf.Gated(START).innovate(GPS(z))
    assert not belief.accepted
    assert belief.innovate(GPS([0, 0])).accepted


def test_a_timeline_gates_late_readings_as_if_they_came_in_order():
    fixes = [(t / 10, GPS([t / 10 + 5 * (t > 10), 0])) for t in range(1, 31)]
    ends = []
    for order in np.arange(30), np.random.default_rng(0).permutation(30):
        line = bf.Timeline(bf.Gated(bf.Gaussian([0, 0, 0], 0.01)), DRIVE, 0, control=(1, 0))
        for index in order:
            line.innovate(*fixes[index])
        ends.append(line.belief.mean)
    np.testing.assert_array_equal(*ends)
    np.testing.assert_allclose(ends[0], [8, 0, 0], atol=0.02)


def test_a_grid_that_is_sure_of_its_cell_expects_readings_from_all_of_it():
    fix = bf.PositionFix(0.01, [0])
    grid = bf.Grid.uniform(bf.Box([0], [10], 11)).innovate(fix(3.3))
    assert bf.nis(grid, fix(3.3)) == pytest.approx(0.3**2 / (1 / 12 + 0.01**2))
    assert bf.nees(grid, [3.3]) == pytest.approx(0.3**2 * 12)
    assert bf.Gated(grid).innovate(fix(3.3)).accepted


def test_two_peaks_expect_the_range_of_a_peak_and_not_that_of_their_mean():
    radio, peaks = bf.RangeOnly([[0, 0]], 0.1), bf.Particles([[3.0, 4.0], [3.0, -4.0]])
    assert bf.nis(peaks, radio(5.1)) == pytest.approx(1)
    for belief in peaks, bf.Grid.from_belief(peaks, bf.Box([-5, -5], [5, 5], 101)):
        assert bf.Gated(belief).innovate(radio(5.0)).accepted
        assert not bf.Gated(belief).innovate(radio(3.0)).accepted
