"""Compiling a scenario's kernels on a second core, the first time that it is run.

`lists.json` names the kernels that each bundled scenario calls, with their argument types. They
wait in a queue, from which a second process compiles them into the cache on disk. The window takes
its share of each of the `PARTS` as it comes to need it. The largest of a part come first, so both
processes end at about the same time. If a list is wrong or the process fails, only time is lost.

The process should start before anything slow is imported, so this file must not import numba.
"""

import atexit
import gc
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from bayesfilter import _kernels
from bayesfilter._kernels.folders import cache_folder, digest
from bayesfilter_sim.scenario.catalog import bundled_scenarios

LISTS = Path(__file__).with_name("lists.json")
# The parts of a list: for step 0, for step 1, and for the other steps.
PARTS = ("start", "first_step", "later")
# This byte follows each part in the queue. The window stops at it, and so leaves the next part's
# largest kernel to the second process, which can start on it sooner.
END = bytes([255])
# The keys of a scenario that most affect which kernels it calls.
TELLING_KEYS = {"type", "drive", "walls", "source"}
# The second process takes this one's import path, so that it runs the same installation.
# numba would import scipy.linalg only to look for BLAS, which no kernel calls. Compiling makes many
# objects and frees few, so collecting garbage is not worth its time.
PROGRAM = """
import gc, sys
gc.disable()
sys.modules["scipy.linalg"] = None
_, done, *sys.path = sys.argv
from bayesfilter_sim.ahead.compiling import compile_queue
compile_queue(done)
"""


class _Helper:
    """The second process and its queue, which is a pipe that both processes read.

    A kernel is one byte there: its place among `labels()`. The second process writes the same
    byte to its output when it has compiled that kernel.
    """

    def __init__(self, parts: list[list[str]], done: Path) -> None:
        reading, writing = os.pipe()
        os.write(writing, END.join(bytes(map(labels().index, part)) for part in parts))
        os.close(writing)
        self._queue = os.fdopen(reading, "rb", buffering=0)
        self._taken = b""
        self._compiled: set[int] = set()
        command = [sys.executable, "-c", PROGRAM, str(done), *map(str, sys.path)]
        self._process = subprocess.Popen(
            command, stdin=self._queue, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        atexit.register(self._stop)

    def share(self, parts: list[list[str]]) -> None:
        """Compile the kernels of `parts` that head the queue, and wait for the rest of them."""
        from bayesfilter_sim.ahead.compiling import compile_listed

        wanted = {labels().index(label) for part in parts for label in part}
        # A pipe cannot be peeked at, so a kernel that is not wanted yet is kept for the next call.
        self._taken = self._taken or self._queue.read(1)
        while self._taken and ord(self._taken) in wanted:
            compile_listed(ord(self._taken))
            self._compiled.add(ord(self._taken))
            self._taken = self._queue.read(1)
        self._taken = self._taken.removeprefix(END)
        assert self._process.stdout is not None
        while wanted - self._compiled and (place := self._process.stdout.read(1)):
            self._compiled.add(ord(place))

    def _stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._queue.close()


# By the scenario's name; None where there is nothing to compile.
_helpers: dict[str, _Helper | None] = {}


def compile_ahead(scenario: Path, watched: bool = True) -> None:
    """Start on the kernels of this scenario file, or of the bundled one that is most like it.

    A run that is not `watched` takes no share of the queue. It compiles each kernel as it comes to
    it, so the second process starts with those that it comes to last.
    """
    if _cores() < 2 or os.environ.get("NUMBA_DISABLE_JIT", "0") != "0":
        return
    # A bad file is reported by the run.
    with suppress(ValueError, OSError):
        name = _name_of(scenario) or most_like(scenario)
        if name not in _helpers:
            _helpers[name] = _start(name, watched)


def share_the_work(scenario: Path, step: int) -> None:
    """Before a step of a bundled scenario, help to compile what it needs.

    For any other scenario the list is only a guess, so its run compiles just what it calls.
    """
    name = _name_of(scenario) if any(_helpers.values()) else ""
    if helper := _helpers.get(name):
        with suppress(Exception), loading():
            helper.share(_listed(name, PARTS[: step + 1]))
        if step + 1 >= len(PARTS):
            _helpers[name] = None


@contextmanager
def loading() -> Iterator[None]:
    """Pause garbage collection while loading, and exempt what was loaded, which stays in use."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_on:
            gc.enable()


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


def labels() -> list[str]:
    return list(lists()["kernels"])


def _name_of(scenario: Path) -> str:
    """Empty unless the scenario is bundled."""
    return next((name for name, path in bundled_scenarios().items() if path == scenario), "")


def _start(name: str, watched: bool) -> _Helper | None:
    folder = cache_folder(LISTS, _version(), os.environ.get("NUMBA_CACHE_DIR", ""))
    if folder is None or (folder / name).exists():
        return None
    return _Helper(_listed(name, PARTS if watched else PARTS[::-1]), folder / name)


def _listed(name: str, parts: tuple[str, ...]) -> list[list[str]]:
    return [lists()["scenarios"][name][part] for part in parts]


def _version() -> str:
    """Changes when the kernels have to be compiled again."""
    numba = find_spec("numba")
    files = [LISTS, *sorted(Path(_kernels.__file__).parent.rglob("*.py"))]
    files += [Path(numba.origin)] if numba and numba.origin else []
    return digest(sys.version, [file.stat().st_mtime for file in files])


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
