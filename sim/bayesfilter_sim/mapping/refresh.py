"""The parts of ``bayesfilter map`` that only ``--from`` needs."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bayesfilter.errors import BadFile
from bayesfilter.protocols import Array
from bayesfilter.robot import Localizer, LoggedScan, Mapper, read_map
from bayesfilter.robot.mapping.refresh import Refreshed, anchor, refreshed, trusted
from bayesfilter.robot.poses import Pose
from bayesfilter_sim.localizing.run import LogRun

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Refresh:
    """A log, localized and smoothed on an old map."""

    changes: Refreshed
    """Set by `anchor`."""

    def __init__(
        self, log: Path, scans: Iterator[LoggedScan], map_file: Path, initial: Pose | None
    ) -> None:
        self._old = read_map(map_file)
        self._steps = LogRun(log, map_file, Localizer(self._old, initial)).smoothed(scans)
        if not trusted([step.estimate for step in self._steps]).any():
            raise BadFile(
                f"{log} never shows for certain where the robot is on {map_file}, so the changes"
                " could be drawn in the wrong place. Give its first pose with --initial, or record"
                " more"
            )
        self.scans = (step.scan for step in self._steps)

    def anchor(self, mapper: Mapper) -> None:
        """Move a mapper that has taken `scans` on to the old map, and find the changes."""
        anchor(mapper, [step.estimate for step in self._steps])
        self.changes = refreshed(self._old, mapper.posed_scans())

    def describe(self) -> str:
        """A line of the summary."""
        floor, *kinds = self.changes
        appeared, gone, added = (np.count_nonzero(cells) * floor.resolution**2 for cells in kinds)
        return (
            f"change {appeared:.2f} m2 of new walls, {gone:.2f} m2 gone,"
            f" {added:.1f} m2 newly mapped"
        )

    def draw(self, ax: "Axes", path: Array) -> None:
        """Colour the changes on a drawn map, and show only them and the points (N, 2) of `path`."""
        from bayesfilter_sim.localizing.picture import GREEN, RED, figure_inches, show_around

        changes = self.changes
        floor = changes.floor
        kinds = [
            ("newly mapped", changes.added & floor.free, "#c5e5f7"),
            ("new wall", changes.appeared, RED),
            ("wall gone", changes.gone, GREEN),
        ]
        centres = [np.column_stack(floor.to_world(*np.nonzero(cells))) for _, cells, _ in kinds]
        show_around(ax, np.concatenate([path, *centres]))
        # A cell's side in points if the view filled the figure, so that squares leave no gaps.
        side = 72 * floor.resolution * np.divide(figure_inches(ax), ax.viewLim.size).min()
        for (label, _, colour), cells in zip(kinds, centres, strict=True):
            ax.plot(*cells.T, "s", color=colour, ms=side + 0.5, mew=0, rasterized=True, zorder=1)
            ax.plot([], [], "s", color=colour, mew=0, label=label)
