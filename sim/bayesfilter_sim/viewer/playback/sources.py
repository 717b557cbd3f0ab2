"""Where a run comes from: a scenario file or a log. The simulator loads only when one opens."""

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
        from bayesfilter_sim.engine.log_run import run_of_log

        return run_of_log(self.path, self.map, self.reference, self.options, self.localizer)

    def files(self, run: "Run") -> list[Path]:
        return []

    def save(self, run: "Run") -> Path:
        raise ValueError("for that, watch a scenario that names this log as world.log.")


Source = ScenarioSource | LogSource
