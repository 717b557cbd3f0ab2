"""The localizer in the conditions of tests/conditions, which real robots meet."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

from bayesfilter_sim import run_scenario

FOLDER = Path(__file__).parents[1] / "conditions"
NAMES = sorted(path.stem for path in FOLDER.glob("*.toml"))


@cache
def run(name):
    return run_scenario(FOLDER / f"{name}.toml")


def jumps(result):
    """How much further than the robot the estimate moves in each step, in metres."""
    estimated = np.linalg.norm(np.diff(result.filters["grid"].estimate[:, :2], axis=0), axis=1)
    return estimated - np.linalg.norm(np.diff(result.truth[:, :2], axis=0), axis=1)


@pytest.mark.parametrize("name", NAMES)
def test_the_expectations_hold(name):
    verdicts = run(name).verdicts
    assert verdicts
    assert [f"{each.key}: {each.measured}" for each in verdicts if not each.passed] == []


@pytest.mark.parametrize("name", ["another-map-given", "off-the-map", "frozen-laser"])
def test_it_coasts_when_the_scans_do_not_fit(name):
    assert jumps(run(name)).max() < 0.5


@pytest.mark.parametrize(
    ("name", "word"),
    [("frozen-laser", "frozen"), ("mirrored-laser", "mirror"), ("turned-laser", "turned")],
)
def test_a_faulty_laser_is_reported(name, word):
    assert word in " ".join(run(name).filters["grid"].problems).lower()


@pytest.mark.parametrize("name", ["honest-covariance", "glass", "mirror", "sweep", "kidnap"])
def test_a_sound_laser_is_not_reported(name):
    assert run(name).filters["grid"].problems == ()


def test_there_is_no_search_before_it_is_asked_for():
    result = run("on-request")
    waiting = (result.time >= 5.0) & (result.time < 10.0)
    grid = result.filters["grid"]
    assert grid.wrong[waiting].all()
    assert "localized" not in grid.status[waiting]
