"""All that is on the screen is true of the half-step shown."""

import math
import re

import numpy as np
import pytest
from typer.testing import CliRunner

from bayesfilter_sim.cli.commands import application
from bayesfilter_sim.metrics.expectations import Expect
from bayesfilter_sim.viewer.graphics import theme
from viewer.screen import ROOM, scenario_file


def test_a_uniform_prediction_is_not_called_localized(watch):
    screen = watch(scenario_file(ROOM))
    screen.press("n")
    text = screen.text()
    assert "localized" not in text
    assert float(re.search(r"x \S+ ± (\S+)", text)[1]) > 2
    screen.press("n")
    assert screen.frame.filters["grid"].estimate[:2] == pytest.approx([2, 2], abs=0.2)
    assert "lost" in text and "lost" not in screen.text()


def test_a_kalman_prediction_has_the_predicted_numbers(watch):
    screen = watch("linear", step=1)
    screen.press("tab")
    before = screen.frame.filters["kalman"]
    screen.press("n")
    shown = screen.frame.filters["kalman"]
    motion = np.array(screen.frame.motion[:2])
    cov = before.cov + 0.2**2 * math.hypot(*motion) * np.eye(2)
    assert shown.estimate == pytest.approx(before.estimate + motion)
    assert shown.cov == pytest.approx(cov)
    assert f"claims {3 * math.sqrt(cov[0, 0]):.1f} m" in screen.text()
    assert len(screen.snapshot.result.time) == 1, "the charts stop before the reading"
    screen.press("n")
    assert len(screen.snapshot.result.time) == 2


def test_expectations_are_judged_at_the_step_shown(watch):
    screen = watch("bayes", step=15)
    assert "2 of 2 met" in screen.text()
    screen.go_to(1)
    assert "2 pending" in screen.text()
    assert "ambiguous now" in screen.text()


def test_a_uniform_corridor_has_no_hypothesis(watch):
    screen = watch("corridor")
    assert screen.frame.filters["grid"].hypotheses == ()
    assert "no place in particular" in screen.text()


def test_the_spread_beside_a_pose_is_that_of_the_whole_belief(watch):
    screen = watch("twin-rooms", step=30)
    # Half of the belief is 6 m away along x.
    spread = float(re.search(r"x \S+ ± (\S+)", screen.text())[1])
    assert spread == pytest.approx(6 / math.sqrt(2), abs=0.5)


def test_bars_that_do_not_change_keep_their_height(watch):
    screen = watch("bayes")
    prior = theme.mix(theme.PANEL, theme.ACCENT, 0.55)
    counts = []
    for _ in range(3):
        counts.append(screen.count(prior, screen.window.layout.stage))
        screen.press("n")
    assert counts[0] > 5000
    assert counts == pytest.approx([counts[0]] * 3, rel=0.01)


def test_the_entropy_chart_starts_with_the_prior(watch):
    screen = watch("bayes")
    assert "1.4 nats" in screen.text()
    screen.go_to(1)
    after = -(4 / 7) * math.log(4 / 7) - (3 / 7) * math.log(1 / 7)
    assert screen.snapshot.entropy("grid") == pytest.approx([math.log(4), after])


def test_a_likelihood_is_labelled_with_what_was_read(watch):
    screen = watch("bayes", step=3)
    assert "Likelihood no door" in screen.text()


def test_tooltips_have_no_exponents_and_give_nothing_away(watch):
    screen = watch("linear", step=10)
    screen.move(screen.at(15.0, 9.0))
    assert "<0.0001% in this cell" in screen.text()
    screen = watch("bayes")
    screen.press("n")
    screen.move((screen.at(1.5)[0], screen.camera.rect.bottom - 20))
    assert "in this cell" not in screen.text()
    screen.press("n")
    assert "57.1% in this cell" in screen.text()


def test_expectations_are_in_words(watch):
    text = watch("kidnap").text()
    assert "Time to recover from a fault at most 3 s" in text
    assert [key for key in Expect.model_fields if "_" in key and key in text] == []


def test_the_default_belief_narrows_slowly_blurs_sharpens_and_is_kidnapped(watch):
    screen = watch("rooms")
    areas = {}
    blurs = []
    for step in range(2, 42, 3):
        screen.go_to(step)
        prior, predicted, _, posterior = screen.snapshot.breakdown.heatmaps
        blurs.append(predicted.credible_area / prior.credible_area)
        areas[screen.frame.time] = predicted.credible_area, posterior.credible_area
        assert screen.frame.time > 10 or screen.frame.filters["grid"].status != "localized"
    assert np.mean([after < before for before, after in areas.values()]) > 0.8
    assert areas[1][1] > areas[4][1] > areas[10][1] > areas[19][1]
    assert np.median(blurs) > 1.3
    screen.go_to(43)
    assert "kidnap" in screen.text()


def test_particles_are_dots_that_can_be_told_apart(watch):
    from scipy.ndimage import label

    screen = watch("swarm")
    blue = screen.pixels(screen.camera.rect)[..., 2] > 170
    assert label(blue)[1] > 1000


def test_a_students_mistake_counts_from_its_step_on(watch):
    CliRunner().invoke(application(), ["new", "hw.toml", "--exercise", "histogram"])
    screen = watch("hw.toml", step=3)
    screen.press("n")
    assert screen.text().count("not at step 1") == 2
    screen.go_to(0)
    assert "not at step" not in screen.text()


def test_a_localizers_prediction_is_as_sure_as_its_predicted_belief(watch):
    screen = watch("kidnap", step=100)
    seen = set()
    while screen.frame.step < 123:
        screen.press("n")
        state = screen.frame.filters["grid"]
        if screen.snapshot.predicting and state.status == "localized":
            assert state.belief.elsewhere < 0.1
            assert state.cov[0, 0] < 0.3**2
        if screen.snapshot.predicting:
            seen.add(str(state.status))
            assert sum(weight for _, weight in state.hypotheses) <= 1.001 - state.belief.elsewhere
    assert seen >= {"localized", "ambiguous"}


def test_a_belief_that_a_search_has_changed_is_not_said_to_wait(watch):
    screen = watch("office")
    while not screen.frame.filters["grid"].hypotheses:
        screen.press("n")
    assert "barely moved" not in screen.text()
    assert screen.snapshot.breakdown.heatmaps.posterior.credible_area < 50
