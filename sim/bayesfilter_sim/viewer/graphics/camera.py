"""What part of the plane a rectangle of the window shows."""

from typing import NamedTuple

import numpy as np
from pygame import FRect

from bayesfilter.protocols import Array
from bayesfilter_sim.viewer.graphics.canvas import Point
from bayesfilter_sim.viewer.playback.heatmaps import MapPlane

FLIP = np.array([1.0, -1.0])


class Camera(NamedTuple):
    """The plane's point `centre` is in the middle of `rect`, and a metre is `zoom` points long."""

    plane: MapPlane
    rect: FRect
    centre: tuple[float, float]
    zoom: float

    @classmethod
    def fitting(cls, plane: MapPlane, rect: FRect, box: Array, margin: float = 0) -> "Camera":
        room = np.maximum(np.array(rect.size) - 2 * margin, 1)
        x, y = box.mean(axis=0).tolist()
        return cls(plane, rect, (x, y), float(min(room / np.ptp(box, axis=0).clip(1e-9))))

    def place(self, points: Array) -> Array:
        """Points (..., 2) of the plane, in the window."""
        return np.asarray((points - self.centre) * (self.zoom * FLIP) + self.rect.center)

    def show(self, states: Array) -> Array:
        """States (..., n) of the world, in the window."""
        return self.place(self.plane.of(states))

    def under(self, at: Point) -> Array:
        """The inverse of `place`. A corridor has no height."""
        point = (np.asarray(at) - self.rect.center) / (self.zoom * FLIP) + self.centre
        return np.asarray(point * (1, self.plane.world.floor is not None))

    @property
    def box(self) -> Array:
        """The lowest and highest corners (2, 2) of what is in view."""
        half = np.array(self.rect.size) / 2 / self.zoom
        return np.array([self.centre - half, self.centre + half])
