from contextlib import ExitStack

import pytest

from bayesfilter_sim.scenario.catalog import find_scenario
from bayesfilter_sim.viewer.display import display
from bayesfilter_sim.viewer.playback.sources import ScenarioSource
from viewer.screen import Screen


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")


@pytest.fixture
def watch(_scratch):
    """Opens a window on a scenario's name or path, or on a source, paused at a step."""
    with ExitStack() as stack:
        stack.enter_context(display(needed=True))

        def opened(source, step=0, size=(1280, 720)):
            if not isinstance(source, tuple):
                source = ScenarioSource(find_scenario(source))
            screen = Screen(source, size)
            stack.callback(screen.player.worker.close)
            screen.go_to(step)
            return screen

        yield opened
