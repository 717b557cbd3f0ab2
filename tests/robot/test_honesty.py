"""Whether "localized" is true, in buildings drawn at random that no number was fitted to."""

import numpy as np
import pytest
from scipy.ndimage import binary_dilation

from bayesfilter.robot import Localizer, OccupancyMap, Status
from robot.rooms import errors, follow, lidar, path

TOUR = path((2.0, 6.0), (22.0, 6.0), step=0.1)


def building(seed):
    """A corridor between two rows of rooms of random widths, with random doors and boxes."""
    rng, walls = (
        np.random.default_rng(seed),
        np.pad(np.zeros((236, 476), bool), 2, "constant", constant_values=True),
    )
    for row, rooms in ((96, slice(0, 96)), (142, slice(142, 240))):
        walls[row : row + 2] = True
        left = 0
        while left < 440:
            width = rng.integers(50, 110)
            walls[rooms, left : left + 2] = True
            door = left + rng.integers(5, width - 25)
            walls[row : row + 2, door : min(door + 20, 478)] = False
            left += width
    for row, column in rng.integers(0, (230, 470), (50, 2)):
        if not 85 < row < 145:
            walls[row : row + 10, column : column + 10] = True
    return walls


def as_map(walls):
    return OccupancyMap(100 * walls, 0.05)


def stale(walls):
    walls, rng = walls.copy(), np.random.default_rng(0)
    for row, column in rng.integers(0, (200, 440), (25, 2)):
        walls[row : row + 40, column : column + 40] = False
    return walls


SPOILED = {
    "intact": lambda walls: walls,
    "blurred": lambda walls: binary_dilation(walls, iterations=2),
    "stale": stale,
}


def drive(seed, mapped, reach):
    laser = lidar(as_map(building(seed)), range_max=reach)
    estimates = follow(Localizer(as_map(mapped)), laser, TOUR)
    return np.array([e.status is Status.LOCALIZED for e in estimates]), errors(estimates, TOUR)[0]


@pytest.mark.parametrize("way", SPOILED)
def test_localized_poses_are_right_and_there_are_many(way):
    runs = [
        drive(seed, SPOILED[way](building(seed)), reach) for seed in range(4) for reach in (4, 20)
    ]
    localized, metres = np.concatenate(runs, axis=1)
    assert metres[localized > 0].max() < 0.5
    assert localized.mean() > 0.3
    assert sum(metres[-1] < 0.5 for _, metres in runs) >= 7


@pytest.mark.parametrize("reach", [4, 20])
def test_it_is_never_localized_on_the_map_of_a_building_of_the_same_kind(reach):
    assert not any(drive(seed, building(seed + 100), reach)[0].any() for seed in range(4))
