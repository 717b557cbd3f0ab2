"""The pytest plugin, in a user's project that has no conftest."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

from running.helpers import parked, write


def pytest_in_project(*arguments):
    """The outcome and message of each test, by its file's stem."""
    command = [sys.executable, "-m", "pytest", "--junit-xml", "out.xml", *arguments]
    subprocess.run(command, capture_output=True, check=False, timeout=120)
    return {
        case.get("name"): (case[0].tag, case[0].text) if len(case) else ("passed", "")
        for case in ElementTree.parse("out.xml").iter("testcase")
    }


def unrelated_files():
    write("pyproject.toml", tool={"pytest": {"ini_options": {"scenario_seeds": "3"}}})
    write("ruff.toml", extend="pyproject.toml")
    write("config/robot.toml", robot={"wheel": 0.1}, sensors={"lidar": {"port": 1}})
    write("config/game.toml", world={"size": 3}, player={}, audio={})
    Path("config/invalid.toml").write_bytes(b"= a parser's test data")


def test_scenarios_run_and_broken_ones_fail(diary):
    unrelated_files()
    parked("checks/good.toml", diary=diary.folder)
    parked("checks/bad.toml", by=0.4)
    write("checks/typo.toml", wrold={"corridor": "..."})
    write("checks/_part.toml", rate=5.0)
    write("checks/Cargo.toml", package={"name": "x"})
    for name, content in {
        "mac/old.toml": b"seed = 1\r[world]\rcorridor = 5\r",
        "scenarios/empty.toml": b"",
        "scenarios/wide.toml": '[world]\ncorridor = "..."'.encode("utf-16"),
        "alone/cut.toml": b'\xef\xbb\xbf[world]\r\ncorridor = "..',
    }.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(content)
    found = pytest_in_project("-m", "scenario")
    assert found.pop("good")[0] == "passed" and len(diary.pids) == 3
    messages = {
        "bad": "bad.toml --seed 2",
        "typo": "did you mean 'world'",
        "old": "must be text",
        "empty": "world: is needed",
        "wide": "not UTF-8",
        "cut": "not valid TOML",
    }
    assert found.keys() == messages.keys()
    for name, (outcome, text) in found.items():
        assert outcome == "failure" and messages[name] in text and "Traceback" not in text


def test_a_file_that_is_named_runs_on_the_seeds_asked_for(diary):
    unrelated_files()
    path = parked("_a.toml", diary=diary.folder)
    assert pytest_in_project(path, "--scenario-seeds", "2") == {"_a": ("passed", "")}
    assert len(diary.pids) == 2


def test_nothing_is_collected_or_run_unless_the_project_opts_in(diary):
    parked("scenarios/strangers.toml", diary=diary.folder)
    write("scenarios/load.toml", users=5)
    write("config/lint.toml", extends="base.toml")
    write("config/level.toml", world={"size": 3})
    Path("config/test_own.py").write_bytes(b"def test_own(): ...")
    write("pyproject.toml", tool={"pytest": {"ini_options": {}}})
    assert pytest_in_project() == {"test_own": ("passed", "")}
    assert pytest_in_project("scenarios", "config") == {"test_own": ("passed", "")}
    assert diary.pids == []
    assert pytest_in_project("scenarios/strangers.toml") == {"strangers": ("passed", "")}


def test_scenario_paths_are_run_even_outside_testpaths_and_nothing_else_is():
    options = {"testpaths": ["tests"], "scenario_paths": ["checks"], "scenario_seeds": "2"}
    write("pyproject.toml", tool={"pytest": {"ini_options": options}})
    parked("checks/deep/good.toml")
    write("checks/typo.toml", wrold={"corridor": "..."})
    write("tests/data/level.toml", world={"size": 3})
    found = {name: outcome for name, (outcome, _) in pytest_in_project().items()}
    assert found == {"good": "passed", "typo": "failure"}


def test_a_misspelt_scenario_path_is_refused():
    write("pyproject.toml", tool={"pytest": {"ini_options": {"scenario_paths": ["cheks"]}}})
    ran = subprocess.run([sys.executable, "-m", "pytest"], capture_output=True, text=True)
    assert ran.returncode == 4 and "cheks does not exist" in ran.stderr


def test_an_unrelated_project_imports_nothing_heavy(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # Others may import numpy.
    unrelated_files()
    Path("test_own.py").write_bytes(
        b"import sys\n"
        b"def test_light():\n"
        b"    assert 'bayesfilter_sim.pytest_plugin' in sys.modules\n"
        b"    assert not {'numpy', 'numba', 'pydantic', 'typer', 'rich'} & set(sys.modules)\n"
    )
    assert pytest_in_project("-p", "bayesfilter") == {"test_light": ("passed", "")}
