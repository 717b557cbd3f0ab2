"""Scenarios with the seeds to run them on, and the order in which to do so."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from bayesfilter import BadFile
from bayesfilter._checks import arguments
from bayesfilter_sim.config import limits
from bayesfilter_sim.config.plugins import PluginError
from bayesfilter_sim.filters.base import FilterSpec
from bayesfilter_sim.results.records import Record
from bayesfilter_sim.scenario.catalog import bundled_scenarios
from bayesfilter_sim.scenario.loading import Scenario, load_scenario
from bayesfilter_sim.scenario.settings import MAX_SEED


class Unloaded(NamedTuple):
    """A scenario whose plug-in raised an exception as it loaded. `record` is its one result."""

    path: Path
    inputs: tuple[Path, ...]
    record: Record
    description: str = ""
    steps: int = 0


class Case(NamedTuple):
    """A scenario and the seeds to run it on. The ledger keeps its records under `key`.

    `on_disk` is False for a scenario that was passed from Python, and may differ from its file.
    """

    name: str
    scenario: Scenario | Unloaded
    seeds: range
    key: str
    on_disk: bool = True

    @property
    def filters(self) -> Mapping[str, FilterSpec]:
        return {} if isinstance(self.scenario, Unloaded) else self.scenario.settings.filters

    @classmethod
    def load(cls, name: str, file: Path, seeds: int, key: str) -> "Case":
        """The case of a file. An exception in a plug-in is one failed seed."""
        try:
            return cls.of(name, load_scenario(file), seeds, key)
        except PluginError as error:
            unloaded = Unloaded(file, error.inputs, Record.of_error(0, error))
            return cls(name, unloaded, range(1), key)

    @classmethod
    def of(cls, name: str, scenario: Scenario, seeds: int, key: str) -> "Case":
        first = scenario.settings.seed
        seeds = arguments.count("seeds", seeds, 1, limits.SEEDS)
        if first + seeds - 1 > MAX_SEED:
            raise BadFile(f"{scenario.path}: seed: is too high to have {seeds - 1} more after it")
        return cls(name, scenario, range(first, first + seeds), key)


def load_cases(files: Sequence[Path], seeds: int) -> list[Case]:
    """Load every file, and report all the broken ones at once. Names that clash become paths."""
    cases: list[Case] = []
    faults = []
    stems = Counter(file.stem for file in files)
    for file in files:
        try:
            name = file.stem if stems[file.stem] == 1 else file.as_posix()
            cases.append(Case.load(name, file, seeds, str(len(cases))))
        except BadFile as fault:
            faults.append(str(fault))
    if faults:
        raise BadFile("\nerror: ".join(dict.fromkeys(faults)))
    return cases


def in_order(cases: Sequence[Case]) -> Iterator[tuple[int, int]]:
    """Each (index, seed). Every case's first seed leads, to find early any that cannot start."""
    for part in (slice(1), slice(1, None)):
        for index, case in enumerate(cases):
            yield from ((index, seed) for seed in case.seeds[part])


def typed_name(path: Path) -> str:
    """What to type for a scenario file: its bundled name, or a path that works from here."""
    if bundled_scenarios().get(path.stem) == path.resolve() and not Path(path.stem).is_file():
        return path.stem
    if path.is_absolute() and path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    return f".{os.sep}{path}" if str(path).startswith("-") else str(path)


def watch_command(scenario: str, seed: int) -> str:
    """The command that replays a seed, quoted for this system's shell."""
    quoted = shlex.quote(scenario)
    if os.name == "nt":
        quoted = f'"{scenario}"' if re.search(r"[^\w.:/\\-]", scenario) else scenario
    return f"bayesfilter watch {quoted} --seed {seed}"
