"""The main view: one pane, or one for each filter."""

import math
from typing import NamedTuple

import numpy as np
from pygame import FRect

from bayesfilter_sim.viewer.graphics import theme
from bayesfilter_sim.viewer.graphics.camera import Camera
from bayesfilter_sim.viewer.graphics.canvas import spaced
from bayesfilter_sim.viewer.panels import corridor, floor, layout, steps
from bayesfilter_sim.viewer.panels.context import Context
from bayesfilter_sim.viewer.playback import walls
from bayesfilter_sim.viewer.playback.formatting import metres, percent, rounded

# Seconds for which a kidnap is announced.
ANNOUNCED = 2.5
HINTS = ["Drag the robot to kidnap it", "click for a goal", "right-click for an obstacle"]
PAINTING = ["Drag to paint walls", "right-drag to erase", "Shift for a line", "P to finish"]


class Pane(NamedTuple):
    rect: FRect
    camera: Camera
    names: list[str]
    """Its filters. The last is drawn on top, and has the heat map."""


def panes_in(ui: Context, rect: FRect) -> list[Pane]:
    snapshot = ui.snapshot
    names = list(snapshot.frame.filters)
    groups = [sorted(names, key=lambda name: name == snapshot.focus)]
    groups = [[name] for name in names] if ui.view.side_by_side else groups
    width, height = np.ptp(snapshot.plane.box, axis=0).tolist()
    panes = []
    areas = layout.tiled(rect, len(groups), width / height if height else 0.2)
    for area, group in zip(areas, groups, strict=True):
        top = layout.PANE_TITLE - 8
        inner = FRect(area.left, area.top + top, area.width, max(area.height - top, 1))
        panes.append(Pane(area, ui.view.camera(snapshot, inner), group))
    return panes


def draw(ui: Context, rect: FRect, panes: list[Pane]) -> None:
    def everything() -> None:
        ui.canvas.fill(rect, theme.STAGE)
        for pane in panes:
            with ui.canvas.clipped(pane.camera.rect):
                kind = floor if ui.snapshot.world.floor else corridor
                kind.draw(ui, pane.camera, pane.names)
            _title(ui, pane, pane is panes[-1])
            if pane.rect.left > rect.left:
                ui.canvas.rule(pane.rect.topleft, pane.rect.bottomleft)
            if pane.rect.top > rect.top:
                ui.canvas.rule(pane.rect.topleft, pane.rect.topright)

    key = ui.snapshot, ui.view.layers, len(panes), ui.view.centre, ui.view.zoom
    ui.canvas.cached("stage", key, rect, everything)


def draw_pointer(ui: Context, panes: list[Pane]) -> None:
    """The robot while it is dragged, or else the probability of the cell under the pointer."""
    at = ui.view.pointer
    pane = next((pane for pane in panes if at and pane.camera.rect.collidepoint(at)), None)
    if at is None or pane is None:
        return
    if ui.view.painting:
        _draw_brush(ui, pane.camera, at)
    elif ui.view.carrying:
        with ui.canvas.clipped(pane.camera.rect):
            ui.canvas.disc(at, 11, theme.TRUTH, 0.3)
            ui.canvas.ring(at, 11, theme.TRUTH, 2)
        ui.canvas.tip("Let go to kidnap the robot", at)
    elif text := probe(ui, pane, at):
        plane = ui.snapshot.plane
        point = plane.to_world(pane.camera.under(at))[: len(plane.world.axes)]
        place = ", ".join(f"{value:.2f}" for value in point)
        ui.canvas.tip(f"{text}  ·  at {place} m", at)


def _draw_brush(ui: Context, camera: Camera, at: tuple[float, float]) -> None:
    stroke = ui.view.stroke
    erases = bool(stroke) and ui.view.erasing
    radius = max(walls.brush_width(camera.plane.world, erases) * camera.zoom / 2, 2)
    with ui.canvas.clipped(camera.rect):
        if stroke:
            dabs = spaced(camera.place(np.array(stroke)), radius / 3)
            ui.canvas.dots(dabs, radius, theme.FLOOR if erases else theme.WALL)
        ui.canvas.ring(at, radius, theme.TRUTH)


def probe(ui: Context, pane: Pane, at: tuple[float, float]) -> str:
    """The probability under a point of the window, in words; nothing off the free floor."""
    point = pane.camera.under(at)
    display = ui.snapshot.displays[pane.names[-1]]
    if not ui.snapshot.plane.is_free(point[None])[0]:
        return ""
    if ui.snapshot.poses_only:
        return ""
    heatmap = display.heatmap
    if ui.snapshot.world.floor is None and display.breakdown:
        row = corridor.row_at(pane.camera, at[1])
        if not steps.is_due(ui, row):
            return ""
        heatmap = display.breakdown.heatmaps[row] or heatmap
        if row == steps.LIKELIHOOD:
            fit = display.breakdown.heatmaps[row] is not None
            return f"{percent(heatmap.at(point))} of the best likelihood" if fit else ""
    sides = dict.fromkeys(map(metres, heatmap.cell[: len(ui.snapshot.world.axes)]))
    return f"{percent(heatmap.at(point), 3)} in this cell of {' by '.join(sides)}"


def _title(ui: Context, pane: Pane, with_faults: bool) -> None:
    canvas = ui.canvas
    name = pane.names[-1]
    y = pane.rect.top + 15
    left, right = pane.rect.left + theme.PAD, pane.rect.right - theme.PAD
    canvas.disc((left + 4, y), 4, ui.colour(name))
    room = max(pane.rect.width - 135, 20)
    left += 14 + canvas.text(name, (left + 14, y), theme.STRONG, max_width=room)
    left += 12 + canvas.width(str(ui.snapshot.frame.filters[name].status), theme.LABEL) + 16
    ui.status(name, left, y)
    faults = _faults(ui) if with_faults else []
    room = right - left - sum(canvas.width(fault, theme.LABEL) + 32 for fault in faults)
    heatmap = ui.snapshot.displays[name].heatmap
    if ui.snapshot.world.floor and not heatmap.smooth and ui.has_heat(heatmap) and room > 150:
        left = floor.draw_colour_bar(ui, name, left + 16, y)
    for fault in faults:
        chip = FRect(0, y - 9, canvas.width(fault, theme.LABEL) + 28, 18).move_to(right=right)
        if chip.left > left + theme.GAP:
            canvas.box(chip, theme.mix(theme.STAGE, theme.BAD, 0.2), 9)
            canvas.icon("diamond", (chip.left + 11, y), theme.BAD, 9)
            canvas.text(fault, (chip.left + 19, y), theme.LABEL, theme.BAD)
            right = chip.left - theme.GAP


def _faults(ui: Context) -> list[str]:
    now = ui.snapshot.frame.time
    events = [*ui.snapshot.result.events, *((now, event) for event in ui.snapshot.frame.events)]
    fresh = [
        e.type for time, e in events if e.began and not e.passing and 0 <= now - time < ANNOUNCED
    ]
    return list(dict.fromkeys([*fresh, *ui.snapshot.frame.faults]))


def draw_legend(ui: Context, rect: FRect, camera: Camera) -> None:
    canvas = ui.canvas
    y = rect.centery - 1
    world = ui.snapshot.world
    canvas.fill(rect, theme.STAGE)
    right = rect.right - theme.PAD
    right -= _scale_bar(ui, camera, right, y) + theme.PAD
    names = list(ui.snapshot.frame.filters)
    source = ui.snapshot.source
    keys = [("truth", "truth" if source.simulated else "reference", theme.TRUTH)]
    keys = keys if source.has_truth else []
    keys += [("estimate", name if names[1:] else "estimate", ui.colour(name)) for name in names]
    keys += [("readings", "readings", theme.READING), ("odometry", "odometry", theme.ODOMETRY)]
    x = rect.left + theme.PAD
    for layer, label, colour in () if ui.view.painting else keys:
        label = "dead reckoning" if layer == "odometry" and label in names else label
        if layer in ui.view.layers and x + 18 + canvas.width(label, theme.SMALL) < right:
            ends = np.array([(x, y + 0.5), (x + 13, y + 0.5)])
            if layer == "odometry":
                canvas.dashes(ends, colour, 2.5)
            elif layer == "readings":
                canvas.dots(np.linspace(ends[0], ends[1], 7)[1::2], 1.5, colour)
            else:
                canvas.box(FRect(x, y - 1, 13, 3), colour, 1)
            x += 18 + canvas.text(label, (x + 18, y), theme.SMALL, theme.SOFT) + theme.PAD
    hints = HINTS[: 1 + len(world.axes)] if source.simulated else []
    hints = PAINTING if ui.view.painting else hints
    while hints and canvas.width("  ·  ".join(hints), theme.SMALL) > right - x - 2 * theme.PAD:
        hints = hints[:-1]
    canvas.text("  ·  ".join(hints), ((x + right) / 2, y), theme.SMALL, theme.FAINT, align=0.5)


def _scale_bar(ui: Context, camera: Camera, right: float, y: float) -> float:
    most = 64 / camera.zoom
    power = 10.0 ** math.floor(math.log10(most))
    length = max(step * power for step in (1, 2, 5) if step == 1 or step * power <= most)
    left = right - length * camera.zoom
    ui.canvas.rule((left, y + 3), (right + 1, y + 3), theme.SOFT)
    for x in (left, right):
        ui.canvas.rule((x, y - 2), (x, y + 3), theme.SOFT)
    label = ui.canvas.text(f"{rounded(length)} m", (left - 6, y), theme.SMALL, theme.SOFT, align=1)
    return right - left + 6 + label
