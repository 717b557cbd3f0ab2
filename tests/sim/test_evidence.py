"""Which readings count in `nis` and `log_evidence`, and what a plug-in filter is told."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from bayesfilter_sim import Run, load_scenario, run_scenario

PLUGINS = """
from typing import NamedTuple
import bayesfilter as bf
from bayesfilter_sim import FilterSpec

class Reckoning(NamedTuple):
    gaussian: bf.Gaussian
    mean = property(lambda self: self.gaussian.mean)
    cov = property(lambda self: self.gaussian.cov)

    def predict(self, move):
        return Reckoning(self.gaussian.predict(move))

    def innovate(self, reading):
        return self

class Deaf(FilterSpec):
    def initial(self, setup):
        return Reckoning(setup.prior)
"""


@pytest.fixture
def gated(scenario, field):
    """A Kalman filter with a gate, on position fixes with this noise."""

    def load(noise, faults=(), **spec):
        expect = {"nis": True, "log_evidence": -200}
        filters = {"f": {"type": "kalman", "gate": 0.99, "expect": expect, **spec}}
        sensors = {"gps": {"type": "position", "noise": noise}}
        return scenario(**field, duration=20, sensors=sensors, filters=filters, faults=[*faults])

    return load


@pytest.mark.parametrize("noise", [{}, {"bias": 1.0}, {"latency": 0.3}, {"outliers": 0.05}])
def test_refusing_good_readings_after_a_kidnap_fails(gated, noise):
    kidnap = {"type": "kidnap", "at": 19.7 - noise.get("latency", 0)}
    result = run_scenario(gated(noise, [kidnap], prior="uniform"))
    assert result.filters["f"].error[-1] > 4
    assert [verdict.held for verdict in result.verdicts] == [False, False]


def test_refused_readings_are_scored_as_the_textbook_scores_any(gated):
    loaded = gated({}, [{"type": "kidnap", "at": 19}], gate=0.9)
    squares = []
    evidence = 0.0
    for frame in Run(loaded):
        predicted = frame.filters["f"].predicted
        residual = frame.readings[0].values - predicted.mean
        cov = predicted.cov + 0.3**2 * np.eye(2)
        squares.append(residual @ np.linalg.solve(cov, residual))
        evidence += multivariate_normal.logpdf(residual, cov=cov)
    found = run_scenario(loaded).filters["f"]
    assert found.innovations["gps"].nis == pytest.approx(squares)
    assert found.log_evidence[-1] == pytest.approx(evidence)


@pytest.mark.parametrize(("noise", "gate"), [({"outliers": 0.05}, 0.999), ({}, 0.8)])
def test_a_gate_that_does_its_job_passes(gated, noise, gate):
    result = run_scenario(gated(noise, gate=gate))
    assert result.passed and not result.diagnoses


def test_a_gate_does_not_hide_overconfidence(gated):
    (diagnosis,) = run_scenario(gated({"std": 0.3}, assumed={"gps": {"std": 0.1}})).diagnoses
    assert diagnosis.finding == "overconfident"
    assert diagnosis.fit.fitted == pytest.approx(0.3, rel=0.1)


def test_an_impossible_reading_has_no_evidence(scenario):
    loaded = scenario(
        world={"corridor": ".D.."},
        robot={"start": [1.5], "route": "still"},
        sensors={"s": {"type": "door", "noise": {"error": 0.3}, "assumed": {"error": 0}}},
        filters={"f": {"type": "grid", "cell": 1, "jump": 0, "expect": {"log_evidence": -99}}},
        duration=3,
    )
    (verdict,) = run_scenario(loaded).verdicts
    assert (verdict.measured, verdict.passed) == ("-inf", False)


@pytest.fixture
def deaf(tmp_path):
    """The corridor and its expectations, with a plug-in that ignores its readings."""
    (tmp_path / "mine.py").write_text(PLUGINS, encoding="utf-8")
    corridor = load_scenario("corridor")
    expect = corridor.settings.filters["grid"].expect.model_dump(exclude_unset=True)
    spec = {"type": f"{tmp_path / 'mine.py'}:Deaf", "expect": expect}
    return corridor.with_values({"filters": {"f": spec}})


def test_a_plug_in_is_not_told_the_start_unless_the_file_says_so(deaf):
    assert not run_scenario(deaf).passed
    prior = Run(deaf).frame.filters["f"]
    assert (prior.estimate[0], prior.cov[0, 0]) == pytest.approx((10, 20**2 / 12))
    for told in {"filters.f.prior": "start"}, {"filters.f.prior_std": 0.2}:
        frame = Run(deaf.with_values(told)).frame
        assert frame.filters["f"].estimate == frame.truth


def test_a_filter_that_keeps_no_evidence_does_not_pass_on_it(deaf):
    (verdict,) = run_scenario(deaf.with_values({"filters.f.expect": {"log_evidence": -9}})).verdicts
    assert (verdict.measured, verdict.passed) == ("nothing to measure", False)
