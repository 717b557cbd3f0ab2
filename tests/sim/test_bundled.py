"""The scenarios that ship: they pass, and they would not if a filter were broken."""

import numpy as np
import pytest

import bayesfilter as bf
from bayesfilter.robot import PoseGrid
from bayesfilter.robot.localization.hypotheses import Hypotheses
from bayesfilter_sim import Run, Trace, bundled_scenarios, load_scenario, run_scenario
from bayesfilter_sim.scenario.catalog import DEFAULT, bundled_folder

NAMES = list(bundled_scenarios())
# A mapper has a pose graph in place of the two verbs; test_mapper.py breaks that.
WITH_VERBS = [name for name in NAMES if name != "mapping"]


def test_the_catalog():
    assert len(NAMES) >= 15
    assert DEFAULT in NAMES
    assert sorted(NAMES) == sorted(path.stem for path in bundled_folder().glob("*.toml"))


@pytest.mark.parametrize("name", NAMES)
def test_each_passes_and_explains_itself(name):
    result = run_scenario(name)
    assert result.verdicts
    assert [verdict for verdict in result.verdicts if not verdict.passed] == []
    others = [load_scenario(other).settings.description for other in NAMES if other != name]
    assert load_scenario(name).settings.description not in ["", *others]


@pytest.mark.parametrize(
    ("name", "verb"),
    # In "bayes" nothing moves, so there is nothing to predict.
    [(name, "innovate") for name in WITH_VERBS]
    + [(name, "predict") for name in WITH_VERBS if name != "bayes"],
)
def test_each_fails_when_a_verb_does_nothing(name, verb, monkeypatch):
    for belief in (bf.Grid, bf.Gaussian, bf.Unscented, bf.Particles, PoseGrid, Hypotheses):
        monkeypatch.setattr(belief, verb, lambda self, *_, **__: self)
    run = Run(name)
    trace = Trace(run)
    expecting = {v.filter for v in trace.result().verdicts if not v.should_fail}
    for frame in run:
        trace.add(frame)
        # A lost filter searches at every step, which is slow, so stop once a miss is final.
        if frame.step % 10 == 0:
            so_far = trace.result()
            kidnapped = any(event.type == "kidnap" for _, event in so_far.events)
            final = {"max_error", "converge_within"} if kidnapped else {"max_error"}
            if {
                v.filter for v in so_far.verdicts if v.key in final and v.held is False
            } >= expecting:
                break
    assert expecting
    assert {v.filter for v in trace.result().verdicts if not v.passed} >= expecting


def test_the_grid_and_the_kalman_filter_agree_on_the_linear_problem():
    grid, kalman = run_scenario("linear").filters.values()
    np.testing.assert_allclose(grid.estimate, kalman.estimate, atol=0.03)
    np.testing.assert_allclose(grid.cov, kalman.cov, atol=0.02)
    np.testing.assert_allclose(grid.log_evidence, kalman.log_evidence, atol=0.2)


def test_each_reading_in_bayes_multiplies_the_odds_by_four_or_a_quarter():
    odds = 1 / 3
    for frame in Run("bayes"):
        odds *= 4 if frame.readings[0].text == "a door" else 1 / 4
        state = frame.filters["grid"]
        assert state.belief.probabilities[1] == pytest.approx(odds / (1 + odds))
        assert state.hypotheses[0].weight == pytest.approx(odds / (1 + odds))


def test_overconfidence_is_named_with_its_sensor_and_the_right_noise():
    (diagnosis,) = run_scenario("overconfident").diagnoses
    assert diagnosis[:2] == ("overconfident", "overconfident")
    assert diagnosis.fit[:3] == ("gps", "std", 0.01)
    assert diagnosis.fit.fitted == pytest.approx(0.05, rel=0.1)


def test_twin_rooms_are_two_places_of_one_half():
    *_, frame = Run("twin-rooms")
    first, second = frame.filters["grid"].hypotheses[:2]
    assert abs(first.state[0] - second.state[0]) == pytest.approx(6, abs=0.2)
    assert [first.weight, second.weight] == pytest.approx([0.5, 0.5], abs=0.1)


def test_two_peaks_are_both_held_until_the_robot_turns():
    run = Run("two-peaks")
    trace = Trace(run)
    for frame in run:
        trace.add(frame)
    places = trace.result().filters["grid"].places
    assert (places[5], places[-1]) == (2, 1)


def test_the_crowd_blocks_about_a_third_of_the_beams():
    blocked = [
        np.mean(scan.ideal < scan.model.ranges(frame.truth, frame.furniture) - 0.01)
        for frame in Run("crowd")
        for scan in frame.readings
        if len(frame.people)
    ]
    assert 0.25 < np.mean(blocked) < 0.45
