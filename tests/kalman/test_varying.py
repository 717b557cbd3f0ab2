"""Models that change at each step, and tracks of different lengths."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayesfilter as bf
from bayesfilter.textbook import KalmanFilter

PRIOR = bf.Gaussian([0, 0], 1)
CART, FIX = bf.ConstantVelocity(0.1), bf.PositionFix(0.5, [0])


def textbook_means(Fs, Qs, Hs, Rs, zs, us):
    """The filtered and the Rauch-Tung-Striebel means."""
    belief, steps = KalmanFilter(np.zeros(2), np.eye(2)), []
    for F, Q, H, R, z, u in zip(Fs, Qs, Hs, Rs, zs, us, strict=True):
        predicted = belief.predict(bf.LinearMotion(F, Q, offset=u)())
        smoother_gain = belief.cov @ F.T @ np.linalg.inv(predicted.cov)
        belief = predicted.innovate(bf.LinearSensor(H, R)(z))
        steps.append((belief.mean, predicted.mean, smoother_gain))
    smoothed = [belief.mean]
    for (x, _, _), (_, ahead, back) in zip(steps[-2::-1], steps[:0:-1], strict=True):
        smoothed.insert(0, x + back @ (smoothed[0] - ahead))
    return [step[0] for step in steps], smoothed


@pytest.mark.parametrize("form", ["matrices", "functions", "a list for each track"])
def test_each_step_has_its_own_model(form):
    rng = np.random.default_rng(0)
    Fs, Hs = rng.normal(size=(7, 2, 2)), rng.normal(size=(7, 1, 2))
    Qs, Rs = rng.uniform(0.1, 1, (7, 2, 1)) * np.eye(2), rng.uniform(0.1, 1, (7, 1, 1))
    zs, us = rng.normal(size=(6, 7, 1)), rng.normal(size=(6, 7, 2))
    zs[range(6), range(6)] = np.nan
    motion = [bf.LinearMotion(F, Q, np.eye(2)) for F, Q in zip(Fs, Qs, strict=True)]
    sensor = [bf.LinearSensor(H, R) for H, R in zip(Hs, Rs, strict=True)]
    if form == "functions":
        sensor = [bf.Sensor(H.dot, R) for H, R in zip(Hs, Rs, strict=True)]
    if form == "a list for each track":
        sensor = [sensor] * 6
    tracks = zip(zs, us, strict=True)
    expected = np.array([textbook_means(Fs, Qs, Hs, Rs, *track) for track in tracks])
    for index, run in enumerate([bf.filter_sequence, bf.smooth_sequence]):
        assert_allclose(run(PRIOR, motion, sensor, zs, us).means, expected[:, index], atol=1e-7)


def test_mistakes_name_their_remedy():
    with pytest.raises(ValueError, match=r"^H must be one matrix.*a list of models"):
        bf.LinearSensor(np.ones((5, 1, 2)), 1)
    with pytest.raises(ValueError, match=r"^sensor must list a model for each of 3 steps, not 2"):
        bf.filter_sequence(PRIOR, None, [FIX] * 2, [1, 2, 3])
    with pytest.raises(ValueError, match=r"^controls must have a row for each step"):
        bf.filter_sequence(PRIOR, CART, FIX, [[1, 2], [3]], [[1], [1, 1]])
    with pytest.raises(ValueError, match=r"^zs must have rows of one length"):
        bf.most_likely_path(bf.Grid.uniform(bf.Ring(2)), None, bf.Likelihood, [[1], [1, 2]])


@pytest.mark.parametrize("run", [bf.filter_sequence, bf.smooth_sequence])
@pytest.mark.parametrize("shared", [False, True], ids=["own controls", "shared controls"])
def test_ragged_tracks_are_each_run_as_if_alone(run, shared):
    rng = np.random.default_rng(0)
    zs = [rng.normal(size=steps) for steps in (4, 9, 0, 4, 1)]
    steps = [np.linspace(1, 2, 9)[: len(z)] if shared else rng.uniform(1, 2, len(z)) for z in zs]
    priors = [bf.Gaussian([start, 0], 1) for start in range(5)]
    result = run(priors, CART, FIX, zs, steps[1] if shared else steps)
    for track, z in enumerate(zs):
        alone = run(priors[track], CART, FIX, z, steps[track])
        assert_allclose(result.means[track], alone.means)
        assert_allclose(result.covs[track], alone.covs)
        assert result.log_evidence[track] == pytest.approx(alone.log_evidence)


def test_a_grid_takes_ragged_tracks_and_a_model_for_each_step():
    prior = bf.Grid(bf.Labels(["rain", "dry"]), [0.6, 0.4])
    days = [bf.Transition([[p, 1 - p], [0.3, 0.7]]) for p in (0.7, 0.2, 0.9)]
    seen = [bf.TableSensor({"yes": [p, 0.2], "no": [1 - p, 0.8]}) for p in (0.9, 0.6, 0.99)]
    zs = [["yes", None, "no"], ["no"]]
    result = bf.filter_sequence(prior, days, seen, zs)
    for track, symbols in enumerate(zs):
        belief = prior
        for step, z in enumerate(symbols):
            belief = belief.predict(days[step]()).innovate(seen[step](z))
            assert_allclose(result.probabilities[track][step], belief.probabilities)
        assert result.log_evidence[track] == pytest.approx(belief.log_evidence)
    smoothed = bf.smooth_sequence(prior, days[:2], seen[:2], ["yes", "no"])
    first = np.array([0.54, 0.46]) * [0.9, 0.2] * [0.2 * 0.4 + 0.8 * 0.8, 0.3 * 0.4 + 0.7 * 0.8]
    assert_allclose(smoothed.probabilities[0], first / first.sum())
    paths = bf.most_likely_path(prior, days[0], seen[0], zs).labels
    assert paths == [bf.most_likely_path(prior, days[0], seen[0], z).labels for z in zs]


@pytest.mark.parametrize("same_noise", [True, False])
def test_noise_is_fitted_over_ragged_tracks_with_a_sensor_for_each_step(same_noise):
    """With a known state, the likeliest variance is the mean square of the weighted residuals."""
    rng = np.random.default_rng(0)
    Hs = rng.normal(size=(12, 2))
    shape = np.ones(12) if same_noise else rng.uniform(1, 4, 12)
    errors = [rng.normal(0, 3, steps) for steps in (12, 5)]
    zs = [Hs[: len(error)] @ [1, 2] + error for error in errors]
    sensors = list(map(bf.LinearSensor, Hs, shape))
    fit = bf.fit_noise(bf.Gaussian([1, 2], 0), None, sensors, zs)
    factor = np.concatenate([error**2 / shape[: len(error)] for error in errors]).mean()
    fitted = [sensor(0).noise_root(None).item() ** 2 for sensor in fit.sensor]
    assert_allclose(fitted, factor * shape, rtol=1e-4)
