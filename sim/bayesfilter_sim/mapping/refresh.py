"""The parts of ``bayesfilter map`` that only ``--from`` needs."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bayesfilter.errors import BadFile
from bayesfilter.robot import Localizer, LoggedScan, Mapper, read_map
from bayesfilter.robot.mapping.refresh import Refreshed, anchor, refreshed, trusted
from bayesfilter.robot.poses import Pose
from bayesfilter_sim.localizing.run import Job, follow
from bayesfilter_sim.localizing.statistics import ReplayStatistics

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Metres of map shown around what the run saw.
MARGIN = 3.0


class Refresh:
    """A log, localized and smoothed on an old map."""

    changes: Refreshed
    """Set by `anchor`."""

    def __init__(
        self, log: Path, scans: Iterator[LoggedScan], map_file: Path, initial: Pose | None
    ) -> None:
        self._old = read_map(map_file)
        job = Job(log, map_file, None, {}, smooth=True)
        stats = ReplayStatistics(keep_path=False)
        (self._steps,) = follow(job, scans, self._old, Localizer(self._old, initial), stats)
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

    def draw(self, ax: "Axes") -> None:
        """Colour the changes on a drawn map, and show only them and what else is plotted."""
        from bayesfilter.plot.style import PALETTE

        _, red, green, *_ = PALETTE
        changes = self.changes
        floor = changes.floor
        kinds = [
            ("newly mapped", changes.added & floor.free, "#c5e5f7"),
            ("new wall", changes.appeared, red),
            ("wall gone", changes.gone, green),
        ]
        points = [np.asarray(line.get_xydata()) for line in ax.lines]
        points += [np.column_stack(floor.to_world(*np.nonzero(cells))) for _, cells, _ in kinds]
        low = np.concatenate(points).min(axis=0) - MARGIN
        high = np.concatenate(points).max(axis=0) + MARGIN
        ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
        # A cell's side in points if the view filled the figure, so that squares leave no gaps.
        side = 72 * floor.resolution * min(ax.figure.bbox.size / (ax.figure.dpi * (high - low)))
        for (label, _, colour), cells in zip(kinds, points[-3:], strict=True):
            ax.plot(*cells.T, "s", color=colour, ms=side + 0.5, mew=0, rasterized=True, zorder=1)
            ax.plot([], [], "s", color=colour, mew=0, label=label)
