"""Drives with faulty wheels or lasers, and which scans the localizer spends work on."""

import math

import numpy as np
import pytest

from bayesfilter._kernels.robot import icp
from bayesfilter.robot import Laser, Localizer, Status
from robot.rooms import FLAT, TOUR, draw, errors, follow, lidar, odometry_along, path

FLOOR = draw(FLAT)
LASER = lidar(FLOOR)


@pytest.mark.parametrize(
    ("pose", "turn", "motion", "alike"),
    [
        ((4.0, 3.5, 0.0), 0.0, 0.0, True),
        ((4.12, 3.5, 0.0), 0.0, 0.12, True),
        ((4.0, 3.5, 0.15), 0.12, 0.15, True),
        ((4.25, 3.5, 0.0), 0.0, 0.0, False),
        ((4.0, 3.5, 0.3), 0.0, 0.0, False),
        ((7.0, 3.5, 0.0), 0.0, 0.12, False),
    ],
)
def test_scans_look_alike_only_if_the_wheels_explain_their_difference(pose, turn, motion, alike):
    before, now = LASER.ranges((4.0, 3.5, 0.0)), LASER.ranges(pose)
    assert icp.looks_alike(before, now, LASER.angle_increment, turn, motion) == alike


def test_most_scans_of_a_localized_robot_need_no_scan_odometry(monkeypatch):
    register, calls = icp.register, []
    monkeypatch.setattr(icp, "register", lambda *given: calls.append(1) or register(*given))
    estimates = follow(Localizer(FLOOR, TOUR[0]), LASER, TOUR)
    assert len(calls) < len(TOUR) / 6
    assert errors(estimates, TOUR)[0].max() < 0.03


def test_wheels_that_read_forward_while_the_robot_backs_up_are_overruled():
    ahead = path((2.0, 3.5), (7.0, 3.5), step=0.1)
    poses = ahead + ahead[::-1]
    wheels = odometry_along(poses, lambda k, step: (abs(step[0]), *step[1:]))
    estimates = follow(Localizer(FLOOR, poses[0]), LASER, poses, wheels)
    assert errors(estimates, poses)[0].max() < 0.1


@pytest.mark.parametrize("last_first", [False, True])
def test_beams_that_are_listed_in_the_reverse_of_their_timing_are_put_right(last_first):
    """The robot circles at 1.2 rad/s, and its laser takes 0.1 s over a sweep."""

    def pose_at(time):
        return 4.5 + 0.2 * math.sin(1.2 * time), 3.6 - 0.2 * math.cos(1.2 * time), 1.2 * time

    laser = lidar(FLOOR, time_increment=0.1 / 180)
    delays = np.arange(180)[:: -1 if last_first else 1] * laser.time_increment
    localizer, stamps, estimates = Localizer(FLOOR, pose_at(0)), np.arange(0, 12, 0.1).tolist(), []
    for stamp in stamps:
        ranges = [laser.ranges(pose_at(stamp + delay))[b] for b, delay in enumerate(delays)]
        estimates.append(localizer.update(pose_at(stamp), laser(ranges), stamp=stamp))
    metres, radians = errors(estimates[80:], [pose_at(stamp) for stamp in stamps[80:]])
    assert metres.max() < 0.025 and radians.max() < 0.015


HALL_FLOOR = draw(
    "\n".join(["#" * 60, "#.#...#" + "#" * 53, *["#" + "." * 58 + "#"] * 4, "#" * 60])
)
ANGLES = np.linspace(-2, 2, 180)


def front_and_rear(floor, **options):
    mounts = (0.2, 0, 0), (-0.2, 0, math.pi)
    return [Laser(floor, -2, 4 / 179, mount=each, beams=180, **options) for each in mounts]


@pytest.mark.parametrize(("updates_per_scan", "count"), [(5, 1), (1, 2)])
def test_a_stall_ends_whatever_updates_come_between_a_lasers_scans(updates_per_scan, count):
    poses = path((1, 1.5), (14, 1.5), step=0.01)
    wheels = odometry_along(poses, lambda k, step: (0, 0, 0) if 100 <= k < 150 else step)
    lasers = front_and_rear(HALL_FLOOR, range_max=6)[::-1][:count]
    localizer, rng = Localizer(HALL_FLOOR, poses[0]), np.random.default_rng(1)
    for k in range(0, len(poses), 5 // updates_per_scan):
        scans = [laser(laser.sample(np.array([poses[k]]), rng)[0]) for laser in lasers]
        estimate = localizer.update(wheels[k], *scans * (k % 5 == 0))
        assert math.dist(estimate.pose[:2], poses[k][:2]) < 0.5


@pytest.mark.parametrize(
    "behind",
    [np.full(180, np.inf), 0.6 / np.maximum(abs(np.cos(ANGLES)), abs(np.sin(ANGLES)))],
    ids=["nothing", "its load"],
)
def test_a_rear_laser_that_sees_no_wall_neither_holds_the_robot_back_nor_hides_a_kidnap(behind):
    front, rear = front_and_rear(FLOOR)
    localizer, rng = Localizer(FLOOR, TOUR[0]), np.random.default_rng(0)

    def update(wheels, pose):
        ahead = front(front.sample(np.array([pose]), rng)[0])
        return localizer.update(wheels, ahead, rear(behind + rng.normal(0, 0.02, 180)))

    wheels = odometry_along(TOUR[:100])
    estimates = [update(*each) for each in zip(wheels, TOUR, strict=False)]
    assert errors(estimates, TOUR[:100])[0].max() < 0.1
    assert estimates[-1].status is Status.LOCALIZED
    for _ in range(10):
        estimate = update(wheels[-1], (8, 1.2, 1))
        is_right = math.dist(estimate.pose[:2], (8, 1.2)) < 0.1
        assert is_right or estimate.status is not Status.LOCALIZED
    assert is_right


@pytest.mark.parametrize("has_wheels", [True, False])
@pytest.mark.parametrize("then", ["reset", "relocalize"])
def test_a_frozen_laser_is_noticed_with_or_without_wheels_and_stays_so(has_wheels, then):
    wheels = odometry_along(TOUR[:90]) if has_wheels else [None] * 90
    ranges = LASER.sample(np.array(TOUR[:81]), np.random.default_rng(0))
    localizer = Localizer(FLOOR, TOUR[0])
    estimates = [localizer.update(at, LASER(ranges[min(k, 80)])) for k, at in enumerate(wheels)]
    assert estimates[80].status is Status.LOCALIZED and estimates[-1].status is Status.LOST
    getattr(localizer, then)()
    for _ in range(20):
        assert localizer.update(wheels[-1], LASER(ranges[80])).status is Status.LOST
    assert "frozen" in localizer.problems[0]


def test_a_stall_that_only_the_rear_laser_can_see_is_bridged():
    poses = path((1, 1.5), (8, 1.5))
    wheels = odometry_along(poses, lambda k, step: (0, 0, 0) if 50 <= k < 70 else step)
    lasers = front_and_rear(HALL_FLOOR, range_max=6)
    localizer, rng = Localizer(HALL_FLOOR, poses[0]), np.random.default_rng(1)
    for pose, at in zip(poses, wheels, strict=True):
        scans = [laser(laser.sample(np.array([pose]), rng)[0]) for laser in lasers]
        assert math.dist(localizer.update(at, *scans).pose[:2], pose[:2]) < 0.4


@pytest.mark.parametrize("has_gyro", [False, True])
@pytest.mark.parametrize("sends", [[], [LASER(np.full(180, np.nan))]], ids=["nothing", "NaN"])
def test_with_no_wheels_a_silent_laser_ends_localized_before_the_pose_is_wrong(has_gyro, sends):
    """The robot drives at 0.5 m/s. Its laser is silent from 8 s to 10 s."""
    poses = path((1.5, 3.5), (8.5, 3.5))
    ranges = LASER.sample(np.array(poses), np.random.default_rng(0))
    localizer = Localizer(FLOOR, poses[0])
    for k, pose in enumerate(poses):
        scans = sends if 80 <= k < 100 else [LASER(ranges[k])]
        estimate = localizer.update((0, 0, 1e-6 * k) if has_gyro else None, *scans, stamp=k / 10)
        error = math.dist(estimate.pose[:2], pose[:2])
        assert error < 0.3 or estimate.status is not Status.LOCALIZED
        if k == 99:
            assert error < 1.1 * math.sqrt(estimate.cov[0, 0]) < 1.2
            assert (estimate.cov[2, 2] < 0.01) == has_gyro
    assert estimate.status is Status.LOCALIZED and error < 0.05
