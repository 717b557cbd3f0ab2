"""pygame_gui's buttons and sliders, declared afresh with every picture.

This is an immediate-mode wrapper: a panel names the widgets that it has now, and `Widgets` creates,
keeps or drops the pygame_gui elements behind them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import pygame
import pygame_gui
from pygame import FRect
from pygame_gui.core import ObjectID
from pygame_gui.elements import UIButton, UIHorizontalSlider

from bayesfilter_sim.viewer.graphics import theme
from bayesfilter_sim.viewer.graphics.canvas import Canvas
from bayesfilter_sim.viewer.graphics.theme import Colour

KNOB = 14
CLEAR = "#00000000"


def _style(normal: Colour | None, hovered: Colour, **misc: object) -> dict[str, Any]:
    def code(colour: Colour | None) -> str:
        return "#" + bytes(colour).hex() if colour else CLEAR

    states = {"normal": normal, "hovered": hovered, "active": hovered, "selected": theme.HOVERED}
    misc = {"border_width": 0, "shadow_width": 0, "shape": "rounded_rectangle", **misc}
    return {
        "colours": {f"{state}_bg": code(colour) for state, colour in states.items()},
        "misc": {key: str(value) for key, value in misc.items()},
    }


def _theme(scale: float) -> dict[str, Any]:
    corner = round(5 * scale)
    knob = round(KNOB * scale)
    track = _style(None, theme.PANEL, enable_arrow_buttons=0, sliding_button_width=knob)
    track["colours"]["dark_bg"] = CLEAR
    handle = _style(theme.SOFT, theme.TRUTH, shape="ellipse")
    handle["colours"]["selected_bg"] = handle["colours"]["normal_bg"]
    return {
        "button": _style(theme.RAISED, theme.HOVERED, shape_corner_radius=corner),
        "@flat": _style(None, theme.RAISED, shape_corner_radius=corner),
        "horizontal_slider": track,
        "horizontal_slider.#sliding_button": handle,
    }


class _Manager(pygame_gui.UIManager):
    """Takes the pointer from events, so that a quick drag or a replayed one is followed."""

    pointer = (-1, -1)

    def calculate_scaled_mouse_position(self, position: tuple[int, int]) -> tuple[int, int]:
        return self.pointer


class Widgets:
    def __init__(self, canvas: Canvas) -> None:
        self.canvas = canvas
        self._manager = _Manager(canvas.surface.size, _theme(canvas.scale), False)
        self.elements: dict[str, Any] = {}
        self._actions: dict[str, Callable[..., None]] = {}
        self._declared: set[str] = set()
        self._labels: list[Callable[[], object]] = []
        self.dragged: str | None = None
        self._hints: dict[str, str] = {}

    @property
    def hint(self) -> str:
        """What the button under the pointer does."""
        hovered = (key for key, element in self.elements.items() if element.hovered)
        return self._hints.get(next(hovered, ""), "")

    def button(
        self,
        key: str,
        rect: FRect,
        action: Callable[[], None],
        label: str = "",
        *,
        icon: str = "",
        hint: str = "",
        flat: bool = False,
        selected: bool = False,
    ) -> None:
        def make(area: pygame.Rect) -> UIButton:
            style = ObjectID(None, "@flat" if flat else None)
            return UIButton(area, "", self._manager, object_id=style, command=lambda: self._do(key))

        button = self._declare(key, rect, action, make)
        if selected != button.is_selected:
            (button.select if selected else button.unselect)()
        self._hints[key] = hint
        ink = theme.SOFT if flat and not selected else theme.INK
        if icon:
            self.over(self.canvas.icon, icon, rect.center, ink)
        if label:
            self.over(self.canvas.text, label, rect.center, theme.BODY, ink, 0.5, rect.width - 8)

    def switch(self, key: str, rect: FRect, on: bool, action: Callable[[], None]) -> None:
        """A whole row that can be pressed, with a switch at its end."""
        self.button(key, rect.inflate(12, 0), action, flat=True)
        track = FRect(rect.right - 26, rect.centery - 7, 26, 14)
        self.over(self.canvas.box, track, theme.ACCENT if on else theme.HOVERED, 7)
        knob = (track.right - 7 if on else track.left + 7, track.centery)
        self.over(self.canvas.disc, knob, 5, theme.STAGE if on else theme.SOFT)

    def slider(
        self,
        key: str,
        rect: FRect,
        share: float,
        action: Callable[[float, bool], None],
        colour: Colour,
    ) -> None:
        """A slider from 0 to 1. `action` gets its value, and whether it has been let go."""

        def make(area: pygame.Rect) -> UIHorizontalSlider:
            return UIHorizontalSlider(area, 0.0, (0.0, 1.0), self._manager)

        area = FRect(rect.left, rect.centery - KNOB / 2, rect.width, KNOB)
        slider = self._declare(key, area, action, make)
        if key != self.dragged and share != slider.current_value:
            slider.set_current_value(min(max(share, 0.0), 1.0))
        track = area.inflate(4 - KNOB, 4 - KNOB)
        self.canvas.box(track, theme.HOVERED, 2)
        track.width *= slider.current_value
        self.canvas.box(track, colour, 2)

    def over(self, draw: Callable[..., object], *arguments: Any) -> None:
        """Draw this after the widgets, on top of them."""
        self._labels.append(partial(draw, *arguments))

    def finish(self, seconds: float) -> None:
        """Draw the widgets that were declared since the last call, and drop the others."""
        for key in self.elements.keys() - self._declared:
            self.elements.pop(key).kill()
            del self._actions[key]
        if self.elements:
            self._manager.update(seconds)
            self._manager.draw_ui(self.canvas.surface)
        for label in self._labels:
            label()
        self._declared = set()
        self._labels = []

    def handle(self, event: pygame.Event) -> bool:
        """Whether a widget took this event of the mouse."""
        self._manager.pointer = event.pos
        pressed = event.type == pygame.MOUSEBUTTONDOWN and event.button == pygame.BUTTON_LEFT
        released = event.type == pygame.MOUSEBUTTONUP and event.button == pygame.BUTTON_LEFT
        for key, element in self.elements.items() if pressed else ():
            reach = element.rect.inflate(0, 6 * self.canvas.scale)
            if isinstance(element, UIHorizontalSlider) and reach.collidepoint(event.pos):
                self.dragged = key
        if self.dragged not in self.elements:
            self.dragged = None
            return bool(self._manager.process_events(event))
        # pygame_gui's slider moves only by its knob; this one goes to wherever it is pressed.
        slider = self.elements[self.dragged]
        knob = KNOB * self.canvas.scale
        share = (event.pos[0] - slider.rect.left - knob / 2) / (slider.rect.width - knob)
        slider.set_current_value(min(max(share, 0.0), 1.0))
        self._actions[self.dragged](slider.current_value, released)
        self.dragged = None if released else self.dragged
        return True

    def _do(self, key: str) -> None:
        self._actions[key]()

    def _declare(
        self, key: str, rect: FRect, action: Callable[..., None], make: Callable[[pygame.Rect], Any]
    ) -> Any:
        area = self.canvas.pixels(rect)
        if key in self.elements and self.elements[key].rect != area:
            self.elements.pop(key).kill()
        if key not in self.elements:
            self.elements[key] = make(area)
        self._actions[key] = action
        self._declared.add(key)
        return self.elements[key]
