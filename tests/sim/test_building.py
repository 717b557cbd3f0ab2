"""Faults of the building, the laser and the odometry, against plane geometry.

The hall's free space spans x from 1 to 19 and y from 1 to 9. A thin wall at x = 12 to 13 parts it,
and a box fills x from 7 to 8 and y from 7 to 8.
"""

import math

import numpy as np
import pytest

from bayesfilter import BadFile
from bayesfilter.robot import write_map
from bayesfilter_sim import Run, load_scenario

HALL = """
####################
#...........#......#
#......#....#......#
#...........#......#
#...........#......#
#...........#......#
#...........#......#
#...........#......#
#...........#......#
####################
"""
WORLD = {"floor": HALL}
STILL = {"start": [4.5, 4.5, 0.0], "route": "still"}
EXACT = {"travel": 0.0, "turn": 0.0}
BEAMS = 72
ANGLES = -math.pi + math.tau * np.arange(BEAMS) / BEAMS
PARTITION = {"x": [12.0, 13.0], "y": [1.0, 9.0]}
BOX = {"x": [6.5, 8.5], "y": [6.5, 8.5]}
ROOM = (1, 1, 12, 9)


def expected(x, y, angles, room=ROOM, boxes=((7, 7, 8, 8),)):
    """Ranges inside a rectangle that holds others, each (left, bottom, right, top)."""
    ways = np.array([np.cos(angles), np.sin(angles)]).T + 1e-13
    origins = np.column_stack(np.broadcast_arrays(x, y, angles)[:2])

    def crossings(box):
        times = (np.reshape(box, (2, 1, 2)) - origins) / ways
        return times.min(axis=0).max(axis=1), times.max(axis=0).min(axis=1)

    ranges = crossings(room)[1]
    for box in boxes:
        enters, leaves = crossings(box)
        ranges = np.where((enters > 0) & (enters < leaves), np.minimum(ranges, enters), ranges)
    return ranges


@pytest.fixture
def scans(simulate, readings):
    """Noiseless scans in the hall, one row for each step."""

    def scan(*faults, laser=None, **tables):
        sensor = {"type": "laser", "beams": BEAMS, "range_max": 30.0, "noise": {"std": 0.0}}
        tables = {"world": WORLD, "robot": STILL, "duration": 0.1} | tables
        return readings(simulate(sensors={"s": sensor | (laser or {})}, faults=faults, **tables))

    return scan


def close(ranges, wanted):
    np.testing.assert_allclose(ranges, wanted, atol=1e-3)


def test_beams_pass_through_glass_for_as_long_as_it_is_there(scans):
    ranges = scans({"type": "glass", "area": PARTITION, "until": 0.2}, duration=0.2)
    close(ranges[0], expected(4.5, 4.5, ANGLES, room=(1, 1, 19, 9)))
    close(ranges[1], expected(4.5, 4.5, ANGLES))


def test_glass_stops_sound_and_the_robot(scans, simulate):
    glass = {"type": "glass", "area": PARTITION}
    close(scans(glass, laser={"type": "sonar", "cone": 0.0})[0], expected(4.5, 4.5, ANGLES))
    drive = {"type": "drive", "speed": 5.0}
    frames = simulate(world=WORLD, robot=STILL, duration=3.0, faults=[glass], actions=[drive])
    assert 11.5 < frames[-1].truth[0] < 11.8


@pytest.mark.parametrize("x", [12.0, 12.03])
def test_a_mirror_shows_the_room_reflected(scans, x):
    ranges = scans({"type": "mirror", "ends": [[x, 0.9], [x, 9.1]]})[0]
    boxes = (7, 7, 8, 8), (2 * x - 8, 7, 2 * x - 7, 8)
    wanted = expected(4.5, 4.5, ANGLES, (1, 1, 2 * x - 1, 9), boxes)
    # The corners of a mirror that is sunk in its wall are hidden by the walls beside it.
    clear = abs(wanted * np.cos(ANGLES) - 7.5) > 0.05
    assert clear.sum() >= BEAMS - 1
    close(ranges[clear], wanted[clear])


def test_a_slanted_mirror_turns_a_beam_and_a_hidden_one_does_not(scans):
    slanted = {"type": "mirror", "ends": [[9.5, 4.0], [10.5, 5.0]]}
    hidden = {"type": "mirror", "ends": [[15.0, 1.0], [15.0, 9.0]]}
    wanted = expected(4.5, 4.5, ANGLES)
    close(scans(hidden)[0], wanted)
    close(scans(slanted)[0, BEAMS // 2], 5.5 + 4.5)
    assert scans(slanted, laser={"range_max": 9.0})[0, BEAMS // 2] == math.inf


@pytest.mark.parametrize(
    ("fault", "boxes"),
    [
        ({"type": "removed", "area": BOX}, []),
        ({"type": "moved", "area": BOX, "by": [0.6, -2.0]}, [(7.6, 5, 8.6, 6)]),
        ({"type": "added", "area": {"x": [2, 3], "y": [2, 6.2]}}, [(7, 7, 8, 8), (2, 2, 3, 6.2)]),
        ({"type": "restocked", "area": {"x": [0, 14], "y": [2, 9]}, "gone": 1.0}, []),
    ],
)
def test_things_are_seen_where_they_are_now(scans, fault, boxes):
    close(scans(fault)[0], expected(4.5, 4.5, ANGLES, boxes=boxes))


def test_a_restocked_thing_keeps_its_shape_and_stays_near(simulate):
    fault = {"type": "restocked", "area": BOX, "shift": 0.4, "gone": 0.0}
    offsets = []
    for seed in range(4):
        floor = simulate(seed, world=WORLD, robot=STILL, duration=0.1, faults=[fault])[
            0
        ].layout.solid
        points = np.column_stack(floor.to_world(*np.nonzero(floor.walls)))
        box = points[(abs(points - 7.5) < 1.4).all(axis=1)]
        assert len(box) == 400
        close(np.ptp(box, axis=0), 0.95)
        offsets.append(box.mean(axis=0) - 7.5)
    assert 0.1 < np.abs(offsets).max() <= 0.4 + 1e-9
    assert len(np.unique(np.round(offsets, 2), axis=0)) == 4


def test_the_robot_drives_round_what_was_added(simulate):
    block = {"type": "added", "area": {"x": [6, 7], "y": [3, 6]}}
    robot = {"start": [4.5, 4.5], "route": [[10.0, 4.5]], "speed": 1.0}
    frames = simulate(world=WORLD, robot=robot, duration=15.0, faults=[block])
    path = np.array([frame.truth[:2] for frame in frames])
    assert np.linalg.norm(path - path.clip((6, 3), (7, 6)), axis=1).min() >= 0.2
    close(path[-1], (10.0, 4.5))


def test_nothing_is_put_down_on_the_robot(scans):
    assert scans({"type": "added", "area": {"x": [3, 6], "y": [3, 6]}}).min() > 0.2


@pytest.mark.parametrize(
    ("keys", "angles"),
    [
        ({"turn": 0.3}, ANGLES + 0.3),
        ({"mirrored": True}, -ANGLES),
        ({"turn": 0.3, "mirrored": True}, 0.3 - ANGLES),
    ],
)
def test_a_misaligned_laser_looks_elsewhere(scans, keys, angles):
    close(scans({"type": "misaligned", **keys})[0], expected(4.5, 4.5, angles))


def test_blocked_beams_end_on_the_body(scans):
    ranges = scans({"type": "blocked", "angles": [2.0, -2.5], "distance": 0.3})[0]
    behind = (ANGLES >= 2.0) | (ANGLES <= -2.5)
    close(ranges, np.where(behind, 0.3, expected(4.5, 4.5, ANGLES)))


def test_a_laser_sees_only_what_it_is_said_to(scans):
    chair = {"type": "furniture", "position": [6.5, 4.5], "radius": 0.1}
    low = scans(chair, laser={"sees": ["furniture"]})[0]
    close(low, np.where(np.arange(BEAMS) == BEAMS // 2, 1.9, math.inf))
    close(scans(chair, laser={"sees": ["walls"]})[0], expected(4.5, 4.5, ANGLES))


@pytest.mark.parametrize(
    ("sweep", "offset"), [(0.18, 0.0), (0.18, 0.18), (0.0, -0.08), (0.1, 0.25)]
)
@pytest.mark.parametrize(("speed", "turn"), [(0.0, 1.8), (1.0, 0.0)])
def test_each_beam_is_taken_at_its_own_time(scans, sweep, offset, speed, turn):
    # The robot stands until 0.2 s, so some sweeps hold the moment at which it starts.
    drive = {"type": "drive", "at": 0.3, "speed": speed, "turn": turn}
    laser = {"sweep": sweep, "clock_offset": offset}
    for step, ranges in enumerate(scans(laser=laser, actions=[drive], duration=2.2), 1):
        moving = (step / 10 - offset + np.linspace(0, sweep, BEAMS) - 0.2).clip(0)
        close(ranges, expected(4.5 + speed * moving, 4.5, ANGLES + turn * moving))


def test_looking_ahead_leaves_the_route_as_it_was(simulate):
    def path(**keys):
        tables = {"world": WORLD, "robot": {"speed": 3.0, "turn_rate": 9.0}, "duration": 12.0}
        frames = simulate(sensors={"s": {"type": "laser", "beams": 4, **keys}}, **tables)
        return [frame.truth for frame in frames]

    np.testing.assert_array_equal(path(sweep=0.3), path())


def test_no_return_as_a_driver_sends_it(scans):
    ranges = scans(laser={"range_max": 3.7, "no_return": "range_max", "float32": True})[0]
    assert ranges.dtype == np.float32
    assert ranges[BEAMS // 2] == np.float32(3.7)
    close(ranges, expected(4.5, 4.5, ANGLES).clip(max=3.7))


@pytest.mark.parametrize(("catch_up", "last"), [(False, 6.5), (True, 7.5)])
def test_stalled_odometry(simulate, catch_up, last):
    frames = simulate(
        world=WORLD,
        robot=STILL,
        duration=3.0,
        odometry={"noise": EXACT},
        actions=[{"type": "drive", "speed": 1.0}],
        faults=[{"type": "stalled", "at": 1.0, "until": 2.0, "catch_up": catch_up}],
    )
    close([frame.odometry[0] for frame in frames[8:19]], 5.4)
    close(frames[-1].odometry[0], last)


@pytest.mark.parametrize(
    ("source", "given"), [("gyro", (0.0, 0.0, 0.06)), ("none", None), ("wheels", (4.6, 4.5, 0.06))]
)
def test_what_the_localizer_is_given(scenario, monkeypatch, source, given):
    loaded = scenario(
        world=WORLD,
        robot=STILL,
        odometry={"source": source, "noise": EXACT | {"drift": 0.1}},
        sensors={"s": {"type": "laser", "beams": 91, "sweep": 0.09}},
        actions=[{"type": "drive", "speed": 1.0, "turn": 0.5}],
        filters={"grid": {"type": "grid", "prior": "start"}},
    )
    run = Run(loaded)
    calls = []
    monkeypatch.setattr(
        "bayesfilter.robot.Localizer.update", lambda _, *args, stamp: calls.append((*args, stamp))
    )
    run.step()
    [(odometry, scan, stamp)] = calls
    assert odometry == (given and pytest.approx(given, abs=0.01))
    assert scan.laser.time_increment == pytest.approx(0.001)
    assert stamp == 0.1


def test_filters_get_the_assumed_map_and_the_laser_sees_the_true_one(scenario, room, tmp_path):
    other = scenario(world=room).world.floor
    write_map(tmp_path / "other.yaml", other)
    sensors = {"s": {"type": "laser", "beams": BEAMS, "noise": {"std": 0.0}}}
    for keys in ({"assumed_floor": room["floor"]}, {"assumed_map": "other.yaml"}):
        loaded = scenario(world=WORLD | keys, robot=STILL, sensors=sensors)
        (tmp_path / "saved").mkdir(exist_ok=True)
        loaded.save(tmp_path / "saved" / "again.toml")
        frame = Run(load_scenario(tmp_path / "saved" / "again.toml")).step()
        close(frame.readings[0].values, expected(4.5, 4.5, ANGLES))
        assert frame.filters["grid"].memory.floor.matches(other)


def test_a_cropped_map_stays_where_it_was(scenario):
    floor = scenario(
        world=WORLD | {"mapped": {"x": [6.0, 10.0], "y": [5.0, 8.5]}}
    ).world.assumed_floor
    assert floor.occupancy.shape == (70, 80)
    close(floor.origin, (6.0, 5.0, 0.0))
    close(np.mean(floor.to_world(*np.nonzero(floor.walls)), axis=1), (7.5, 7.5))


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"faults": [{"type": "glass"}]}, "faults.0.area: is needed"),
        ({"faults": [{"type": "glass", "area": {"x": [40, 41]}}]}, "area.x: is off the map"),
        ({"faults": [{"type": "removed", "area": {"x": [2, 3], "y": [2, 3]}}]}, "holds no wall"),
        ({"faults": [{"type": "added", "area": PARTITION}]}, "no free cell"),
        ({"faults": [{"type": "restocked", "area": PARTITION}]}, "must surround"),
        ({"faults": [{"type": "mirror", "ends": [[2, 2], [2, 2]]}]}, "two different points"),
        ({"faults": [{"type": "mirror", "ends": [[50, 2], [50, 3]]}]}, "off the map"),
        ({"faults": [{"type": "misaligned"}]}, "needs a turn"),
        ({"faults": [{"type": "misaligned", "turn": 180}]}, "is in radians"),
        ({"faults": [{"type": "blocked", "sensors": "lidr"}]}, "did you mean 'lidar'"),
        ({"faults": [{"type": "stalled"}], "odometry": {"source": "none"}}, "needs odometry"),
        ({"faults": [{"type": "slip"}], "odometry": {"source": "gyro"}}, "slip needs"),
        (
            {"odometry": {"source": "gyro"}, "filters": {"f": {"type": "extended", "sensors": []}}},
            "extended needs wheel",
        ),
        ({"odometry": {"source": "none"}, "robot": {"drive": "point"}}, "with a heading"),
        ({"world": WORLD | {"mapped": {"x": [12.1, 12.9]}}}, "mapped: holds no free floor"),
        ({"world": WORLD | {"mapped": BOX}, "sensors": {"s": {"type": "bumper"}}}, "another map"),
        ({"filters": {"f": {"type": "grid", "relocalize": {"y": [20, 30]}}}}, "y: is off the map"),
    ],
)
def test_mistakes_are_refused(scenario, tables, message):
    with pytest.raises(BadFile, match=message):
        scenario(**{"world": WORLD} | tables)
