"""A floor, with the beliefs, the readings and the robot on it."""

import math
from typing import TYPE_CHECKING

import numpy as np
from pygame import FRect

from bayesfilter.protocols import Array
from bayesfilter_sim.viewer.graphics import raster, theme
from bayesfilter_sim.viewer.graphics.camera import Camera
from bayesfilter_sim.viewer.graphics.theme import Colour
from bayesfilter_sim.viewer.panels import alterations, scenery, trails
from bayesfilter_sim.viewer.panels.context import Context
from bayesfilter_sim.viewer.playback.formatting import percent

if TYPE_CHECKING:
    from bayesfilter_sim.frames import Marks

# An ellipse is drawn at this many deviations, like the bound in the error chart.
DEVIATIONS = 3
# With more rays than this, a reading is drawn as the area that it sweeps.
MOST_RAYS = 40
# The most weights written on the floor. The sidebar lists them all.
LABELS = 8
CIRCLE = np.array([(math.cos(turn), math.sin(turn)) for turn in np.linspace(0, math.tau, 73)])


def draw(ui: Context, camera: Camera, names: list[str]) -> None:
    layers = ui.view.layers
    top = names[-1]
    display = ui.snapshot.displays[top]
    heatmap = display.heatmap if ui.has_heat(display.heatmap) else None
    ground = raster.floor_under(heatmap, ui.colour(top))
    layout = ui.snapshot.frame.layout
    own = ui.snapshot.frame.filters[top].own_map

    def draw_building() -> None:
        raster.draw_map(ui.canvas, camera, ground, own)
        if own is None:
            alterations.draw(ui.canvas, camera, layout)
            return
        text = f"The robot's own map. Loops closed: {own.loops}"
        at = camera.rect.left + 14, camera.rect.bottom - 10
        ui.canvas.text(text, at, theme.SMALL, theme.GOOD if own.loops else theme.SOFT)

    key = camera.plane, camera.centre, camera.zoom, ground, layout, own
    ui.canvas.cached(("map", top), key, camera.rect, draw_building)
    scenery.draw_zones(ui, camera)
    marks = display.marks if "readings" in layers else []
    for each in marks:
        _beams(ui, camera, each)
    if heatmap:
        raster.draw_heat(ui.canvas, camera, heatmap, ui.colour(top))
    scenery.draw_things(ui, camera)
    trails.draw(ui, camera, names)
    for each in marks:
        radius = 1.5 if len(each.rays) > MOST_RAYS else 2.5
        ui.canvas.dots(camera.show(each.rays), radius, theme.READING)
    for point, freshness in ui.snapshot.fixes if "readings" in layers else ():
        colour = theme.mix(theme.FLOOR, theme.READING, round(0.15 + 0.85 * freshness**3, 1))
        ui.canvas.icon("plus", camera.show(point), colour, 11)
    for name in names:
        _belief(ui, camera, name)
    if "truth" in layers and ui.snapshot.robot is not None:
        _robot(ui, camera, ui.snapshot.robot)
    if "hypotheses" in layers:
        _hypotheses(ui, camera, top)


def robot_radius(camera: Camera) -> float:
    """In points; never too small to see or to grab."""
    return max(camera.plane.world.radius * camera.zoom, 7)


def draw_colour_bar(ui: Context, name: str, left: float, y: float) -> float:
    """The heat map's key. Returns its right end."""
    heatmap = ui.snapshot.displays[name].heatmap
    colour = ui.colour(name)
    left += ui.canvas.text("0", (left, y), theme.SMALL, theme.FAINT) + 5
    top = round(raster.brightness(heatmap, heatmap.peak), 2)
    for index in range(20):
        level = top * index / 19
        ui.canvas.fill(FRect(left + 2 * index, y - 3, 2, 7), raster.shade(colour, level))
    text = f"{percent(heatmap.peak)} a cell"
    return left + 45 + ui.canvas.text(text, (left + 45, y), theme.SMALL, theme.FAINT)


def _beams(ui: Context, camera: Camera, marks: "Marks") -> None:
    origin, ends = camera.show(marks.origin), camera.show(marks.rays)
    faint = theme.mix(theme.FLOOR, theme.READING, 0.4)
    if len(ends) > MOST_RAYS:
        ui.canvas.polygon(
            np.vstack([origin, ends]), theme.mix(theme.READING, theme.TRUTH, 0.6), 0.06
        )
    else:
        for end in ends:
            ui.canvas.line([origin, end], faint)
    for circle in marks.circles:
        ui.canvas.ring(camera.show(circle[:2]), abs(circle[2]) * camera.zoom, faint)


def _belief(ui: Context, camera: Camera, name: str) -> None:
    colour = ui.colour(name)
    display = ui.snapshot.displays[name]
    if "particles" in ui.view.layers:
        raster.draw_particles(ui.canvas, camera, display.heatmap, colour)
    if "ellipses" in ui.view.layers and display.ellipse:
        variances, axes = np.linalg.eigh(display.ellipse.cov[:2, :2])
        outline = (CIRCLE * DEVIATIONS * np.sqrt(variances.clip(0))) @ axes.T
        outline = camera.show(display.ellipse.mean[:2] + outline)
        if display.heatmap.smooth:
            ui.canvas.line(outline, colour, 1.5)
        else:  # Dashed, since the belief is not Gaussian and the ellipse is only a summary.
            ui.canvas.dashes(outline, colour)
    placed = ui.snapshot.frame.filters[name].hypotheses
    if "estimate" in ui.view.layers and (display.ellipse or placed):
        estimate = ui.snapshot.frame.filters[name].estimate
        state = display.ellipse.mean if display.ellipse else estimate
        _heading_line(ui, camera, state, colour, 0, robot_radius(camera) + 11)
        ui.canvas.disc(camera.show(state), 4.5, theme.STAGE)
        ui.canvas.disc(camera.show(state), 3.5, colour)


def _heading_line(
    ui: Context, camera: Camera, state: Array, colour: Colour, start: float, end: float
) -> None:
    """A line along the heading, if there is one, from `start` to `end` points ahead of `state`."""
    if len(state) == 3:
        ahead = np.array([math.cos(state[2]), math.sin(state[2])]) / camera.zoom
        ui.canvas.line(camera.show(state[:2] + np.outer([start, end], ahead)), colour, 2)


def _robot(ui: Context, camera: Camera, truth: Array) -> None:
    centre, radius = camera.show(truth), robot_radius(camera)
    ui.canvas.disc(centre, radius, theme.TRUTH, 0.1)
    ui.canvas.ring(centre, radius, theme.TRUTH, 1.5)
    _heading_line(ui, camera, truth, theme.TRUTH, radius, radius + 5)


def _hypotheses(ui: Context, camera: Camera, name: str) -> None:
    """A ring round each hypothesis, with its weight if there is room, unless there is just one."""
    state = ui.snapshot.frame.filters[name]
    colour = ui.colour(name)
    if len(state.hypotheses) == 1 and state.hypotheses[0].weight > 0.99:
        return
    taken: list[FRect] = []
    for place, weight in state.hypotheses:
        centre, radius = camera.show(place), robot_radius(camera) + 5
        ui.canvas.ring(centre, radius, theme.mix(theme.FLOOR, colour, 0.15 + 0.85 * weight**0.3))
        if len(taken) >= LABELS or (weight < 0.01 and len(state.hypotheses) > LABELS):
            continue
        text = percent(weight) if weight >= 1e-3 else "<0.1%"
        label = FRect(0, 0, ui.canvas.width(text, theme.LABEL) + 10, 16)
        label.midbottom = centre[0], centre[1] - radius - 2
        if camera.rect.collidepoint(*centre) and label.collidelist(taken) < 0:
            taken.append(label := label.clamp(camera.rect))
            ui.canvas.box(label, theme.mix(theme.STAGE, colour, 0.25), 8)
            ui.canvas.text(text, label.center, theme.LABEL, align=0.5)
