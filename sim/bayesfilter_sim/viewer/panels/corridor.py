"""A corridor, above bar charts of the prior, prediction, likelihood and posterior."""

import math

import numpy as np
from pygame import FRect

from bayesfilter.protocols import Array
from bayesfilter_sim.viewer.graphics import theme
from bayesfilter_sim.viewer.graphics.camera import Camera
from bayesfilter_sim.viewer.graphics.theme import Colour
from bayesfilter_sim.viewer.panels import steps
from bayesfilter_sim.viewer.panels.context import Context
from bayesfilter_sim.viewer.panels.steps import LIKELIHOOD, POSTERIOR, PREDICTED, PRIOR
from bayesfilter_sim.viewer.playback.formatting import percent, rounded
from bayesfilter_sim.viewer.playback.heatmaps import FEW_CELLS, Heatmap

TITLE = 22
# The top of the axis is one of these times a power of ten.
AXIS_TOPS = 1, 1.5, 2, 3, 5, 7, 10
MEANINGS = (
    "what it believed before",
    "the prior, shifted and blurred by the motion",
    "how well each place explains the reading",
    "predicted \N{MULTIPLICATION SIGN} likelihood, scaled to sum to 100%",
)


def hall_of(camera: Camera) -> FRect:
    """Where the corridor itself is drawn."""
    rect = camera.rect
    return FRect(rect.left, rect.top + 10, rect.width, min(round(0.15 * rect.height), 72))


def robot_place(camera: Camera, state: Array) -> tuple[float, float]:
    return float(camera.show(state)[0]), hall_of(camera).bottom - 14


def row_at(camera: Camera, y: float) -> int:
    """The index of the chart at height `y`. Outside the charts, that of the posterior."""
    rows = _rows(camera)
    return next((index for index, row in enumerate(rows) if row.top <= y < row.bottom), POSTERIOR)


def draw(ui: Context, camera: Camera, names: list[str]) -> None:
    canvas = ui.canvas
    displays = ui.snapshot.displays
    breakdown = displays[names[-1]].breakdown
    assert breakdown is not None
    left, right = camera.place(camera.plane.box)[:, 0].clip(camera.rect.left, camera.rect.right)
    _hall(ui, camera, names, left, right)
    stages = {name: each.heatmaps for name in names if (each := displays[name].breakdown)}
    beliefs = [index for index in (PRIOR, PREDICTED, POSTERIOR) if steps.is_due(ui, index)]
    highest = _axis_top(
        [heatmap for name in names[::-1] for index in beliefs if (heatmap := stages[name][index])]
    )
    for index, (row, heatmap) in enumerate(zip(_rows(camera), breakdown.heatmaps, strict=True)):
        title = FRect(camera.rect.left + 14, row.top, camera.rect.width - 28, TITLE)
        steps.draw_title(ui, index, breakdown.words.captions[index], title)
        if title.width > 520:
            canvas.text(MEANINGS[index], (title.left + 76, title.centery), theme.SMALL, theme.FAINT)
        plot = FRect(left, row.top + TITLE, right - left, max(row.height - TITLE - 2, 1))
        canvas.fill(plot, theme.PANEL)
        _marked_tiles(ui, camera, plot, 0.09)
        if heatmap is not None and steps.is_due(ui, index) and "heat" in ui.view.layers:
            colour = ui.colour(names[-1])
            colour = theme.mix(theme.PANEL, colour, (0.55, 0.75, 1, 1)[index])
            colour = theme.mix(theme.PANEL, theme.READING, 0.6) if index == LIKELIHOOD else colour
            top = 1.0 if index == LIKELIHOOD else highest * heatmap.cell[0]
            _bars(ui, camera, plot, heatmap, top, colour)
            if not (index == LIKELIHOOD or heatmap.smooth or heatmap.cells <= FEW_CELLS):
                axis = f"axis to {percent(top)}"
                canvas.text(axis, (title.right - 84, title.centery), theme.SMALL, theme.FAINT, 1)
        for name in names[:-1] if index in beliefs else ():
            if other := stages[name][index]:
                _outline(ui, camera, plot, other, highest, ui.colour(name))
        canvas.rule(plot.bottomleft, plot.bottomright, theme.HOVERED)
        if "truth" in ui.view.layers and breakdown.update.truth is not None and index:
            x = camera.show(breakdown.update.truth)[0]
            canvas.dashes(np.array([(x, plot.top), (x, plot.bottom)]), theme.TRUTH, 3)


def _axis_top(beliefs: list[Heatmap]) -> float:
    """The probability per metre at the top of the charts, which changes as seldom as it can."""
    density = max(heatmap.peak / heatmap.cell[0] for heatmap in beliefs)
    cell = 1.0 if beliefs[0].smooth else beliefs[0].cell[0]
    if beliefs[0].cells <= FEW_CELLS:
        return float(1 / cell)
    peak = density * cell
    power = 10.0 ** math.floor(math.log10(peak))
    return float(min(step * power for step in AXIS_TOPS if step * power >= peak - 1e-9) / cell)


def _rows(camera: Camera) -> list[FRect]:
    top = hall_of(camera).bottom + 4
    height = (camera.rect.bottom - top) // 4
    return [FRect(camera.rect.left, top + i * height, camera.rect.width, height) for i in range(4)]


def _marked_tiles(
    ui: Context, camera: Camera, band: FRect, opacity: float
) -> list[tuple[str, FRect]]:
    """Tint a band where the corridor has doors or colours, and return those places."""
    tiles = camera.plane.world.tiles
    found = []
    assert tiles is not None
    for column in np.flatnonzero(tiles.marks[0] != "."):
        left = camera.place(np.array([column * tiles.size, 0]))[0]
        rect = FRect(left, band.top, tiles.size * camera.zoom, band.height)
        mark = tiles.marks[0, column]
        if rect.colliderect(band):
            ui.canvas.fill(rect, theme.mix(theme.PANEL, theme.TILES.get(mark, theme.WALL), opacity))
            found.append((str(mark), rect))
    return found


def _hall(ui: Context, camera: Camera, names: list[str], left: float, right: float) -> None:
    canvas = ui.canvas
    frame = ui.snapshot.frame
    layers = ui.view.layers
    hall = hall_of(camera)
    hall = FRect(left, hall.top, right - left, hall.height)
    canvas.fill(hall, theme.RAISED)
    wall = FRect(left, hall.top + 7, hall.width, hall.height - 7)
    for mark, rect in _marked_tiles(ui, camera, wall, 0.5):
        label = "door" if mark == "D" else mark
        if rect.width > canvas.width(label, theme.SMALL) + 2:
            canvas.text(label, (rect.centerx, rect.top + 9), theme.SMALL, theme.INK, align=0.5)
    canvas.fill(FRect(left, hall.bottom - 2, hall.width, 2), theme.WALL)
    for point, freshness in ui.snapshot.fixes if "readings" in layers else ():
        colour = theme.mix(theme.RAISED, theme.READING, round(freshness, 1))
        canvas.icon("plus", (camera.show(point)[0], hall.top + 8), colour, 11)
    if "odometry" in layers:
        period = camera.plane.world.period
        x = frame.odometry[0] % period if period else frame.odometry[0]
        canvas.icon("ring", robot_place(camera, np.array([x])), theme.ODOMETRY)
    if "truth" in layers and frame.truth is not None:
        x, y = robot_place(camera, frame.truth)
        canvas.box(FRect(x - 11, y - 8, 22, 15), theme.TRUTH, 5)
        canvas.dots(np.array([(x - 4, y - 2), (x + 4, y - 2)]), 2, theme.STAGE)
        canvas.dots(np.array([(x - 6, y + 9), (x + 6, y + 9)]), 3, theme.SOFT)
    for name in names if "estimate" in layers else ():
        if frame.filters[name].hypotheses:
            x = camera.show(frame.filters[name].estimate)[0]
            canvas.icon("diamond", (x, hall.bottom - 1), ui.colour(name), 12)


def _bars(
    ui: Context, camera: Camera, plot: FRect, heatmap: Heatmap, top: float, colour: Colour
) -> None:
    width = heatmap.cell[0] * camera.zoom
    lefts = camera.place(heatmap.points)[:, 0] - width / 2
    heights = (heatmap.values / top * (plot.height - 2)).round()
    if width < 1:  # Of the cells that share a column of the screen, the highest shows.
        lefts, columns = np.unique(np.floor(lefts), return_inverse=True)
        tallest = np.zeros(len(lefts))
        np.maximum.at(tallest, columns, heights)
        heights = tallest
        width = 1
    gap = 0 if heatmap.smooth or width < 4 else min(max(round(width / 12), 1), 6)
    shown = (heights > 0) & (lefts < plot.right) & (lefts + width > plot.left)
    for left, height in zip(lefts[shown].tolist(), heights[shown].tolist(), strict=True):
        pixels = round(left + width) - round(left) - gap
        bar = FRect(round(left), plot.bottom - height, pixels, height)
        ui.canvas.fill(bar.move(gap // 2, 0).clip(plot), colour)
        if width > 60 and not heatmap.smooth:
            value = heatmap.at(camera.under((left + width / 2, 0)))
            inside = height > 15
            at = left + 8, plot.bottom - height + (8 if inside else -8)
            ink = theme.ink_on(colour) if inside else theme.INK
            label = rounded(value * heatmap.scale) if heatmap.scale else percent(value)
            ui.canvas.text(label, at, theme.LABEL, ink)


def _outline(
    ui: Context, camera: Camera, plot: FRect, heatmap: Heatmap, highest: float, colour: Colour
) -> None:
    order = np.argsort(heatmap.points[:, 0])[:: len(heatmap.values) // 1000 + 1]
    heights = (heatmap.values[order] / heatmap.cell[0] / highest).clip(0, 1) * (plot.height - 2)
    curve = np.column_stack([camera.place(heatmap.points[order])[:, 0], plot.bottom - heights])
    with ui.canvas.clipped(plot):
        ui.canvas.line(curve, colour, 2)
