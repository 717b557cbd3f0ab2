"""How well posed scans agree with each other."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from bayesfilter.protocols import Array
from bayesfilter.robot.mapping.occupancy_grid import OccupancyGrid, PosedScan

# The side of a cell, in metres.
CELL = 0.08


def shares_by_walls(scans: Sequence[PosedScan]) -> Array:
    """For each scan, the share of its points in or next to a wall of the map that they all make.

    A point is elsewhere if other scans have seen through it.
    """
    # Hits and misses weigh the same, so that of two copies of a wall only one can stay.
    floor = OccupancyGrid(CELL, hit=0.6, miss=0.4).innovate_all(scans).to_map()
    by_wall = ndimage.maximum_filter(floor.walls, 3)
    cells = np.rint(floor.to_cell(*np.concatenate([scan.rays[1:] for scan in scans]).T))
    hits = ndimage.map_coordinates(by_wall, cells, order=0)
    counts = np.array([len(scan.rays) - 1 for scan in scans])
    owners = np.repeat(np.arange(len(scans)), counts)
    return np.asarray(np.bincount(owners, hits, len(scans)) / np.maximum(counts, 1))
