"""The process that compiles a scenario's kernels on a second core."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import psutil
import pytest

from bayesfilter_sim import ahead, cli
from bayesfilter_sim.ahead.compiling import look_up
from bayesfilter_sim.ahead.signatures import parsed, written

STALE = "run `python benchmarks/list_kernels.py`"
START = """
import sys, psutil
from bayesfilter_sim import ahead
from bayesfilter_sim.scenario.catalog import find_scenario

ahead._cores = lambda: {cores}
ahead.compile_ahead(find_scenario({scenario!r}))
assert "numba" not in sys.modules
started = psutil.Process().children()
"""
THEN_RUN = """
assert [process.wait() for process in started] == [0]
from numba.core.event import install_recorder
from bayesfilter_sim import run_scenario

with install_recorder("numba:compile") as compiles:
    run_scenario("rooms")
print({event.data["dispatcher"].__name__ for _, event in compiles.buffer})
"""


@pytest.fixture
def printed(tmp_path):
    """Starts compiling ahead on an empty cache, in a new process, which goes on with `code`."""

    def printed(code, scenario="rooms", cores=2):
        program = START.format(scenario=str(scenario), cores=cores) + code
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-c", program]
        return subprocess.check_output(command, env=environment, text=True).strip()

    return printed


def test_it_leaves_the_default_scenario_nothing_to_compile_and_is_not_started_again(printed):
    assert printed(THEN_RUN) == "set()", STALE
    assert printed("print(started)") == "[]"


THEN_SHARE = """
from numba.core.event import install_recorder
from bayesfilter_sim.engine.runner import Run

for step in range(30):
    ahead.share_the_work(find_scenario("swarm"), step)
    with install_recorder("numba:compile") as compiles:
        if step:
            run.step()
        else:
            run = Run(find_scenario("swarm"))
    print(*[event.data["dispatcher"].__name__ for _, event in compiles.buffer], end="")
"""


@pytest.mark.parametrize("is_killed", [False, True])
def test_sharing_the_work_leaves_the_steps_nothing_to_compile(printed, is_killed):
    first = "started[0].kill()" if is_killed else ""
    assert printed(first + THEN_SHARE, "swarm") == ""


def test_it_ends_with_the_command(printed):
    assert not psutil.pid_exists(int(printed("print(started[0].pid)", "office")))


@pytest.mark.parametrize(
    ("line", "started"),
    [
        ("watch", [("rooms", True)]),
        ("watch Office --seed 1", [("office", True)]),
        ("test sonar", [("sonar", False)]),
        ("localize run.bag --out run.tum", [("office", False)]),
        ("map run.bag --out floor.yaml", [("mapping", False)]),
        ("localize --help", []),
        ("test missing.toml", []),
        ("list", []),
        ("", []),
    ],
)
def test_a_command_starts_it_on_the_kernels_that_it_will_call(monkeypatch, line, started):
    calls = []
    monkeypatch.setattr(ahead, "compile_ahead", lambda path, how: calls.append((path.stem, how)))
    cli._start_compiling(*line.split())
    assert calls == started


def test_it_is_not_started_on_one_core_or_for_a_bad_file(printed, tmp_path):
    (tmp_path / "bad.toml").write_text("[", encoding="utf-8")
    assert printed("print(started)", cores=1) == "[]"
    assert printed("print(started)", tmp_path / "bad.toml") == "[]"


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ('extends = "rooms"\nseed = 5', "rooms"),
        ('extends = "office"\nfilters.grid.type = "mapper"', "mapping"),
        ('sensors.mine.type = "laser"\nfilters.mine.type = "grid"', "office"),
    ],
)
def test_a_users_scenario_takes_the_list_of_a_similar_one(tmp_path, text, name):
    (tmp_path / "mine.toml").write_text(text, encoding="utf-8")
    assert ahead.most_like(tmp_path / "mine.toml") == name


class Named(NamedTuple):
    cells: np.ndarray
    size: float


def test_argument_types_are_read_back_as_they_were_written(monkeypatch):
    monkeypatch.setattr(Named, "__module__", "builtins")
    monkeypatch.setattr("builtins.Named", Named, raising=False)
    arrays = np.ones((2, 2), bool).T, np.frombuffer(bytes(8)), np.ones(4, np.float32)[::2]
    kind = numba.typeof((*arrays, True, None, b"", bytearray(), (1.0, 2.0), Named(arrays[0], 1.0)))
    assert parsed(written(kind)) == kind


LISTED_ANEW = """
import json, list_kernels
from bayesfilter_sim.scenario.catalog import find_scenario

names = "linear", "office", "mapping"
print(json.dumps(list_kernels.listed({name: find_scenario(name) for name in names})))
"""


def test_the_lists_are_up_to_date():
    def calls(lists, name):
        parts = lists["scenarios"][name]
        labels = parts["start"] + parts["first_step"] + parts["later"]
        return {(label.rstrip("'"), str(lists["kernels"][label])) for label in labels}

    for label in ahead.lists()["kernels"]:
        kernel, signature = look_up(label)
        assert kernel.py_func.__code__.co_argcount == len(signature), f"{label}: {STALE}"
    benchmarks = Path(__file__).parents[2] / "benchmarks"
    anew = json.loads(subprocess.check_output([sys.executable, "-c", LISTED_ANEW], cwd=benchmarks))
    for name in anew["scenarios"]:
        assert calls(ahead.lists(), name) == calls(anew, name), STALE
