"""The window's frame rate and start-up: ``python benchmarks/window.py [MAP.yaml]``.

The scenario is the bundled kidnap, with its grid filter, on the csail map by default. The window is
1280x720 and drawn in software, on the display if there is one and else by SDL's dummy driver.

A frame is the window's own `tick`: events, any steps that are due, drawing and the flip. Frames
run back to back, each told that 1/60 s has passed, so the rate is the most that the window could
keep up. A frame counts only once its step is on the screen.

Start-up is the wall time from launching ``bayesfilter watch`` to its first picture and to its first
simulation step, best of three, and then once with an empty numba cache. `first_step.py` does that
for every bundled scenario.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

from first_step import watched

# isort: split
import numpy as np

from bayesfilter_sim.viewer import launch
from bayesfilter_sim.viewer.display import display
from bayesfilter_sim.viewer.playback.player import Player
from bayesfilter_sim.viewer.playback.sources import ScenarioSource
from bayesfilter_sim.viewer.window import Window

CSAIL = Path(__file__).resolve().parents[2] / "shared/data/laser/csail/map.yaml"


def frame_seconds(path: Path, speed: float, frames: int, follow: bool = False) -> np.ndarray:
    player = Player(ScenarioSource(path), speed)
    window = Window(player, launch.SIZE)
    launch.wait_for_first_step(window)
    if follow:
        window.view.toggle_follow()
    stamps = [time.perf_counter()]
    for _ in range(frames):
        player.update(1 / 60, timeout=60)
        launch.tick(window, 0.0)
        stamps.append(time.perf_counter())
    player.worker.close()
    return np.diff(stamps)


def start_up(path: Path, **variables: str) -> tuple[float, float, float]:
    """Seconds to the first picture and to the first step, and the longest wait for a picture."""
    times, _, steps, _ = watched(path, 3, **variables)
    return times[0], times[steps >= 1][0], np.diff(times).max()


def rows(path: Path):
    with display(needed=False) as seen:
        frame_seconds(path, 32, 30)
        for work, speed, frames, follow in [
            ("at real time", 1, 900, False),
            ("with a new step in every frame", 6, 450, False),
            ("the same, zoomed in and following the robot", 6, 450, True),
        ]:
            seconds = frame_seconds(path, speed, frames, follow)
            rate, slow = 1 / seconds.mean(), 1e3 * np.quantile(seconds, 0.99)
            yield f"frames a second {work}", f"{rate:.0f} (99% in {slow:.0f} ms)", "60", rate >= 60
    window, step, _ = np.min([start_up(path) for _ in range(3)], axis=0)
    yield "first picture", f"{window:.2f} s", "2 s", window <= 2
    yield "first simulation step on the screen", f"{step:.2f} s", "2 s", step <= 2
    with tempfile.TemporaryDirectory() as empty:
        window, step, gap = start_up(path, NUMBA_CACHE_DIR=empty)
    yield "empty cache: first picture", f"{window:.2f} s", "2 s", window <= 2
    yield "empty cache: first simulation step", f"{step:.1f} s", "15 s", step < 15
    if seen:  # With no screen, the command has nobody to keep informed.
        yield "empty cache: longest wait between pictures", f"{gap:.2f} s", "1 s", gap < 1


def main() -> int:
    floor = Path(sys.argv[1]) if sys.argv[1:] else CSAIL
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    line, missed = "| {:<60} | {:>20} | {:>6} | {:<6} |", False
    print(line.format("work", "measured", "target", ""))
    print(line.format(*("-" * width for width in (60, 20, 6, 6))))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "building.toml")
        text = f'extends = "kidnap"\nworld.map = {json.dumps(floor.resolve().as_posix())}\n'
        path.write_text(text, encoding="utf-8")
        for work, measured, target, met in rows(path):
            print(line.format(work, measured, target, "met" if met else "MISSED"), flush=True)
            missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
