"""Walls that were painted or erased with the mouse."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

if TYPE_CHECKING:
    from bayesfilter_sim.scenario.loading import Scenario
    from bayesfilter_sim.scenario.sources.base import Source
    from bayesfilter_sim.world.terrain import World

# Metres across the brush and the eraser on a map. On a drawing both are one tile.
BRUSH, ERASER = 0.2, 0.6


class Stroke(NamedTuple):
    """One drag of the mouse, through these (x, y) of the world."""

    points: tuple[tuple[float, float], ...]
    erases: bool


def refusal(source: "Source") -> str:
    """Why a run's walls cannot be painted, or nothing."""
    if source.world.floor is None:
        return "A corridor has no walls to paint."
    return "" if source.simulated else "The walls of a recorded run cannot be painted."


def brush_width(world: "World", erases: bool) -> float:
    """In metres."""
    assert world.floor is not None
    if world.tiles:
        return world.tiles.size
    return max(ERASER if erases else BRUSH, 2 * world.floor.resolution)


def painted(scenario: "Scenario", strokes: tuple[Stroke, ...]) -> "Scenario":
    """The scenario on its floor as the strokes leave it, for the robot and the filters alike."""
    from bayesfilter.robot.maps.occupancy import FREE, OCCUPIED, OccupancyMap
    from bayesfilter_sim.world.tiles import PLAIN, WALL

    if not strokes or refusal(scenario.source):
        return scenario
    world = scenario.world
    floor = world.floor
    assert floor is not None
    if world.tiles:
        marks = world.tiles.marks.copy()
        for points, erases in strokes:
            touched = _line(np.array(points) // world.tiles.size, 1, marks.shape)
            marks[touched & (marks == WALL) if erases else touched] = PLAIN if erases else WALL
        drawing = "".join("".join(row).rstrip() + "\n" for row in marks[::-1])
        return scenario.with_values({"world.floor": drawing})
    occupancy = floor.occupancy.copy()
    for points, erases in strokes:
        rows, columns = np.rint(floor.to_cell(*np.transpose(points)))
        width = round(brush_width(world, erases) / floor.resolution)
        touched = _line(np.column_stack([columns, rows]), width, occupancy.shape)
        occupancy[touched] = FREE if erases else OCCUPIED
    return scenario.with_map(OccupancyMap(occupancy, floor.resolution, floor.origin))


def _line(cells: NDArray[Any], width: int, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """The cells [row, column] under a line with round ends, through rows of (column, row)."""
    image = Image.new("1", (shape[1], shape[0]))
    pen = ImageDraw.Draw(image)
    points = [(column, row) for column, row in cells.astype(int).tolist()]
    pen.line(points, 1, width)
    pen.point(points, 1)
    for point in points if width > 1 else ():
        pen.ellipse([*np.subtract(point, (width - 1) / 2), *np.add(point, (width - 1) / 2)], 1)
    return np.asarray(image)
