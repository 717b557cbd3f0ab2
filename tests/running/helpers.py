"""Small scenarios, and ways to watch a command from outside."""

import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import tomli_w

from bayesfilter.robot import OccupancyMap, write_map

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals or quoting")


def write(path, **table):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(tomli_w.dumps(table), encoding="utf-8")
    return path


def parked(path, name="off", top=None, **spec):
    """A robot that stands at x = 1.5 for five steps, and a filter that is 0.25 m off."""
    spec = {"type": "stand_in.py:Off", "prior": "start", "expect": {"rmse": 0.3}, **spec}
    table = {
        "duration": 0.5,
        "world": {"corridor": ".D..."},
        "robot": {"start": [1.5], "route": "still"},
        "filters": {name: spec},
    }
    path = write(path, **table | (top or {}))
    shutil.copy(Path(__file__).with_name("stand_in.py"), path.parent)
    return path


def noisy(path, top=None, **spec):
    """A Kalman filter on position fixes, whose errors differ from seed to seed."""
    table = {
        "duration": 2.0,
        "world": {"floor": "....\n....\n...."},
        "robot": {"drive": "point"},
        "sensors": {"gps": {"type": "position", "noise": {"std": 0.1}}},
        "filters": {"kalman": {"type": "kalman", **spec}},
    }
    return write(path, **table | (top or {}))


def room(path, columns=40):
    write_map(
        path, OccupancyMap(np.pad(np.zeros((30, columns), np.int8), 1, constant_values=100), 0.1)
    )


def strict_json(path):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(Path(path).read_text(encoding="utf-8"), parse_constant=refuse)


def results(path):
    """Without the timings."""
    return {key: value for key, value in strict_json(path).items() if key != "timing"}


def wait_until(condition, seconds=120):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "timed out"
        time.sleep(0.02)


class Diary:
    """The runs that `stand_in.Off` has begun."""

    def __init__(self, folder):
        self.folder = str(folder)
        self._runs, self._gate = folder / "runs", folder / "gate"
        folder.mkdir()
        self._runs.touch()

    @property
    def pids(self):
        return [int(pid) for pid in self._runs.read_bytes().split()]

    def hold_from(self, run):
        self._gate.write_text(str(run), encoding="utf-8")

    def release(self):
        self._gate.unlink(missing_ok=True)


def start(*arguments):
    """The command in a process group of its own, as a terminal would start it."""
    command = [sys.executable, "-m", "bayesfilter_sim", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    # A suite started in the background ignores SIGINT, and a child would inherit that.
    # A handler is not inherited: the child gets the default action.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return subprocess.Popen(command, **pipes, text=True, start_new_session=True)
    finally:
        signal.signal(signal.SIGINT, previous)


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
