"""A checked scenario together with its world: loading it, varying it and writing it back."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import tomli_w

from bayesfilter import BadFile
from bayesfilter.output import replacing
from bayesfilter.robot import OccupancyMap
from bayesfilter.robot.maps.files import image_of
from bayesfilter_sim.config import plugins, tables
from bayesfilter_sim.config.files import Files
from bayesfilter_sim.config.section import ConfigError, within
from bayesfilter_sim.config.validation import validated
from bayesfilter_sim.faults import FAULTS
from bayesfilter_sim.scenario.catalog import BUNDLED, bundled_folder, find_scenario
from bayesfilter_sim.scenario.reading import MergedFiles, read, with_absolute_paths
from bayesfilter_sim.scenario.settings import Settings
from bayesfilter_sim.scenario.sources.base import Source
from bayesfilter_sim.scenario.sources.log import load_log
from bayesfilter_sim.scenario.sources.recorded import RecordedSource
from bayesfilter_sim.scenario.sources.simulated import SimulatedSource


class Scenario:
    """Everything that a run needs. It is immutable, and pickles with its maps and logs inside.

    `settings` holds every key of the file with defaults filled in, `world` the map or drawing,
    `source` the simulated or recorded robot, `steps` and `duration` the length of a run,
    `files` the scenario files that were read, and `table` what they say.
    """

    def __init__(self, merged: MergedFiles, known: Files | None = None) -> None:
        self._merged = merged
        self._files = Files(known)
        self.table = merged.table
        self.files = merged.files
        self.path = merged.files[0]
        self.name = self.path.stem
        with self._blaming():
            self.source = _source_of(merged.table, self._files)
            self.source.check()
        self.settings = self.source.settings
        self.world = self.source.world
        self.steps = self.source.steps
        self.duration = self.source.duration

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        """Turn what loading raises into a fault of a plug-in, or of the file that wrote a key."""
        try:
            yield
        except plugins.PluginError as error:
            error.inputs = (*self.files, *self._files.paths)
            raise
        except (Exception, SystemExit) as error:
            cause = plugins.plugin_cause(error)
            if cause is not None and not isinstance(cause, ConfigError):
                failure = plugins.PluginError(plugins.in_words(cause))
                failure.inputs = (*self.files, *self._files.paths)
                raise failure from cause
            if isinstance(error, ConfigError):
                raise self.blame(error) from None
            raise

    def __repr__(self) -> str:
        return f"Scenario({str(self.path)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Scenario, (self._merged, self._files)

    @property
    def description(self) -> str:
        return self.settings.description

    @property
    def has_plugins(self) -> bool:
        """Whether it names a sensor or a filter as ``module:Class``, or a student's solution."""
        types = [sensor.type for sensor in self.settings.sensors.values()]
        types += [spec.type for spec in self.settings.filters.values()]
        solved = any(spec.has_solution() for spec in self.settings.filters.values())
        return solved or any(":" in name for name in types)

    @property
    def inputs(self) -> list[Path]:
        """Every file that it was made from: `files`, then maps, logs and plug-ins."""
        maps = self.settings.world.map, self.settings.world.assumed_map
        return [*self.files, *self._files.paths, *(image_of(each) for each in maps if each)]

    def blame(self, problem: ConfigError) -> BadFile:
        """The configuration error as an error that names the file which wrote its key."""
        return self._merged.blame(problem)

    def with_values(self, values: Mapping[str, Any]) -> "Scenario":
        """The scenario as if its file held these values, by dotted key (``faults.0.at``)."""
        table = self.table
        # A default sensor or filter can be varied like one that is written down.
        for group in {tables.split(key)[0] for key in values if "." in key} - set(table):
            if group in ("sensors", "filters"):
                defaults = getattr(self.settings, group).items()
                table = {**table, group: {name: {"type": spec.type} for name, spec in defaults}}
        try:
            for key, value in values.items():
                if key in ("extends", "without"):
                    raise ConfigError(key, "is settled when the file is read, and cannot be varied")
                plain = value.tolist() if hasattr(value, "tolist") else value
                table = tables.replaced(table, tables.split(key), plain)
            table = with_absolute_paths(table, self.path.parent)
        except ConfigError as problem:
            raise self.blame(problem) from None
        return Scenario(self._merged._replace(table=table), self._files)

    def with_entries(self, entries: Iterable[Mapping[str, Any]], **values: Any) -> "Scenario":
        """The scenario with more faults and actions, and with top-level keys changed."""
        lists = {key: list(self.table.get(key, [])) for key in ("faults", "actions")}
        for entry in entries:
            lists["faults" if entry["type"] in FAULTS.kinds else "actions"].append(dict(entry))
        return self.with_values({key: items for key, items in lists.items() if items} | values)

    def with_map(self, floor: OccupancyMap) -> "Scenario":
        """The scenario as if the file that `world.map` names held `floor`."""
        return Scenario(self._merged, self._files.replacing(str(self.settings.world.map), floor))

    def to_toml(self, folder: str | Path = ".", moved: Mapping[str, Any] | None = None) -> str:
        """One file that says the same, with no `extends` and with paths relative to `folder`.

        `moved` gives new values by dotted key, for files that have been copied elsewhere.
        """

        def file(path: str) -> str:
            if Path(path).is_relative_to(bundled_folder()):
                return BUNDLED + Path(path).relative_to(bundled_folder()).as_posix()
            with suppress(ValueError):  # Windows has no relative path to another drive
                path = os.path.relpath(path, Path(folder).resolve())
            return Path(path).as_posix()

        def plugin(module: str) -> str:
            return file(module) if module.endswith(".py") else module

        table = self.table
        for key, value in (moved or {}).items():
            table = tables.replaced(table, tables.split(key), value)
        return tomli_w.dumps(tables.with_paths(table, file, plugin), multiline_strings=True)

    def save(self, path: str | Path) -> None:
        """Write `to_toml` to a file."""
        with replacing(Path(path)) as scratch:
            scratch.write_text(self.to_toml(Path(path).parent), encoding="utf-8")


def _source_of(table: tables.Table, files: Files) -> Source:
    """The one place that tells a recorded run from a simulated one."""
    recorded = isinstance(table.get("world"), dict) and table["world"].get("log") is not None
    settings = validated(Settings, table, {"files": files, "recorded": recorded})
    with within("world"):
        world = settings.world.build(settings.robot, files)
        if not recorded:
            return SimulatedSource(world, settings)
        if not world.angles:
            raise ConfigError("log", 'needs a robot with a heading, not drive = "point"')
        return RecordedSource(world, settings, load_log(settings.world, files))


def load_scenario(source: "str | Path | Scenario") -> Scenario:
    """A scenario from a path or a bundled name.

    `BadFile` names the file, the key and a fix. `PluginError` is an exception in a plug-in.
    """
    return source if isinstance(source, Scenario) else Scenario(read(find_scenario(source)))
