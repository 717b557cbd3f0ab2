"""The path on the map, for ``--plot`` of `localize` and `map`."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesfilter import plot
from bayesfilter.plot.style import PALETTE
from bayesfilter.protocols import Array
from bayesfilter.robot import OccupancyMap, Status
from bayesfilter.robot.logs.tum import Trajectory
from bayesfilter_sim.paths import jumps
from bayesfilter_sim.reports.style import shortened, styled

BLUE, RED, GREEN, _, ORANGE, _ = PALETTE
MARKERS = {Status.AMBIGUOUS: (ORANGE, "o"), Status.LOST: (RED, "x")}
# Metres of map shown around what is drawn.
MARGIN = 3.0
# The least width and height of the view, in metres.
SMALLEST_VIEW = 15.0


def picture(title: str, floor: OccupancyMap, draw: Callable[[Axes], None], file: Path) -> bytes:
    """The map with what `draw` puts on it, in the format of `file`.

    It is made in memory, since matplotlib's PDF writer answers a full disk with an AttributeError.
    """
    content = io.BytesIO()
    with styled():
        figure = Figure(dpi=150, layout="compressed")
        ax = plot.floor(floor, figure.add_subplot())
        draw(ax)
        figure.set_size_inches(figure_inches(ax))
        ax.set_title(shortened(title, 80))
        figure.legend(loc="outside lower center", ncols=6, frameon=False)
        figure.savefig(content, format=file.suffix[1:])
    return content.getvalue()


def figure_inches(ax: Axes) -> tuple[float, float]:
    """The size of the picture, whose height follows the shape of the view."""
    return 10, float(np.clip(9 * ax.get_data_ratio() + 1.2, 3.5, 12))


def show_around(ax: Axes, points: Array) -> None:
    """Limit the view to the surroundings of points (N, 2), since maps often have wide borders."""
    low, high = points.min(axis=0), points.max(axis=0)
    size = np.maximum(high - low + 2 * MARGIN, SMALLEST_VIEW)
    (left, bottom), (right, top) = (low + high - size) / 2, (low + high + size) / 2
    ax.set(xlim=(left, right), ylim=(bottom, top))


def mark_ends(ax: Axes, label: str, first: Array, last: Array) -> None:
    """A ring with this label at the first point, unless that is NaN, and a square at the last."""
    if np.isfinite(first).all():
        ax.plot(*first, "o", color="black", mfc="white", ms=7, label=label)
    ax.plot(*last, "s", color="black", ms=6, label="end")


def draw_localized(
    points: Array, statuses: Sequence[Status], reference: Trajectory | None, ax: Axes
) -> None:
    """A line through the points (N, 2) where the robot was localized, and marks at the others."""
    held = {status: np.array([each is status for each in statuses]) for status in Status}

    def label(status: Status) -> str:
        return f"{status} {held[status].mean():.1%}"

    line = np.where(held[Status.LOCALIZED][:, None], points, np.nan)
    broken_line = np.insert(line, jumps(line), np.nan, axis=0)
    ax.plot(*broken_line.T, color=BLUE, linewidth=1.0, label=label(Status.LOCALIZED))
    for status, (colour, marker) in MARKERS.items():
        if held[status].any():
            ax.plot(*points[held[status]].T, marker, color=colour, ms=3.5, label=label(status))
    if reference:
        ax.plot(*reference.poses[:, :2].T, ".", color=GREEN, ms=4, zorder=1, label="reference")
    # Earlier poses are guesses, which can be far from where the robot started.
    mark_ends(ax, "first localized", line[held[Status.LOCALIZED].argmax()], points[-1])
    show_around(ax, points)
