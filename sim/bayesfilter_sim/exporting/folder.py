"""The folder of an export: a bag, its map, the true poses, and a scenario to judge poses with."""

import tempfile
from pathlib import Path
from typing import Any

import tomli
import tomli_w

from bayesfilter import BadFile
from bayesfilter.output import blaming
from bayesfilter.robot import write_map
from bayesfilter.robot.logs.tum import tum_line
from bayesfilter_sim.config import tables
from bayesfilter_sim.engine.simulation import Simulation
from bayesfilter_sim.exporting.bag import lasers_of, writing_bag
from bayesfilter_sim.filters.trajectory import UNMEASURABLE
from bayesfilter_sim.metrics.trajectory import RIGHT_METRES
from bayesfilter_sim.reports.outputs import make_folder
from bayesfilter_sim.scenario.loading import Scenario

JUDGE = "judge.toml"
POSES = "poses.tum"
WRITTEN = ("bag", "map.yaml", "map.png", "truth.tum", JUDGE)
# These judge a status that a program reports, and a TUM file has no way to say "ambiguous".
OF_STATUS = ("status", "localized", "lost", "falsely_localized")


def export(scenario: Scenario, folder: Path) -> None:
    """Run the world with no filter, and write its files. They appear only once all are whole."""
    if not scenario.source.simulated:
        raise BadFile(f"{scenario.path}: replays a log; give that log to your localizer")
    if not lasers_of(scenario.settings):
        raise BadFile(f"{scenario.path}: has no laser or sonar, so a bag would hold no scans")
    for name in (*WRITTEN, POSES):
        if (folder / name).exists():
            raise ValueError(f"{folder / name} already exists; remove it, or name another folder")
    make_folder(folder)
    with blaming(folder), tempfile.TemporaryDirectory(prefix=".", dir=folder) as temporary:
        scratch = Path(temporary)
        assert scenario.world.assumed_floor is not None
        write_map(scratch / "map.yaml", scenario.world.assumed_floor)
        (scratch / JUDGE).write_text(_judge(scenario, folder), encoding="utf-8")
        _write_run(scenario, scratch)
        for path in list(scratch.iterdir()):
            path.rename(folder / path.name)


def _write_run(scenario: Scenario, folder: Path) -> None:
    simulation = Simulation(scenario.source, scenario.settings.seed)
    with (
        writing_bag(folder / "bag", scenario.settings, simulation.first_frame()) as bag,
        (folder / "truth.tum").open("w", encoding="utf-8") as truth,
    ):
        for _ in range(scenario.steps):
            frame = simulation.step()
            bag.add(frame)
            truth.write(tum_line(frame.time, simulation.scene.pose))


def _judge(scenario: Scenario, folder: Path) -> str:
    """A copy of the scenario whose one filter is the outside program's poses."""
    table = tomli.loads(scenario.to_toml(folder))
    table["description"] = f"The poses that an outside localizer made from {scenario.name}."
    table["seed"] = scenario.settings.seed
    if "actions" in table:
        table["actions"] = [each for each in table["actions"] if not _sets_a_filter(each)]
    outside = {"type": "trajectory", "poses": POSES, "expect": _expectations(scenario)}
    table["filters"] = {"outside": outside}
    return tomli_w.dumps(table, multiline_strings=True)


def _sets_a_filter(action: dict[str, Any]) -> bool:
    return tables.split(action.get("key", ""))[0] == "filters"


def _expectations(scenario: Scenario) -> dict[str, Any]:
    """What the first filter that has any is expected to meet, as far as poses can show it."""
    for spec in scenario.settings.filters.values():
        expect = spec.expect
        left_out = {*UNMEASURABLE, *OF_STATUS, *expect.fails, "beats"}
        if kept := {key: getattr(expect, key) for key in expect.stated if key not in left_out}:
            return kept | ({"after": expect.after} if expect.after else {})
    return {"final_error": RIGHT_METRES}
