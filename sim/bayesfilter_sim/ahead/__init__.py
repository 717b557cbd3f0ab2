"""Compiling a scenario's kernels on a second core, the first time that it is run.

`lists.json` names the kernels that each bundled scenario calls, in order and with their argument
types. The run compiles them from the front, as it always does. A second process compiles them from
the back into the same cache on disk, so that the run finds the later ones ready. The run never
waits for that process: if a list is wrong or the process fails, only time is lost.

The process should start before anything slow is imported, so this file must not import numba.
"""

import atexit
import json
import os
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from bayesfilter import BadFile, _kernels
from bayesfilter._kernels.folders import cache_folder, digest
from bayesfilter_sim.scenario.catalog import bundled_scenarios

LISTS = Path(__file__).with_name("lists.json")
# The keys of a scenario that most affect which kernels it calls.
TELLING_KEYS = {"type", "drive", "walls", "source"}
# The second process takes this one's import path, so that it runs the same installation.
PROGRAM = """
import sys
_, name, done, *sys.path = sys.argv
from bayesfilter_sim.ahead.compiling import compile_list
compile_list(name, done)
"""


def compile_ahead(scenario: Path) -> None:
    """Start on the kernels of this scenario file, or of the bundled one that is most like it."""
    names = {path: name for name, path in bundled_scenarios().items()}
    # A bad file is reported by the run.
    with suppress(BadFile, OSError):
        if _cores() > 1 and os.environ.get("NUMBA_DISABLE_JIT", "0") == "0":
            _start(names.get(scenario) or most_like(scenario))


def most_like(scenario: Path) -> str:
    """The name of the bundled scenario with the most similar robot, sensors and filters."""
    wanted = traits(scenario)
    known = lists()["scenarios"]
    return str(min(known, key=lambda name: len(wanted ^ set(known[name]["traits"]))))


def traits(scenario: Path) -> set[str]:
    """Such as "filters.type=grid"."""
    from bayesfilter_sim.config.tables import leaves
    from bayesfilter_sim.scenario.reading import read

    settings = leaves(read(scenario).table)
    return {f"{key[0]}.{key[-1]}={value}" for key, value in settings if key[-1] in TELLING_KEYS}


@cache
def lists() -> Any:
    return json.loads(LISTS.read_bytes())


@cache
def _start(name: str) -> None:
    folder = cache_folder(LISTS, _version(), os.environ.get("NUMBA_CACHE_DIR", ""))
    if folder is None or (folder / name).exists():
        return
    command = [sys.executable, "-c", PROGRAM, name, str(folder / name), *map(str, sys.path)]
    nowhere = subprocess.DEVNULL
    process = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere)
    atexit.register(_stop, process)


def _stop(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    process.wait()


def _version() -> str:
    """Changes when the kernels have to be compiled again."""
    files = [LISTS, *sorted(Path(_kernels.__file__).parent.rglob("*.py"))]
    return digest(sys.version, version("numba"), [file.stat().st_mtime for file in files])


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
