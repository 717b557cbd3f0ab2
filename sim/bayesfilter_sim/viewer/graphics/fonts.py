"""Text, in the Noto Sans that pygame_gui ships."""

import re
from bisect import bisect
from functools import cache, lru_cache
from importlib.resources import files

import pygame

from bayesfilter_sim.viewer.graphics.theme import Colour, TextStyle

# No line on any screen holds more characters.
LONGEST = 600


@cache
def font(style: TextStyle, scale: float) -> pygame.font.Font:
    file = files("pygame_gui.data") / f"NotoSans-{'Bold' if style.bold else 'Regular'}.ttf"
    return pygame.font.Font(str(file), max(round(style.size * scale), 4))


@lru_cache(maxsize=1024)
def rendered(
    text: str, style: TextStyle, scale: float, colour: Colour, max_width: float
) -> pygame.Surface:
    """One line, cut short with an ellipsis if it is wider than `max_width` points."""
    text = _printable(text[:LONGEST])
    face = font(style, scale)
    if face.size(text)[0] > max_width * scale + 0.5:
        text = text[: _fitting(text, face, max_width * scale - face.size("…")[0])].rstrip() + "…"
    return face.render(text or " ", True, colour)


@lru_cache(maxsize=1024)
def width(text: str, style: TextStyle, scale: float) -> float:
    return font(style, scale).size(_printable(text[:LONGEST]))[0] / scale


@lru_cache(maxsize=128)
def wrapped(
    text: str, style: TextStyle, scale: float, max_width: float, lines: int
) -> tuple[str, ...]:
    """At most `lines` lines. The last holds all that is left, and so may be too wide."""
    rest = re.sub(" +", " ", _printable(text[: lines * LONGEST])).strip()
    found = list[str]()
    while len(found) < lines - 1:
        end = max(_fitting(rest[:LONGEST], font(style, scale), max_width * scale), 1)
        if end >= len(rest):
            break
        end = rest.rfind(" ", 0, end + 1) + 1 or end
        found.append(rest[:end].rstrip())
        rest = rest[end:]
    return (*found, rest)


def forget_fonts() -> None:
    """Drop the cached fonts, which `pygame.quit` makes invalid."""
    font.cache_clear()


def _printable(text: str) -> str:
    return re.sub(r"[\x00-\x1f\ud800-\udfff]", " ", text)


def _fitting(text: str, face: pygame.font.Font, pixels: float) -> int:
    return bisect(range(1, len(text) + 1), pixels, key=lambda end: face.size(text[:end])[0])
