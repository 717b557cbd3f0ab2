"""Compiling a scenario's kernels on a second core, the first time that it is run.

`lists.json` names the kernels that each bundled scenario calls, with their argument types. A second
process compiles them into the cache on disk. Those of the first step wait in a queue, largest
first, from which the run takes its share once it has started. So both end at about the same time,
and none is compiled twice. If a list is wrong or the process fails, only time is lost.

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
from typing import Any, BinaryIO, NamedTuple

from bayesfilter import BadFile, _kernels
from bayesfilter._kernels.folders import cache_folder, digest
from bayesfilter_sim.scenario.catalog import bundled_scenarios

LISTS = Path(__file__).with_name("lists.json")
# The keys of a scenario that most affect which kernels it calls.
TELLING_KEYS = {"type", "drive", "walls", "source"}
# The second process takes this one's import path, so that it runs the same installation.
# numba would import scipy.linalg only to look for BLAS, which no kernel calls. Compiling makes many
# objects and frees few, so collecting garbage is not worth its time.
PROGRAM = """
import gc, sys
gc.disable()
sys.modules["scipy.linalg"] = None
_, name, done, *sys.path = sys.argv
from bayesfilter_sim.ahead.compiling import compile_list
compile_list(name, done)
"""


class _Helper(NamedTuple):
    process: "subprocess.Popen[bytes]"
    """It writes one byte for each kernel that it has taken from the queue and finished."""
    queue: BinaryIO
    """A pipe that both processes read, with one byte for each kernel: its place in the list."""


# By the scenario's name, until the run has taken its share.
_helpers: dict[str, _Helper] = {}


def compile_ahead(scenario: Path) -> None:
    """Start on the kernels of this scenario file, or of the bundled one that is most like it."""
    # A bad file is reported by the run.
    with suppress(BadFile, OSError):
        if _cores() > 1 and os.environ.get("NUMBA_DISABLE_JIT", "0") == "0":
            _start(_name_of(scenario) or most_like(scenario))


def share_the_work(scenario: Path) -> None:
    """Compile what is left in the queue of a bundled scenario, and wait for what was taken.

    For any other scenario the list is only a guess, so its run compiles just what it calls.
    """
    name = _name_of(scenario) if _helpers else ""
    if helper := _helpers.pop(name, None):
        from bayesfilter_sim.ahead.compiling import compile_queued

        assert helper.process.stdout is not None
        with suppress(Exception):
            own = len(list(compile_queued(name, helper.queue)))
            helper.process.stdout.read(len(lists()["scenarios"][name]["first_step"]) - own)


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


def _name_of(scenario: Path) -> str:
    """Empty unless the scenario is bundled."""
    return next((name for name, path in bundled_scenarios().items() if path == scenario), "")


@cache
def _start(name: str) -> None:
    folder = cache_folder(LISTS, _version(), os.environ.get("NUMBA_CACHE_DIR", ""))
    if folder is None or (folder / name).exists():
        return
    command = [sys.executable, "-c", PROGRAM, name, str(folder / name), *map(str, sys.path)]
    reading, writing = os.pipe()
    os.write(writing, bytes(range(len(lists()["scenarios"][name]["first_step"]))))
    os.close(writing)
    queue = os.fdopen(reading, "rb", buffering=0)
    process = subprocess.Popen(
        command, stdin=queue, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    _helpers[name] = _Helper(process, queue)
    atexit.register(_stop, _helpers[name])


def _stop(helper: _Helper) -> None:
    helper.process.kill()
    helper.process.wait()
    helper.queue.close()


def _version() -> str:
    """Changes when the kernels have to be compiled again."""
    files = [LISTS, *sorted(Path(_kernels.__file__).parent.rglob("*.py"))]
    return digest(sys.version, version("numba"), [file.stat().st_mtime for file in files])


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
