"""Where the building is not as the filters' map shows it."""

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from bayesfilter.protocols import Array
from bayesfilter_sim.viewer.graphics import theme
from bayesfilter_sim.viewer.graphics.camera import Camera
from bayesfilter_sim.viewer.graphics.canvas import Canvas

if TYPE_CHECKING:
    from bayesfilter.robot import OccupancyMap
    from bayesfilter_sim.world.layout import Cells, Layout
    from bayesfilter_sim.world.terrain import World

# The most dots in one outline. A longer one is thinned.
DOTS = 20_000


def draw(canvas: Canvas, camera: Camera, layout: "Layout | None") -> None:
    """Outlines over the map, and their key in the bottom left corner."""
    world = camera.plane.world
    assert world.floor is not None
    radius = min(max(0.6 * world.floor.resolution * camera.zoom, 0.8), 3)
    key = []
    colours = {
        "the filters' map": theme.GOOD,
        "gone": theme.mix(theme.FLOOR, theme.READING, 0.6),
        "not on the map": theme.BAD,
        "glass": theme.ACCENT,
    }
    for name, points in _outlines(world, layout):
        colour = colours[name]
        shown = camera.show(points)
        in_view = ((shown >= camera.rect.topleft) & (shown <= camera.rect.bottomright)).all(axis=1)
        canvas.dots(shown[in_view], radius, colour)
        key.append((name, colour))
    if layout and len(layout.mirrors):
        for ends in layout.mirrors:
            canvas.line(camera.show(ends), theme.TRUTH, 3)
        key.append(("mirror", theme.TRUTH))
    left = camera.rect.left + 14
    y = camera.rect.bottom - 10
    for name, colour in key:
        canvas.disc((left, y), 3, colour)
        left += canvas.text(name, (left + 8, y), theme.SMALL, colour) + 24


@lru_cache(maxsize=4)
def _outlines(world: "World", layout: "Layout | None") -> list[tuple[str, Array]]:
    floor = world.floor
    assumed = world.assumed_floor
    assert floor is not None
    assert assumed is not None
    outlines = []
    if assumed is not floor:
        outlines.append(("the filters' map", _outline(assumed, assumed.walls)))
    if layout:
        walls = layout.solid.walls
        outlines += [
            ("gone", _outline(floor, floor.walls & ~walls)),
            ("not on the map", _outline(floor, walls & ~floor.walls)),
            ("glass", _outline(floor, layout.glass)),
        ]
    return [outline for outline in outlines if len(outline[1])]


def _outline(floor: "OccupancyMap", cells: "Cells") -> Array:
    """The centres (N, 2) of the outermost of `cells`."""
    from scipy.ndimage import binary_erosion

    points = np.column_stack(floor.to_world(*np.nonzero(cells & ~binary_erosion(cells))))
    return points[:: len(points) // DOTS + 1]
