"""Kidnaps in simulation, on other people's maps and in worse conditions than the real logs have.

    python benchmarks/kidnaps.py [FOLDER] [--first-seed N]

FOLDER holds a folder for each of `MAPS`; it defaults to ../shared/data/maps. Each run has no
initial pose and is kidnapped every 40 s, which is up to 20 m. A stretch is found if the pose is
right throughout its last 20 s. Wrong "localized" poses count from 2 s into a stretch.

Each map is run with ten seeds. The localizer was tuned with seeds 101, 102 and 201 to 210 in view.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import tomli_w

from bayesfilter_sim import run_scenario

MAPS = ("willow", "f1tenth_stata_basement", "nav2_warehouse", "nav2_depot", "f1tenth_columbia")
SEEDS, STRETCH, STRETCHES = 10, 40, 6
CONDITIONS = {
    "a clear floor, 180 degrees": ({"fov": 3.1416, "beams": 181}, []),
    "60 boxes and 5 people, 270 degrees": (
        {"fov": 4.71, "beams": 270, "range_max": 12},
        [{"type": "furniture", "count": 60}, {"type": "people", "count": 5, "within": 3}],
    ),
    "20 boxes, a 5 m laser": ({"beams": 360, "range_max": 5}, [{"type": "furniture", "count": 20}]),
}


def counts(path, floor, laser, faults, seed):
    kidnaps = [{"type": "kidnap", "at": STRETCH * k} for k in range(1, STRETCHES)]
    scenario = {
        "duration": STRETCH * STRETCHES - 0.25,
        "rate": 4,
        "world": {"map": str(floor.resolve())},
        "odometry": {"noise": {"travel": 0.06, "turn": 0.08, "veer": 0.03, "scale_error": 0.02}},
        "sensors": {"lidar": {"type": "laser", "noise": {"outliers": 0.01}, **laser}},
        "faults": kidnaps + faults,
    }
    path.write_text(tomli_w.dumps(scenario), encoding="utf-8")
    result = run_scenario(path, seed)
    grid, (stretch, since) = result.filters["grid"], np.divmod(result.time, STRETCH)
    missed = len(set(stretch[grid.wrong & (since >= STRETCH / 2)]))
    localized = (grid.status == "localized") & (since >= 2)
    sums = (localized & grid.wrong).sum(), localized.sum(), (since >= 2).sum()
    return np.array([STRETCHES - missed, STRETCHES, *sums])


def main(folder, first_seed):
    seeds = range(first_seed, first_seed + SEEDS)
    print(
        '| conditions | stretches found | steps "localized" | of those, wrong |\n|---|--:|--:|--:|'
    )
    floors = [next((folder / name).glob("*.yaml")) for name in MAPS]
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "kidnaps.toml")
        for name, condition in CONDITIONS.items():
            runs = [counts(path, floor, *condition, seed) for floor in floors for seed in seeds]
            found, stretches, wrong, localized, steps = sum(runs)
            shares = f"{localized / steps:.0%} | {wrong / localized:.2%}"
            print(f"| {name} | {found}/{stretches} | {shares} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    maps = Path(__file__).parents[2] / "shared/data/maps"
    parser.add_argument("folder", nargs="?", type=Path, default=maps)
    parser.add_argument("--first-seed", type=int, default=301)
    main(**vars(parser.parse_args()))
