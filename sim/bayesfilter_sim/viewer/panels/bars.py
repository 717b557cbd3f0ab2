"""The header, which names the scenario, and the playback controls along the bottom."""

from collections.abc import Callable
from functools import partial

from pygame import FRect

from bayesfilter_sim.viewer.graphics import theme
from bayesfilter_sim.viewer.graphics.widgets import KNOB
from bayesfilter_sim.viewer.panels.charts import faults_of
from bayesfilter_sim.viewer.panels.context import Context


def draw_header(ui: Context, rect: FRect) -> None:
    scenario = ui.snapshot.scenario
    y = rect.centery
    ui.canvas.fill(rect, theme.PANEL)
    width = min(max(ui.canvas.width(scenario.name, theme.TITLE) + 42, 128), 220)
    picker = FRect(10, y - 16, width, 32)
    action = partial(ui.view.toggle_overlay, "scenarios")
    ui.widgets.button("scenarios", picker, action, hint="Open another scenario  ·  O")
    name_at = picker.left + 11, y
    ui.widgets.over(ui.canvas.text, scenario.name, name_at, theme.TITLE, theme.INK, 0, width - 40)
    ui.widgets.over(ui.canvas.icon, "down", (picker.right - 15, y + 1), theme.SOFT)
    help_ = FRect(rect.right - theme.PAD - 52, y - 14, 52, theme.CONTROL)
    action = partial(ui.view.toggle_overlay, "help")
    ui.widgets.button("help", help_, action, "Help", hint="Every control  ·  H")
    save = FRect(help_.left - 8 - 52, y - 14, 52, theme.CONTROL)
    hint = "Save what you did as a scenario that replays it  ·  Ctrl+S"
    ui.widgets.button("save", save, ui.player.save, "Save", hint=hint)
    room = FRect(picker.right + 14, rect.top + 4, save.left - picker.right - 28, rect.height - 8)
    ui.canvas.paragraph(scenario.settings.description, room, theme.BODY, theme.SOFT)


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
    ui.player.seek(ui.snapshot.scenario.source.step_shown_at(share * ui.snapshot.span))
