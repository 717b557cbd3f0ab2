"""Drawing occupancy maps, and pose grids on them."""

import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import ListedColormap
from matplotlib.image import AxesImage
from matplotlib.transforms import Affine2D

from bayesfilter.plot.style import INK, fade
from bayesfilter.robot.beliefs.modes import find_modes
from bayesfilter.robot.maps.occupancy import OccupancyMap, require_map

# Free, unknown, wall: each later kind wins when pixels are merged.
SHADES = ListedColormap(["#ffffff", "#e3e5e8", INK])
# Larger maps are drawn with merged pixels, since matplotlib needs many bytes for each.
MAX_SIDE = 2_000
MAX_CELLS = 50_000
# The most modes that are marked, and the least probability of one.
MAX_MODES = 8
LEAST_MODE = 0.02


def floor(occupancy_map: OccupancyMap, ax: Axes | None = None) -> Axes:
    """Draw a map in world coordinates (metres), beneath whatever else is on the axes."""
    require_map(occupancy_map, "occupancy_map")
    ax = ax or plt.gca()
    kinds = (~occupancy_map.free).astype(np.uint8) + occupancy_map.walls
    merge = math.ceil(max(kinds.shape) / MAX_SIDE)
    for axis in (0, 1):
        kinds = np.maximum.reduceat(kinds, np.arange(0, kinds.shape[axis], merge), axis=axis)
    pixel = merge * occupancy_map.resolution
    height, width = np.multiply(kinds.shape, pixel)
    x, y, yaw = occupancy_map.origin
    to_world = Affine2D().rotate(yaw).translate(x, y)

    # Made by hand because imshow would fit the view to the map as it lies before turning.
    image = AxesImage(ax, origin="lower", zorder=0)
    # Given colours as bytes, matplotlib resamples them in half the memory.
    image.set(data=SHADES(kinds, bytes=True), clip_path=ax.patch, in_layout=False)
    image.set_transform(Affine2D().translate(0.5, 0.5).scale(pixel) + to_world + ax.transData)
    ax.add_image(image)
    ax.update_datalim(to_world.transform([(0, 0), (width, 0), (0, height), (width, height)]))
    ax.autoscale_view()
    ax.set(aspect="equal", xlabel="x (m)", ylabel="y (m)")
    return ax


def pose_cells(pose_grid: Any, ax: Axes, color: str) -> Artist:
    """Shade a pose grid's cells, and ring each likely mode with its heading and probability."""
    states = pose_grid.states
    weights = pose_grid.weights
    if pose_grid.elsewhere >= LEAST_MODE:
        ax.set_title(f"{pose_grid.elsewhere:.0%} spread evenly over the map", loc="left", size=10)
    best = np.argsort(-weights)[:MAX_CELLS]
    positions, which = np.unique(states[best, :2], axis=0, return_inverse=True)
    mass = np.bincount(which.ravel(), weights[best], len(positions))
    yaw = pose_grid.floor.origin[2]
    half = pose_grid.cell / 2
    square = Affine2D().rotate(yaw).transform(half * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]))
    shades = fade(color)(np.sqrt(mass / mass.max(initial=1e-300)))
    cells = ax.add_collection(PolyCollection(list(positions[:, None] + square), fc=shades, lw=0))

    modes = find_modes(states, weights, MAX_MODES, LEAST_MODE, pose_grid.cell)
    for (x, y, heading), _, share in modes:
        if share >= LEAST_MODE:
            _mark_mode(ax, (x, y), heading, f"{share:.0%}", color)
    return cells


def _mark_mode(ax: Axes, xy: tuple[float, float], heading: float, text: str, color: str) -> None:
    """A ring, an arrow and a label, sized in points since a cell may be too small to see."""
    ax.plot(*xy, "o", markersize=16, markerfacecolor="none", color=color, markeredgewidth=1.5)
    cos, sin = math.cos(heading), math.sin(heading)
    offset: dict[str, Any] = {"xy": xy, "textcoords": "offset points"}
    arrow = {"arrowstyle": "<|-", "color": color, "shrinkA": 0, "shrinkB": 8, "linewidth": 1.5}
    ax.annotate("", xytext=(26 * cos, 26 * sin), arrowprops=arrow, **offset)
    box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": "none", "alpha": 0.8}
    ax.annotate(text, xytext=(-27 * cos, -19 * sin), ha="center", va="center", bbox=box, **offset)
