"""Starting pygame, and finding out whether anyone can see it."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import pygame

from bayesfilter_sim.viewer.graphics import fonts

DRIVER, ACCELERATION = "SDL_VIDEODRIVER", "SDL_FRAMEBUFFER_ACCELERATION"
UNSEEN = ("dummy", "offscreen", "evdev")
NO_DISPLAY = (
    "there is no display to open a window on. Without one, `bayesfilter watch --record FILE`"
    " writes a PNG, GIF or MP4, and `bayesfilter test` and `bayesfilter localize` work as usual"
)


@contextmanager
def display(needed: bool) -> Iterator[bool]:
    """Start pygame, and yield whether the window will be on a screen.

    If there is none and one is `needed`, raise, unless the user has chosen SDL's driver.
    """
    before = {name: os.environ.get(name) for name in (DRIVER, ACCELERATION)}
    try:
        driver = _driver(before[DRIVER])
        if driver is None or (driver in UNSEEN and not before[DRIVER]):
            if needed:
                raise ValueError(NO_DISPLAY)
            pygame.display.quit()
            os.environ[DRIVER] = driver = "dummy"
            pygame.display.init()
        if driver == "x11":
            # SDL would copy each frame through OpenGL, which without a GPU takes half its time.
            os.environ.setdefault(ACCELERATION, "0")
        pygame.font.init()
        yield driver not in UNSEEN
    finally:
        fonts.forget_fonts()
        pygame.quit()
        for name, value in before.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})


def require_display() -> None:
    """Refuse now, before any long work, if a window could not be opened afterwards."""
    with display(needed=True):
        pass


def _driver(asked: str | None) -> str | None:
    named = asked or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if sys.platform == "linux" and not named:
        return None  # SDL would try Wayland anyway, which complains on stderr.
    try:
        pygame.display.init()
    except pygame.error:
        return None
    return pygame.display.get_driver()
