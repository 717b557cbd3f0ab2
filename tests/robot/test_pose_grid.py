import math

import numpy as np
import pytest

import bayesfilter as bf
from bayesfilter.robot import Localizer, OccupancyMap, Odometry, PoseGrid, Region, Status
from bayesfilter.robot.beliefs import lattice, seen
from bayesfilter.robot.poses import compose
from robot.rooms import FLAT, TWINS, draw, lidar

ROOM = draw("######## #......# #...#..# #......# #.....## ########")


def dense_uniform(floor, headings):
    """The plain filter over the same cells, every one of them stored."""
    rows, columns = np.array(floor.occupancy.shape) // 2
    high = [(columns - 0.5) / 10, (rows - 0.5) / 10, math.tau * (1 - 1 / headings)]
    space = bf.Box([0.05, 0.05, 0], high, [columns, rows, headings], wrap=[2])
    free = np.repeat(floor.free[::2, ::2].T[:, :, None], headings, axis=2)
    return bf.Grid(space, free / free.sum())


def as_dense(grid, shape):
    x, y, heading = grid.states.T
    index = np.floor(x * 10), np.floor(y * 10), np.rint(heading / math.tau * shape[2]) % shape[2]
    result = np.zeros(shape)
    result[tuple(np.array(index, int))] = grid.weights
    return result


def test_innovate_equals_the_dense_filter_cell_by_cell():
    grid, dense = PoseGrid.uniform(ROOM, headings=24), dense_uniform(ROOM, 24)
    for reading in bf.PositionFix(0.3)([1.2, 1.0]), bf.Compass(0.4)(3.0):
        grid, dense = grid.innovate(reading), dense.innovate(reading)
        assert as_dense(grid, dense.space.shape) == pytest.approx(dense.probabilities, abs=1e-8)
        assert grid.log_evidence == pytest.approx(dense.log_evidence, abs=1e-6)
        assert grid.entropy == pytest.approx(dense.entropy, abs=1e-4)


def test_a_drive_with_scans_agrees_with_the_dense_filter(monkeypatch):
    # The dense filter counts a wall again at every scan.
    monkeypatch.setattr(seen, "CHANCE", 0.0)
    grid, dense = PoseGrid.uniform(ROOM), dense_uniform(ROOM, 120)
    laser, odometry, pose = lidar(ROOM, 12), Odometry(0.15, 0.15), (1.0, 1.0, 0.2)
    for k in range(5):
        if k:
            move, pose = odometry((0.3, 0, 0.03)), compose(pose, (0.3, 0, 0.03))
            grid, dense = grid.predict(move), dense.predict(move)
        scan = laser(laser.ranges(pose))
        grid, dense = grid.innovate(scan), dense.innovate(scan)
        assert grid.mean[:2] == pytest.approx(dense.mean[:2], abs=0.04)
        assert grid.cov.diagonal() ** 0.5 == pytest.approx(dense.cov.diagonal() ** 0.5, abs=0.06)
        assert grid.log_evidence == pytest.approx(dense.log_evidence, abs=0.3)
    assert grid.mean == pytest.approx(dense.mean, abs=0.025)


def circling(grid, pose, step, count):
    """The belief and the true pose after each of some noisy scans."""
    laser, rng = lidar(grid.floor), np.random.default_rng(0)
    for _ in range(count):
        pose = compose(pose, step)
        scan = laser(laser.sample(np.array([pose]), rng)[0])
        grid = grid.predict(Odometry()(step)).innovate(scan)
        yield grid, pose


@pytest.mark.parametrize("step", [(0, 0, 0), (0.05, 0, 0.12)])
def test_identical_rooms_stay_possible_however_often_they_are_seen(step):
    # The rooms are 6 m apart, and so lie differently on cells of 0.13 m.
    start = PoseGrid.uniform(draw(TWINS), cell=0.13)
    *_, (grid, _) = circling(start, (2.1, 1.4, 0.3), step, 100)
    assert 0.1 < grid.weights[grid.states[:, 0] < 5].sum() < 0.9


def test_a_parked_robot_is_as_far_off_as_its_covariance_says():
    floor, rng = draw(FLAT), np.random.default_rng(0)
    errors = []
    for pose in rng.uniform([1, 3.2, -3], [8, 3.8, 3], (12, 3)):
        start = PoseGrid.from_belief(bf.Gaussian(pose, 0.01), floor)
        *_, (grid, _) = circling(start, tuple(pose), (0, 0, 0), 40)
        errors.append(bf.nees(grid, pose))
    assert 1.5 < np.mean(errors) < 6


def test_scans_bring_it_back_after_a_kidnap():
    start = PoseGrid.from_belief(bf.Gaussian([2, 4.5, 0], 0.01), draw(FLAT))
    *_, (grid, pose) = circling(start, (6.5, 1.5, 0.5), (0.08, 0, 0.25), 10)
    assert grid.mean[:2] == pytest.approx(pose[:2], abs=0.05)


@pytest.mark.parametrize("origin", [(0, 0, 0), (4, -1, 2.0)])
def test_predict_has_the_moments_of_the_motion_model(origin):
    floor = draw(FLAT, origin=origin)
    start = (*map(float, floor.to_world(70, 60)), 3.0)
    prior = bf.Gaussian(start, np.diag([0.1, 0.15, 0.08]) ** 2)
    grid, particles = PoseGrid.from_belief(prior, floor), bf.Particles.from_belief(prior, 200_000)
    for _ in range(6):
        move = Odometry(0.2, 0.2, drive="omni")((0.23, 0.04, 0.11))
        grid, particles = grid.predict(move), particles.predict(move)
    assert grid.weights.sum() + grid.elsewhere == pytest.approx(1)
    assert grid.mean == pytest.approx(particles.mean, abs=0.005)
    assert grid.cov == pytest.approx(particles.cov, abs=0.003)


def test_moves_by_part_of_a_cell_neither_stall_nor_blur():
    grid = PoseGrid.from_belief(bf.Gaussian([1.05, 1.05, 0], np.zeros((3, 3))), ROOM)
    for _ in range(10):
        grid = grid.predict(Odometry(0, 0)((0.03, 0, 0)))
    assert grid.mean == pytest.approx([1.35, 1.05, 0], abs=0.002)
    assert grid.cov.max() < 1e-4


@pytest.mark.parametrize("resolution", [0.05, 0.03, 0.125])
def test_the_sweep_finds_what_scoring_every_cell_finds(resolution):
    floor = draw(TWINS, resolution=resolution)
    cells = lattice.Lattice(floor, 0.1, 40)
    laser, offset = lidar(floor, 50), (0.3, -0.2, 0.4)
    scan = laser(laser.ranges((2.5, 2.0, 1.0)))
    keys = np.concatenate(list(lattice._chunks(cells.everywhere)))
    likelihoods = np.exp(cells.score(scan, keys, offset))
    found = cells.sweep(scan, cells.everywhere, offset)
    assert found.log_evidence == pytest.approx(np.log(likelihoods.mean()), abs=1e-5)
    expected = dict(zip(keys, likelihoods / likelihoods.sum(), strict=True))
    assert found.weights == pytest.approx([expected[key] for key in found.keys], rel=1e-5)
    assert found.weights.sum() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("origin", [(0, 0, 0), (4, -1, 2.0)])
@pytest.mark.parametrize("std", [0.05, 0.035, 0.026, 0.02, 0.002])
def test_a_fix_sharper_than_a_cell_has_the_evidence_of_a_kalman_filter(origin, std):
    floor = draw(FLAT, origin=origin)
    x, y = map(float, floor.to_world(70, 60))
    prior = bf.Gaussian([x, y, 0], 0.04, angles=[2])
    fix = bf.PositionFix(std)([x + 0.07, y + 0.02])
    grid, exact = PoseGrid.from_belief(prior, floor).innovate(fix), prior.innovate(fix)
    assert grid.log_evidence == pytest.approx(exact.log_evidence, abs=0.1)
    assert math.dist(grid.mean[:2], exact.mean[:2]) < 0.071


class Opaque:
    """A reading that offers only its likelihood."""

    def __init__(self, reading):
        self.log_likelihood = reading.log_likelihood


@pytest.mark.parametrize("wrap", [Opaque, lambda reading: reading])
@pytest.mark.parametrize("std", [0.002, 0.026, 0.035, 0.05, 0.07])
@pytest.mark.parametrize("fix", [(2.05, 2.05), (2.1, 2.1)], ids=["centre", "corner"])
def test_the_evidence_of_a_fix_is_one_over_the_floor_wherever_it_falls(wrap, std, fix):
    grid = PoseGrid.uniform(OccupancyMap(np.zeros((40, 40)), 0.1), headings=4)
    grid = grid.innovate(wrap(bf.PositionFix(std)(fix)))
    assert grid.log_evidence == pytest.approx(-math.log(16), abs=0.02)


@pytest.mark.parametrize("degrees", [0, 21, 45, 120, -45])
def test_a_drive_in_any_direction_is_at_least_as_uncertain_as_the_motion_model(degrees):
    prior = bf.Gaussian([3.05, 3.05, math.radians(degrees)], np.diag([0.01, 0.01, 0]))
    move = Odometry(0.4, 0)((1, 0, 0))
    floor = OccupancyMap(np.zeros((60, 60)), 0.1)
    excess = PoseGrid.from_belief(prior, floor).predict(move).cov - prior.predict(move).cov
    least, most = np.linalg.eigvalsh(excess[:2, :2])
    assert least > -0.001
    assert most < (0.21 * 0.4**2 if degrees % 45 else 0) + 0.003


def test_a_localizer_with_only_a_sharp_fix_is_localized():
    localizer, gps = Localizer(draw(FLAT), initial=(1.5, 3.5, 0)), bf.PositionFix(0.002)
    for k in range(20):
        estimate = localizer.update((0.062 * k, 0, 0), gps([1.5 + 0.06 * k, 3.5]))
    assert estimate.status is Status.LOCALIZED
    assert estimate.pose[:2] == pytest.approx([2.64, 3.5], abs=0.05)


def test_cells_too_many_to_keep_stay_in_elsewhere(monkeypatch):
    monkeypatch.setattr(lattice, "MOST", 1000)
    grid = PoseGrid.uniform(ROOM).innovate(bf.Compass(1.0)(0.0))
    assert len(grid.weights) <= 1000 and grid.elsewhere > 0.9
    assert grid.weights.sum() + grid.elsewhere == pytest.approx(1)


def test_it_recovers_from_a_kidnap_on_its_own_but_ignores_one_outlier():
    floor, gps, stay = draw(FLAT), bf.PositionFix(0.1), Odometry()((0.01, 0, 0))
    grid = PoseGrid.uniform(floor, headings=12).innovate(gps([2, 1.5]))
    far = [grid := grid.predict(stay).innovate(gps([8, 4])) for _ in range(4)]
    assert far[0].mean[:2] == pytest.approx([2, 1.5], abs=0.8)
    assert far[-1].mean[:2] == pytest.approx([8, 4], abs=0.1)


def test_a_region_confines_the_start_and_moves_with_the_robot():
    floor = draw(TWINS)
    laser = lidar(floor)
    grid = PoseGrid.uniform(floor, Region((7, 7.4), (1.3, 1.7), (-0.2, 0.2)))
    grid = grid.predict(Odometry()((1, 0, 0.5))).innovate(laser(laser.ranges((8.2, 1.5, 0.5))))
    assert grid.mean == pytest.approx([8.2, 1.5, 0.5], abs=0.06)


def test_refusals():
    with pytest.raises(ValueError, match="no free floor at x from 50"):
        PoseGrid.uniform(ROOM, Region((50, 51), (0, 1)))
    with pytest.raises(ValueError, match="no free cell"):
        PoseGrid.uniform(OccupancyMap(np.full((5, 5), -1), 0.1))
    with pytest.raises(ValueError, match="larger cell"):
        PoseGrid.uniform(OccupancyMap(np.zeros((1000, 1000)), 1.0))
    with pytest.raises(ValueError, match="another map"):
        PoseGrid.uniform(ROOM).innovate(lidar(draw(FLAT))(np.ones(180)))
