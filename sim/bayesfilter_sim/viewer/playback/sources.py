"""Where a run comes from: a scenario file or a log. The simulator loads only when one opens."""

from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from bayesfilter_sim.ahead import compile_ahead, share_the_work
from bayesfilter_sim.viewer.playback.walls import Stroke, painted

if TYPE_CHECKING:
    from bayesfilter.robot import Localizer
    from bayesfilter_sim.engine.runner import Run, Runner


class ScenarioSource(NamedTuple):
    path: Path
    seed: int | None = None
    strokes: tuple[Stroke, ...] = ()
    """The walls painted since the file was opened."""

    def open(self) -> "Run":
        compile_ahead(self.path)
        from bayesfilter_sim.engine.runner import Run
        from bayesfilter_sim.scenario.loading import load_scenario

        scenario = painted(load_scenario(self.path), self.strokes)
        self.prepare(0)
        return Run(scenario, self.seed)

    def prepare(self, step: int) -> None:
        """On a first run, compile what a step needs."""
        share_the_work(self.path, step)

    def files(self, run: "Runner") -> list[Path]:
        """The files to reload on."""
        return cast("Run", run).scenario.inputs

    def save(self, run: "Runner") -> str:
        """Write a scenario that replays the run, in the current folder and under a new name.

        Returns what was written, in words.
        """
        from bayesfilter_sim.scenario.packing import extras_of, pack

        scenario = cast("Run", run).as_scenario()
        stem = self.path.stem.partition("-saved")[0]
        for number in count(1):
            path = Path(f"{stem}-saved-{number}.toml")
            with suppress(FileExistsError):
                if not extras_of(path).exists():
                    path.touch(exist_ok=False)
                    break
        try:
            pack(scenario, path, painted=bool(self.strokes))
        except BaseException:
            path.unlink()
            raise
        return (
            f"{path}, with the folder {extras_of(path)}" if extras_of(path).exists() else str(path)
        )


class LogSource(NamedTuple):
    """A log, read with the options of `localize` and filtered by its `Localizer`."""

    path: Path
    map: Path
    reference: Path | None
    options: dict[str, Any]
    localizer: "Localizer"

    def open(self) -> "Runner":
        from bayesfilter_sim.engine.log_run import run_of_log

        return run_of_log(self.path, self.map, self.reference, self.options, self.localizer)

    def prepare(self, step: int) -> None:
        """A log has no list of kernels, so they are compiled as they are called."""

    def files(self, run: "Runner") -> list[Path]:
        return []

    def save(self, run: "Runner") -> str:
        raise ValueError("for that, watch a scenario that names this log as world.log.")


Source = ScenarioSource | LogSource
