"""The sidebar is a list of rows. These are the kinds that its tabs share."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from pygame import FRect

from bayesfilter_sim.viewer.graphics import theme
from bayesfilter_sim.viewer.graphics.theme import Colour
from bayesfilter_sim.viewer.panels.context import Context


class Row(NamedTuple):
    height: float
    draw: Callable[[FRect], object]
    below: float = 0
    """The room that it needs under it, so that a heading never ends the list."""


def heading(ui: Context, title: str, remark: str = "") -> Row:
    def draw(rect: FRect) -> None:
        y = rect.bottom - 12
        width = ui.canvas.text(title.upper(), (rect.left, y), theme.LABEL, theme.FAINT)
        ui.canvas.text(remark, (rect.right, y), theme.SMALL, theme.FAINT, 1, rect.width - width - 8)

    return Row(32, draw, below=22)


def prose(ui: Context, text: str, width: float, colour: Colour) -> Iterator[Row]:
    def draw(line: str, rect: FRect) -> None:
        ui.canvas.text(line, rect.midleft, theme.SMALL, colour, max_width=rect.width)

    yield Row(theme.GAP, lambda _: None)
    for line in ui.canvas.wrap(text, theme.SMALL, width):
        yield Row(theme.SMALL.leading, partial(draw, line))


def switch(
    ui: Context, key: str, label: str, remark: str, on: bool, action: Callable[[], None]
) -> Row:
    def write(rect: FRect) -> None:
        room = rect.width - 34
        colour = theme.INK if on else theme.SOFT
        room -= ui.canvas.text(label, rect.midleft, theme.BODY, colour, max_width=room) + 6
        if ui.canvas.width(remark, theme.SMALL) < room:
            ui.canvas.text(remark, (rect.right - 34, rect.centery), theme.SMALL, theme.FAINT, 1)

    def draw(rect: FRect) -> None:
        ui.widgets.switch(key, rect, on, action)
        ui.widgets.over(write, rect)

    return Row(theme.CONTROL, draw)
