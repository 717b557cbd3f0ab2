import copy
import math

import numpy as np
import pytest
from scipy import ndimage, optimize

from bayesfilter.robot import Laser, Mapper, OccupancyMap
from bayesfilter.robot.mapping.loops import LoopCloser
from bayesfilter.robot.mapping.pose_graph import WORLD, PoseGraph
from bayesfilter.robot.mapping.refresh import refreshed
from bayesfilter.robot.poses import compose, relative
from robot.rooms import FLAT, TOUR, draw, lidar, odometry_along, path


def scans_along(laser, poses, people=lambda k: None):
    rng = np.random.default_rng(1)
    return [
        laser(laser.ranges(pose, people(k)) + rng.normal(0, 0.01, laser.beams))
        for k, pose in enumerate(poses)
    ]


def mapped(scans, odometry):
    mapper = Mapper()
    for at, scan in zip(odometry, scans, strict=True):
        mapper.update(at, scan)
    mapper.optimize()
    return mapper


def misses(mapper, poses):
    """How far each pose is from the truth, in metres."""
    truth = np.array([relative(poses[0], pose) for pose in poses])
    return np.hypot(*(mapper.poses - truth)[:, :2].T)


def false_walls(mapper, floor, start):
    """How many of the map's walls are over 0.15 m from a true one."""
    drawn = mapper.to_map()
    walls = np.column_stack(drawn.to_world(*np.nonzero(drawn.walls)))
    assert len(walls) > 200
    x, y, _ = np.transpose([compose(start, (*wall, 0.0)) for wall in walls])
    gaps = ndimage.distance_transform_edt(~floor.walls) * floor.resolution
    return int((ndimage.map_coordinates(gaps, floor.to_cell(x, y), order=0) > 0.15).sum())


def carved(width, height, boxes):
    """Solid rock, with boxes (left, bottom, right, top) cut out of it."""
    cells = np.full((round(height * 20), round(width * 20)), 100)
    for left, bottom, right, top in np.rint(20 * np.array(boxes)).astype(int):
        cells[bottom:top, left:right] = 0
    return OccupancyMap(cells, 0.05)


def test_the_graph_finds_the_least_squares_poses():
    rng = np.random.default_rng(0)
    truth = [(3 * math.cos(a), 3 * math.sin(a), a + 1.5) for a in np.arange(8) * math.tau / 8]
    graph = PoseGraph()
    for pose in truth:
        graph.add(pose + rng.normal(0, 0.2, 3))
    for start, end in [(WORLD, 2), (0, 4), *((k, (k + 1) % 8) for k in range(8))]:
        step = truth[end] if start == WORLD else relative(truth[start], truth[end])
        root = rng.normal(0, 1, (3, 3)) + 4 * np.eye(3)
        graph.relate(start, end, tuple(step + rng.normal(0, 0.1, 3)), root.T @ root)

    def residuals(flat):
        poses = [*flat.reshape(-1, 3), (0, 0, 0)]
        return np.concatenate(
            [
                np.linalg.cholesky(information).T @ relative(step, relative(poses[a], poses[b]))
                for a, b, step, information, _ in graph.constraints
            ]
        )

    best = optimize.least_squares(residuals, graph.poses.flatten(), xtol=1e-12, ftol=1e-12)
    assert graph.optimize(tolerance=1e-8).sum() == pytest.approx(2 * best.cost)
    assert graph.poses.ravel() == pytest.approx(best.x, abs=1e-5)


def test_an_anchors_information_is_along_the_worlds_axes():
    graph = PoseGraph()
    graph.add((0, 0, 1))
    graph.anchor(0, (1, 5, 1), np.diag([1.0, 0, 1]))
    graph.anchor(0, (7, 2, 1), np.diag([0, 1.0, 1]))
    graph.optimize()
    assert graph.pose(0) == pytest.approx((1, 2, 1), abs=1e-5)


@pytest.mark.parametrize(("robust", "length"), [(True, 9.0), (False, 0.9)])
def test_a_false_constraint_folds_the_graph_unless_it_is_robust(robust, length):
    graph = PoseGraph()
    for k in range(10):
        graph.add((k, 0, 0))
    for k in range(9):
        graph.relate(k, k + 1, (1, 0, 0), 1e4 * np.eye(3))
    graph.relate(0, 9, (0, 0, 0), 1e4 * np.eye(3), robust)
    graph.optimize()
    assert graph.poses[[0, 9], 0] == pytest.approx([0, length], abs=0.01)


@pytest.mark.parametrize("source", ["wheels", "gyro", "scans"])
@pytest.mark.parametrize("mounting", [{}, {"mount": (0.2, 0.1, 2.0), "upside_down": True}])
def test_a_flat_is_mapped(source, mounting):
    floor = draw(FLAT)
    wheels = odometry_along(TOUR)
    odometry = {
        "wheels": wheels,
        "gyro": [(0, 0, heading) for _, _, heading in wheels],
        "scans": [None] * len(TOUR),
    }
    mapper = mapped(scans_along(lidar(floor, **mounting), TOUR), odometry[source])
    assert misses(mapper, TOUR).max() < 0.04
    assert false_walls(mapper, floor, TOUR[0]) == 0
    assert mapper.fault() is None


@pytest.mark.parametrize("poses", [TOUR, [(4.0, 3.5, 0.0)] * 300], ids=["driving", "parked"])
def test_people_leave_no_walls(poses):
    def people(k):
        return [
            (6.5 + 2 * math.sin(k / 25), 2.95 + 0.1 * math.cos(k / 9), 0.15),
            (2.5, 4.5 + 0.7 * math.sin(k / 15), 0.2),
        ]

    floor = draw(FLAT)
    mapper = mapped(scans_along(lidar(floor, 360), poses, people), odometry_along(poses))
    assert misses(mapper, poses).max() < 0.04
    assert false_walls(mapper, floor, poses[0]) == 0
    assert mapper.fault() is None


@pytest.mark.parametrize("order", [1, -1], ids=["as stated", "last beam first"])
def test_a_slow_sweep_bends_no_walls(order):
    floor = draw(FLAT)
    laser = lidar(floor, time_increment=0.1 / 180)
    x, y, heading = TOUR[0]
    # The order of the beams shows only in a turn, so the robot begins with one.
    poses = np.array([(x, y, heading - 0.1 * min(k, 6)) for k in range(8, 0, -1)] + TOUR[::2])
    poses[:, 2] = np.unwrap(poses[:, 2])
    mapper = Mapper()
    for k, at in enumerate(odometry_along(poses)[:-1]):
        tenths = [laser.ranges(pose) for pose in np.linspace(poses[k], poses[k + 1], 10)][::order]
        ranges = np.array(tenths)[np.arange(180) // 18, np.arange(180)]
        mapper.update(at, laser(ranges), stamp=k / 10)
    mapper.optimize()
    assert false_walls(mapper, floor, poses[0]) == 0
    assert np.median(misses(mapper, poses[:-1])) < 0.03


def round_a_bare_ring(end=(14, 2)):
    """A mapper after wheels have drifted in a bare corridor, and the true poses."""
    ring = [(1, 1, 33, 3), (1, 11, 33, 13), (1, 1, 3, 13), (31, 1, 33, 13)]
    floor = carved(34, 14, [*ring, (4, 3, 5, 4), (7, 0.5, 9, 1), (0.3, 5, 1, 6)])
    poses = path((2, 2), (32, 2), (32, 12), (2, 12), (2, 2), end, step=0.15)

    def overstated_on_the_way_back(k, step):
        return step[0] * (1.06 if poses[k][1] > 11 else 1), *step[1:]

    scans = scans_along(lidar(floor, range_max=4), poses)
    return mapped(scans, odometry_along(poses, overstated_on_the_way_back)), poses


def test_a_loop_that_stays_open_is_a_fault(monkeypatch):
    monkeypatch.setattr(LoopCloser, "_search", lambda *arguments: None)
    mapper, _ = round_a_bare_ring()
    assert "a loop could not be closed" in mapper.fault()


def test_a_loop_is_closed_after_wheels_have_drifted_in_a_bare_corridor():
    mapper, poses = round_a_bare_ring()
    assert mapper.fault() is None
    assert math.dist(mapper.closer.tracked[-1][:2], (12, 0)) > 0.8
    assert mapper.closer.loops == 1
    assert misses(mapper, poses)[-60:].max() < 0.15


def test_a_loop_is_closed_in_the_last_metres_of_a_run():
    mapper, poses = round_a_bare_ring(end=(2.5, 2))
    assert mapper.closer.loops == 1
    assert misses(mapper, poses)[-1] < 0.1
    assert mapper.fault() is None


def aisles(length, pitch):
    """A serpentine drive through four aisles that are alike to the last alcove."""
    boxes, corners = [], []
    for k in range(4):
        y = 2 + k * pitch
        boxes += [(1, y - 0.7, length + 3, y + 0.7)]
        boxes += [
            (x, y - 1, x + 0.4 + x % 3 / 3, y) for x in (4, 6, 11, 13, 19, 22, 29) if x < length
        ]
        ends = [(2, y), (length + 2, y)][:: -1 if k % 2 else 1]
        boxes += [(ends[1][0] - 1, y, ends[1][0] + 1, y + pitch)]
        corners += ends
    return carved(length + 4, 3 + 4 * pitch, boxes), path(*corners, step=0.15)


@pytest.mark.parametrize(("length", "pitch"), [(15, 2), (30, 2), (30, 3)])
def test_aisles_that_look_alike_do_not_fold_the_map(length, pitch):
    floor, poses = aisles(length, pitch)
    mapper = mapped(scans_along(lidar(floor, range_max=8), poses), odometry_along(poses))
    assert misses(mapper, poses).max() < 0.4
    assert mapper.closer.loops == 0


def test_a_copy_goes_on_by_itself_and_the_map_can_be_asked_for_at_any_time():
    scans, odometry = scans_along(lidar(draw(FLAT)), TOUR), odometry_along(TOUR)
    mapper = Mapper()
    assert mapper.poses.shape == (0, 3)
    assert not mapper.to_map().walls.any()
    for at, scan in zip(odometry[:100], scans, strict=False):
        mapper.update(at, scan)
    early = mapper.to_map()
    twin = copy.deepcopy(mapper)
    for at, scan in zip(odometry[100:], scans[100:], strict=True):
        last = twin.update(at, scan)
    assert last == pytest.approx(relative(TOUR[0], TOUR[-1]), abs=0.04)
    assert mapper.to_map().matches(early)
    assert twin.to_map().free.sum() > early.free.sum()


@pytest.mark.parametrize(
    "seen_low", [(2, 2, 8, 6), (0.75, 0.75, 9.5, 7.5), (0.75, 0.75, 9.25, 7.25)]
)
def test_a_low_laser_may_see_other_things_than_a_high_one(seen_low):
    floor = carved(10, 8, [(0.5, 0.5, 9.5, 7.5)])
    furnished = carved(10, 8, [seen_low])
    poses = path((3.0, 3.5), (6.0, 3.5), (6.0, 5.0))
    high = scans_along(lidar(floor, 720), poses)
    low = scans_along(lidar(furnished, 90, mount=(0.05, 0, 0)), poses)
    poses = [pose for pose in poses for _ in range(2)]
    scans = [scan for pair in zip(high, low, strict=True) for scan in pair]
    mapper = mapped(scans, odometry_along(poses))
    assert misses(mapper, poses).max() < 0.08
    assert mapper.fault() is None


def test_a_high_laser_does_not_erase_what_only_a_low_one_sees():
    floor = carved(10, 8, [(0.5, 0.5, 9.5, 7.5)])
    furnished = carved(10, 8, [(0.5, 2.5, 9.5, 7.5)])
    poses = path((3.0, 3.5), (6.0, 3.5))
    high = scans_along(lidar(floor, 720), poses)
    low = scans_along(lidar(furnished, 360, mount=(0.05, 0, 0)), poses)
    scans = [scan for pair in zip(high, low, strict=True) for scan in pair]
    mapper = mapped(scans, odometry_along([pose for pose in poses for _ in range(2)]))
    drawn = mapper.to_map()
    # The furniture's face is 1 m to the right of the path, and 2 m of it are 40 cells.
    for each in drawn, refreshed(drawn, mapper.posed_scans()).floor:
        x, y = each.to_world(*np.nonzero(each.walls))
        face = x[(abs(y + 1) < 0.1) & (x > 0.5) & (x < 2.5)]
        assert len(np.unique(face)) == 40


def test_long_beams_that_overshoot_leave_no_ghost_behind_a_wall():
    floor = carved(20, 5, [(1, 1, 18, 4)])
    poses = path((3, 2.5), (16, 2.5), step=0.1)
    scans = scans_along(lidar(floor, 720), poses)
    for k in (20, 22, 24):
        ranges = scans[k].ranges
        scans[k] = scans[k].laser(np.where(ranges > 10, ranges + 0.5, ranges))
    assert false_walls(mapped(scans, odometry_along(poses)), floor, poses[0]) == 0


def test_missing_scans_and_a_covered_laser_are_bridged():
    laser = lidar(draw(FLAT))
    scans = scans_along(laser, TOUR)
    scans[:5] = [None] * 5
    scans[70:90] = [None] * 20
    scans[130:136] = [laser(np.full(180, 0.2 + k / 1000)) for k in range(6)]
    mapper = mapped(scans, odometry_along(TOUR))
    assert misses(mapper, TOUR).max() < 0.08
    assert mapper.fault() is None


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda scan, rng: scan.laser(np.full(180, np.inf)), "no scan has a beam that hit"),
        (lambda scan, rng: scan.laser(np.linspace(2, 3, 180)), "is frozen"),
        (lambda scan, rng: scan.laser(scan.ranges[::-1]), "mirror image"),
        (lambda scan, rng: scan.laser(rng.uniform(1, 8, 180)), "do not agree"),
        (
            lambda scan, rng: Laser(None, -math.pi, math.tau / 12)(scan.ranges[::15]),
            "degrees apart",
        ),
    ],
)
def test_a_faulty_laser_is_named(spoil, cause):
    rng = np.random.default_rng(0)
    scans = [spoil(scan, rng) for scan in scans_along(lidar(draw(FLAT)), TOUR)]
    assert cause in mapped(scans, odometry_along(TOUR)).fault()


@pytest.mark.parametrize("blank", [0.1, math.inf], ids=["covered", "no returns"])
def test_blank_scans_of_a_parked_robot_erase_nothing(blank):
    laser = lidar(draw(FLAT))
    seen = scans_along(laser, [TOUR[0]])
    blanks = [laser(np.full(laser.beams, blank))] * 50
    alone, parked = (mapped(scans, [(1, 1, 0)] * len(scans)) for scans in (seen, seen + blanks))
    assert np.array_equal(parked.to_map().occupancy, alone.to_map().occupancy)


def test_a_slow_robots_poses_are_right_between_matches_to_the_submap():
    poses = path((1.0, 1.0), (3.5, 1.0), step=0.015)
    wheels = odometry_along(poses, lambda k, step: (1.2 * step[0], step[1], step[2]))
    assert misses(mapped(scans_along(lidar(draw(FLAT)), poses), wheels), poses).max() < 0.03


def test_a_kidnap_is_named_with_its_scan():
    poses = TOUR[:100] + path((1.0, 1.0), (3.5, 1.0))
    odometry = odometry_along(poses, lambda k, step: (0, 0, 0) if k == 99 else step)
    mapper = mapped(scans_along(lidar(draw(FLAT)), poses), odometry)
    assert "between scans 99 and 101: the robot was carried off" in mapper.fault()


def corridor_with_doorways():
    doorways = [(x, 0.7, x + 0.9, 1) for x in (2, 5, 7, 11, 14.5, 19, 21, 26)]
    doorways += [(x, 3, x + 0.9, 3.3) for x in (3.5, 9, 12, 16, 18, 23.5, 27)]
    return carved(30, 4, [(1, 1, 29, 3), *doorways])


@pytest.mark.parametrize("lands_at", [12.0, 15.5, 20.0])
def test_a_kidnap_along_a_corridor_is_noticed(lands_at):
    before = path((3, 2), (8, 2), step=0.1)
    poses = before + path((lands_at, 2), (lands_at + 5, 2), step=0.1)
    odometry = odometry_along(poses, lambda k, step: (0.1, 0, 0) if k == len(before) - 1 else step)
    scans = scans_along(lidar(corridor_with_doorways(), 360, range_max=6), poses)
    assert "carried off" in mapped(scans, odometry).fault()


def test_a_door_that_opens_is_no_fault():
    rooms = [(1, 1, 6, 4), (6.2, 1, 11, 4)]
    shut, opened = carved(12, 5, rooms), carved(12, 5, [*rooms, (5, 2, 7, 3)])
    before, after = path((2, 2.5), (5.2, 2.5)), path((5.2, 2.5), (9, 2.5))
    scans = scans_along(lidar(shut), before) + scans_along(lidar(opened), after)
    mapper = mapped(scans, odometry_along(before + after))
    assert misses(mapper, before + after).max() < 0.05
    assert mapper.fault() is None


def test_a_bare_corridor_needs_wheels():
    poses = path((8, 2), (16, 2))
    scans = scans_along(lidar(carved(24, 4, [(1, 1, 23, 3)]), range_max=4), poses)
    assert "nothing shows how far" in mapped(scans, [None] * len(poses)).fault()
    mapper = mapped(scans, odometry_along(poses))
    assert mapper.fault() is None
    assert misses(mapper, poses).max() < 0.1
