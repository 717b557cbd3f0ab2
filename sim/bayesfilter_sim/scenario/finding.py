"""Telling scenario files from other TOML files. pytest loads this, so it imports nothing heavy."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from difflib import get_close_matches
from pathlib import Path

import tomli

from bayesfilter_sim.config import limits
from bayesfilter_sim.scenario.catalog import bundled_scenarios, find_scenario

# The top-level keys of a scenario, of which any TOML file might have the last two.
OWN_KEYS = {
    *("extends", "without", "seed", "duration", "rate", "world", "robot", "odometry"),
    *("sensors", "faults", "actions", "filters"),
}
KEYS = OWN_KEYS | {"version", "description"}
# A line that marks a scenario, even in a file that does not parse.
MARK = re.compile(
    r"^[ \t]*(\[ *world\b|world *[.=]|extends *=|\[filters\..+\.expect|expect *= *\{)",
    re.MULTILINE | re.IGNORECASE,
)


def is_candidate(path: Path) -> bool:
    """Whether the name could be a scenario's. A leading underscore marks a file only to extend."""
    name = path.name.lower()
    return name.endswith(".toml") and not name.startswith((".", "_")) and name != "pyproject.toml"


def scenarios_in(folder: Path, expected: bool = False) -> list[Path]:
    """The scenarios directly in `folder`, broken ones included.

    Where scenarios are expected, as they are beside another and in a folder called "scenarios",
    any TOML file is one unless it plainly is something else.
    """
    files = sorted(path for path in folder.iterdir() if is_candidate(path) and not path.is_dir())
    verdicts = {file: _is_scenario(file) for file in files}
    expected = expected or folder.name.lower() == "scenarios" or any(verdicts.values())
    return [file for file, known in verdicts.items() if known or (expected and known is None)]


def _is_scenario(path: Path) -> bool | None:
    """Whether the content is a scenario's. None if it could be a broken one."""
    try:
        if not path.is_file() or path.stat().st_size > limits.FILE_BYTES:
            return None
        content = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return None
    marked = bool(MARK.search(content))
    try:
        keys = {key.lower() for key in tomli.loads(content)}
    except (ValueError, RecursionError):
        return marked or None
    if marked and 2 * len(keys & KEYS) >= len(keys):
        return True
    near = any(get_close_matches(key, OWN_KEYS, cutoff=0.75) for key in keys)
    return None if near or keys <= KEYS else False


def find_scenarios(paths: Iterable[str], note: Callable[[str], None]) -> list[Path]:
    """Each file that files, folders and bundled names mean, once. No paths mean all bundled."""
    found: dict[Path, Path] = {}
    for name in list(paths) or map(str, bundled_scenarios().values()):
        if not name:
            raise ValueError(
                "a PATH is empty; name a scenario file, a folder or a bundled scenario"
            )
        files = list(_below(Path(name), note)) if Path(name).is_dir() else []
        if not files and Path(name).is_dir() and name.lower() not in bundled_scenarios():
            raise ValueError(f"{name}: this folder holds no scenario (.toml) files")
        for file in files or [find_scenario(name)]:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def _below(top: Path, note: Callable[[str], None]) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error

    visited = set()
    for name, folders, files in os.walk(top, onerror=refuse, followlinks=True):
        folder = Path(name)
        if "pyvenv.cfg" in files or folder.resolve() in visited:
            folders.clear()
            continue
        visited.add(folder.resolve())
        folders[:] = sorted(each for each in folders if not each.startswith("."))
        scenarios = scenarios_in(folder, expected=folder == top)
        others = {folder / file for file in files if is_candidate(Path(file))} - set(scenarios)
        for other in sorted(others):
            note(f"{other} does not look like a scenario, and is left out")
        yield from scenarios
