"""What covers the rest: help, the scenario picker, and the screen before a first step."""

import math
from functools import partial
from itertools import count
from pathlib import Path

from pygame import FRect

from bayesfilter_sim.scenario.catalog import COURSE, bundled_scenarios
from bayesfilter_sim.viewer.graphics import theme
from bayesfilter_sim.viewer.graphics.canvas import Canvas
from bayesfilter_sim.viewer.panels.context import Context
from bayesfilter_sim.viewer.panels.messages import activity
from bayesfilter_sim.viewer.playback.player import Player
from bayesfilter_sim.viewer.playback.sources import ScenarioSource

HELP = {
    "Interfere": [
        ("Arrows, WASD", "Drive (Shift: sideways)"),
        ("Enter", "Back to the route"),
        ("Click", "Set a goal"),
        ("Drag the robot", "Kidnap it"),
        ("K", "Kidnap it at random"),
        ("Right click", "Drop an obstacle"),
        ("P", "Paint and erase walls"),
        ("Ctrl+S", "Save it all as a scenario"),
    ],
    "Run": [
        ("Space", "Play or pause"),
        ("N", "Predict, then innovate"),
        ("B", "One step back"),
        ("[ and ]", "Slower, faster"),
        ("R", "Start again"),
        ("O", "Open a scenario"),
        ("T", "Projector theme"),
        ("Q", "Quit"),
    ],
    "Look": [
        ("Drag", "Pan"),
        ("Wheel", "Zoom"),
        ("0", "The whole world"),
        ("F", "Follow the robot"),
        ("1 to 9", "Layers"),
        ("Tab", "Next filter"),
        ("V", "Side by side"),
        ("E", "Enlarge the four pictures"),
    ],
}
PRIMER = (
    "A Bayes filter keeps a belief: a probability for every place where the robot could be. It"
    " repeats two steps. Predict moves the belief as the wheels say, which blurs it. Innovate"
    " multiplies it by how well each place explains a reading, which sharpens it. The filter"
    " never sees the true robot."
)
KEY = (
    "An area in m² holds 95% of a belief. ± is one standard deviation; ellipses and the error"
    " chart's band are three."
)
# The height of a scenario in the picker.
ROW_HEIGHT = 64


def _dialog(ui: Context, title: str, width: float, height: float) -> FRect:
    """Dim the window and put a card on it. Returns the room under the card's title."""
    canvas = ui.canvas
    canvas.fill(canvas.rect, (5, 7, 10), 0.75)
    width = min(width, canvas.rect.width - 16)
    card = FRect(0, 0, width, height).move_to(center=canvas.rect.center)
    card.topleft = round(card.left), round(card.top)
    canvas.card(card, theme.PANEL)
    canvas.text(title, (card.left + 24, card.top + 30), theme.TITLE)
    close = FRect(card.right - 44, card.top + 16, theme.CONTROL, theme.CONTROL)
    action = partial(ui.view.toggle_overlay, ui.view.overlay)
    ui.widgets.button("close", close, action, icon="cross", flat=True, hint="Esc")
    return FRect(card.left + 24, card.top + 54, width - 48, height - 74)


def draw_help(ui: Context) -> None:
    canvas = ui.canvas
    room = _dialog(ui, "What you are looking at", 860, 445)
    canvas.paragraph(PRIMER, FRect(room.topleft, (room.width, 56)), theme.LARGE, theme.SOFT)
    canvas.text(KEY, (room.left, room.bottom - 6), theme.SMALL, theme.FAINT, max_width=room.width)
    for column, (title, controls) in enumerate(HELP.items()):
        left = room.left + (0, 300, 560)[column]
        canvas.text(title.upper(), (left, room.top + 84), theme.LABEL, theme.FAINT)
        indent = max(canvas.width(keys, theme.LABEL) for keys, _ in controls) + 26
        for row, (keys, meaning) in enumerate(controls):
            y = room.top + 114 + row * 29
            cap = FRect(left, y - 11, max(canvas.width(keys, theme.LABEL) + 14, 22), 22)
            canvas.box(cap, theme.RAISED)
            canvas.text(keys, cap.center, theme.LABEL, align=0.5)
            canvas.text(meaning, (left + indent, y), theme.BODY, theme.SOFT)


def draw_scenarios(ui: Context) -> None:
    """The bundled scenarios as a course, with a column for each chapter."""
    canvas = ui.canvas
    longest = max(map(len, COURSE.values()))
    room = _dialog(ui, "Scenarios, in the order of a course", 900, 100 + ROW_HEIGHT * longest)
    paths = bundled_scenarios()
    width = (room.width + 16) // len(COURSE)
    numbers = count(1)
    for column, (chapter, lessons) in enumerate(COURSE.items()):
        left = room.left + column * width
        canvas.text(chapter.upper(), (left, room.top + 10), theme.LABEL, theme.FAINT)
        for row, (name, lesson) in enumerate(lessons.items()):
            rect = FRect(left - 8, room.top + 26 + row * ROW_HEIGHT, width - 4, ROW_HEIGHT - 4)
            _choice(ui, paths[name], rect)
            title = f"{next(numbers)}  {name}"
            ui.widgets.over(canvas.text, title, (left, rect.top + 14), theme.STRONG)
            for index, line in enumerate(canvas.wrap(lesson, theme.SMALL, width - 20, 2)):
                at = left, rect.top + 32 + index * theme.SMALL.leading
                ui.widgets.over(canvas.text, line, at, theme.SMALL, theme.SOFT, 0, width - 20)
    if (own := ui.player.first_source.path) not in paths.values():
        _choice(ui, own, FRect(room.right - 300, room.top - 38, 260, theme.CONTROL), own.name)


def _choice(ui: Context, path: Path, rect: FRect, label: str = "") -> None:
    def choose() -> None:
        origin = ui.player.first_source
        ui.player.open(origin if path == origin.path else ScenarioSource(path))
        ui.view.overlay = ""

    current = path == ui.player.source.path
    ui.widgets.button(f"open {path}", rect, choose, label, flat=not label, selected=current)


def draw_splash(canvas: Canvas, player: Player) -> None:
    canvas.fill(canvas.rect, theme.STAGE)
    x, y = canvas.rect.centerx, canvas.rect.centery - 60
    # A belief that blurs and sharpens, as it will when the run starts.
    std = 3.5 + 2 * math.sin(2.5 * player.worker.seconds)
    for cell in range(-12, 13):
        height = 2 + 90 / std * math.exp(-0.5 * (cell / std) ** 2)
        canvas.box(FRect(x + 9 * cell - 3, y - 24 - height, 7, height), theme.ACCENT, 1)
    canvas.text("bayesfilter", (x, y + 4), theme.DISPLAY, align=0.5)
    widest = canvas.rect.width - 48
    canvas.text(activity(player), (x, y + 36), theme.LARGE, theme.ACCENT, 0.5, widest)
    for index, line in enumerate(canvas.wrap(PRIMER, theme.LARGE, 540)):
        canvas.text(line, (x, y + 84 + 20 * index), theme.LARGE, theme.SOFT, align=0.5)
