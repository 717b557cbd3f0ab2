"""Opening the window, and the two loops that run it: by the clock, or step by step."""

import gc
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pygame

from bayesfilter_sim.ahead import loading
from bayesfilter_sim.scenario.catalog import DEFAULT, find_scenario
from bayesfilter_sim.viewer.display import display
from bayesfilter_sim.viewer.playback.player import Player
from bayesfilter_sim.viewer.playback.sources import LogSource, ScenarioSource, Source
from bayesfilter_sim.viewer.video import Recorder, open_recorder
from bayesfilter_sim.viewer.window import Window

if TYPE_CHECKING:
    from bayesfilter.robot import Localizer

SIZE = 1280, 720
FRAME_RATE = 60
# Seconds that drawing waits for a step, so that a quick step shows without a frame's delay.
STEP_WAIT = 0.005
# The same while loading or compiling: longer, so that drawing leaves the GIL to that work.
BUSY_WAIT = 0.2
# Up to this step a video's charts are recomputed for every frame, at a cost that grows with it.
EXACT_STEPS = 5000


def watch(
    scenario: str | Path = DEFAULT,
    *,
    seed: int | None = None,
    frames: int | None = None,
    record: Path | None = None,
    size: tuple[int, int] = SIZE,
    speed: float = 1.0,
    projector: bool = False,
) -> None:
    """Show a scenario until the window is closed, or for `frames` steps. See docs/window.md."""
    source = ScenarioSource(find_scenario(scenario), seed)
    _show(source, frames, record, size, speed, projector=projector)


def watch_log(
    log: Path,
    map: Path,
    *,
    log_options: dict[str, Any],
    localizer: "Localizer",
    reference: Path | None,
) -> None:
    """Show `localizer` following a log. `log_options` are keywords for `read_log`."""
    _show(LogSource(log, map, reference, log_options, localizer), None, None, SIZE, 1.0, True)


def _show(
    source: Source,
    frames: int | None,
    record: Path | None,
    size: tuple[int, int],
    speed: float,
    once: bool = False,
    projector: bool = False,
) -> None:
    with ExitStack() as stack:
        recorder = stack.enter_context(open_recorder(record)) if record else None
        seen = stack.enter_context(display(needed=record is None))
        stack.callback(gc.unfreeze)
        with loading():
            player = Player(source, speed, frames)
            stack.callback(player.worker.close)
            window = Window(player, size, projector)
            wait_for_first_step(window)
        if player.snapshot is None:
            if record:
                raise KeyboardInterrupt  # There is nothing to put in the file's place.
            return
        if record and record.exists() and any(map(record.samefile, player.watcher.stamps)):
            raise ValueError(f"{record}: the scenario is made from this file; record to another")
        if seen or not (once or record or frames is not None):
            run_by_the_clock(window, recorder)
        else:
            run_step_by_step(window, recorder)
        window.draw()
        if recorder:
            recorder.take(window.canvas.surface)


def wait_for_first_step(window: Window) -> None:
    while window.player.snapshot is None and not window.closed:
        window.draw()
        window.handle_events()
        window.player.update(0.0, BUSY_WAIT)


def run_by_the_clock(window: Window, recorder: Recorder | None) -> None:
    clock = pygame.Clock()
    seconds = 0.0
    while not (window.closed or _finished(window.player)):
        tick(window, seconds)
        if recorder and recorder.is_due(seconds):
            recorder.take(window.canvas.surface)
        seconds = clock.tick(FRAME_RATE) / 1000


def tick(window: Window, seconds: float) -> None:
    """One frame of a live window."""
    window.handle_events()
    window.player.update(seconds, BUSY_WAIT if window.player.worker.compiled else STEP_WAIT)
    window.draw(seconds)


def run_step_by_step(window: Window, recorder: Recorder | None) -> None:
    """Run as fast as possible, for when there is no screen. A video follows simulated time."""
    player = window.player
    session = player.session
    assert session is not None
    wanted = session.run.source.steps if player.limit is None else player.limit
    end = min(wanted, session.last_step)
    for step in range(end + 1):
        due = recorder is None or recorder.is_due(session.seconds_after(step) / player.speed)
        if due or step == end:
            player.show(step, exact=step == end or (recorder is not None and step < EXACT_STEPS))
        if due and step < end:
            window.draw()
            if recorder:
                recorder.take(window.canvas.surface)
        if pygame.event.get(pygame.QUIT):
            raise KeyboardInterrupt
        pygame.event.clear()


def _finished(player: Player) -> bool:
    """Whether the step limit is reached. A limited run may be unattended, so errors are raised."""
    if player.limit is None or player.session is None:
        return False
    if player.failure:
        raise player.failure
    return player.settled and player.request.step >= min(player.limit, player.session.last_step)
