"""The path on the map."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesfilter import plot
from bayesfilter.plot.style import PALETTE
from bayesfilter.robot import OccupancyMap, Status
from bayesfilter.robot.logs.tum import Trajectory
from bayesfilter_sim.paths import jumps

BLUE, RED, GREEN, _, ORANGE, _ = PALETTE
MARKERS = {Status.AMBIGUOUS: (ORANGE, "o"), Status.LOST: (RED, "x")}
# Metres of map shown around the path.
MARGIN = 3.0
# The least width and height of the view, in metres.
SMALLEST_VIEW = 15.0


def draw(
    title: str,
    floor: OccupancyMap,
    path: Trajectory,
    statuses: Sequence[Status],
    reference: Trajectory | None,
) -> Figure:
    """A line where the robot was localized, and marks where it was not."""
    figure = Figure(dpi=150, layout="compressed")
    ax = plot.floor(floor, figure.add_subplot())
    points = path.poses[:, :2]
    held = {status: np.array([each is status for each in statuses]) for status in Status}

    def label(status: Status) -> str:
        return f"{status} {held[status].mean():.1%}"

    line = np.where(held[Status.LOCALIZED][:, None], points, np.nan)
    line = np.insert(line, jumps(line), np.nan, axis=0)
    ax.plot(*line.T, color=BLUE, linewidth=1.0, label=label(Status.LOCALIZED))
    for status, (colour, marker) in MARKERS.items():
        if held[status].any():
            ax.plot(*points[held[status]].T, marker, color=colour, ms=3.5, label=label(status))
    if reference:
        ax.plot(*reference.poses[:, :2].T, ".", color=GREEN, ms=4, zorder=1, label="reference")
    # Poses before this one are guesses, which can be far from where the robot started.
    if len(first := points[held[Status.LOCALIZED]][:1]):
        ax.plot(*first.T, "o", color="black", mfc="white", ms=7, label="first localized")
    ax.plot(*points[-1], "s", color="black", ms=6, label="end")

    width, height = _fit_view(ax, path)
    figure.set_size_inches(9, float(np.clip(8 * height / width + 1.2, 3.5, 10)))
    ax.set_title(title)
    figure.legend(loc="outside lower center", ncols=6, frameon=False)
    _settle_layout(figure, ax)
    return figure


def _settle_layout(figure: Figure, ax: Axes) -> None:
    """Lay it out without the map, which saving would otherwise resample twice."""
    (image,) = ax.images
    image.set_visible(False)
    figure.draw_without_rendering()
    figure.set_layout_engine(None)
    image.set_visible(True)


def _fit_view(ax: Axes, path: Trajectory) -> tuple[float, float]:
    """Show the path and what is around it, since maps often have wide empty borders."""
    low, high = path.poses[:, :2].min(axis=0), path.poses[:, :2].max(axis=0)
    size = np.maximum(high - low + 2 * MARGIN, SMALLEST_VIEW)
    (left, bottom), (right, top) = (low + high - size) / 2, (low + high + size) / 2
    ax.set(xlim=(left, right), ylim=(bottom, top))
    return right - left, top - bottom
