"""Where the robot goes, and what faults do to it."""

import itertools

import numpy as np
import pytest
from scipy.ndimage import binary_dilation
from scipy.sparse import csgraph, lil_array
from scipy.spatial import KDTree

from bayesfilter import BadFile
from bayesfilter._kernels.path_search import HEURISTIC_WEIGHT, cheapest_path
from bayesfilter._math.angles import wrap
from bayesfilter.robot import OccupancyMap, read_map, write_map
from bayesfilter_sim import bundled_scenarios
from bayesfilter_sim.world.tiles import read_floor

OFFICE = bundled_scenarios()["office"].parent / "maps" / "office.yaml"
REAL = [
    "laser/intel/map.yaml",
    "laser/csail/map.yaml",
    "laser/fr079/map.yaml",
    "maps/f1tenth_stata_basement/stata_basement.yaml",
    "maps/nav2_tb3_sandbox/tb3_sandbox.yaml",
    "maps/willow/willow-2010-02-18-0.10.yaml",
    "bags/turtlebot4_ros2/mac_1st_floor_9_23.yaml",
]


def truths(frames):
    return np.array([frame.truth for frame in frames])


def room_to_walls(floor, points):
    """The least distance from the points to the edge of any cell that is not free."""
    edge = binary_dilation(floor.free) & ~floor.free
    centres = np.column_stack(floor.to_world(*np.nonzero(edge)))
    return KDTree(centres).query(points[:, :2])[0].min() - floor.resolution / np.sqrt(2)


def check_wandering(simulate, path):
    floor = read_map(path)
    for seed in range(2):
        poses = truths(simulate(seed, world={"map": str(path)}, sensors={}, duration=150))
        steps = np.diff(poses, axis=0)
        assert floor.free[tuple(np.rint(floor.to_cell(*poses.T[:2])).astype(int))].all()
        assert room_to_walls(floor, poses) >= 0.2
        assert np.hypot(*steps.T[:2]).max() <= 0.05 + 1e-9
        assert abs(wrap(steps[:, 2])).max() <= 0.15 + 1e-9
        assert np.hypot(*steps.T[:2]).sum() > 50
        assert np.ptp(poses[:, :2], axis=0).max() > 3


def test_wandering_in_the_office(simulate):
    check_wandering(simulate, OFFICE)


@pytest.mark.parametrize("name", REAL)
def test_wandering_on_real_maps(name, simulate, data):
    check_wandering(simulate, data / name)


def test_the_robot_starts_indoors_where_a_map_calls_the_outside_free(simulate, tmp_path):
    cells = np.zeros((200, 200), np.int8)
    cells[60:140, 60:140] = 100
    cells[62:138, 62:138] = 0
    write_map(tmp_path / "map.yaml", OccupancyMap(cells, 0.1, (-10, -10, 0)))
    for seed in range(5):
        frames = simulate(seed, world={"map": "map.yaml"}, sensors={}, duration=1)
        assert abs(truths(frames)[:, :2]).max() < 4


def test_the_robot_starts_in_the_rooms_of_a_framed_plan(simulate, tmp_path):
    cells = np.full((400, 400), 100, np.int8)
    cells[2:-2, 2:-2] = 0  # the sheet's frame
    cells[120:280, 100:300] = 100
    cells[122:198, 102:298] = cells[200:278, 102:298] = 0
    cells[200:260, 110:290:20] = 100  # Offices to the north, and a bare terrace to the south.
    cells[119, 100:300] = -1  # a line's grey edge
    write_map(tmp_path / "map.yaml", OccupancyMap(cells, 0.1, (-20, -20, 0)))
    for seed in range(5):
        x, y, _ = truths(simulate(seed, world={"map": "map.yaml"}, sensors={}, duration=1)).T
        assert abs(x).max() < 10
        assert 0 < y.min() <= y.max() < 8


def test_a_corridor_round_a_closed_block_is_not_outdoors(simulate, tmp_path):
    cells = np.full((200, 200), 100, np.int8)
    cells[2:-2, 2:-2] = 0
    cells[40:160, 40:160] = 100
    cells[42:158, 42:158] = 0
    write_map(tmp_path / "map.yaml", OccupancyMap(cells, 0.1, (-10, -10, 0)))
    frames = simulate(world={"map": "map.yaml"}, sensors={}, duration=1)
    assert abs(truths(frames)[0, :2]).max() > 6


@pytest.mark.parametrize("seed", range(10))
def test_the_search_finds_a_nearly_cheapest_path_exactly_when_there_is_one(seed):
    rng = np.random.default_rng(seed)
    costs = (rng.uniform(1, 3, (12, 12)) * (rng.random((12, 12)) > 0.3)).astype(np.float32)
    costs[0, 0] = costs[-1, -1] = 1
    graph = lil_array((144, 144))
    for (a, b), (c, d) in itertools.permutations(np.argwhere(costs).tolist(), 2):
        if max(abs(a - c), abs(b - d)) == 1 and costs[a, d] and costs[c, b]:
            graph[12 * a + b, 12 * c + d] = costs[c, d] * np.hypot(a - c, b - d)
    best, path = csgraph.dijkstra(graph, indices=0)[-1], cheapest_path(costs, 0, 0, 11, 11)
    assert len(path) > 0 or best == np.inf
    if len(path):
        links = [graph[pair] for pair in itertools.pairwise(path)]
        assert (path[0], path[-1]) == (0, 143)
        assert all(links)
        assert best - 1e-4 <= sum(links) <= HEURISTIC_WEIGHT * best


def test_spaces_are_floor_only_inside_the_walls():
    floor = read_floor("  ###\n### #\n#   #\n#####", 0.05).floor
    assert floor.occupancy[3].tolist() == [-1, -1, 100, 100, 100]
    assert floor.occupancy[1].tolist() == [100, 0, 0, 0, 100]
    with pytest.raises(ValueError, match="row 2, column 3 of the drawing is '-'"):
        read_floor("###\n#.-", 1.0)


def test_waypoints_are_visited_in_order_around_walls(simulate, room):
    robot = {"start": [2, 4], "route": [[6, 4], [10, 2]]}
    poses = truths(simulate(world=room, robot=robot, sensors={}, duration=40))
    assert np.hypot(*(poses[:, :2] - [6, 4]).T).min() < 1e-6
    np.testing.assert_allclose(poses[-50:, :2] - [10, 2], 0, atol=1e-6)
    assert room_to_walls(read_floor(room["floor"], 1.0).floor, poses) >= 0.2


def test_a_waypoint_in_a_closed_room_is_refused(scenario):
    with pytest.raises(BadFile, match=r"robot\.route\.1: no way to"):
        scenario(world={"floor": "..#.."}, robot={"route": [[0.5, 0.5], [4.5, 0.5]]})


def test_a_corridor_is_driven_up_and_down_and_a_ring_round_and_round(simulate):
    tables = {"robot": {"start": [1], "speed": 1}, "rate": 1, "duration": 12}
    line = truths(simulate(world={"corridor": "....."}, **tables))[:, 0]
    assert line[:6] == pytest.approx([2, 3, 4, 4.8, 3.8, 2.8])
    ring = simulate(world={"corridor": ".....", "ring": True}, **tables)
    assert np.cos(truths(ring)[:, 0] * np.pi * 0.4) == pytest.approx(
        np.cos(np.arange(2, 14) * np.pi * 0.4)
    )
    assert [frame.true_motion[0] for frame in ring] == pytest.approx([1] * 12)


def test_a_kidnap_moves_the_robot_at_its_time_and_not_its_odometry(simulate, room):
    faults = [{"type": "kidnap", "at": 1}, {"type": "kidnap", "at": 2, "to": [6, 2, 1]}]
    frames = simulate(world=room, faults=faults, duration=3)
    jumps = np.hypot(*np.diff(truths(frames), axis=0).T[:2])
    assert [frame.time for frame in frames if frame.events] == [1, 2]
    assert jumps[8] > 4.9
    assert frames[19].truth.tolist() == pytest.approx([6, 2, 1])
    assert max(np.hypot(*frame.motion[:2]) for frame in frames) < 0.12


def test_faults_by_time_and_by_region(simulate, field):
    field["robot"] |= {"start": [1, 5], "route": [[19, 5]], "speed": 1}
    faults = [
        {"type": "outage", "sensors": "a", "at": 2, "until": 4},
        {"type": "denied", "region": {"x": [10.5, 13.5]}},
        {"type": "stuck", "sensors": ["b"], "at": 5, "until": 7},
    ]
    sensors = {name: {"type": "position"} for name in "ab"}
    frames = simulate(**field, sensors=sensors, faults=faults, rate=1, duration=15)
    heard = ["".join(reading.sensor for reading in frame.readings) for frame in frames]
    assert heard == ["ab", "b", "b", *["ab"] * 6, "", "", "", "ab", "ab", "ab"]
    b = [frame.readings[-1].values[0] for frame in frames[2:7]]
    assert b[0] != b[1] == b[2] == b[3] != b[4]
    assert [frame.faults for frame in frames[:4]] == [(), ("outage",), ("outage",), ()]


def test_slip_changes_odometry_alone(simulate, room):
    tables = {"world": room, "odometry": {"noise": {"travel": 0, "turn": 0}}, "duration": 6}
    frames = simulate(**tables, faults=[{"type": "slip", "at": 3, "factor": -1}])
    np.testing.assert_array_equal(truths(frames), truths(simulate(**tables)))
    assert frames[28].odometry == pytest.approx(tuple(frames[28].truth))
    assert frames[-1].motion[0] == pytest.approx(-frames[-1].true_motion[0])
    assert frames[-1].true_motion[0] > 0


def test_furniture_is_seen_and_driven_around(simulate, room):
    frames = simulate(
        world=room,
        robot={"start": [2, 2], "route": [[10, 2]]},
        sensors={"s": {"type": "laser", "beams": 1, "noise": {"std": 0}}},
        faults=[{"type": "furniture", "position": [6, 2], "radius": 0.5}],
        actions=[{"type": "drive"}, {"type": "resume", "at": 1}],
        duration=30,
    )
    assert frames[0].readings[0].values == pytest.approx([3.5])
    assert np.hypot(*(truths(frames)[:, :2] - [6, 2]).T).min() >= 0.7
    assert frames[-1].truth[:2] == pytest.approx([10, 2])


def test_people_walk_on_the_floor_and_never_through_the_robot(simulate, room):
    faults = [{"type": "people", "count": 6, "within": 2, "until": 19}]
    frames = simulate(world=room, faults=faults, duration=20)
    people = np.array([frame.people for frame in frames[:180]])
    floor = read_floor(room["floor"], 1.0).floor
    assert floor.free[tuple(np.rint(floor.to_cell(*people.T[:2])).astype(int))].all()
    assert np.linalg.norm(people[..., :2] - truths(frames)[:180, None, :2], axis=2).min() >= 0.4
    assert np.median(np.linalg.norm(np.diff(people, axis=0), axis=2)) == pytest.approx(0.08)
    assert len(frames[-1].people) == 0


def test_driving_by_hand_stops_at_a_wall_even_in_one_long_step(simulate, room):
    actions = [{"type": "drive", "speed": 9}]
    frames = simulate(world=room, robot={"start": [2, 4]}, actions=actions, rate=1, duration=2)
    assert 3.6 < frames[-1].truth[0] <= 3.8
    assert frames[-1].true_motion == (0, 0, 0)
