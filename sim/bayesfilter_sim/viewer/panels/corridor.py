"""A corridor, above the classic stack of bar charts."""

import numpy as np
from pygame import FRect

from bayesfilter.protocols import Array
from bayesfilter_sim.viewer.drawing import theme
from bayesfilter_sim.viewer.drawing.camera import Camera
from bayesfilter_sim.viewer.drawing.theme import Colour
from bayesfilter_sim.viewer.panels import steps
from bayesfilter_sim.viewer.panels.context import Context
from bayesfilter_sim.viewer.panels.steps import LIKELIHOOD, POSTERIOR
from bayesfilter_sim.viewer.playback.fields import Field
from bayesfilter_sim.viewer.wording import figure, percent

TITLE = 22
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
    """The chart at a height. The corridor itself stands for the posterior."""
    rows = _rows(camera)
    return next((index for index, row in enumerate(rows) if row.top <= y < row.bottom), POSTERIOR)


def draw(ui: Context, camera: Camera, names: list[str]) -> None:
    canvas, story = ui.canvas, ui.moment.portraits[names[-1]].story
    assert story is not None
    left, right = camera.place(camera.sheet.box)[:, 0].clip(camera.rect.left, camera.rect.right)
    _hall(ui, camera, names, left, right)
    beliefs = [story.fields[0], story.fields[1], story.fields[3]]
    highest = max(field.peak / field.cell[0] for field in beliefs)
    for index, (row, field) in enumerate(zip(_rows(camera), story.fields, strict=True)):
        title = FRect(camera.rect.left + 14, row.top, camera.rect.width - 28, TITLE)
        steps.draw_title(ui, index, story.words.captions[index], title)
        if title.width > 480:
            canvas.text(MEANINGS[index], (title.left + 76, title.centery), theme.SMALL, theme.FAINT)
        plot = FRect(left, row.top + TITLE, right - left, max(row.height - TITLE - 2, 1))
        canvas.fill(plot, theme.PANEL)
        _marked_tiles(ui, camera, plot, 0.09)
        if field is not None and steps.is_due(ui, index) and "heat" in ui.view.layers:
            colour = ui.colour(names[-1])
            colour = theme.mix(theme.PANEL, colour, (0.55, 0.75, 1, 1)[index])
            colour = theme.mix(theme.PANEL, theme.READING, 0.6) if index == LIKELIHOOD else colour
            _bars(
                ui,
                camera,
                plot,
                field,
                1.0 if index == LIKELIHOOD else highest * field.cell[0],
                colour,
            )
        if index == POSTERIOR and steps.is_due(ui, index):
            for name in names[:-1]:
                _outline(ui, camera, plot, name, highest)
        canvas.rule(plot.bottomleft, plot.bottomright, theme.HOVERED)
        if "truth" in ui.view.layers and story.update.truth is not None and index:
            x = camera.show(story.update.truth)[0]
            canvas.dashes(np.array([(x, plot.top), (x, plot.bottom)]), theme.TRUTH, 3)


def _rows(camera: Camera) -> list[FRect]:
    top = hall_of(camera).bottom + 4
    height = (camera.rect.bottom - top) // 4
    return [FRect(camera.rect.left, top + i * height, camera.rect.width, height) for i in range(4)]


def _marked_tiles(
    ui: Context, camera: Camera, band: FRect, opacity: float
) -> list[tuple[str, FRect]]:
    """Tint a band where the corridor has doors or colours, and return those places."""
    tiles, found = camera.sheet.world.tiles, []
    assert tiles is not None
    for column in np.flatnonzero(tiles.marks[0] != "."):
        left = camera.place(np.array([column * tiles.size, 0]))[0]
        rect, mark = (
            FRect(left, band.top, tiles.size * camera.zoom, band.height),
            tiles.marks[0, column],
        )
        if rect.colliderect(band):
            ui.canvas.fill(rect, theme.mix(theme.PANEL, theme.TILES.get(mark, theme.WALL), opacity))
            found.append((str(mark), rect))
    return found


def _hall(ui: Context, camera: Camera, names: list[str], left: float, right: float) -> None:
    canvas, frame, layers = ui.canvas, ui.moment.frame, ui.view.layers
    hall = hall_of(camera)
    hall = FRect(left, hall.top, right - left, hall.height)
    canvas.fill(hall, theme.RAISED)
    for mark, rect in _marked_tiles(
        ui, camera, FRect(left, hall.top + 7, hall.width, hall.height - 7), 0.5
    ):
        label = "door" if mark == "D" else mark
        if rect.width > canvas.width(label, theme.SMALL) + 2:
            canvas.text(label, (rect.centerx, rect.top + 9), theme.SMALL, theme.INK, align=0.5)
    canvas.fill(FRect(left, hall.bottom - 2, hall.width, 2), theme.WALL)
    for point, freshness in ui.moment.fixes if "readings" in layers else ():
        colour = theme.mix(theme.RAISED, theme.READING, round(freshness, 1))
        canvas.icon("plus", (camera.show(point)[0], hall.top + 8), colour, 11)
    if "odometry" in layers:
        period = camera.sheet.world.period
        x = frame.odometry[0] % period if period else frame.odometry[0]
        canvas.icon("ring", robot_place(camera, np.array([x])), theme.ODOMETRY)
    if "truth" in layers and frame.truth is not None:
        x, y = robot_place(camera, frame.truth)
        canvas.box(FRect(x - 11, y - 8, 22, 15), theme.TRUTH, 5)
        canvas.dots(np.array([(x - 4, y - 2), (x + 4, y - 2)]), 2, theme.STAGE)
        canvas.dots(np.array([(x - 6, y + 9), (x + 6, y + 9)]), 3, theme.SOFT)
    for name in names if "estimate" in layers and not ui.moment.predicting else ():
        x = camera.show(frame.filters[name].estimate)[0]
        canvas.icon("diamond", (x, hall.bottom - 1), ui.colour(name), 12)


def _bars(
    ui: Context, camera: Camera, plot: FRect, field: Field, top: float, colour: Colour
) -> None:
    width = field.cell[0] * camera.zoom
    lefts = camera.place(field.points)[:, 0] - width / 2
    heights = (field.values / top * (plot.height - 2)).round()
    if width < 1:  # Of the cells that share a column of the screen, the highest shows.
        lefts, columns = np.unique(np.floor(lefts), return_inverse=True)
        tallest = np.zeros(len(lefts))
        np.maximum.at(tallest, columns, heights)
        heights, width = tallest, 1
    gap = 0 if field.smooth or width < 4 else min(max(round(width / 12), 1), 6)
    shown = (heights > 0) & (lefts < plot.right) & (lefts + width > plot.left)
    for left, height in zip(lefts[shown].tolist(), heights[shown].tolist(), strict=True):
        bar = FRect(
            round(left), plot.bottom - height, round(left + width) - round(left) - gap, height
        )
        ui.canvas.fill(bar.move(gap // 2, 0).clip(plot), colour)
        if width > 60 and not field.smooth:
            value = field.at(camera.under((left + width / 2, 0)))
            inside = height > 15
            at = left + 8, plot.bottom - height + (8 if inside else -8)
            ink = theme.STAGE if inside and sum(colour) > 330 else theme.INK
            ui.canvas.text(
                figure(value * field.scale) if field.scale else percent(value),
                at,
                theme.LABEL,
                ink,
            )


def _outline(ui: Context, camera: Camera, plot: FRect, name: str, highest: float) -> None:
    field = ui.moment.portraits[name].field
    order = np.argsort(field.points[:, 0])[:: len(field.values) // 1000 + 1]
    heights = (field.values[order] / field.cell[0] / highest).clip(0, 1) * (plot.height - 2)
    curve = np.column_stack([camera.place(field.points[order])[:, 0], plot.bottom - heights])
    with ui.canvas.clipped(plot):
        ui.canvas.line(curve, ui.colour(name), 2)
