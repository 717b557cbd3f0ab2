"""The hard cases with exact answers, and the malformed inputs."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayesfilter as bf

FOLDER = Path(__file__).parents[1] / "cases"
CASES = json.loads((FOLDER / "linear_gaussian.json").read_text(encoding="utf-8"))
MALFORMED = json.loads((FOLDER / "malformed.json").read_text(encoding="utf-8"))["linear_gaussian"]
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])


def as_matrices(case, kind=bf.Gaussian):
    motion, sensor = bf.LinearMotion(case["F"], case["Q"]), bf.LinearSensor(case["H"], case["R"])
    return kind(case["x0"], case["P0"]), motion, sensor, case["z"]


def as_functions(case, kind):
    F, H = np.array(case["F"]), np.array(case["H"])
    motion = bf.Motion(lambda x: F @ x, case["Q"], jacobian=lambda x: F)
    sensor = bf.Sensor(lambda x: H @ x, case["R"], jacobian=lambda x: H)
    return kind(case["x0"], case["P0"]), motion, sensor, case["z"]


def check(case, **results):
    for key, got in results.items():
        if key in case["expected"]:
            error = np.abs(got - np.array(case["expected"][key]))
            assert np.all(error <= case["tolerance"]["atol"][key]), (key, error)


@each_case
@pytest.mark.parametrize("build", [as_matrices, as_functions])
@pytest.mark.parametrize("kind", [bf.Gaussian, bf.Unscented])
def test_step_by_step(case, build, kind):
    belief, motion, sensor, zs = build(case, kind)
    for z in zs:
        belief = belief.predict(motion()).innovate(sensor(z))
    check(case, filtered_mean=belief.mean, filtered_cov=belief.cov)
    check(case, log_evidence=belief.log_evidence)


@each_case
@pytest.mark.parametrize("build", [as_matrices, as_functions])
@pytest.mark.parametrize("kind", [bf.Gaussian, bf.Unscented])
def test_as_a_sequence(case, build, kind):
    filtered = bf.filter_sequence(*build(case, kind))
    smoothed = bf.smooth_sequence(*build(case, kind))
    for result in (filtered, smoothed):
        check(case, filtered_mean=result.means[-1], filtered_cov=result.covs[-1])
        check(case, log_evidence=result.log_evidence)
    check(case, smoothed_mean=smoothed.means[0], smoothed_cov=smoothed.covs[0])


def one_step(case):
    prior, motion, sensor, z = as_matrices(case)
    return prior.predict(motion()).innovate(sensor(z))


@pytest.mark.parametrize("case", MALFORMED["cases"], ids=lambda case: case["name"])
def test_malformed(case):
    given = MALFORMED["base"] | case["override"]
    given["z"] = [float(component) for component in given["z"]]
    if case["wanted"] == "raise":
        with pytest.raises(ValueError, match="^z " if "z" in case["override"] else "^cov "):
            one_step(given)
    else:
        got, wanted = one_step(given), one_step(MALFORMED["base"])
        assert_array_equal(got.mean, wanted.mean)
        assert_allclose(got.cov, wanted.cov)


@each_case
def test_among_tracks_with_gaps_of_their_own(case):
    prior, motion, sensor, zs = as_matrices(case)
    steps = len(zs)
    # Missing readings after the end change nothing before it.
    tracks = np.full((11, steps + 11, len(case["H"])), np.nan)
    tracks[:, :steps] = np.array(zs, dtype=float)
    for track in range(10):
        tracks[track, steps + track] = 1.0
    filtered = bf.filter_sequence(prior, motion, sensor, tracks)
    smoothed = bf.smooth_sequence(prior, motion, sensor, tracks)
    for result in (filtered, smoothed):
        check(case, filtered_mean=result.means[-1, steps - 1], log_evidence=result.log_evidence[-1])
        check(case, filtered_cov=result.covs[-1, steps - 1])
    check(case, smoothed_mean=smoothed.means[-1, 0], smoothed_cov=smoothed.covs[-1, 0])
