"""Things made of cells: the map, and heat maps."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
import pygame
from numpy.typing import NDArray
from pygame import FRect, Rect, Surface

from bayesfilter.protocols import Array
from bayesfilter_sim.viewer.drawing import theme
from bayesfilter_sim.viewer.drawing.camera import Camera
from bayesfilter_sim.viewer.drawing.canvas import Canvas
from bayesfilter_sim.viewer.drawing.theme import Colour
from bayesfilter_sim.viewer.playback.fields import Field, Sheet

# Brightness goes as this power of a cell's share of the peak, so a thousandth still shows.
GAMMA = 0.35
# An even belief has this brightness, and one whose peak is this many times as high has it all.
EVEN, PEAKED = 0.3, 30
# The smallest cell of a heat map, in pixels. Smaller ones are pooled, and the best one shows.
SPECK = 3
# The side of a tile, in points, from which it is outlined and lettered.
LEGIBLE = 22


def brightness(field: Field, values: Any) -> Any:
    """From 0 to 1, and readable both for an even belief and for a single cell."""
    if not field.peak:
        return 0 * values
    contrast = math.log(max(field.peak * field.cells, 1)) / math.log(PEAKED)
    return (EVEN + (1 - EVEN) * min(contrast, 1)) * (values / field.peak) ** GAMMA


@lru_cache(maxsize=16)
def ramp(colour: Colour) -> NDArray[np.uint8]:
    """RGBA (256, 4): from clear, through the colour, towards white."""
    levels = np.linspace(0, 1, 256)
    stops = [theme.mix(theme.STAGE, colour, 0.7), colour, theme.mix(colour, theme.TRUTH, 0.75)]
    channels = [np.interp(levels, (0, 0.65, 1), channel) for channel in zip(*stops, strict=True)]
    alpha = np.interp(levels, (0.04, 0.65, 1), (0, 215, 255))
    return np.column_stack([*channels, alpha]).round().astype(np.uint8)


def shade(colour: Colour, level: float) -> Colour:
    """How free floor looks at a brightness."""
    red, green, blue, alpha = ramp(colour)[int(255 * level)].tolist()
    return theme.mix(theme.FLOOR, (red, green, blue), alpha / 255)


def floor_under(field: Field | None, colour: Colour) -> Colour:
    """The colour of free floor, with the probability that is spread evenly over it."""
    return shade(colour, brightness(field, field.even)) if field else theme.FLOOR


def draw_map(canvas: Canvas, camera: Camera, ground: Colour) -> None:
    sheet, floor = camera.sheet, camera.sheet.world.floor
    assert floor is not None
    canvas.fill(camera.rect, theme.STAGE)
    level = max(math.floor(-math.log2(floor.resolution * camera.zoom * canvas.scale)), 0)
    kinds, cell = _kinds(sheet, level), np.full(2, floor.resolution * 2**level)
    first, last = _in_view(camera, sheet.corner, cell, np.array(kinds.shape[::-1]))
    if (last > first).all():
        part = kinds[first[1] : last[1], first[0] : last[0]][::-1]
        # Thick walls are toned down, or they would outshine the belief.
        thick = sheet.world.tiles is not None or floor.resolution * camera.zoom > 2.5
        wall = theme.mix(theme.FLOOR, theme.WALL, 0.45 if thick else 0.9)
        palette = np.array([(*theme.STAGE, 0), (*ground, 255), (*wall, 255)], np.uint8)
        _stretch(canvas, camera, _painted(part, palette), sheet.corner + first * cell, cell, False)
    if sheet.world.tiles is not None:
        _draw_tiles(canvas, camera, ground)


def draw_heat(canvas: Canvas, camera: Camera, field: Field, colour: Colour) -> None:
    shown = field.values > 1e-4 * field.peak
    if not shown.any():
        return
    points, levels = field.points[shown], brightness(field, field.values[shown] + field.even)
    corner, pixels = points.min(axis=0) - field.cell / 2, field.cell * camera.zoom * canvas.scale
    cell = field.cell * np.ceil((1 if field.smooth else SPECK) / pixels)
    cells = ((points - corner) // cell).astype(np.intp)
    first, last = _in_view(camera, corner, cell, cells.max(axis=0) + 1)
    if (last > first).all():
        inside = ((cells >= first) & (cells < last)).all(axis=1)
        width, height = (last - first).tolist()
        columns, rows = (cells[inside] - first).T
        picture = np.zeros(width * height, np.uint8)
        flat = (height - 1 - rows) * width + columns
        np.maximum.at(picture, flat, (255 * levels[inside]).astype(np.uint8))
        image = _painted(picture.reshape(height, width), ramp(colour))
        _stretch(canvas, camera, image, corner + first * cell, cell, field.smooth)


def _painted(indices: NDArray[np.uint8], palette: NDArray[np.uint8]) -> Surface:
    pixels = palette[:, [2, 1, 0, 3]].copy().view(np.uint32).take(indices)
    return pygame.image.frombuffer(pixels.data, indices.shape[::-1], "BGRA")


def _in_view(camera: Camera, corner: Array, cell: Array, counts: Any) -> Any:
    """The first cell in view, and the one past the last, along x and y."""
    low, high = (camera.box - corner) / cell
    return np.array([np.floor(low), np.ceil(high)]).clip(0, counts).astype(np.intp)


def _stretch(
    canvas: Canvas, camera: Camera, image: Surface, corner: Array, cell: Array, smooth: bool
) -> None:
    ends = camera.place(np.array([corner, corner + cell * image.size])) * canvas.scale
    (left, bottom), (right, top) = np.rint(ends).tolist()
    area = Rect(left, top, max(right - left, 1), max(bottom - top, 1))
    times = math.ceil(area.width / image.width)
    if max(area.size) > 3 * max(canvas.surface.size):
        # A cell or two fill the view, and all of them would not fit in memory.
        seen = area.clip(canvas.surface.get_clip())
        xs = (np.arange(seen.left, seen.right) - area.left) * image.width // area.width
        ys = (np.arange(seen.top, seen.bottom) - area.top) * image.height // area.height
        picked = pygame.surfarray.array2d(image)[np.ix_(xs, ys)]
        image, area = Surface(seen.size, image.get_flags(), image), seen
        pygame.surfarray.pixels2d(image)[:] = picked
    elif smooth or times <= 4:
        # Whole multiples and then an average keep the cells' edges sharp but even.
        image = image if smooth else pygame.transform.scale_by(image, times)
        image = pygame.transform.smoothscale(image, area.size)
    else:
        image = pygame.transform.scale(image, area.size)
    canvas.surface.blit(image, area)


@lru_cache(maxsize=12)
def _kinds(sheet: Sheet, level: int) -> NDArray[np.uint8]:
    """0 unknown, 1 free and 2 wall, halved `level` times in a way that loses no wall."""
    if level == 0:
        assert sheet.world.floor is not None
        floor = sheet.world.floor
        return np.asarray(floor.free.view(np.uint8) + 2 * floor.walls.view(np.uint8))
    finer = _kinds(sheet, level - 1)
    finer = np.pad(finer, [(0, side % 2) for side in finer.shape])
    rows = np.maximum(finer[::2], finer[1::2])
    return np.asarray(np.maximum(rows[:, ::2], rows[:, 1::2]))


def _draw_tiles(canvas: Canvas, camera: Camera, ground: Colour) -> None:
    tiles = camera.sheet.world.tiles
    assert tiles is not None
    side, cell = tiles.size * camera.zoom, np.full(2, tiles.size)
    first, last = _in_view(camera, np.zeros(2), cell, tiles.marks.shape[::-1])
    marks = tiles.marks[first[1] : last[1], first[0] : last[0]]
    hidden = "# " if side >= LEGIBLE else "# ."
    rows, columns = np.nonzero(~np.isin(marks, list(hidden)))
    corners = camera.place((first + np.column_stack([columns, rows + 1])) * cell).tolist()
    for corner, mark in zip(corners, marks[rows, columns].tolist(), strict=True):
        rect, tint = FRect(corner, (side, side)), theme.TILES.get(mark, theme.WALL)
        if mark != ".":
            canvas.fill(rect, theme.mix(ground, tint, 0.17))
        if side >= LEGIBLE:
            seam = theme.mix(ground, theme.STAGE, 0.5)
            canvas.rule(rect.topleft, rect.topright, seam)
            canvas.rule(rect.topleft, rect.bottomleft, seam)
            if mark != ".":
                ink = theme.mix(theme.FAINT, tint, 0.3)
                canvas.text(mark, (rect.left + 4, rect.top + 8), theme.SMALL, ink)
