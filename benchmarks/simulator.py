"""The simulator's speed: `python benchmarks/simulator.py`, with the `peers` extra installed.

The world step: one robot with a noisy 180-beam, 360-degree laser drives round a 20 m room with
eight boxes, in this simulator and in IR-SIM (headless), with no filter in either. Ours includes
planning the route, noisy odometry and building the frame. The two scans are first checked to agree.

Real time: the whole of `run_scenario` for five minutes at 10 Hz on the intel map, with the grid
filter, no initial pose and a kidnap, against the time simulated. It needs ../shared/data.
"""

import math
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from timing import Row, best_times, compare, report

# isort: split
import numpy as np
import tomli_w
import yaml

from bayesfilter.robot import OccupancyMap, write_map
from bayesfilter_sim import Scenario, load_scenario, run_scenario
from bayesfilter_sim.engine.simulation import Simulation

INTEL = Path(__file__).resolve().parents[2] / "shared" / "data" / "laser" / "intel" / "map.yaml"
SIDE, PIXEL, BOX, STEPS = 20.0, 0.05, 1.5, 1000
BOXES = [(5, 5), (10, 6), (15, 5), (6, 10), (14, 10), (5, 15), (10, 14), (15, 15)]
START, CORNERS = [2.0, 2.0, 0.0], [[18.0, 2.0], [18.0, 18.0], [2.0, 18.0], [2.0, 2.0]]


def scenario(folder: Path, **table: object) -> Scenario:
    path = folder / "scenario.toml"
    path.write_text(tomli_w.dumps(table), encoding="utf-8")
    return load_scenario(path)


def our_room(folder: Path) -> Simulation:
    cells = np.zeros((round(SIDE / PIXEL),) * 2, np.int8)
    for centre in BOXES:
        column, row = (round((value - BOX / 2) / PIXEL) for value in centre)
        cells[row : row + round(BOX / PIXEL), column : column + round(BOX / PIXEL)] = 100
    walled = np.pad(cells, 1, constant_values=100)
    write_map(folder / "room.yaml", OccupancyMap(walled, PIXEL, (-PIXEL, -PIXEL, 0)))
    robot = {"start": START, "route": CORNERS, "loop": True}
    room = scenario(folder, world={"map": "room.yaml"}, robot=robot)
    return Simulation(room.source, seed=0)


def their_room(folder: Path) -> object:
    import irsim

    walls = [[0, 0], [SIDE, 0], [SIDE, SIDE], [0, SIDE], [0, 0]]
    box = {"name": "rectangle", "length": BOX, "width": BOX}
    laser = {"name": "lidar2d", "number": 180, "angle_range": math.tau - 1e-6, "range_max": 20}
    robot = {
        "kinematics": {"name": "diff"},
        "shape": {"name": "circle", "radius": 0.2},
        "state": START,
        "goal": [[*corner, 0] for corner in CORNERS],
        "vel_max": [0.5, 1.5],
        "behavior": {"name": "dash", "loop": True},
        "sensors": [{**laser, "noise": True, "std": 0.02}],
    }
    obstacles = [{"shape": box, "state": [*centre, 0]} for centre in BOXES]
    obstacles.append({"shape": {"name": "linestring", "vertices": walls}, "state": [0, 0, 0]})
    world = {"height": SIDE, "width": SIDE, "step_time": 0.1}
    path = folder / "irsim.yaml"
    text = yaml.safe_dump({"world": world, "robot": [robot], "obstacle": obstacles})
    path.write_text(text, encoding="utf-8")
    return irsim.make(str(path), display=False, disable_all_plot=True, log_level="ERROR")


def world_step(folder: Path) -> Row:
    ours, theirs = our_room(folder), their_room(folder)
    theirs.step()
    (reading,) = ours.step().readings
    angles = np.linspace(-math.pi, math.pi, 180)
    expected = np.interp(angles, -math.pi + math.tau * np.arange(180) / 180, reading.ideal)
    assert np.median(abs(theirs.get_lidar_scan()["ranges"] - expected)) < 0.1
    return compare(
        "world step, 180 beams",
        "IR-SIM",
        lambda: [ours.step() for _ in range(STEPS)],
        lambda: [theirs.step() for _ in range(STEPS)],
        steps=STEPS,
        target=5,
    )


def real_time(folder: Path) -> Row:
    intel = scenario(
        folder,
        duration=300,
        world={"map": str(INTEL)},
        faults=[{"type": "kidnap", "at": 150}],
        filters={"grid": {"type": "grid", "expect": {"final_error": 0.2, "recover_within": 5}}},
    )
    assert run_scenario(intel).passed
    (seconds,) = best_times(lambda: run_scenario(intel), repeats=5)
    return Row("300 s at 10 Hz on intel, grid filter", "real time", seconds, intel.duration, 200)


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        yield world_step(Path(folder))
        if INTEL.exists():
            yield real_time(Path(folder))
        else:
            print("The row on the intel map needs ../shared/data.", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(report(rows()))
