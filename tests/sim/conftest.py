import numpy as np
import pytest
import tomli_w

from bayesfilter_sim import load_scenario
from bayesfilter_sim.engine.simulation import Simulation

ROOM = """
############
#..........#
#...#......#
#...#...##.#
#..........#
#..........#
############
"""


@pytest.fixture
def room():
    """A floor whose free space spans x from 1 to 11 and y from 1 to 6."""
    return {"floor": ROOM}


@pytest.fixture
def field():
    """The tables of a point robot on an open floor, 20 m by 10 m."""
    return {"world": {"floor": ("." * 20 + "\n") * 10}, "robot": {"drive": "point"}}


@pytest.fixture
def scenario(tmp_path):
    """Write a scenario file, from its text or its tables, and load it."""

    def write(text=None, name="scenario.toml", **tables):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(tomli_w.dumps(tables) if text is None else text, encoding="utf-8")
        return load_scenario(path)

    return write


@pytest.fixture
def simulate(scenario):
    """The frames of a world with no filter, from step 1 on."""

    def frames(seed=0, **tables):
        loaded = scenario(**tables)
        simulation = Simulation(loaded.source, seed)
        return [simulation.step() for _ in range(loaded.steps)]

    return frames


@pytest.fixture
def readings():
    """One sensor's values in some frames, as (readings, components)."""
    return lambda frames, name="s": np.array(
        [reading.values for frame in frames for reading in frame.readings if reading.sensor == name]
    )
