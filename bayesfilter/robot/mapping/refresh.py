"""Bringing an old map up to date: a new run in the old frame, and what it shows to have changed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesfilter.robot.localization.estimate import Estimate, Status
from bayesfilter.robot.mapping.heights import with_each_lasers_walls
from bayesfilter.robot.mapping.mapper import Mapper
from bayesfilter.robot.mapping.occupancy_grid import OccupancyGrid, PosedScan
from bayesfilter.robot.maps.distance_field import distance_to
from bayesfilter.robot.maps.occupancy import UNKNOWN, OccupancyMap
from bayesfilter.robot.poses import compose, relative

# Two maps of one wall differ by up to this many metres, or by two cells. That is no change.
SAME_WALL = 0.15
# A map that has changed much may never make the localizer sure. A place this probable will do then.
PROBABLE = 0.95

Cells = NDArray[np.bool_]


class Refreshed(NamedTuple):
    """The new map, and which of its cells differ from the old one's."""

    floor: OccupancyMap
    appeared: Cells
    """Walls that were free."""
    gone: Cells
    """Free cells that were walls."""
    added: Cells
    """Cells that were unknown, or beyond the old map's edge."""


def trusted(estimates: Sequence[Estimate]) -> NDArray[np.bool_]:
    """Which estimates are localized or, if none is, ambiguous at a very probable place."""
    localized = [each.status is Status.LOCALIZED for each in estimates]
    probable = [
        each.status is Status.AMBIGUOUS
        and any(one.weight >= PROBABLE for one in each.hypotheses[:1])
        for each in estimates
    ]
    return np.array(localized if any(localized) else probable, bool)


def anchor(mapper: Mapper, estimates: Sequence[Estimate]) -> None:
    """Move a finished run into an old map's frame, given each update's estimate on that map.

    `trusted` estimates anchor the pose graph. Elsewhere, as off the old map, it keeps its shape.
    """
    graph = mapper.closer.graph
    on_old = [estimates[update] for update in mapper.keyframes]
    held = trusted(on_old)
    anchors = np.flatnonzero(held)
    if not len(anchors):
        raise ValueError("the robot is never localized on the old map")
    own = [graph.pose(node) for node in range(len(on_old))]
    # An estimate is for its update's odometry, which may be from another instant than the scan.
    at_updates = mapper.poses[mapper.keyframes].tolist()
    targets = [
        compose(estimate.pose, relative(tuple(at_update), at_scan))
        for estimate, at_update, at_scan in zip(on_old, at_updates, own, strict=True)
    ]
    # As a first guess, each node moves rigidly with the nearest anchor.
    nearest = anchors[np.searchsorted((anchors[:-1] + anchors[1:]) / 2, np.arange(len(own)))]
    for node, base in enumerate(nearest.tolist()):
        graph.poses[node] = compose(targets[base], relative(own[base], own[node]))
    # A step between two anchors becomes robust, so that the old map overrules it if it is far off.
    graph.constraints = [
        each._replace(robust=True) if held[each.start] and held[each.end] else each
        for each in graph.constraints
    ]
    for node in anchors.tolist():
        information = np.asarray(np.linalg.inv(on_old[node].cov), float)
        graph.anchor(node, targets[node], information, robust=True)
    graph.optimize(tolerance=0.005)


def refreshed(old: OccupancyMap, scans: Sequence[PosedScan]) -> Refreshed:
    """The old map, updated and extended by scans that are posed in its frame."""
    seen = with_each_lasers_walls(OccupancyGrid.from_map(old).innovate_all(scans).to_map(), scans)
    cells = np.full(seen.occupancy.shape, UNKNOWN, np.int8)
    row, column = np.rint(seen.to_cell(*old.to_world(0, 0))).astype(int)
    rows, columns = old.occupancy.shape
    cells[row : row + rows, column : column + columns] = old.occupancy
    before = OccupancyMap(cells, seen.resolution, seen.origin)
    appeared = _clear_of(before.walls, seen.walls & before.free, seen.resolution)
    gone = _clear_of(seen.walls, before.walls & seen.free, seen.resolution)
    added = (cells == UNKNOWN) & (seen.occupancy != UNKNOWN)
    cells = np.where(appeared | gone | added, seen.occupancy, cells)
    return Refreshed(OccupancyMap(cells, seen.resolution, seen.origin), appeared, gone, added)


def _clear_of(walls: Cells, changed: Cells, resolution: float) -> Cells:
    """The changed cells too far from `walls` to be the same wall, and those beside them."""
    reach = max(SAME_WALL, 2 * resolution) + resolution / 4
    clear = changed & (distance_to(walls, resolution) > reach)
    return np.asarray(changed & (distance_to(clear, resolution) <= reach))
