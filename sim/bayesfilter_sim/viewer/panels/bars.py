"""The header, which names the scenario, and the playback controls along the bottom."""

from collections.abc import Callable
from functools import partial

from pygame import FRect

from bayesfilter_sim.viewer.graphics import theme
from bayesfilter_sim.viewer.graphics.widgets import KNOB
from bayesfilter_sim.viewer.panels import messages
from bayesfilter_sim.viewer.panels.charts import faults_of
from bayesfilter_sim.viewer.panels.context import Context
from bayesfilter_sim.viewer.panels.layout import HEADER

BUTTON = 52


def header_height(ui: Context) -> float:
    """Enough for the description or the messages, so that a short message moves no panel."""
    width = _text_room(ui, ui.canvas.rect).width
    description = ui.canvas.wrap(ui.snapshot.source.settings.description, theme.BODY, width, 3)
    cards = sum(
        messages.height_of(ui.canvas, text, width) for text, _ in messages.current(ui.player)
    )
    return max(HEADER, len(description) * theme.BODY.leading + 8, cards + 8)


def _picker_width(ui: Context) -> float:
    return min(max(ui.canvas.width(ui.snapshot.result.name, theme.TITLE) + 42, 100), 220)


def _text_room(ui: Context, header: FRect) -> FRect:
    left = _picker_width(ui) + 24
    right = header.right - theme.PAD - 3 * (BUTTON + 8)
    return FRect(left, header.top + 4, right - left, header.height - 8)


def draw_header(ui: Context, rect: FRect) -> None:
    name = ui.snapshot.result.name
    view = ui.view
    y = rect.top + HEADER / 2
    ui.canvas.fill(rect, theme.PANEL)
    width = _picker_width(ui)
    picker = FRect(10, y - 16, width, 32)
    action = partial(view.toggle_overlay, "scenarios")
    ui.widgets.button("scenarios", picker, action, hint="Open another scenario  ·  O")
    name_at = picker.left + 11, y
    ui.widgets.over(ui.canvas.text, name, name_at, theme.TITLE, theme.INK, 0, width - 40)
    ui.widgets.over(ui.canvas.icon, "down", (picker.right - 15, y + 1), theme.SOFT)
    buttons: list[tuple[str, Callable[[], None], str]] = [
        ("Help", partial(view.toggle_overlay, "help"), "Every control  ·  H"),
        ("Save", ui.player.save, "Save what you did as a scenario that replays it  ·  Ctrl+S"),
        ("Walls", view.toggle_painting, "Paint and erase walls  ·  P"),
    ]
    for index, (label, press, hint) in enumerate(buttons):
        left = rect.right - theme.PAD - BUTTON - index * (BUTTON + 8)
        area = FRect(left, y - 14, BUTTON, theme.CONTROL)
        held = label == "Walls" and view.painting
        ui.widgets.button(label.lower(), area, press, label, hint=hint, selected=held)
    if shown := messages.current(ui.player):
        messages.draw(ui.canvas, shown, _text_room(ui, rect))
    else:
        description = ui.snapshot.source.settings.description
        ui.canvas.paragraph(description, _text_room(ui, rect), theme.BODY, theme.SOFT)


def draw_transport(ui: Context, rect: FRect) -> None:
    player = ui.player
    y = rect.centery
    ui.canvas.fill(rect, theme.PANEL)
    playing = player.request.playing
    buttons: list[tuple[str, str, Callable[[], None], str]] = [
        ("restart", "restart", player.restart, "Start again  ·  R"),
        ("back", "back", player.back, "One step back  ·  B"),
        ("play", "pause" if playing else "play", player.toggle, "Play or pause  ·  Space"),
        ("step", "next", player.step, "Predict, then innovate  ·  N"),
        ("slower", "minus", partial(player.change_speed, -1), "Slower  ·  ["),
        ("faster", "plus", partial(player.change_speed, 1), "Faster  ·  ]"),
    ]
    for (key, icon, action, hint), x in zip(buttons, (10, 42, 74, 106, 150, 218), strict=True):
        area = FRect(x, y - 14, theme.CONTROL, theme.CONTROL)
        ui.widgets.button(key, area, action, icon=icon, hint=hint, flat=key != "play")
    ui.canvas.text(f"{player.speed:g}\N{MULTIPLICATION SIGN}", (198, y), theme.STRONG, align=0.5)
    snapshot = ui.snapshot
    span = f" / {snapshot.span:,.0f} s"
    right = rect.right - theme.PAD - 2
    right -= ui.canvas.text(span, (right, y), theme.BODY, theme.FAINT, align=1)
    ui.canvas.text(f"{snapshot.frame.time:,.1f}", (right, y), theme.STRONG, align=1)
    _timeline(ui, FRect(260, y - 7, rect.right - 260 - 128, KNOB))


def _timeline(ui: Context, rect: FRect) -> None:
    elapsed = ui.snapshot.frame.time / ui.snapshot.span
    ui.widgets.slider("time", rect, elapsed, partial(_scrub, ui), theme.ACCENT)
    track = rect.inflate(-KNOB, 0)
    labels_end = track.left - KNOB
    for kind, start, end in sorted(faults_of(ui.snapshot), key=lambda fault: fault[1]):
        left, right = (track.left + time / ui.snapshot.span * track.width for time in (start, end))
        ui.canvas.fill(FRect(left, rect.top - 6, right - left, 2), theme.BAD, 0.6)
        ui.canvas.icon("diamond", (left, rect.top - 5), theme.BAD, 9)
        if left > labels_end:
            width = ui.canvas.text(kind, (left - 4, rect.bottom + 7), theme.SMALL, theme.BAD)
            labels_end = left + 14 + width


def _scrub(ui: Context, share: float, let_go: bool) -> None:
    ui.player.seek(ui.snapshot.source.step_shown_at(share * ui.snapshot.span))
