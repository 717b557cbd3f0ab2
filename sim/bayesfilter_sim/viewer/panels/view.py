"""How the user has chosen to look at the run. None of it changes the run."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from pygame import FRect

from bayesfilter_sim.viewer.graphics.camera import Camera
from bayesfilter_sim.viewer.graphics.canvas import Point

if TYPE_CHECKING:
    from bayesfilter_sim.viewer.playback.snapshot import DisplaySnapshot

# In the order of their keys, 1 to 9.
LAYERS = {
    "heat": "Heat map",
    "hypotheses": "Hypotheses",
    "ellipses": "Ellipses",
    "particles": "Particles",
    "readings": "Readings",
    "truth": "True robot and trail",
    "estimate": "Estimate and trail",
    "odometry": "Odometry trail",
    "route": "Planned route",
}
TABS = ("Belief", "Noise", "Layers")
# Points left clear round a world that is fitted to its pane.
MARGIN = 14
# The limits of zooming: out to this fraction of the fitted size, and in to these points a metre.
FURTHEST, NEAREST = 0.5, 1500


@dataclass
class View:
    layers: frozenset[str] = frozenset(LAYERS)
    side_by_side: bool = False
    projector: bool = False
    """Whether the theme is light, with large text."""
    charts: bool = True
    enlarged: bool = False
    """Whether the four pictures take the place of the world."""
    painting: bool = False
    stroke: list[tuple[float, float]] = field(default_factory=list)
    """The points of the map plane through which a wall is being painted or erased."""
    erasing: bool = False
    tab: str = TABS[0]
    scroll: int = 0
    """How many rows the sidebar is scrolled by."""
    overlay: str = ""
    """"help", "scenarios" or nothing."""
    zoom: float = 1.0
    """1 shows the whole world."""
    centre: tuple[float, float] | None = None
    follow: bool = False
    pointer: tuple[float, float] | None = None
    carrying: bool = False
    """Whether the robot is being dragged."""
    drafts: dict[str, float] = field(default_factory=dict)
    """The values of sliders that are being dragged, or that the run has not yet applied."""

    def toggle(self, layer: str) -> None:
        self.layers ^= {layer}

    def toggle_split(self) -> None:
        self.side_by_side = not self.side_by_side

    def toggle_projector(self) -> None:
        self.projector = not self.projector
        self.charts = not self.projector  # Large text leaves little room.

    def toggle_charts(self) -> None:
        self.charts = not self.charts

    def toggle_enlarged(self) -> None:
        self.enlarged = not self.enlarged
        self.painting = False

    def toggle_painting(self) -> None:
        self.painting = not self.painting
        self.enlarged = False

    def toggle_follow(self) -> None:
        self.follow = not self.follow
        self.zoom = max(self.zoom, 2.5) if self.follow else self.zoom

    def toggle_overlay(self, name: str) -> None:
        self.overlay = "" if self.overlay == name else name

    def show_tab(self, tab: str) -> None:
        self.tab = tab
        self.scroll = 0

    def fit(self) -> None:
        self.zoom = 1.0
        self.centre = None
        self.follow = False

    def camera(self, snapshot: "DisplaySnapshot", rect: FRect) -> Camera:
        camera = Camera.fitting(snapshot.plane, rect, snapshot.plane.box, MARGIN)
        if self.follow and not self.carrying:
            estimate = snapshot.frame.filters[snapshot.focus].estimate
            state = estimate if snapshot.robot is None else snapshot.robot
            self.centre = tuple(snapshot.plane.of(state).tolist())
        return camera._replace(centre=self.centre or camera.centre, zoom=camera.zoom * self.zoom)

    def zoom_by(self, factor: float, camera: Camera, at: Point) -> None:
        """Zoom, keeping what is under `at` in its place."""
        most = max(NEAREST * self.zoom / camera.zoom, 4)
        factor = min(max(self.zoom * factor, FURTHEST), most) / self.zoom
        fixed = camera.under(at)
        self.zoom *= factor
        self._move(camera, fixed + (camera.centre - fixed) / factor)

    def pan(self, camera: Camera, start: Point, end: Point) -> None:
        self.follow = False
        self._move(camera, camera.centre + camera.under(start) - camera.under(end))

    def _move(self, camera: Camera, centre: Point) -> None:
        self.centre = tuple(np.clip(centre, *camera.plane.box).tolist())
