"""Nested TOML tables, addressed by dotted keys. Nothing here changes a table in place."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from bayesfilter_sim.config.section import ConfigError, Key, suggest

Table = dict[str, Any]
REMOVED = object()


def split(key: str) -> tuple[str, ...]:
    """The parts of ``faults.0.at`` or ``faults[0].at``."""
    return tuple(key.strip().replace("[", ".").replace("]", "").split("."))


def leaves(table: Mapping[str, Any], above: Key = ()) -> Iterator[tuple[Key, Any]]:
    """Every key that holds something other than a table, with its value."""
    for name, value in table.items():
        if isinstance(value, dict) and value:
            yield from leaves(value, (*above, name))
        else:
            yield (*above, name), value


def merged(base: Table, changes: Table) -> Table:
    """Tables merge key by key; any other value, a list included, is replaced."""
    result = dict(base)
    for name, value in changes.items():
        both = isinstance(value, dict) and isinstance(base.get(name), dict)
        result[name] = merged(base[name], value) if both else value
    return result


def _entries(node: Any) -> dict[str, Any]:
    if isinstance(node, list):
        return {str(index): value for index, value in enumerate(node)}
    return dict(node) if isinstance(node, dict | BaseModel) else {}


def lookup(node: Any, key: Key) -> Any:
    """The value at `key`, through tables, lists and sections."""
    for depth, part in enumerate(map(str, key)):
        entries = _entries(node)
        if part not in entries:
            raise ConfigError(key[: depth + 1], f"unknown key; {suggest(part, entries)}")
        node = entries[part]
    return node


def replaced(node: Any, key: Key, value: Any, depth: int = 0) -> Any:
    """A copy of `node` with `value` at `key`, or with nothing there if it is `REMOVED`."""
    if depth == len(key):
        return value
    part = str(key[depth])
    entries = _entries(node)
    if not isinstance(node, dict | list):
        raise ConfigError(key[:depth], f"holds {node!r}, so it has no key {part!r}")
    if part not in entries and (isinstance(node, list) or value is REMOVED):
        raise ConfigError(key[: depth + 1], f"unknown key; {suggest(part, entries)}")
    entries[part] = replaced(entries.get(part, {}), key, value, depth + 1)
    kept = {name: entry for name, entry in entries.items() if entry is not REMOVED}
    return list(kept.values()) if isinstance(node, list) else kept


def paths_in(table: Table) -> Iterator[tuple[Key, str, str]]:
    """Each file or module that a scenario names: its key, its path, and a plug-in's ":Class"."""
    for key, value in leaves(table):
        if not isinstance(value, str):
            continue
        of_world = key in [("world", name) for name in ("map", "assumed_map", "log", "reference")]
        if of_world or (key[0] == "filters" and key[2:] in [("solution",), ("poses",)]):
            yield key, value, ""
        elif key[0] in ("sensors", "filters") and key[2:] == ("type",) and ":" in value:
            module, _, name = value.rpartition(":")
            yield key, module, f":{name}"


def with_paths(table: Table, file: Callable[[str], str], plugin: Callable[[str], str]) -> Table:
    """Rewrite every path in a scenario: those of plug-ins by `plugin`, and the others by `file`."""
    for key, path, suffix in paths_in(table):
        table = replaced(table, key, plugin(path) + suffix if suffix else file(path))
    return table
