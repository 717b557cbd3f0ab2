"""Where a run comes from: a scenario file or a log. The simulator loads only when one opens."""

import copy
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from bayesfilter.robot import Localizer
    from bayesfilter_sim.engine.runner import Run


class ScenarioSource(NamedTuple):
    path: Path
    seed: int | None = None

    def open(self) -> "Run":
        from bayesfilter_sim.engine.runner import Run

        return Run(self.path, self.seed)

    def files(self, run: "Run") -> list[Path]:
        """The files to reload on."""
        return run.scenario.inputs

    def save(self, run: "Run") -> Path:
        """Write a scenario that replays the run, in the current folder and under a new name."""
        scenario, stem = run.as_scenario(), self.path.stem.partition("-saved")[0]
        for number in count(1):
            path = Path(f"{stem}-saved-{number}.toml")
            try:
                path.touch(exist_ok=False)
            except FileExistsError:
                continue
            break
        try:
            scenario.save(path)
        except BaseException:
            path.unlink()
            raise
        return path


class LogSource(NamedTuple):
    """A log, read with the options of `localize` and filtered by its `Localizer`."""

    path: Path
    map: Path
    reference: Path | None
    options: dict[str, Any]
    localizer: "Localizer"

    def open(self) -> "Run":
        from bayesfilter.robot import PoseGrid
        from bayesfilter_sim.config.files import Files
        from bayesfilter_sim.engine.runner import Run
        from bayesfilter_sim.scenario.loading import Scenario
        from bayesfilter_sim.scenario.reading import Written
        from bayesfilter_sim.world.log import read_scans

        files, localizer = Files(), copy.copy(self.localizer)
        files.read(str(self.map), lambda _: localizer.floor)
        options = {**self.options, "warn": lambda _: None}  # `localize` has printed them
        files.read(str(self.path), lambda path: read_scans(path, **options))
        paths = {"map": self.map, "log": self.path, "reference": self.reference}
        belief = localizer.belief
        name = "grid" if isinstance(belief, PoseGrid) else "particles"
        table = {
            "description": f"A recorded log, localized on {self.map.name}.",
            "world": {key: str(path) for key, path in paths.items() if path},
            "robot": {"drive": localizer.odometry.drive},
            "filters": {name: {"type": name}},
        }
        run = Run(Scenario(Written(table, (self.path,), {}), files))
        start = run.frame.filters[name]
        start = start._replace(prior=belief, predicted=belief, belief=belief, memory=localizer)
        run.frame = run.frame._replace(filters={name: start})
        return run

    def files(self, run: "Run") -> list[Path]:
        return []

    def save(self, run: "Run") -> Path:
        raise ValueError("for that, watch a scenario that names this log as world.log.")


Source = ScenarioSource | LogSource
