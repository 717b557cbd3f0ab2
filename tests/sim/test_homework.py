"""Setting the exercises, solving them rightly and wrongly, and grading them."""

import csv
import pickle
from pathlib import Path

import numpy as np
import pytest
import tomli
from typer.testing import CliRunner

from bayesfilter import BadFile
from bayesfilter_sim import Run, load_scenario, run_scenario
from bayesfilter_sim.cli.commands import application
from sim.solutions import RIGHT


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(*words):
    return CliRunner().invoke(application(), words, catch_exceptions=False)


def solved(exercise, old="", new="", **values):
    command("new", "hw.toml", "--exercise", exercise)
    assert old in RIGHT[exercise]
    Path("hw.py").write_text(RIGHT[exercise].replace(old, new), encoding="utf-8")
    return load_scenario("hw.toml").with_values(values)


@pytest.mark.parametrize("exercise", RIGHT)
def test_an_exercise_fails_until_it_is_solved(exercise):
    command("new", "hw.toml", "--exercise", exercise)
    blank = command("test", "hw.toml")
    assert blank.exit_code == 1 and "step 1, predict is not written yet" in blank.stdout
    Path("hw.py").write_text(RIGHT[exercise], encoding="utf-8")
    assert command("test", "hw.toml").exit_code == 0


@pytest.mark.parametrize("exercise", RIGHT)
def test_a_right_solution_follows_the_reference_and_finds_the_robot(exercise):
    result = run_scenario(pickle.loads(pickle.dumps(solved(exercise))))
    student, reference = result.filters.values()
    assert np.allclose(student.estimate, reference.estimate)
    assert np.median(student.error[-20:]) < 0.5


@pytest.mark.parametrize(
    ("exercise", "fast", "metres"), [("histogram", "grid", 0.05), ("kalman", "extended", 1e-6)]
)
def test_the_reference_agrees_with_the_fast_filter(exercise, fast, metres):
    table = tomli.loads(solved(exercise).to_toml())["filters"]["reference"] | {"type": fast}
    table |= {"jump": 0.0} if fast == "grid" else {}
    filters = run_scenario(load_scenario("hw.toml").with_values({"filters.fast": table})).filters
    gaps = abs(filters["fast"].estimate - filters["reference"].estimate)
    assert np.median(gaps[-20:]) < metres


@pytest.mark.parametrize(
    ("exercise", "old", "new", "words"),
    [
        (
            "histogram",
            "probabilities @ transition",
            "transition @ probabilities",
            "step 2, predict",
        ),
        ("histogram", "probabilities @ transition", "probabilities * transition", "1, predict ret"),
        ("histogram", " / probabilities.sum()", "", "step 1, innovate gave probabilities["),
        ("histogram", "return probabilities /", "probabilities /=", "innovate returned nothing"),
        ("histogram", "probabilities.sum()", "0", "1, innovate returned NaN or infinity"),
        ("histogram", "*= likelihood", "*= likelyhood", "NameError: name 'likelyhood' is not"),
        ("histogram", "*= likelihood", "*= -likelihood + 0.5", "step 1, innovate gave"),
        ("histogram", "def innovate", "def update", "step 1, innovate is missing from the file"),
        ("histogram", "return probabilities @ transition", "raise SystemExit", "(hw.py, line 5)"),
        ("kalman", "F.T", "F", "step 1, predict gave cov["),
        ("kalman", "F @ cov @ F.T", "cov", "step 1, predict gave cov["),
        ("kalman", "F @ cov @ F.T", "F * cov * F.T", "step 1, predict gave cov["),
        ("kalman", "F @ mean", "mean", "step 1, predict gave mean["),
        ("kalman", " + Q", "", "step 1, predict gave cov["),
        ("kalman", ", F @ cov @ F.T + Q", "", "predict must return 2 arrays: mean and cov"),
        ("kalman", "np.linalg.inv(H", "np.reciprocal(H", "step 1, innovate gave"),
        ("kalman", " + R", "", "step 1, innovate gave"),
        ("kalman", "z - H @ mean", "H @ mean - z", "step 1, innovate gave mean["),
        ("kalman", "- K @ H", "- 9 * K @ H", "step 1, innovate gave cov["),
        ("particles", "states[parents]", "states", "step 1, predict gave states["),
        ("particles", " + noise", "", "step 1, predict gave states["),
        ("particles", "np.ones(len(states)) / len(states)", "weights", "2, predict gave weights["),
        ("particles", "weights / weights.sum()", "weights", "step 1, innovate gave weights["),
    ],
)
def test_a_mistake_is_named_and_fails_only_its_own_half_step(exercise, old, new, words):
    verdicts = run_scenario(solved(exercise, old, new, duration=10.0)).verdicts
    (failed,) = [verdict for verdict in verdicts if not verdict.passed]
    assert words in failed.measured and len(verdicts) == 2


def test_the_frames_hold_what_the_students_functions_make():
    run = Run(solved("histogram", " / probabilities.sum()", ""))
    first, second = (run.step().filters["student"] for _ in range(2))
    likelihood = np.exp(second.readings[0][1].log_likelihood(second.belief.space.states))
    assert second.predicted.probabilities.sum() == pytest.approx(first.belief.probabilities.sum())
    assert np.allclose(second.belief.probabilities, second.predicted.probabilities * likelihood)


@pytest.mark.parametrize(
    ("exercise", "values"),
    [
        ("kalman", {"sensors.compass.type": "compass", "sensors.gps.noise.latency": 1.0}),
        ("histogram", {"robot.route": "still", "sensors.door.noise.error": 0.0}),
        ("particles", {"world": {"corridor": "..D.D", "ring": True}, "robot": {},
                       "sensors": {"door": {"type": "door"}}}),
    ],
)  # fmt: skip
def test_a_right_solution_passes_in_a_teachers_own_world(exercise, values):
    assert run_scenario(solved(exercise, **values)).passed


def test_a_function_that_is_never_called_does_not_pass():
    verdicts = run_scenario(solved("histogram", **{"sensors.door.enabled": False})).verdicts
    assert [verdict.passed for verdict in verdicts] == [True, False]


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"filters.reference.expect.predict_matches": True}, "needs a textbook filter with a"),
        ({"filters.student.cell": 0.001}, "makes 20,000 cells, and the limit is 2,500"),
        ({"filters.student.solution": "wh.py"}, "does not exist.*did you mean 'hw.py'"),
    ],
)
def test_a_bad_exercise_is_refused(values, words):
    with pytest.raises(BadFile, match=words):
        solved("histogram", **values)


def test_new_keeps_a_students_work():
    Path("hw.py").write_text("precious", encoding="utf-8")
    with pytest.raises(ValueError, match=r"hw\.py already exists"):
        command("new", "hw.toml", "--exercise", "kalman")
    assert [path.read_text(encoding="utf-8") for path in Path().iterdir()] == ["precious"]


def test_grade_marks_each_submission_whatever_the_others_do():
    command("new", "hw.toml", "--exercise", "histogram")
    right = RIGHT["histogram"]
    submissions = {
        "=ada.py": right.replace(" / probabilities.sum()", ""),
        "bob.py": "import os\nos._exit(0)",
        "cy.py": "def predict(:",
        "di/hw.py": "\ufeffprint('chatter')" + right.replace("\n", "\r\n"),
        "di/.hidden.py": "",
    }
    Path("class/di").mkdir(parents=True)
    for name, text in submissions.items():
        Path("class", name).write_bytes(text.encode())
    printed = command("grade", "hw.toml", "class", "--csv", "grades.csv").stdout
    rows = list(csv.reader(Path("grades.csv").read_text(encoding="utf-8").splitlines()))
    assert [row[:3] for row in rows] == [
        ["submission", "predict_matches", "innovate_matches"],
        ["'=ada.py", "1", "0"],
        ["bob.py", "0", "0"],
        ["cy.py", "0", "0"],
        ["di/hw.py", "1", "1"],
    ]
    assert "step 1, innovate gave" in rows[1][3] and "SyntaxError" in rows[3][3]
    assert "1 of 4 submissions passed" in printed


def test_grade_ends_a_submission_that_hangs():
    command("new", "hw.toml", "--exercise", "histogram")
    Path("class").mkdir()
    Path("class/stuck.py").write_text("import time\ntime.sleep(600)", encoding="utf-8")
    assert "did not finish in 1 s" in command("grade", "hw.toml", "class", "--timeout", "1").stdout
