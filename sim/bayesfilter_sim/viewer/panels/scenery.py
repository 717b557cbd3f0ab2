"""What is on a floor but not on its map: zones, furniture, people, beacons and the route."""

import numpy as np

from bayesfilter_sim.viewer.graphics import theme
from bayesfilter_sim.viewer.graphics.camera import Camera
from bayesfilter_sim.viewer.graphics.canvas import spaced
from bayesfilter_sim.viewer.panels.context import Context


def draw_zones(ui: Context, camera: Camera) -> None:
    bounds = ui.snapshot.world.bounds
    for fault in ui.snapshot.source.settings.faults:
        if zone := fault.region:
            corners = zone.corners(bounds)
            outline = camera.show(corners[[(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)], (0, 1)])
            ui.canvas.polygon(outline, theme.BAD, 0.07)
            ui.canvas.dashes(outline, theme.mix(theme.FLOOR, theme.BAD, 0.6))
            ui.canvas.text(fault.type, outline[3] + (6, 11), theme.SMALL, theme.BAD)


def draw_things(ui: Context, camera: Camera) -> None:
    frame = ui.snapshot.frame
    for discs, opacity in ((frame.furniture, 0.25), (frame.people, 0.7)):
        for disc in discs:
            centre, radius = camera.show(disc[:2]), max(disc[2] * camera.zoom, 2)
            ui.canvas.disc(centre, radius, theme.BAD, opacity)
            ui.canvas.ring(centre, radius, theme.BAD)
    for sensor in frame.settings.sensors.values():
        for point in getattr(sensor, "points", ()):
            ui.canvas.icon("beacon", camera.show(np.array(point)), theme.READING)
    if "route" in ui.view.layers and frame.path is not None and frame.truth is not None:
        nearest = np.linalg.norm(frame.path - frame.truth[:2], axis=1).argmin()
        ahead = camera.show(np.vstack([frame.path[nearest + 1 :][::-1], frame.truth[:2]]))
        ui.canvas.dots(spaced(ahead, 7), 1, theme.SOFT, 0.6)
        ui.canvas.icon("goal", camera.show(frame.path[-1]) + np.array([3.5, -6]), theme.SOFT)
