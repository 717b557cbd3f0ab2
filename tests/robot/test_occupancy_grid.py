import math

import numpy as np
import pytest

from bayesfilter.robot import Laser, OccupancyGrid, OccupancyMap, PosedScan
from robot.rooms import FLAT, TOUR, draw, lidar


def inverse_sensor_model(floor, scan, pose):
    """p(occupied | the scan) for each cell, from clipping each beam to the cell's square."""
    corners = np.stack(np.indices(floor.occupancy.shape), axis=-1) - 0.5
    x, y, _ = scan.laser.mount
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    start = np.array(floor.to_cell(pose[0] + cos * x - sin * y, pose[1] + sin * x + cos * y))
    ends = np.column_stack(floor.to_cell(*scan.endpoints(pose).T))
    result = np.full(floor.occupancy.shape, 0.5)
    for end in ends:
        length = math.dist(start, end)
        sides = (np.stack([corners, corners + 1]) - start) / (end - start) * length
        enters = sides.min(axis=0).max(axis=-1).clip(0)
        result[enters < sides.max(axis=0).min(axis=-1).clip(max=length - 1)] = 0.3
    result[tuple(np.round(ends).astype(int).T)] = 0.8
    return result


@pytest.mark.parametrize("old", [None, OccupancyMap([[0, 100], [-1, 0]], 0.25, (0.3, -0.2, 0.7))])
def test_it_is_the_textbook_filter_in_every_cell(old):
    rng = np.random.default_rng(0)
    laser = Laser(None, -2.0, 0.13, mount=(0.3, -0.1, 0.5))
    taken = [(laser(rng.uniform(0.1, 4, 30)), rng.normal(0, 1.5, 3)) for _ in range(12)]
    model = {"hit": 0.8, "miss": 0.3}
    prior = OccupancyGrid.from_map(old, 0.9, **model) if old else OccupancyGrid(0.25, **model)
    grid = prior
    for scan, pose in taken:
        grid = grid.innovate(PosedScan(scan, pose))
    floor = grid.to_map()

    p = np.full(floor.occupancy.shape, 0.5)
    if old:
        cells = np.round(floor.to_cell(*old.to_world(*np.indices((2, 2))))).astype(int)
        p[tuple(cells)] = [[0.1, 0.9], [0.5, 0.1]]
    log_odds = np.log(p / (1 - p))
    log_evidence = 0.0
    for scan, pose in taken:
        q = inverse_sensor_model(floor, scan, pose)
        p = 1 - 1 / (1 + np.exp(log_odds))
        log_evidence += np.log(2 * (p * q + (1 - p) * (1 - q))).sum()
        log_odds += np.log(q / (1 - q))
    np.testing.assert_allclose(grid.log_odds, log_odds, atol=1e-5)
    np.testing.assert_allclose(grid.probabilities, 1 - 1 / (1 + np.exp(log_odds)), atol=1e-6)
    assert grid.log_evidence == pytest.approx(log_evidence, abs=1e-3)
    at_once = prior.innovate_all(PosedScan(*each) for each in taken)
    np.testing.assert_array_equal(at_once.log_odds, grid.log_odds)
    assert at_once.to_map().matches(floor)
    assert prior.log_evidence == 0
    assert prior.to_map().matches(old or OccupancyMap([[-1]], 0.25))


def test_a_tour_maps_the_walls_and_not_a_passer_by():
    truth = draw(FLAT)
    laser = lidar(truth, 360)
    readings = [
        PosedScan(laser(laser.ranges(pose, [(9 - 0.03 * k, 4.0, 0.15)]) + 0.01), pose)
        for k, pose in enumerate(TOUR[:150])
    ]
    floor = OccupancyGrid().innovate_all(readings).to_map()

    def really(cells):
        at = np.round(truth.to_cell(*floor.to_world(*np.nonzero(cells)))).astype(int)
        return truth.walls[tuple(at)]

    assert floor.walls.sum() > 500
    assert really(floor.walls).mean() > 0.97
    assert really(floor.free).mean() < 0.002


def test_mistakes_are_named():
    scan = Laser(None, 0.0, 0.1)([1.0, 2.0])
    grid = OccupancyGrid().innovate(PosedScan(scan, (0, 0, 0)))
    with pytest.raises(ValueError, match="needs a pose"):
        grid.innovate(scan)
    with pytest.raises(ValueError, match="coarser resolution"):
        grid.innovate(PosedScan(scan, (5e5, 4e6, 0)))
    with pytest.raises(ValueError, match="pose"):
        PosedScan(scan, (0, math.nan, 0))
    with pytest.raises(ValueError, match="static"):
        grid.predict(None)
