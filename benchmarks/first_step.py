"""How long each scenario waits on its first run: ``python benchmarks/first_step.py [NAME...]``.

Each is played to its end by ``bayesfilter watch`` at 99 times real time, with an empty cache of
kernels and with Python's bytecode cached. The window is on the display if there is one, and else
on SDL's dummy driver. Run this on an idle machine with two cores or more.

- first step: the wall time from launching the command until step 1 is on the screen.
- its CPU: that of the window's process until then, without the process that compiles ahead.
- compiling: the wall time that the window's process spends in the compiler, over the whole run.
- longest stall: the longest that a later step stays on the screen.
- compiled: the first step of a second run, on the cache that the first left.
"""

import timing  # isort: skip

import json
import os
import subprocess
import sys
import tempfile
import time

import numpy as np

from bayesfilter_sim import load_scenario
from bayesfilter_sim.scenario.catalog import DEFAULT, bundled_scenarios

# In yardsticks, to the first step.
DEFAULT_TARGET, TARGET = 40, 80
# The command itself, noting every picture and compile. It imports nothing sooner than it would.
STARTER = """
import atexit, functools, time
from bayesfilter_sim import ahead
from bayesfilter_sim.cli import run

pictures, compile_ahead = [], ahead.compile_ahead

@functools.cache
def compile_timer():
    from numba.core import event

    timer = event.TimingListener()
    event.register("numba:compile", timer)
    return timer

def start_noting(*arguments):
    ahead.compile_ahead = compile_ahead
    compile_ahead(*arguments)
    from bayesfilter_sim.viewer.playback.worker import Worker
    from bayesfilter_sim.viewer.window import Window

    draw, start = Window.draw, Worker.start

    def draw_and_note(window, *arguments):
        draw(window, *arguments)
        snapshot = window.player.snapshot
        pictures.append([time.time(), time.process_time(), snapshot.frame.step if snapshot else -1])

    def timed(job):
        compile_timer()
        return job()

    Window.draw = draw_and_note
    Worker.start = lambda worker, job: start(worker, lambda: timed(job))

ahead.compile_ahead = start_noting
atexit.register(lambda: print([pictures, compile_timer().duration if compile_timer().done else 0]))
run()
"""


def watched(scenario, steps, **variables):
    """Each picture's seconds since the launch, CPU seconds and step; and the seconds compiling."""
    options = ["--frames", str(steps), "--speed", "99"]
    command = [sys.executable, "-c", STARTER, "watch", str(scenario), *options]
    start = time.time()
    done = subprocess.run(command, env=os.environ | variables, stdout=subprocess.PIPE, check=True)
    pictures, compiling = json.loads(done.stdout)
    times, cpu, shown = np.array(pictures).T
    return times - start, cpu, shown, compiling


def first_run(name):
    """The seconds for each column."""
    with tempfile.TemporaryDirectory() as cache:
        steps = load_scenario(name).steps
        times, cpu, shown, compiling = watched(name, steps, NUMBA_CACHE_DIR=cache)
        later_times, _, later_shown, _ = watched(name, 1, NUMBA_CACHE_DIR=cache)
    arrivals = times[shown >= 1][np.unique(shown[shown >= 1], return_index=True)[1]]
    stall = np.diff(arrivals).max(initial=0.0)
    return arrivals[0], cpu[shown >= 1][0], compiling, stall, later_times[later_shown >= 1][0]


def main():
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    watched("bayes", 1)
    yardstick = timing.yardstick()
    print(f"One yardstick is {timing.duration(yardstick)}.\n")
    print("| scenario | first step | its CPU | compiling | longest stall | compiled | yardsticks |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    missed = False
    for name in sys.argv[1:] or bundled_scenarios():
        seconds = first_run(name)
        target = DEFAULT_TARGET if name == DEFAULT else TARGET
        met = seconds[0] <= target * yardstick
        verdict = f"{seconds[0] / yardstick:.0f} of {target}{'' if met else ', MISSED'}"
        cells = [name, *(f"{each:.1f} s" for each in seconds), verdict]
        print("|", " | ".join(cells), "|", flush=True)
        missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
