"""From a TOML file, and the files that it extends, to one table with absolute paths."""

from pathlib import Path
from typing import NamedTuple

import tomli

from bayesfilter import BadFile
from bayesfilter_sim.config import limits, tables
from bayesfilter_sim.config.section import ConfigError, Key, within
from bayesfilter_sim.config.tables import Table
from bayesfilter_sim.scenario.catalog import (
    BUNDLED,
    bundled_folder,
    bundled_scenarios,
    find_scenario,
)

MAX_NESTING = 8
KINDS = {"map", "floor", "corridor"}


class MergedFiles(NamedTuple):
    """What a chain of files says, and which file wrote each key."""

    table: Table
    files: tuple[Path, ...]
    """The file itself, then each one that it extends."""
    origins: dict[Key, Path]

    def blame(self, problem: ConfigError) -> BadFile:
        """The configuration error, naming the file that wrote its key."""
        key = problem.key
        for written, file in reversed(self.origins.items()):
            if key and key[: len(written)] == written[: len(key)]:
                return BadFile(f"{file}: {problem}")
        return BadFile(f"{self.files[0]}: {problem if key else problem.cause}")


def read(path: Path, extending: tuple[Path, ...] = ()) -> MergedFiles:
    """Read `path` over what it extends."""
    table = _parsed(path)
    try:
        base = _base(table.pop("extends", None), path, extending)
        inherited = _without(base.table, table.pop("without", []))
        own = with_absolute_paths(table, path.parent)
        inherited = _without_other_world(inherited, own)
    except ConfigError as problem:
        raise BadFile(f"{path}: {problem}") from None
    keys = dict.fromkeys((key for key, _ in tables.leaves(own)), path)
    origins = {key: file for key, file in base.origins.items() if key not in keys} | keys
    return MergedFiles(tables.merged(inherited, own), (path, *base.files), origins)


def with_absolute_paths(table: Table, folder: Path) -> Table:
    """`table` with its paths, which are relative to `folder`, made absolute."""

    def file(name: str) -> str:
        base = bundled_folder() if name.startswith(BUNDLED) else folder
        with within("world"):
            return str((base / name.removeprefix(BUNDLED).replace("\\", "/")).resolve())

    def plugin(module: str) -> str:
        name = module if module.endswith(".py") else module.replace(".", "/") + ".py"
        return file(name) if name == module or (folder / name).is_file() else module

    return tables.with_paths(table, file, plugin)


def _parsed(path: Path) -> Table:
    if path.stat().st_size > limits.FILE_BYTES:
        raise BadFile(f"{path}: a scenario file may have at most {limits.FILE_BYTES:,} bytes")
    try:
        table = tomli.loads(path.read_text(encoding="utf-8-sig"))
        if any(len(key) > MAX_NESTING for key, _ in tables.leaves(table)):
            raise RecursionError
    except UnicodeDecodeError:
        raise BadFile(f"{path}: is not UTF-8 text; save it as UTF-8") from None
    except ValueError as error:
        raise BadFile(f"{path}: is not valid TOML: {error}") from None
    except RecursionError:
        raise BadFile(f"{path}: is nested too deeply to be a scenario") from None
    return table


def _base(name: object, path: Path, extending: tuple[Path, ...]) -> MergedFiles:
    if name is None:
        return MergedFiles({}, (), {})
    if not isinstance(name, str):
        raise ConfigError("extends", f"must be a path or a bundled name in quotes, but is {name!r}")
    with within("extends"):
        parent = find_scenario(name.replace("\\", "/"), path.parent)
    chain = (*extending, path.resolve())
    if parent.resolve() in chain:
        is_bundled = parent.stem in bundled_scenarios()
        hint = f"; for the bundled one, write {parent.stem!r}" if is_bundled else ""
        raise ConfigError("extends", f"{parent} ends up extending itself{hint}")
    if len(chain) > limits.EXTENDS_DEPTH:
        raise ConfigError("extends", f"may go at most {limits.EXTENDS_DEPTH} files deep")
    return read(parent, chain)


def _without(table: Table, keys: object) -> Table:
    if not (isinstance(keys, list) and all(isinstance(key, str) for key in keys)):
        raise ConfigError("without", f'must be a list of keys such as ["faults"], but is {keys!r}')
    try:
        # From the back, so that removing one entry of a list does not renumber the next.
        for key in sorted(map(tables.split, set(keys)), key=_natural, reverse=True):
            table = tables.replaced(table, key, tables.REMOVED)
    except ConfigError as problem:
        raise ConfigError("without", f"the extended file has no {problem}") from None
    return table


def _without_other_world(inherited: Table, own: Table) -> Table:
    """A world of another kind replaces the inherited one, which it could not merge with."""
    old = inherited.get("world")
    new = own.get("world")
    if isinstance(old, dict) and isinstance(new, dict) and new.keys() & KINDS - old.keys():
        return {**inherited, "world": {}}
    return inherited


def _natural(key: tuple[str, ...]) -> list[tuple[int, str]]:
    return [(len(part), part) for part in key]
