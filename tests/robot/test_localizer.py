import copy
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import bayesfilter as bf
from bayesfilter.robot import Laser, Localizer, OccupancyMap, Odometry, Region, Status
from bayesfilter.robot.poses import compose, relative
from robot.rooms import FLAT, TOUR, TWINS, draw, errors, follow, lidar, odometry_along, path

FLOOR = draw(FLAT)
LASER = lidar(FLOOR)
both = pytest.mark.parametrize("kind", ["grid", "particles"])


def localized(estimates):
    return np.mean([estimate.status is Status.LOCALIZED for estimate in estimates])


@both
@pytest.mark.parametrize(
    ("resolution", "origin"), [(0.05, (0, 0, 0)), (0.03, (-7, 3, 2.2)), (0.1, (5e5, 4e6, 0))]
)
def test_it_finds_and_follows_the_robot_with_no_initial_pose(kind, resolution, origin):
    floor = draw(FLAT, resolution=resolution, origin=origin)
    poses = [compose(floor.origin, pose) for pose in TOUR]
    estimates = follow(Localizer(floor, filter=kind), lidar(floor), poses)
    metres, radians = errors(estimates, poses)
    # The first room is nearly square, so it takes a metre to tell which way round it is. On a map
    # of 0.1 m pixels other corners fit as well, and it takes the view of the second room.
    found = [estimate.status for estimate in estimates].index(Status.LOCALIZED)
    assert found <= (20 if resolution < 0.1 else 100) and localized(estimates[found:]) == 1
    assert metres[found:].max() < 0.04 + resolution / 2 and radians[found:].max() < 0.03


def test_the_covariance_holds_the_error_without_dwarfing_it():
    estimates = follow(Localizer(FLOOR), LASER, TOUR)
    off = np.array([e.pose for e in estimates])[:, :2] - np.array(TOUR)[:, :2]
    nees = [d @ np.linalg.solve(e.cov[:2, :2], d) for d, e in zip(off, estimates, strict=True)]
    assert 0.1 < np.mean(nees) < 2 and max(nees) < 9.2


def test_it_is_lost_until_it_has_seen_something():
    localizer = Localizer(FLOOR)
    estimate = localizer.update((0, 0, 0), LASER(np.full(180, np.nan)))
    assert estimate.status is Status.LOST and estimate.hypotheses == ()
    assert estimate.cov[0, 0] > 4


def test_twin_rooms_stay_ambiguous():
    floor = draw(TWINS)
    poses = path((1.0, 1.2), (2.0, 1.7), (2.8, 2.4), (2.0, 1.8), (1.0, 1.0))
    for estimate, pose in zip(follow(Localizer(floor), lidar(floor), poses), poses, strict=True):
        assert estimate.status is Status.AMBIGUOUS
        assert estimate.hypotheses[0].weight == pytest.approx(
            estimate.hypotheses[1].weight, abs=0.01
        )
        assert sorted(h.pose[0] - pose[0] for h in estimate.hypotheses[:2]) == pytest.approx(
            [0, 6], abs=0.15
        )
        assert estimate.pose == estimate.hypotheses[0].pose
    # The rest is the chance that so small a room is on another floor, or faces another way.
    assert estimate.hypotheses[0].weight > 0.4


def test_a_parked_robot_learns_nothing_from_the_same_view():
    floor, rng = draw(TWINS), np.random.default_rng(0)
    localizer, jitter = Localizer(floor), rng.normal(0, 0.001, (1000, 3))
    estimates = follow(localizer, lidar(floor), [(2.0, 1.5, 0.4)] * 1000, jitter.tolist())
    assert localizer.updates == 1
    assert np.ptp([e.pose for e in estimates], axis=0).max() < 0.01
    first, last = ([h.weight for h in estimates[k].hypotheses] for k in (0, -1))
    assert last == first and last[0] == pytest.approx(last[1], abs=0.01)


@pytest.mark.parametrize("initial", [(8.1, 1.4, 0.3), Region((6, 10), (0, 4))])
def test_an_initial_pose_or_region_picks_one_twin(initial):
    floor = draw(TWINS)
    (estimate,) = follow(Localizer(floor, initial), lidar(floor), [(8.0, 1.5, 0.4)])
    assert estimate.hypotheses[0].weight > 0.85
    assert all(hypothesis.pose[0] > 5 for hypothesis in estimate.hypotheses)
    assert estimate.pose == pytest.approx((8.0, 1.5, 0.4), abs=0.03)


@both
def test_a_wrong_initial_pose_is_corrected(kind):
    estimates = follow(Localizer(FLOOR, (8, 1.2, 1), filter=kind), LASER, TOUR[:60])
    assert errors(estimates, TOUR[:60])[0][30:].max() < 0.06


@both
def test_a_crowd_is_not_a_kidnap(kind):
    def people(k, ranges):
        blocked = (np.arange(180) + k // 2) % 60 < 18
        return np.where(blocked & (k > 50), 0.6 * ranges, ranges)

    estimates = follow(Localizer(FLOOR, filter=kind), LASER, TOUR, blocked=people)
    assert errors(estimates, TOUR)[0].max() < 0.25
    assert localized(estimates) > 0.9 and Status.LOST not in {e.status for e in estimates}


@both
def test_a_kidnap_is_noticed_at_once_and_undone_within_a_metre(kind):
    poses = TOUR[:120] + path((2.4, 0.9), (4.0, 2.0), (2.4, 2.2))
    odometry = odometry_along(poses, lambda k, step: (0.05, 0, 0) if k == 119 else step)
    estimates = follow(Localizer(FLOOR, filter=kind), LASER, poses, odometry)
    metres, _ = errors(estimates, poses)
    assert all(
        e.status is not Status.LOCALIZED
        for e, m in zip(estimates[125:], metres[125:], strict=True)
        if m > 0.5
    )
    assert metres[140:].max() < 0.15 and localized(estimates[145:]) == 1


def test_a_kidnap_to_nearly_the_same_view_in_a_twin_room_is_not_taken_for_wheel_slip():
    floor = draw(TWINS)
    before = path((1.0, 1.2), (2.0, 1.7), (2.8, 2.4), (2.0, 1.8), (1.2, 1.8))
    poses = before + path((7.2, 1.3), (6.9, 1.3), (8.5, 2.0))
    last = len(before) - 1
    odometry = odometry_along(poses, lambda k, step: (0.05, 0, 0) if k == last else step)
    estimates = follow(Localizer(floor, poses[0]), lidar(floor), poses, odometry)
    assert estimates[last].status is Status.LOCALIZED
    assert localized(estimates[last + 1 :]) == 0
    assert any(math.dist(h.pose[:2], poses[-1][:2]) < 0.1 for h in estimates[-1].hypotheses)


def carried_from_a_hall(kind, compass):
    """The old pose is left in open space, where every beam merely ends short."""
    cells = np.pad(np.zeros((400, 400), int), 10, constant_values=100)
    cells[:120, :200] = FLOOR.occupancy
    cells[330:350, 330:400] = 100
    floor = OccupancyMap(cells, 0.05)
    hall = path((19.5, 19.5), (16.0, 19.0), (16.0, 15.5), (14.0, 13.5))
    poses, laser = hall + TOUR, lidar(floor, range_max=4.0)
    odometry = odometry_along(poses, lambda k, step: (0.05, 0, 0) if k == len(hall) - 1 else step)
    localizer, rng, estimates = Localizer(floor, hall[0], filter=kind), np.random.default_rng(1), []
    for k, (pose, at) in enumerate(zip(poses, odometry, strict=True)):
        ranges = laser.sample(np.array([pose]), rng)[0]
        if k >= len(hall):
            ranges[(np.arange(180) + k // 2) % 60 < 20] *= 0.6
        heading = [bf.Compass(2.0)(pose[2])] if compass else []
        estimates.append(localizer.update(at, laser(ranges), *heading))
    return estimates[len(hall) :]


@both
@pytest.mark.parametrize("compass", [False, True])
def test_a_kidnap_into_a_crowd_is_undone_though_no_beam_crosses_a_wall(kind, compass):
    estimates = carried_from_a_hall(kind, compass)
    metres, _ = errors(estimates, TOUR)
    assert metres[160:].max() < 0.25
    assert localized([e for e, m in zip(estimates[8:], metres[8:], strict=True) if m > 0.5]) == 0


@both
def test_a_laser_that_is_covered_for_a_metre_is_not_a_kidnap(kind):
    def covered(k, ranges):
        return np.full(180, 0.3) if 100 <= k < 120 else ranges

    estimates = follow(Localizer(FLOOR, filter=kind), LASER, TOUR, blocked=covered)
    assert errors(estimates, TOUR)[0].max() < 0.5 and localized(estimates[150:]) == 1


def test_scans_of_nothing_within_reach_do_not_count_as_a_fit():
    localizer, laser = Localizer(FLOOR), lidar(FLOOR, range_max=80)
    follow(localizer, laser, TOUR[:40], TOUR[:40])
    fitted = localizer.scans_fitted
    for pose in TOUR[40:80]:
        localizer.update(pose, laser(np.full(180, 60.0)))
    assert localizer.scans_fitted == fitted


def test_a_teleport_off_the_map_is_lost():
    localizer = Localizer(FLOOR)
    follow(localizer, LASER, TOUR[:80], TOUR[:80])
    statuses = [localizer.update(pose, LASER(np.full(180, 7.0))).status for pose in TOUR[80:100]]
    assert set(statuses[10:]) == {Status.LOST}


def test_a_robot_that_is_carried_and_put_down_finds_itself_without_driving():
    poses = TOUR[:80] + [(6.0, 1.2, 0.5)] * 3
    estimates = follow(Localizer(FLOOR), LASER, poses, TOUR[:80] + [TOUR[79]] * 3)
    assert estimates[-1].pose == pytest.approx(poses[-1], abs=0.05)


def stalling(poses):
    odometry = odometry_along(poses)
    return [odometry[k - k % 40 + 30] if k % 40 > 30 else at for k, at in enumerate(odometry)]


@pytest.mark.parametrize(
    "odometry",
    [
        odometry_along(TOUR, lambda k, s: (-s[0], -s[1], s[2])),
        odometry_along(TOUR, lambda k, s: (s[0], -s[1], -s[2])),
        odometry_along(TOUR, lambda k, s: (2 * s[0], s[1], 1.5 * s[2]) if k % 60 > 40 else s),
        stalling(TOUR),
    ],
    ids=["backwards", "mirrored", "slipping", "stalling"],
)
def test_bad_odometry(odometry):
    metres, radians = errors(follow(Localizer(FLOOR), LASER, TOUR, odometry), TOUR)
    assert np.median(metres) < 0.03 and metres[20:].max() < 0.5
    assert np.median(radians) < 0.01


def test_odometry_that_restarts_far_away():
    odometry = TOUR[:100] + [relative((900.0, 40.0, 2.0), pose) for pose in TOUR[100:]]
    assert errors(follow(Localizer(FLOOR), LASER, TOUR, odometry), TOUR)[0][120:].max() < 0.06


def test_two_lasers_with_their_own_mounts_on_an_omnidirectional_robot():
    front = Laser(FLOOR, -0.8, 0.02, mount=(0.3, 0.1, 0.2), beams=80)
    back = Laser(FLOOR, -0.8, 0.02, mount=(-0.3, 0, math.pi), upside_down=True, beams=80)
    poses = [(x, y, 1.0) for x, y, _ in TOUR[40:200]]
    localizer = Localizer(FLOOR, odometry=Odometry(drive="omni"))
    estimates = [
        localizer.update(at, laser(laser.ranges(pose)))
        for pose, at, laser in zip(poses, odometry_along(poses), [front, back] * 80, strict=True)
    ]
    metres = errors(estimates, poses)[0][60:]
    assert np.median(metres) < 0.03 and metres.max() < 0.1


@both
def test_fixes_and_a_compass_need_no_laser(kind):
    localizer, rng = Localizer(FLOOR, filter=kind, headings=60), np.random.default_rng(0)
    gps, compass = bf.PositionFix(0.2), bf.Compass(0.1)
    estimates = [
        localizer.update(at, *(s(s.sample(np.array([pose]), rng)[0]) for s in (gps, compass)))
        for pose, at in zip(TOUR[:100], odometry_along(TOUR[:100]), strict=True)
    ]
    assert np.sqrt(np.mean(errors(estimates, TOUR[:100])[0][10:] ** 2)) < 0.12


@both
def test_a_pose_fix_takes_its_heading_the_short_way_round(kind):
    localizer = Localizer(FLOOR, (3.0, 3.5, 3.1), filter=kind)
    fix = bf.PositionFix(0.2, axes=(0, 1, 2))([3.0, 3.5, -3.1])
    assert abs(localizer.update((0, 0, 0), fix).pose[2]) == pytest.approx(math.pi, abs=0.02)


def test_fixes_far_off_the_map_are_lost_and_not_the_nearest_corner():
    localizer, gps = Localizer(FLOOR, TOUR[0], headings=24), bf.PositionFix(0.1)
    estimates = [localizer.update((0.01 * k, 0, 0), gps([500, 500])) for k in range(6)]
    assert {estimate.status for estimate in estimates} == {Status.LOST}


@pytest.mark.parametrize("size", [1e7, 1e200])
def test_absurd_numbers_leave_the_estimate_finite(size):
    localizer, endless = Localizer(FLOOR), Laser(FLOOR, 0, 0.03, range_max=math.inf)
    for k, ranges in enumerate(LASER.sample(np.array([TOUR[90]] * 6), np.random.default_rng(0))):
        scan = endless(np.full(180, size)) if k == 3 else LASER(ranges)
        estimate = localizer.update((size * (k > 1), 0.3 * k, 0), scan)
    assert estimate.pose == pytest.approx(TOUR[90], abs=0.3)


def test_with_nothing_sensed_the_pose_follows_odometry_and_grows_unsure():
    localizer = Localizer(FLOOR)
    follow(localizer, LASER, TOUR[:20], TOUR[:20])
    estimates = [localizer.update(pose) for pose in TOUR[20:200]]
    assert errors(estimates, TOUR[20:200])[0].max() < 0.25
    assert estimates[0].status is Status.LOCALIZED and estimates[-1].status is Status.AMBIGUOUS


@both
def test_copies_pickles_and_threads_carry_on_alike(kind):
    localizer = Localizer(FLOOR, filter=kind)
    localizer.warm_up()
    assert localizer.updates == 0
    follow(localizer, LASER, TOUR[:50], TOUR[:50])
    twins = [localizer, copy.copy(localizer), pickle.loads(pickle.dumps(localizer))]
    with ThreadPoolExecutor(3) as pool:
        runs = pool.map(lambda twin: follow(twin, LASER, TOUR[50:150], TOUR[50:150]), twins)
        first, *others = ([estimate.pose for estimate in run] for run in runs)
    assert others == [first, first]


def test_a_failed_update_changes_nothing():
    class Impossible:
        def log_likelihood(self, states):
            return np.full(len(states), -np.inf)

    localizer = Localizer(FLOOR, headings=24)
    follow(localizer, LASER, TOUR[:10], TOUR[:10])
    before = localizer.belief, localizer.estimate
    with pytest.raises(bf.ImpossibleReading):
        localizer.update(TOUR[30], LASER(LASER.ranges(TOUR[30])), Impossible())
    with pytest.raises(ValueError, match="odometry"):
        localizer.update((0.0, math.nan, 0.0))
    with pytest.raises(ValueError, match="uncalled Laser"):
        localizer.update(TOUR[10], LASER)
    assert localizer.belief is before[0] and localizer.estimate is before[1]
