"""Drawing a run's map, in which what was seen from near outranks what was seen from afar.

A long beam may glance off the floor, and a small error of heading moves its end far. Behind a wall
nothing else would correct it, so it would leave a ghost of the wall there.
"""

import copy

import numpy as np

from bayesfilter._kernels.mapping.rays import shares_before_walls
from bayesfilter.protocols import Array
from bayesfilter.robot.mapping.occupancy_grid import OccupancyGrid, PosedScan
from bayesfilter.robot.maps.occupancy import OccupancyMap

# Beams up to this many metres long are drawn first.
NEAR = 8.0
# A longer one that ends where those saw nothing stops at a cell with the log-odds of three hits.
SOLID = 2.5
# It does so only beyond this share of its length, and so still sees through railings.
FAR_END = 0.8


def draw(scans: list[PosedScan], resolution: float) -> OccupancyMap:
    """The most probable map, with cells of `resolution` metres."""
    near, far = [], []
    for scan in scans:
        laser, ends = scan.rays[0], scan.rays[1:]
        is_near = np.hypot(*(ends - laser).T) <= NEAR
        near.append(_ending_at(scan, ends[is_near]))
        if not is_near.all():
            far.append(_ending_at(scan, ends[~is_near]))
    grid = OccupancyGrid(resolution).innovate_all(near)
    floor = grid.to_map()
    for scan in far:
        fan = np.column_stack(floor.to_cell(*scan.rays.T)) + 0.5
        shares = shares_before_walls(grid.log_odds, fan, SOLID, FAR_END)
        scan.rays[1:] = scan.rays[0] + shares[:, None] * (scan.rays[1:] - scan.rays[0])
    return grid.innovate_all(far).to_map()


def _ending_at(scan: PosedScan, ends: Array) -> PosedScan:
    result = copy.copy(scan)
    result.rays = np.concatenate([scan.rays[:1], ends])
    return result
