"""What the mouse does on the stage."""

import math
from typing import NamedTuple

import numpy as np
import pygame

from bayesfilter_sim.viewer.graphics.camera import Camera
from bayesfilter_sim.viewer.panels import corridor, floor
from bayesfilter_sim.viewer.panels.view import View
from bayesfilter_sim.viewer.playback.player import Player
from bayesfilter_sim.viewer.playback.walls import Stroke

At = tuple[float, float]
# A press that moves further than this many points is a drag, not a click.
DRAG_THRESHOLD = 4
# A press this many points outside the robot still grabs it.
GRAB_MARGIN = 6
OBSTACLE_RADIUS = 0.3


class Press(NamedTuple):
    button: int
    at: At
    camera: Camera
    on_robot: bool
    moved: bool = False


class Mouse:
    def __init__(self, player: Player, view: View) -> None:
        self._player = player
        self._view = view
        self.press: Press | None = None

    def handle(self, event: pygame.Event, at: At, camera: Camera | None) -> None:
        """`camera` is that of the pane under the pointer."""
        press = self.press
        if event.type == pygame.MOUSEBUTTONDOWN:
            if camera and not press and event.button <= pygame.BUTTON_RIGHT:
                grabbed = event.button == pygame.BUTTON_LEFT and self._is_robot(camera, at)
                self.press = Press(event.button, at, camera, grabbed)
                if self._view.painting and event.button != pygame.BUTTON_MIDDLE:
                    self._view.erasing = event.button == pygame.BUTTON_RIGHT
                    self._paint(event, self.press, at)
        elif press and self._view.stroke:
            self._paint(event, press, at)
        elif press:
            if press.moved or math.dist(at, press.at) > DRAG_THRESHOLD:
                press = self.press = press._replace(moved=True)
                self._view.carrying = press.on_robot
                if not press.on_robot:
                    self._view.pan(press.camera, press.at, at)
            if event.type == pygame.MOUSEBUTTONUP and event.button == press.button:
                self.press = None
                self._view.carrying = False
                if camera:
                    self._release(press, camera, at)

    def _paint(self, event: pygame.Event, press: Press, at: At) -> None:
        """Take the stroke to the pointer, and hand it over when the button is let go."""
        view = self._view
        x, y = press.camera.under(at).tolist()
        view.stroke.append((x, y))
        if pygame.key.get_mods() & pygame.KMOD_SHIFT:
            del view.stroke[1:-1]
        if event.type == pygame.MOUSEBUTTONUP and event.button == press.button:
            points = press.camera.plane.to_world(np.array(view.stroke)).tolist()
            self._player.paint(Stroke(tuple(map(tuple, points)), view.erasing))
            view.stroke = []
            self.press = None

    def _release(self, press: Press, camera: Camera, at: At) -> None:
        world = camera.plane.world
        x, y = (round(value, 3) for value in camera.plane.to_world(camera.under(at)).tolist())
        if press.moved and press.on_robot:
            spot = world.ground.nearest((x, y))
            self._player.intervene({"type": "kidnap", "to": list(spot[: len(world.axes)])})
        elif not press.moved and press.button == pygame.BUTTON_LEFT:
            self._player.intervene({"type": "goal", "to": [x, y][: len(world.axes)]})
        elif not press.moved and press.button == pygame.BUTTON_RIGHT:
            obstacle = {"type": "furniture", "position": [x, y], "radius": OBSTACLE_RADIUS}
            self._player.intervene(obstacle)

    def _is_robot(self, camera: Camera, at: At) -> bool:
        snapshot = self._player.snapshot
        if not snapshot or snapshot.robot is None:
            return False
        if snapshot.world.floor is None:
            return math.dist(corridor.robot_place(camera, snapshot.robot), at) < 12 + GRAB_MARGIN
        return math.dist(camera.show(snapshot.robot), at) < floor.robot_radius(camera) + GRAB_MARGIN
