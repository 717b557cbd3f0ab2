"""Starting pygame, and finding out whether anyone can see it."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import pygame

from bayesfilter_sim.viewer.drawing import lettering

DRIVER = "SDL_VIDEODRIVER"
UNSEEN = ("dummy", "offscreen", "evdev")
NO_DISPLAY = (
    "there is no display to open a window on. Without one, `bayesfilter watch --record FILE`"
    " writes a PNG, GIF or MP4, and `bayesfilter test` and `bayesfilter localize` work as usual"
)


@contextmanager
def display(needed: bool) -> Iterator[bool]:
    """Yields whether the window will be on a screen. SDL's dummy driver does if it is asked for."""
    asked = os.environ.get(DRIVER)
    try:
        driver = _driver(asked)
        if driver is None or (driver in UNSEEN and not asked):
            if needed:
                raise ValueError(NO_DISPLAY)
            pygame.display.quit()
            os.environ[DRIVER] = driver = "dummy"
            pygame.display.init()
        pygame.font.init()
        yield driver not in UNSEEN
    finally:
        lettering.forget_fonts()
        pygame.quit()
        os.environ.pop(DRIVER, None)
        os.environ.update({} if asked is None else {DRIVER: asked})


def _driver(asked: str | None) -> str | None:
    named = asked or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if sys.platform == "linux" and not named:
        return None  # SDL would try Wayland anyway, which complains on stderr.
    try:
        pygame.display.init()
    except pygame.error:
        return None
    return pygame.display.get_driver()
