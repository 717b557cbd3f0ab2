"""Whatever a file holds, it runs or is refused with a message."""

from contextlib import suppress

import numpy as np
import pytest
import tomli
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesfilter import BadFile
from bayesfilter_sim import Run, Trace, load_scenario
from bayesfilter_sim.config import tables
from bayesfilter_sim.world.tiles import read_floor

RICH = """
duration = 2.0
rate = 5.0
[world]
tile = 1.0
floor = "######\\n#rgDb#\\n#.br.#\\n######"
[robot]
drive = "point"
start = [1.5, 1.5]
route = [[4.5, 2.5]]
speed = 1.0
[odometry]
noise = { travel = 0.1, scale_error = 0.1 }
[sensors]
eye = { type = "colour", noise = { error = 0.1, latency = 0.2 } }
gps = { type = "position", rate = 2.0, noise = { std = 0.1, tails = 3, quantize = 0.1, bias = 0 } }
radio = { type = "beacons", points = [[0, 0]], range_max = 3, assumed = { std = 0.3 } }
[[faults]]
type = "kidnap"
at = 0.4
[[faults]]
type = "people"
count = 2
within = 2
until = 1.0
[[faults]]
type = "denied"
region = { x = [2, 3] }
[[actions]]
type = "set"
at = 0.6
key = "sensors.gps.noise.std"
value = 0.5
[[actions]]
type = "drive"
at = 1.2
speed = 1.0
[filters]
a = { type = "grid", cell = 0.5, expect = { rmse = 1, after = 1, recover_within = 1, nees = true } }
b = { type = "extended", sensors = ["gps", "radio"], gate = 0.9 }
d = { type = "kalman", sensors = "gps", expect = { nis = true, beats = "a" } }
c = { type = "particles", particles = 50, prior = [2, 2], prior_std = 1, jump = 0 }
"""
KEYS = sorted(
    {
        ".".join(map(str, key[:depth]))
        for key, _ in tables.leaves(
            {
                name: dict(enumerate(value)) if isinstance(value, list) else value
                for name, value in tomli.loads(RICH).items()
            }
        )
        for depth in range(1, len(key) + 1)
    }
)
SCALARS = st.sampled_from(
    [0, 1, -1, 2, 0.5, 1e-9, 1e-3, 999, 1e6, 1e300, np.inf, np.nan, True, "", "x", "a:b", "\0.py:x"]
)
VALUES = SCALARS | st.lists(SCALARS, max_size=3) | st.dictionaries(st.just("type"), SCALARS)


@pytest.fixture(scope="module")
def rich(tmp_path_factory):
    path = tmp_path_factory.mktemp("fuzz") / "rich.toml"
    path.write_text(RICH, encoding="utf-8")
    return load_scenario(path)


def finish(scenario):
    run = Run(scenario)
    trace = Trace(run)
    for _ in range(min(scenario.steps, 10)):
        trace.add(run.step())
    result = trace.result()
    assert all(np.isfinite(each.error).all() for each in result.filters.values())
    return result.verdicts, result.diagnoses


def test_the_seed_file_runs(rich):
    assert len(finish(rich)[0]) == 5


@settings(max_examples=250)
@given(st.sampled_from(KEYS), VALUES)
def test_any_value_at_any_key(rich, key, value):
    with suppress(BadFile):
        finish(rich.with_values({key: value}))


@settings(max_examples=100)
@given(st.integers(0, len(RICH)), st.integers(0, 12), st.binary(max_size=3))
def test_any_damage_to_the_text(rich, at, length, junk):
    path = rich.path.with_name("damaged.toml")
    path.write_bytes(RICH.encode()[:at] + junk + RICH.encode()[at + length :])
    with suppress(BadFile):
        finish(load_scenario(path))


@settings(max_examples=100)
@given(st.text("##..  rD\n\n\r\té", max_size=40))
def test_any_drawing(rich, text):
    values = {"world.floor": text, "robot": {"drive": "point"}, "faults": [{"type": "kidnap"}]}
    with suppress(BadFile):
        finish(rich.with_values(values))


@given(st.lists(st.text("#.r", min_size=3, max_size=3), min_size=1, max_size=4))
def test_a_drawing_is_its_map_with_the_last_row_lowest(rows):
    floor = read_floor("\n".join([*rows, "..."]), 0.5).floor
    for y, row in enumerate(reversed(rows), 1):
        for x, mark in enumerate(row):
            cell = np.rint(floor.to_cell(0.5 * x + 0.27, 0.5 * y + 0.27)).astype(int)
            assert floor.walls[tuple(cell)] == (mark == "#")
