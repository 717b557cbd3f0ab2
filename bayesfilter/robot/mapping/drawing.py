"""Drawing a run's map, in which short beams are trusted over long ones.

A long beam may glance off the floor, and a small error of heading moves its end far. Behind a wall
nothing else would correct it, so it would leave a ghost of the wall there.
"""

from bayesfilter._kernels.mapping.rays import shares_before_walls
from bayesfilter.robot.mapping.occupancy_grid import OccupancyGrid, PosedScan, rays_in_cells
from bayesfilter.robot.maps.occupancy import OccupancyMap

# Beams up to this many metres long are drawn first.
NEAR = 8.0
# A longer beam that ends in an unseen cell is cut short at a wall: a cell above these log-odds,
# which take three hits.
SOLID = 2.5
# It is cut only beyond this share of its length, and so still sees through railings.
FAR_END = 0.8


def draw(scans: list[PosedScan], resolution: float) -> OccupancyMap:
    """The most probable map, with cells of `resolution` metres."""
    near, far = [], []
    for scan in scans:
        x, y = (scan.rays - scan.rays[0]).T
        is_far = x * x + y * y > NEAR**2
        near.append(scan.rays.compress(~is_far, axis=0))
        if len(near[-1]) < len(scan.rays):
            is_far[0] = True  # Both sets of rays begin with the laser.
            far.append(scan.rays.compress(is_far, axis=0))
    grid = OccupancyGrid(resolution).innovate_rays(near)
    in_cells, _, _ = rays_in_cells(grid.to_map(), far)
    for rays, cells in zip(far, in_cells, strict=True):
        shares = shares_before_walls(grid.log_odds, cells, SOLID, FAR_END)
        rays[1:] = rays[0] + shares[:, None] * (rays[1:] - rays[0])
    return grid.innovate_rays(far).to_map()
