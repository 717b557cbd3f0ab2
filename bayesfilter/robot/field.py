"""The room that a map leaves for a robot to drive in."""

import numpy as np
from numpy.typing import NDArray

from bayesfilter.robot.maps.distance_field import distance_to
from bayesfilter.robot.maps.occupancy import OccupancyMap


def clearance(floor: OccupancyMap) -> NDArray[np.float32]:
    """Metres from each pixel's centre to that of the nearest one that is not free, up to 2 m.

    Outside the map nothing is free.
    """
    return distance_to(np.pad(~floor.free, 1, constant_values=True), floor.resolution)[1:-1, 1:-1]
