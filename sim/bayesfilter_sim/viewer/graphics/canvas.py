"""Antialiased shapes and text, placed in points and drawn at the window's scale."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import pygame
from pygame import FRect, Rect, Surface

from bayesfilter.protocols import Array
from bayesfilter_sim.viewer.graphics import fonts, icons, theme
from bayesfilter_sim.viewer.graphics.theme import Colour, TextStyle

Point = Sequence[float] | Array
# pygame walks every pixel of a shape, on the screen or not, so none may reach further than this.
FAR = 20_000


class Canvas:
    def __init__(self, surface: Surface, scale: float) -> None:
        self.surface = surface
        self.scale = scale
        self.rect = FRect(0, 0, surface.width / scale, surface.height / scale)
        self._kept: dict[Any, tuple[Any, Surface]] = {}

    def pixels(self, rect: FRect) -> Rect:
        left, top = round(rect.x * self.scale), round(rect.y * self.scale)
        right = round((rect.x + rect.width) * self.scale)
        bottom = round((rect.y + rect.height) * self.scale)
        return Rect(left, top, right - left, bottom - top)

    @contextmanager
    def clipped(self, rect: FRect) -> Iterator[None]:
        before = self.surface.get_clip()
        self.surface.set_clip(self.pixels(rect).clip(before))
        try:
            yield
        finally:
            self.surface.set_clip(before)

    def cached(
        self, name: Any, key: tuple[Any, ...], rect: FRect, draw: Callable[[], None]
    ) -> None:
        """Call `draw` only if `key` has changed since the last time; else repeat what it drew."""
        area = self.pixels(rect).clip(self.surface.get_rect())
        key = (*key, tuple(rect))
        if name in self._kept and self._kept[name][0] == key:
            self.surface.blit(self._kept[name][1], area)
            return
        with self.clipped(rect):
            draw()
        self._kept[name] = key, self.surface.subsurface(area).copy()

    def fill(self, rect: FRect, colour: Colour, opacity: float = 1.0) -> None:
        area = self.pixels(rect).clip(self.surface.get_clip())
        if opacity == 1:
            self.surface.fill(colour, area)
        elif area:
            veil = Surface(area.size, pygame.SRCALPHA)
            veil.fill((*colour, round(255 * opacity)))
            self.surface.blit(veil, area)

    def rule(self, start: Point, end: Point, colour: Colour | None = None) -> None:
        """A horizontal or vertical line, one pixel wide and not antialiased."""
        left, top = round(start[0] * self.scale), round(start[1] * self.scale)
        sides = round(end[0] * self.scale) - left or 1, round(end[1] * self.scale) - top or 1
        area = Rect((left, top), sides).clip(self.surface.get_clip())
        self.surface.fill(colour or theme.RULE, area)

    def frame(self, rect: FRect) -> None:
        pygame.draw.rect(self.surface, theme.RULE, self.pixels(rect), 1)

    def box(self, rect: FRect, colour: Colour, radius: float = 5) -> None:
        """A rectangle with round corners."""
        area = self.pixels(rect)
        corner = min(round(radius * self.scale), area.width // 2, area.height // 2)
        if corner > 0:
            disc = _disc(corner, colour)
            for x, u in ((area.left, 0), (area.right - corner, corner)):
                for y, v in ((area.top, 0), (area.bottom - corner, corner)):
                    self.surface.blit(disc, (x, y), (u, v, corner, corner))
        for part in (area.inflate(-2 * corner, 0), area.inflate(0, -2 * corner)):
            self.surface.fill(colour, part.clip(self.surface.get_clip()))

    def card(self, rect: FRect, colour: Colour, edge: Colour | None = None) -> None:
        self.box(rect, edge or theme.HOVERED, 7)
        self.box(rect.inflate(-2, -2), colour, 6)

    def disc(self, centre: Point, radius: float, colour: Colour, opacity: float = 1.0) -> None:
        self.dots(np.array([centre]), radius, colour, opacity)

    def dots(self, centres: Array, radius: float, colour: Colour, opacity: float = 1.0) -> None:
        size = min(max(round(2 * radius * self.scale), 1), 1200)
        disc = _disc(size / 2, colour, round(255 * opacity))
        corners = np.rint(centres * self.scale - size / 2).clip(-FAR, FAR).tolist()
        self.surface.fblits([(disc, corner) for corner in corners])

    def ring(self, centre: Point, radius: float, colour: Colour, weight: float = 1) -> None:
        turns = np.linspace(0, math.tau, int(min(max(radius * 1.5, 16), 180)))
        self.line(centre + radius * np.column_stack([np.cos(turns), np.sin(turns)]), colour, weight)

    def line(self, points: Sequence[Point] | Array, colour: Colour, weight: float = 1) -> None:
        path = (np.asarray(points) * self.scale - 0.5).clip(-FAR, FAR)
        if len(path) < 2:
            return
        thickness = weight * self.scale
        if thickness < 1.4:
            pygame.draw.aalines(self.surface, colour, False, path.tolist())
            return
        for start, end in pairwise(path.tolist()):
            pygame.draw.aaline(self.surface, colour, start, end, max(round(thickness), 2))

    def dashes(self, points: Array, colour: Colour, length: float = 4) -> None:
        ends = spaced(points, length)
        ends = (ends[: len(ends) // 2 * 2] * self.scale - 0.5).clip(-FAR, FAR)
        for start, end in ends.reshape(-1, 2, 2).tolist():
            pygame.draw.aaline(self.surface, colour, start, end)

    def polygon(self, points: Array, colour: Colour, opacity: float) -> None:
        """A translucent polygon."""
        corners = (points * self.scale).clip(-FAR, FAR)
        low, high = corners.min(axis=0), corners.max(axis=0)
        area = Rect(*low, *(high - low + 2)).clip(self.surface.get_clip())
        if area and len(points) > 2:
            veil = Surface(area.size, pygame.SRCALPHA)
            tint = (*colour, round(255 * opacity))
            pygame.draw.polygon(veil, tint, (corners - area.topleft).tolist())
            self.surface.blit(veil, area)

    def icon(self, name: str, centre: Point, colour: Colour, size: float = 14) -> None:
        image = icons.icon(name, round(size * self.scale), colour)
        x, y = (min(max(value * self.scale, -FAR), FAR) for value in centre)
        self.surface.blit(image, (round(x - image.width / 2), round(y - image.height / 2)))

    def text(
        self,
        text: str,
        at: Point,
        style: TextStyle = theme.BODY,
        colour: Colour | None = None,
        align: float = 0.0,
        max_width: float = math.inf,
    ) -> float:
        """Draw a line of text, vertically centred on `at`, and return its width.

        `align` is 0 to start at `at`, 0.5 to centre on it, and 1 to end at it.
        """
        image = fonts.rendered(text, style, self.scale, colour or theme.INK, max_width)
        # Sizes up to the body's share one baseline, so that they can be mixed on a line.
        baseline = round((at[1] + 0.36 * max(style.size, theme.BODY.size)) * self.scale)
        top = baseline - fonts.font(style, self.scale).get_ascent()
        left = round(at[0] * self.scale - align * image.width)
        self.surface.blit(image, (min(max(left, -FAR), FAR), min(max(top, -FAR), FAR)))
        return image.width / self.scale

    def width(self, text: str, style: TextStyle = theme.BODY) -> float:
        return fonts.width(text, style, self.scale)

    def wrap(self, text: str, style: TextStyle, width: float, lines: int = 12) -> tuple[str, ...]:
        return fonts.wrapped(text, style, self.scale, width, lines)

    def paragraph(self, text: str, rect: FRect, style: TextStyle, colour: Colour) -> None:
        """As many lines as fit, centred in height."""
        lines = self.wrap(text, style, rect.width, max(int(rect.height // style.leading), 1))
        for index, line in enumerate(lines):
            y = rect.centery + (index - (len(lines) - 1) / 2) * style.leading
            self.text(line, (rect.left, y), style, colour, max_width=rect.width)

    def tip(self, text: str, beside: Point) -> None:
        """A label by the pointer, kept inside the window."""
        rect = FRect(beside[0] + 14, beside[1] + 16, self.width(text) + 18, 26)
        if rect.bottom > self.rect.bottom - theme.GAP:
            rect.bottom = beside[1] - 16
        rect.clamp_ip(self.rect.inflate(-8, -8))
        self.card(rect, theme.RAISED)
        self.text(text, rect.center, align=0.5)


def spaced(path: Array, gap: float) -> Array:
    """Points `gap` apart along a path, or further apart if there would be thousands."""
    along = np.append(0, np.hypot(*np.diff(path, axis=0).T).cumsum())
    marks = np.arange(0, along[-1], max(gap, along[-1] / 2000))
    return np.column_stack([np.interp(marks, along, path[:, axis]) for axis in (0, 1)])


@lru_cache(maxsize=256)
def _disc(radius: float, colour: Colour, alpha: int = 255) -> Surface:
    offsets = np.arange(round(2 * radius)) + 0.5 - radius
    cover = (radius + 0.5 - np.hypot(offsets, offsets[:, None])).clip(0, 1)
    image = Surface(cover.shape, pygame.SRCALPHA)
    image.fill(colour)
    pygame.surfarray.pixels_alpha(image)[:] = alpha * cover
    return image
