"""An exception in a plug-in is one failed result, which shows the user's own line."""

import textwrap
from pathlib import Path
from xml.etree import ElementTree

import pytest

from bayesfilter import BadFile
from bayesfilter_sim import PluginError, load_scenario, run_scenario
from bayesfilter_sim.filters.gaussian import KalmanSpec
from running.helpers import noisy, parked, strict_json, write

PLUGINS = """
import sys
import numpy as np
import bayesfilter as bf
from bayesfilter_sim import FilterSpec, SensorSpec

{importing}

class Height(SensorSpec):
    def model(self, world, noise):
        {model}
        return bf.Sensor(lambda state: state[0], noise.std**2)

    def measure(self, model, scene, rng):
        {measure}
        return super().measure(model, scene, rng)

class Mine(FilterSpec):
    def initial(self, setup):
        {initial}
        return setup.prior

    def predict(self, belief, inputs):
        {predict}
        return belief
"""
PLACES = ["importing", "model", "measure", "initial", "predict"]
MISTAKES = {
    "np.ones(2) + np.ones(3)": "ValueError",
    "bf.Gaussian([0, 0], [[1]])": "ValueError",
    "import not_installed": "ModuleNotFoundError",
    "open('no such table.csv')": "FileNotFoundError",
    "raise bf.BadFile('a table of its own')": "BadFile",
    "sys.exit(0)": "SystemExit",
}


def with_plugins(source, **spec):
    Path("mine.py").write_text(source, encoding="utf-8")
    return write(
        "a.toml",
        duration=2.0,
        world={"corridor": "." * 10},
        sensors={"s": {"type": "mine:Height", **spec.pop("sensor", {})}},
        filters={"f": {"type": "mine:Mine", **spec}},
    )


def broken(place, line):
    """The scenario, and the number of the line that raises."""
    source = PLUGINS.format(**dict.fromkeys(PLACES, "pass") | {place: line})
    return with_plugins(source), source[: source.index(line)].count("\n") + 1


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("line", MISTAKES)
def test_it_fails_its_scenario_and_nothing_else(run, place, line):
    path, number = broken(place, line)
    outputs = "--junit", "out.xml", "--json", "out.json"
    status, out, _ = run("test", path, parked("b.toml"), "--seeds", 2, *outputs)
    assert status == 1 and "FAIL a" in out and "PASS b" in out
    assert out.count(f'mine.py", line {number}') == 1 and "runner.py" not in out
    root = ElementTree.parse("out.xml").getroot()
    assert (root.get("tests"), root.get("errors")) == ("2", "1")
    assert line in root.find(".//error").text
    record = strict_json("out.json")["scenarios"][0]["runs"][0]
    assert MISTAKES[line] in record["error"] and f"mine.py, line {number}" in record["error"]
    assert line in record["traceback"]


def test_a_syntax_error_is_shown_in_the_report_as_text(run):
    path, number = broken("importing", "<b>oops")
    status, out, _ = run("test", path, parked("b.toml"), "--report", "r", "--csv", "c", "--jobs", 2)
    assert status == 1 and f"line {number}" in out and "PASS b" in out
    assert "&lt;b&gt;oops" in Path("r/index.html").read_text(encoding="utf-8")
    assert "one of the inputs" in run("test", path, "--json", "mine.py").err


@pytest.mark.parametrize("place", ["importing", "predict"])
def test_the_window_command_shows_the_line_too(run, monkeypatch, place):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    status, _, err = run("watch", broken(place, "int('x')")[0], "--frames", 3)
    assert status == 1 and "int('x')" in err


def test_python_callers_get_the_exception_itself():
    with pytest.raises(PluginError) as raised:
        load_scenario(broken("model", "1 / 0")[0])
    assert isinstance(raised.value.__cause__, ZeroDivisionError)
    with pytest.raises(ValueError, match=r"in the filter 'f' at 0\.1 s") as raised:
        run_scenario(broken("predict", "int('x')")[0])
    assert not isinstance(raised.value, BadFile)


@pytest.mark.parametrize("method", ["initial", "predict"])
def test_a_fault_of_the_simulator_is_not_blamed_on_the_file(monkeypatch, method):
    monkeypatch.setattr(KalmanSpec, method, lambda *_: int("x"))
    with pytest.raises(ValueError, match="invalid literal") as raised:
        run_scenario(noisy("a.toml"))
    assert not isinstance(raised.value, BadFile)


@pytest.mark.parametrize("kind", ["grid", "particles"])
def test_a_prior_off_the_map_is_a_mistake_in_the_file(kind):
    spec = {"type": kind, "prior": [900.0, 900.0, 0.0]}
    with pytest.raises(BadFile, match=r"filters\.grid\.prior: "):
        run_scenario(load_scenario("twin-rooms").with_values({"filters.grid": spec}))


@pytest.mark.parametrize(
    ("scenario", "broken_part"),
    [
        ("twin-rooms", "bayesfilter_sim.filters.localizing.Localizer"),
        ("twin-rooms", "bayesfilter_sim.filters.localizing.first_frame"),
        ("corridor", "bayesfilter_sim.filters.base.FilterSpec.start"),
    ],
)
@pytest.mark.parametrize("kind", ["grid", "particles"])
def test_a_sound_prior_is_not_blamed_for_another_fault(monkeypatch, scenario, broken_part, kind):
    loaded = load_scenario(scenario).with_values({"filters.grid": {"type": kind, "prior": "start"}})
    monkeypatch.setattr(broken_part, lambda *_, **__: int("x"))
    with pytest.raises(ValueError, match="invalid literal") as raised:
        run_scenario(loaded)
    assert not isinstance(raised.value, BadFile)


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_filter_that_turns_to_nan_fails_and_every_output_is_written(run, monkeypatch):
    source = PLUGINS.format(**dict.fromkeys(PLACES, "pass")) + textwrap.dedent("""
        class Diverged(Mine):
            def step(self, previous, inputs):
                frame = super().step(previous, inputs)
                return frame._replace(estimate=frame.estimate * np.nan, cov=frame.cov * np.nan)
    """)
    path = with_plugins(source, type="mine:Diverged", expect={"converge_within": 9})
    status, out, _ = run("test", path, "--report", "r", "--csv", "c", "--json", "out.json")
    assert status == 1 and "not a number" in out
    scores = strict_json("out.json")["scenarios"][0]["filters"]["f"]["worst"]
    assert (scores["rmse"], scores["wrong"]) == (None, 1)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    assert "'f' is not a number at 0.1 s" in run("watch", path, "--frames", 3).err


LAPLACE = """
import numpy as np
from bayesfilter_sim import SensorSpec

class Reading:
    def __init__(self, value, scale):
        self.value = value
        self.scale = scale

    def log_likelihood(self, states):
        return -abs(states[:, 0] - self.value) / self.scale - np.log(2 * self.scale)

class Laplace:
    def __init__(self, scale):
        self.scale = scale

    def sample(self, states, rng):
        return rng.laplace(states[:, 0], self.scale)

    def __call__(self, values):
        return Reading(values[0], self.scale)

class Height(SensorSpec):
    gaussian = False

    def model(self, world, noise):
        return Laplace(noise.std)
"""


def test_a_sensor_that_is_not_gaussian_needs_no_measure():
    result = run_scenario(with_plugins(LAPLACE, type="grid", sensor={"noise": {"bias": 1.0}}))
    assert result.filters["f"].offset[-1, 0] == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    ("source", "noise"), [(LAPLACE, {"tails": 3}), (LAPLACE.replace("def sample", "def draw"), {})]
)
def test_what_such_a_sensor_lacks_is_named(source, noise):
    with pytest.raises(TypeError, match="override measure"):
        run_scenario(with_plugins(source, type="grid", sensor={"noise": noise}))
