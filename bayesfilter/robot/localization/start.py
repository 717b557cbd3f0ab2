"""What a user has said of where the robot starts."""

from typing import Any, NamedTuple

import numpy as np

from bayesfilter._kernels.robot.algebra import widest
from bayesfilter.beliefs.gaussian import Gaussian
from bayesfilter.protocols import Array
from bayesfilter.robot.beliefs.pose_grid import PoseGrid
from bayesfilter.robot.localization.prepared_map import PreparedMap
from bayesfilter.robot.maps.occupancy import OccupancyMap
from bayesfilter.robot.maps.region import Region
from bayesfilter.robot.poses import as_pose

# The standard deviations of an initial pose that comes without any.
INITIAL_STD = np.array([0.25, 0.25, 0.2])
# A Gaussian is one place up to these standard deviations, in metres and radians. Wider, it is a
# region to search.
ONE_PLACE = (1.0, 0.6)


class Start(NamedTuple):
    """A prior as a grid, and as the one place or the region that it amounts to, if any."""

    grid: PoseGrid
    gaussian: tuple[Array, Array] | None = None
    region: Region | None = None

    @classmethod
    def of(cls, initial: Any, prepared: PreparedMap) -> "Start":
        """From nothing, a pose, a belief with a mean and a covariance, or a `Region`."""
        if initial is None or isinstance(initial, Region):
            return cls(PoseGrid.over(prepared.lattice, initial), region=initial)
        if not hasattr(initial, "cov"):
            initial = Gaussian(as_pose("initial", initial), INITIAL_STD**2)
        grid = PoseGrid.near(initial, prepared.lattice)
        _require_inside(prepared.floor, initial.mean)
        return cls(grid).around(initial.mean, initial.cov)

    def around(self, mean: Array, cov: Array) -> "Start":
        """The same grid, with the place or the region of a Gaussian."""
        cov = cov + 1e-6 * np.eye(3)
        if widest(cov) <= ONE_PLACE[0] ** 2 and cov[2, 2] <= ONE_PLACE[1] ** 2:
            return Start(self.grid, (np.array(mean), cov))
        return Start(self.grid, None, Region.around(mean, cov, 3.0))


def _require_inside(floor: OccupancyMap, pose: Array) -> None:
    cell = np.array(floor.to_cell(pose[0], pose[1]))
    if not ((cell >= -0.5) & (cell <= np.array(floor.occupancy.shape) - 0.5)).all():
        raise ValueError(
            f"the robot cannot start where given: ({pose[0]:.2f}, {pose[1]:.2f}) is outside the map"
        )
