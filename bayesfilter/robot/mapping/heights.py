"""Lasers at different heights, of which a high one sees over what a low one hits."""

from collections.abc import Sequence

import numpy as np

from bayesfilter.robot.mapping.drawing import NEAR, SOLID
from bayesfilter.robot.mapping.occupancy_grid import OccupancyGrid, PosedScan
from bayesfilter.robot.maps.occupancy import OCCUPIED, UNKNOWN, OccupancyMap


def with_each_lasers_walls(floor: OccupancyMap, scans: Sequence[PosedScan]) -> OccupancyMap:
    """A map drawn from the scans, with a wall wherever one laser alone is sure of one from near."""
    lasers = {scan.laser for scan in scans}
    if len(lasers) < 2:
        return floor
    cells = np.array(floor.occupancy)
    blank = OccupancyGrid.from_map(OccupancyMap([[UNKNOWN]], floor.resolution, floor.origin))
    for laser in lasers:
        own = [scan.rays for scan in scans if scan.laser == laser]
        grid = blank.innovate_rays([rays[np.hypot(*(rays - rays[0]).T) <= NEAR] for rays in own])
        walls = floor.to_cell(*grid.to_map().to_world(*np.nonzero(grid.log_odds > SOLID)))
        flat = np.ravel_multi_index(tuple(np.rint(walls).astype(int)), cells.shape, mode="clip")
        cells.flat[flat] = OCCUPIED
    return OccupancyMap(cells, floor.resolution, floor.origin)
