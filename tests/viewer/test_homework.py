"""A student's solution, and an outside program's poses, in the window."""

from pathlib import Path

import pytest
from typer.testing import CliRunner

from bayesfilter_sim.cli.commands import application
from bayesfilter_sim.viewer.graphics import theme
from bayesfilter_sim.viewer.panels import corridor
from bayesfilter_sim.viewer.playback import file_watcher
from sim.solutions import RIGHT
from viewer.screen import ROOM, scenario_file


def command(*words):
    CliRunner().invoke(application(), words, catch_exceptions=False)


def save(source):
    Path("hw.py").write_text(source, encoding="utf-8")


def test_saving_a_solution_shows_its_belief_beside_the_reference(watch, monkeypatch):
    monkeypatch.setattr(file_watcher, "POLL", 0)
    command("new", "hw.toml", "--exercise", "histogram")
    screen = watch(Path("hw.toml"), step=3)
    assert "predict is not written yet" in screen.text() and "evidence 0" not in screen.text()
    assert "0 of 2 met" in screen.text()
    assert screen.snapshot.displays["student"].heatmap.peak == pytest.approx(0.01)
    reference = [screen.count(theme.FILTERS[1], row) > 200 for row in corridor._rows(screen.camera)]
    assert reference == [True, True, False, True]

    save("def predict(:")
    screen.settle()
    assert "SyntaxError" in screen.text()
    save(RIGHT["histogram"])
    screen.settle()
    screen.go_to(3)
    student, reference = (each.heatmap for each in screen.snapshot.displays.values())
    assert student.values == pytest.approx(reference.values) and student.peak > 0.05
    assert "÷ evidence" in screen.text() and "not written" not in screen.text()


def test_going_back_shows_the_verdicts_of_that_step(watch):
    command("new", "hw.toml", "--exercise", "histogram")
    save(RIGHT["histogram"].replace("probabilities @ transition", "transition @ probabilities"))
    screen = watch(Path("hw.toml"), step=5)
    for step, held in [(5, [False, True]), (1, [True, True]), (2, [False, True])]:
        screen.go_to(step)
        assert [verdict.held for verdict in screen.snapshot.judged.verdicts] == held


@pytest.mark.parametrize(
    ("exercise", "old", "new"),
    [
        ("histogram", " / probabilities.sum()", " * 1e-30"),
        ("histogram", " / probabilities.sum()", " * 1e30"),
        ("kalman", "F @ mean + u", "30 * mean"),
        ("kalman", "F.T + Q", "F * 1e3"),
        ("kalman", "F.T + Q", "F.T * 1e-9"),
        ("particles", "states[parents]", "30 * states[parents]"),
        ("particles", "weights / weights.sum()", "weights * 1e-170"),
    ],
)
def test_a_belief_that_runs_wild_is_still_shown(watch, exercise, old, new):
    command("new", "hw.toml", "--exercise", exercise)
    save(RIGHT[exercise].replace(old, new))
    screen = watch(Path("hw.toml"))
    for step in (1, 4, 12):
        screen.go_to(step)
        screen.press("right")
        assert screen.player.error is None and "where the textbook" in screen.text()


def test_a_file_of_poses_is_shown_with_no_uncertainty(watch):
    command("export", str(scenario_file(ROOM)), "--out", "out")
    poses = Path("out/truth.tum").read_text(encoding="utf-8").splitlines()
    Path("out/poses.tum").write_text("\n".join(poses[5:]), encoding="utf-8")
    screen = watch(Path("out/judge.toml"), step=2)
    assert "There is no pose" in screen.text()
    screen.go_to(9)
    assert "The pose comes from a file" in screen.text() and "±" not in screen.text()
    assert "nats" not in screen.text()
