"""Drawing the occupancy map and heat maps, as scaled images."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
import pygame
from numpy.typing import NDArray
from PIL import Image
from PIL.Image import Resampling
from pygame import FRect, Rect

from bayesfilter.protocols import Array
from bayesfilter.robot import OccupancyMap
from bayesfilter_sim.frames import OwnMap
from bayesfilter_sim.viewer.graphics import theme
from bayesfilter_sim.viewer.graphics.camera import Camera
from bayesfilter_sim.viewer.graphics.canvas import Canvas
from bayesfilter_sim.viewer.graphics.theme import Colour
from bayesfilter_sim.viewer.playback.heatmaps import Heatmap

# Brightness is (value / peak) ** GAMMA, so that a thousandth of the peak still shows.
GAMMA = 0.35
# The brightness of a uniform belief.
UNIFORM = 0.3
# The brightness of a likelihood's maximum.
LIKELIEST = 0.75
# A peak that is this many times the uniform probability has full brightness.
PEAKED = 30
# The smallest cell of a heat map, in pixels. Smaller ones are pooled, and the best one shows.
LEAST_CELL_PIXELS = 3
# The side of a tile, in points, from which it is outlined and lettered.
LEGIBLE = 22
# The grey of free floor.
FREE = 40
# The radii, in points, among which particles are drawn, and the radius for the mean weight.
RADII = np.array([0.5, 1, 1.5, 2, 2.5, 3, 4, 5])
MEAN_RADIUS = 1.6


def brightness(heatmap: Heatmap, values: Any) -> Any:
    """From 0 to 1, and readable both for a uniform belief and for a single cell."""
    if not heatmap.peak:
        return 0 * values
    if heatmap.scale:  # A likelihood is often high over much of the floor, so it needs no boost.
        return LIKELIEST * values / heatmap.peak
    contrast = math.log(max(heatmap.peak * heatmap.cells, 1)) / math.log(PEAKED)
    return (UNIFORM + (1 - UNIFORM) * min(contrast, 1)) * (values / heatmap.peak) ** GAMMA


def ramp(colour: Colour) -> NDArray[np.uint8]:
    """RGBA (256, 4): from clear, through the colour, towards that of the truth."""
    return _ramp(theme.mix(theme.STAGE, colour, 0.7), colour, theme.mix(colour, theme.TRUTH, 0.75))


@lru_cache(maxsize=16)
def _ramp(*stops: Colour) -> NDArray[np.uint8]:
    levels = np.linspace(0, 1, 256)
    channels = [np.interp(levels, (0, 0.65, 1), channel) for channel in zip(*stops, strict=True)]
    alpha = np.interp(levels, (0.04, 0.65, 1), (0, 215, 255))
    return np.column_stack([*channels, alpha]).round().astype(np.uint8)


def shade(colour: Colour, level: float) -> Colour:
    """How free floor looks at a brightness."""
    red, green, blue, alpha = ramp(colour)[int(255 * level)].tolist()
    return theme.mix(theme.FLOOR, (red, green, blue), alpha / 255)


def floor_under(heatmap: Heatmap | None, colour: Colour) -> Colour:
    """The colour of free floor, with the probability that is spread evenly over it."""
    return shade(colour, round(brightness(heatmap, heatmap.uniform), 2)) if heatmap else theme.FLOOR


def draw_map(
    canvas: Canvas, camera: Camera, ground: Colour, own: OwnMap | None, lettered: bool = True
) -> None:
    """The world's map, or a filter's `own`."""
    plane = camera.plane
    floor = own.floor if own else plane.world.floor
    assert floor is not None
    tiled = plane.world.tiles is not None and own is None
    canvas.fill(camera.rect, theme.STAGE)
    pixels = floor.resolution * camera.zoom * canvas.scale
    level = max(math.floor(-math.log2(pixels)), 0)
    method = Resampling.HAMMING if pixels < 4 else Resampling.NEAREST
    cell = np.full(2, floor.resolution * 2**level)
    corner = plane.of(np.array(floor.origin[:2]))
    if found := _in_pixels(canvas, camera, _greys(floor, level), corner, cell, method):
        # Thick walls are toned down, or they would outshine the belief.
        thin = 0 if tiled else np.interp(floor.resolution * camera.zoom, (2, 5), (1, 0))
        stops = theme.STAGE, ground, theme.mix(theme.FLOOR, theme.WALL, 0.45 + 0.45 * thin)
        palette = [np.interp(range(256), (0, FREE, 255), each) for each in zip(*stops, strict=True)]
        image = pygame.image.frombuffer(found[0].data, found[1].size, "P")
        image.set_palette(np.rint(palette).T.astype(int).tolist())
        canvas.surface.blit(image, found[1])
    if tiled:
        _draw_tiles(canvas, camera, ground, lettered)


def draw_heat(canvas: Canvas, camera: Camera, heatmap: Heatmap, colour: Colour) -> None:
    shown = heatmap.values > 1e-4 * heatmap.peak
    if not shown.any():
        return
    points = heatmap.points[shown]
    levels = brightness(heatmap, heatmap.values[shown] + heatmap.uniform)
    corner = points.min(axis=0) - heatmap.cell / 2
    pixels = heatmap.cell * camera.zoom * canvas.scale
    cell = heatmap.cell * np.ceil((1 if heatmap.smooth else LEAST_CELL_PIXELS) / pixels)
    cells = ((points - corner) // cell).astype(np.intp)
    first, last = _in_view(camera, corner, cell, cells.max(axis=0) + 1)
    if (last > first).all():
        inside = ((cells >= first) & (cells < last)).all(axis=1)
        width, height = (last - first).tolist()
        columns, rows = (cells[inside] - first).T
        picture = np.zeros(width * height, np.uint8)
        np.maximum.at(picture, rows * width + columns, (255 * levels[inside]).astype(np.uint8))
        greys = Image.fromarray(picture.reshape(height, width))
        method = Resampling.BILINEAR if heatmap.smooth else Resampling.NEAREST
        if found := _in_pixels(canvas, camera, greys, corner + first * cell, cell, method):
            colours = ramp(colour)[:, [2, 1, 0, 3]].copy().view(np.uint32).take(found[0])
            image = pygame.image.frombuffer(colours.data, found[1].size, "BGRA")
            canvas.surface.blit(image, found[1])


def draw_particles(canvas: Canvas, camera: Camera, heatmap: Heatmap, colour: Colour) -> None:
    """A dot for each particle, with an area in proportion to its weight."""
    if heatmap.particles is None:
        return
    centres = camera.place(heatmap.particles[:, :2])
    mean_radius = MEAN_RADIUS * min(camera.rect.width / 400, 1) ** 0.5
    radii = mean_radius * np.sqrt(heatmap.particles[:, 2])
    sizes = abs(radii[:, None] - RADII).argmin(axis=1)
    for size in np.unique(sizes):
        canvas.dots(centres[sizes == size], RADII[size], colour, 0.8 if size else 0.5)


def _in_view(camera: Camera, corner: Array, cell: Array, counts: Any) -> Any:
    """The first cell in view, and the one past the last, along x and y."""
    low, high = (camera.box - corner) / cell
    return np.array([np.floor(low), np.ceil(high)]).clip(0, counts).astype(np.intp)


def _in_pixels(
    canvas: Canvas, camera: Camera, greys: Image.Image, corner: Array, cell: Array, how: Resampling
) -> tuple[NDArray[np.uint8], Rect] | None:
    """The part in view of an image whose row 0 is at the bottom, as pixels, and where they go."""
    ends = np.array([corner, corner + cell * greys.size])
    (left, bottom), (right, top) = np.rint(camera.place(ends.clip(*camera.box)) * canvas.scale)
    if right <= left or bottom <= top:
        return None
    shown = [camera.under(np.divide(at, canvas.scale)) for at in ((left, bottom), (right, top))]
    box = ((shown - corner) / cell).clip(0, greys.size).ravel().tolist()
    area = Rect(left, top, right - left, bottom - top)
    return np.asarray(greys.resize(area.size, how, tuple(box)))[::-1].copy(), area


@lru_cache(maxsize=12)
def _greys(floor: OccupancyMap, level: int) -> Image.Image:
    """The map with unknown black and walls white, max-pooled `level` times so no wall is lost."""
    greys = np.where(floor.walls, np.uint8(255), floor.free * np.uint8(FREE))
    for _ in range(level):
        greys = np.pad(greys, [(0, side % 2) for side in greys.shape])
        rows = np.maximum(greys[::2], greys[1::2])
        greys = np.maximum(rows[:, ::2], rows[:, 1::2])
    return Image.fromarray(greys)


def _draw_tiles(canvas: Canvas, camera: Camera, ground: Colour, lettered: bool) -> None:
    tiles = camera.plane.world.tiles
    assert tiles is not None
    side = tiles.size * camera.zoom
    cell = np.full(2, tiles.size)
    first, last = _in_view(camera, np.zeros(2), cell, tiles.marks.shape[::-1])
    marks = tiles.marks[first[1] : last[1], first[0] : last[0]]
    hidden = "# " if side >= LEGIBLE else "# ."
    rows, columns = np.nonzero(~np.isin(marks, list(hidden)))
    corners = camera.place((first + np.column_stack([columns, rows + 1])) * cell).tolist()
    for corner, mark in zip(corners, marks[rows, columns].tolist(), strict=True):
        rect = FRect(corner, (side, side))
        tint = theme.TILES.get(mark, theme.WALL)
        if mark != ".":
            canvas.fill(rect, theme.mix(ground, tint, 0.17))
        if side >= LEGIBLE:
            seam = theme.mix(ground, theme.STAGE, 0.5)
            canvas.rule(rect.topleft, rect.topright, seam)
            canvas.rule(rect.topleft, rect.bottomleft, seam)
            if lettered and mark != ".":
                ink = theme.mix(theme.FAINT, tint, 0.3)
                canvas.text(mark, (rect.left + 4, rect.top + 8), theme.SMALL, ink)
