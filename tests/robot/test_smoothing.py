import shutil

import numpy as np
import pytest
from scipy import ndimage

from bayesfilter.robot import Localizer, Smoother, Status, read_log, read_map, read_tum
from bayesfilter.robot.poses import relative
from bayesfilter_sim.replay import lasers_on, replay
from robot.rooms import FLAT, TOUR, draw, errors, follow, lidar, odometry_along, path

# Two corridors that are the same but for their right-hand ends.
CORRIDORS = """
######################
#..#....#.......#....#
#.................#..#
#.....#....#.......###
######################
#..#....#......#######
#....................#
#.....#....#....###..#
######################
"""


def filtered_and_smoothed(laser, poses, odometry=None, **options):
    smoother = Smoother(Localizer(laser.floor, **options))
    filtered = follow(smoother, laser, poses, odometry)
    return filtered, smoother.estimates()


@pytest.mark.parametrize("kind", ["grid", "particles"])
def test_the_poses_before_the_robot_was_found_are_right(kind):
    laser = lidar(draw(CORRIDORS), range_max=2.5)
    wrong_at_first = 0
    for y in (1.25, 3.25):
        poses = path((1.0, y), (8.6, y))
        filtered, smoothed = filtered_and_smoothed(laser, poses, filter=kind)
        wrong_at_first += np.count_nonzero(errors(filtered, poses)[0] > 0.5)
        assert errors(smoothed, poses)[0].max() < 0.1
    assert wrong_at_first > 20


def test_it_is_more_accurate_than_the_filter_and_leaves_the_filter_as_it_was():
    laser = lidar(draw(FLAT))
    filtered, smoothed = filtered_and_smoothed(laser, TOUR, initial=TOUR[0])
    alone = follow(Localizer(laser.floor, TOUR[0]), laser, TOUR)
    assert [each.pose for each in filtered] == [each.pose for each in alone]
    for before, after in zip(errors(filtered, TOUR), errors(smoothed, TOUR), strict=True):
        assert np.mean(after**2) < np.mean(before**2)
    assert {each.status for each in smoothed} == {Status.LOCALIZED}


@pytest.mark.parametrize("carried_at", [60, 63, 66])
def test_it_never_smooths_across_a_kidnap(carried_at):
    poses = TOUR[:carried_at] + path((8.5, 1.0), (6.0, 1.2), (6.5, 3.5))
    odometry = odometry_along(poses, lambda k, step: (0, 0, 0) if k == carried_at - 1 else step)
    _, smoothed = filtered_and_smoothed(lidar(draw(FLAT)), poses, odometry)
    metres, radians = errors(smoothed, poses)
    assert metres.max() < 0.1
    assert radians.max() < 0.05


def test_drift_between_scans_is_put_right_from_both_ends():
    def veering(k, step):
        return (step[0], step[1], step[2] + 0.002) if 90 <= k < 150 else step

    laser = lidar(draw(FLAT))
    smoother = Smoother(Localizer(laser.floor))
    filtered = []
    for k, wheels in enumerate(odometry_along(TOUR, veering)):
        scans = [] if 90 <= k < 150 else [laser(laser.ranges(TOUR[k]))]
        filtered.append(smoother.update(wheels, *scans))
    before, after = (errors(run, TOUR)[0][90:150].max() for run in (filtered, smoother.estimates()))
    assert after < before / 2


def test_with_no_scans_it_gives_the_filters_estimates():
    smoother = Smoother(Localizer(draw(FLAT), TOUR[0]))
    assert smoother.estimates() == []
    filtered = [smoother.update(relative(TOUR[0], pose)).pose for pose in TOUR[:20]]
    assert [each.pose for each in smoother.estimates()] == filtered


def test_on_an_inexact_plan_it_keeps_the_place_and_puts_more_beams_on_walls(data, tmp_path):
    shutil.unpack_archive(data / "field/plan2.zip", tmp_path)
    scans = read_log(next(tmp_path.rglob("*.db3")).parent)
    floor, truth = read_map(data / "field/plan2.yaml"), read_tum(data / "field/plan2.tum").poses
    smoother = Smoother(Localizer(floor, truth[0]))
    lasers = lasers_on(floor)
    steps = list(replay(scans, smoother, lasers, stamped=True))
    smoothed = smoother.estimates()
    # The run starts beside two corners that look alike, 0.7 m apart.
    assert errors(smoothed, truth)[0][:200].max() < 0.4

    # The reference is the odometry under one fixed transform, so the walls judge the details.
    gaps = ndimage.distance_transform_edt(~floor.walls) * floor.resolution
    readings = [lasers(step.scan.geometry)(step.scan.ranges) for step in steps]

    def share_on_walls(poses):
        ends = [scan.endpoints(pose) for scan, pose in zip(readings, poses, strict=True)]
        cells = floor.to_cell(*np.concatenate(ends).T)
        return np.mean(ndimage.map_coordinates(gaps, cells, order=1, mode="nearest") < 0.05)

    by_filter = share_on_walls([step.estimate.pose for step in steps])
    assert share_on_walls([each.pose for each in smoothed]) > by_filter > share_on_walls(truth)
