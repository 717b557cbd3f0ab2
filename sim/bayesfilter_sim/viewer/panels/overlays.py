"""What covers the rest: help, the scenario picker, messages, and the screen before a first step."""

import math
from functools import lru_cache, partial
from pathlib import Path

from pygame import FRect

from bayesfilter_sim.config import plugins
from bayesfilter_sim.scenario.catalog import bundled_scenarios, description_of
from bayesfilter_sim.viewer.graphics import theme
from bayesfilter_sim.viewer.graphics.canvas import Canvas
from bayesfilter_sim.viewer.panels.context import Context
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
        ("Ctrl+S", "Save it all as a scenario"),
    ],
    "Time": [
        ("Space", "Play or pause"),
        ("N", "Predict, then innovate"),
        ("B", "One step back"),
        ("[ and ]", "Slower, faster"),
        ("R", "Start again"),
        ("O", "Open a scenario"),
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
    ],
}
PRIMER = (
    "A Bayes filter keeps a belief: a probability for every place where the robot could be. It"
    " repeats two steps. Predict moves the belief as the wheels say, which blurs it. Innovate"
    " multiplies it by how well each place explains a reading, which sharpens it. White is the"
    " truth, which the filter never sees."
)
KEY = (
    "An area in m² holds 95% of a belief. ± is one standard deviation; ellipses and the error"
    " chart's band are three."
)
# Seconds that a job may take before the window says that it is busy.
BUSY_AFTER = 0.4


def _dialog(ui: Context, title: str, width: float, height: float) -> FRect:
    """Dim the window and put a card on it. Returns the room under the card's title."""
    canvas = ui.canvas
    canvas.fill(canvas.rect, (5, 7, 10), 0.75)
    card = FRect(0, 0, width, height).move_to(center=canvas.rect.center)
    card.topleft = round(card.left), round(card.top)
    canvas.card(card)
    canvas.text(title, (card.left + 24, card.top + 30), theme.TITLE)
    close = FRect(card.right - 44, card.top + 16, theme.CONTROL, theme.CONTROL)
    action = partial(ui.view.toggle_overlay, ui.view.overlay)
    ui.widgets.button("close", close, action, icon="cross", flat=True, hint="Esc")
    return FRect(card.left + 24, card.top + 54, width - 48, height - 74)


def draw_help(ui: Context) -> None:
    canvas = ui.canvas
    room = _dialog(ui, "What you are looking at", 860, 416)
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
    paths = _scenarios(ui.player.first_source.path)
    columns = max(math.ceil(len(paths) / 7), 3)
    rows = math.ceil(len(paths) / columns)
    room = _dialog(ui, "Scenarios", 900, 74 + 68 * rows)
    for index, path in enumerate(paths):
        width = (room.width + 16) // columns
        row, column = divmod(index, columns)
        rect = FRect(room.left - 8 + column * width, room.top + row * 68, width - 4, 64)
        action = partial(_choose, ui, path)
        current = path == ui.player.source.path
        ui.widgets.button(f"open {path}", rect, action, flat=True, selected=current)
        if ui.widgets.elements[f"open {path}"].hovered:
            beside_title = FRect(room.left + 100, room.top - 44, room.width - 140, 40)
            ui.canvas.paragraph(_description(path), beside_title, theme.BODY, theme.INK)
        inner = FRect(rect.left + 8, rect.top + 24, rect.width - 16, 36)
        name_at = inner.left, rect.top + 15
        ui.widgets.over(ui.canvas.text, path.stem, name_at, theme.STRONG, theme.INK, 0, inner.width)
        ui.widgets.over(ui.canvas.paragraph, _description(path), inner, theme.SMALL, theme.SOFT)


def _scenarios(origin: Path) -> list[Path]:
    """The bundled ones, after the user's own file or log."""
    bundled = list(bundled_scenarios().values())
    return bundled if origin in bundled else [origin, *bundled]


def _choose(ui: Context, path: Path) -> None:
    origin = ui.player.first_source
    ui.player.open(origin if path == origin.path else ScenarioSource(path))
    ui.view.overlay = ""


@lru_cache(maxsize=64)
def _description(path: Path) -> str:
    return description_of(path) if path in bundled_scenarios().values() else str(path)


def activity(player: Player) -> str:
    """What the simulation is busy with, if that is taking long enough to notice."""
    worker = player.worker
    if worker.compiled and worker.busy:
        return f"Compiling kernel {worker.compiled}. This happens only on the first run."
    if player.opening and (player.snapshot is None or worker.seconds > BUSY_AFTER):
        return f"Opening {player.opening.path.name}"
    return "Working" if worker.seconds > BUSY_AFTER else ""


def _error_text(error: BaseException) -> str:
    # A note says in which filter an exception was raised.
    from_filter = hasattr(error, "__notes__") or plugins.raised_by_plugin(error)
    bad_input = isinstance(error, ValueError | OSError) and not from_filter
    return str(error) if bad_input else plugins.in_words(error)


def draw_messages(canvas: Canvas, player: Player, stage: FRect) -> None:
    """An error, which stays until it is mended, and below it a passing notice."""
    top = stage.top + 34
    messages = [
        (player.error and _error_text(player.error), theme.BAD),
        (activity(player) or player.notice, theme.ACCENT),
    ]
    for text, colour in messages:
        if text:
            width = min(canvas.width(text) + 2, stage.width - 64)
            height = len(canvas.wrap(text, theme.BODY, width, 8)) * theme.BODY.leading
            card = FRect(round(stage.centerx - width / 2) - 14, top, width + 28, height + 16)
            edge = theme.mix(theme.PANEL, colour, 0.6)
            canvas.card(card, theme.mix(theme.PANEL, colour, 0.12), edge)
            canvas.paragraph(text, card.inflate(-27.9, -15), theme.BODY, theme.INK)
            top = card.bottom + theme.GAP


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
