"""The hard cases with exact answers, and the malformed inputs."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayesfilter as bf
from grid import oracle

FOLDER = Path(__file__).parents[1] / "cases"
CASES = json.loads((FOLDER / "discrete.json").read_text(encoding="utf-8"))
MALFORMED = json.loads((FOLDER / "malformed.json").read_text(encoding="utf-8"))["discrete"]


def logs(values):
    return np.nan_to_num(np.array(values, dtype=float), nan=-np.inf, neginf=-np.inf)


def step_by_step(prior, move, rows):
    for row in rows:
        prior = prior if move is None else prior.predict(move)
        prior = prior if np.isnan(row).all() else prior.innovate(bf.LogLikelihood(row))
    return prior.probabilities, prior.log_probabilities, prior.log_evidence


def filtered(prior, move, rows, run=None):
    result = (run or bf.filter_sequence)(prior, move, bf.LogLikelihood, rows)
    return result.probabilities[-1], result.log_probabilities[-1], result.log_evidence


def smoothed(prior, move, rows):
    return filtered(prior, move, rows, bf.smooth_sequence)


@pytest.mark.parametrize("as_matrix", [False, True])
@pytest.mark.parametrize("run", [step_by_step, filtered, smoothed])
@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_hard_case(case, run, as_matrix):
    n, motion, wanted = len(case["prior"]), case["motion"], case["expected"]
    space, move = bf.Ring(n), bf.Transition(np.eye(n))() if as_matrix else None
    if motion:
        slips = {j - motion["origin"]: share for j, share in enumerate(motion["kernel"])}
        edge, move = motion["boundary"], bf.Shift(slips)(motion["offset"])
        space = space if edge == "wrap" else bf.Box([0], [n - 1], n, edge)
        if as_matrix and edge != "drop":
            move = bf.Transition(oracle.axis_matrix(n, slips, motion["offset"], edge))()
    table = logs(case["log_likelihood_table"])
    rows = np.array([np.full(n, np.nan) if z is None else table[z] for z in case["observations"]])
    prior = bf.Grid(space, case["prior"])
    if "error" in wanted:
        with pytest.raises(bf.ImpossibleReading):
            run(prior, move, rows)
        assert_allclose(prior.probabilities, case["prior"])
        return
    names = ("posterior", "log_posterior", "log_evidence")
    for name, got in zip(names, run(prior, move, rows), strict=True):
        assert_allclose(got, logs(wanted[name]), 0, case["tolerance"][name])


@pytest.mark.parametrize("case", MALFORMED["cases"], ids=lambda case: case["name"])
def test_malformed_case(case):
    given = {**MALFORMED["base"], **case["override"]}

    def run():
        move = bf.Shift(dict(zip((-1, 0, 1), given["kernel"], strict=True)))(1)
        prior = bf.Grid(bf.Ring(4), np.array(given["prior"]))
        return prior.predict(move).innovate(bf.Likelihood(np.array(given["likelihood"])))

    if case["wanted"] == "raise":
        (name,) = case["override"]
        with pytest.raises(ValueError, match="probabilities" if name == "prior" else name):
            run()
        return
    moved = sum(share * np.roll(given["prior"], k) for k, share in enumerate(given["kernel"]))
    wanted = moved * np.ravel(given["likelihood"])
    assert_allclose(run().probabilities, wanted / wanted.sum())
