import math
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from bayesfilter.errors import BadFile
from bayesfilter.robot import read_log
from logs.writers import CONTAINERS, Recording

every_container = pytest.mark.parametrize("bag", CONTAINERS, indirect=True)


@pytest.fixture
def bag(request, tmp_path):
    return Recording(tmp_path, getattr(request, "param", "bag"))


def read(path, **options):
    return list(read_log(path, **{"warn": pytest.fail, **options}))


def drive(bag, parent="odom", child="base_link", y=0.0, topic="/tf", **more):
    """From x = 0 at 10 s to x = 1 at 11 s, along a `y` that tells one source from another."""
    for step in (0, 1):
        if topic.endswith("tf"):
            bag.tf(10 + step, parent, child, (step, y, 0), topic, **more)
        else:
            bag.odom(10 + step, (step, y, 0), topic, child)


def simple(bag):
    bag.static("base_link", "laser", (0.25, 0, 0))
    drive(bag)
    bag.scan(10.5)
    return bag


@every_container
@pytest.mark.parametrize("source", ["tf", "topic"])
def test_a_scan_with_odometry_at_its_headers_stamp(bag, source):
    ranges = [math.nan, -math.inf, 0, 2, math.inf, 11]
    bag.scan(1700000000.25, ranges, frame="/laser", start=1.0, step=-0.25)
    for stamp, pose in [(1700000000, (1, 2, 3.0)), (1700000001, (5, 0, -3.0))]:
        if source == "tf":
            bag.tf(stamp, "/odom" if pose[1] else "odom", "base_link", pose)
        else:
            bag.odom(stamp, pose, "odom", "/base_link")
    bag.static("/base_link", "laser", (0.25, 0, 0))
    (scan,) = read(bag.save())
    assert scan.stamp == 1700000000.25
    assert scan.odometry == pytest.approx((2, 1.5, 3 + (math.tau - 6) / 4))
    assert np.array_equal(scan.ranges, ranges, equal_nan=True)
    assert scan.geometry == (1, -0.25, 0.125, 10, (0.25, 0, 0), False, 0)


@pytest.mark.parametrize("bag", ["db3", "mcap"], indirect=True)
def test_a_ros2_bag_by_any_of_its_names(bag):
    folder = simple(bag).save()
    for path in [folder, *folder.iterdir()]:
        assert read(path)[0].odometry == (0.5, 0, 0)
    (folder / "metadata.yaml").unlink()
    assert read(folder)[0].odometry == (0.5, 0, 0)


@pytest.mark.parametrize("bag", ["db3"], indirect=True)
def test_a_ros2_bag_without_type_definitions(bag):
    folder = simple(bag).save()
    with closing(sqlite3.connect(folder / "run.db3")) as database:
        database.executescript("DROP TABLE message_definitions; DROP TABLE schema;")
    assert read(folder)[0].odometry == read(folder / "run.db3")[0].odometry == (0.5, 0, 0)


def test_the_older_type_of_tf_message(bag):
    drive(bag, kind="tf/tfMessage")
    bag.scan(10.5, frame="base_link")
    assert read(bag.save())[0].odometry == (0.5, 0, 0)


@pytest.mark.parametrize("topic", ["/tf", "/tf_static"])
@pytest.mark.parametrize("flip", [{}, {"roll": math.pi}, {"pitch": math.pi}])
def test_a_chain_of_transforms_puts_each_beam_where_it_is(bag, topic, flip):
    drive(bag)
    bag.scan(10.5)
    bag.tf(99, "plate", "laser", (0.1, 0.2, 0.7), topic, **flip)
    bag.tf(99, "chassis", "plate", (0.3, 0, 1.0), topic, z=0.4)
    bag.tf(99, "chassis", "base_link", (-0.1, 0.05, 0.2), topic)  # joined from below
    *_, (x, y, yaw), upside_down, _ = read(bag.save())[0].geometry

    def turn(yaw, pitch=0.0, roll=0.0):
        return Rotation.from_euler("ZYX", [yaw, pitch, roll])

    beam = turn(0.7, **flip).apply([math.cos(0.5), math.sin(0.5), 0]) + np.array([0.1, 0.2, 0])
    beam = turn(-0.2).apply(turn(1.0).apply(beam) + np.array([0.3 + 0.1, -0.05, 0]))
    angle = yaw + (-0.5 if upside_down else 0.5)
    assert (x + math.cos(angle), y + math.sin(angle)) == pytest.approx(beam[:2])
    assert upside_down == bool(flip)


@pytest.mark.parametrize("best", range(4))
def test_the_order_in_which_odometry_is_preferred(bag, best):
    sources = [("/tf", "base_link"), ("/tf", "base_footprint"), ("/odom", ""), ("/wheels", "")]
    for index, (topic, child) in list(enumerate(sources))[best:]:
        drive(bag, child=child, y=index, topic=topic)
    drive(bag, "map", "odom", y=9)
    bag.static("base_footprint", "base_link")
    bag.static("base_link", "laser")
    bag.scan(10.5)
    assert read(bag.save())[0].odometry == (0.5, best, 0)


def test_a_choice_of_odometry_is_listed_and_can_be_made(bag):
    drive(bag, y=1, topic="/wheels")
    drive(bag, y=2, topic="/visual")
    drive(bag, "world", y=3)
    bag.scan(10.5, frame="base_link")
    path = bag.save()
    with pytest.raises(BadFile, match="choose with `odom`: /visual, /wheels"):
        read(path)
    with pytest.raises(BadFile, match="`odom` can be: /visual, /wheels, world:base_link"):
        read(path, odom="/odom")
    for y, name in enumerate(["wheels", "/visual", "/world:base_link"], 1):
        assert read(path, odom=name)[0].odometry == (0.5, y, 0)


@every_container
def test_a_choice_of_lasers_is_listed_and_both_can_be_used(bag):
    simple(bag).static("base_link", "rear", (-0.25, 0, 0))
    bag.scan(10.25, topic="/rear", frame="rear")
    path = bag.save()
    with pytest.raises(BadFile, match=r"choose with `scan_topics`.*: /rear, /scan"):
        read(path)
    with pytest.raises(BadFile, match="no scans on /front; `scan_topics` can be: /rear, /scan"):
        read(path, scan_topics=["front"])
    assert len(read(path, scan_topics=["rear"])) == 1
    both = read(path, scan_topics=["/scan", "/rear"])
    assert [(s.odometry[0], s.geometry.mount[0]) for s in both] == [(0.5, 0.25), (0.25, -0.25)]


@pytest.mark.parametrize("apart_by", ["frames", "topics"])
def test_two_robots_in_one_bag(bag, apart_by):
    for y, robot in enumerate(["one", "two"]):
        prefix, tf = (f"{robot}/", "/tf") if apart_by == "frames" else ("", f"/{robot}/tf")
        drive(bag, prefix + "odom", prefix + "base_link", y, tf)
        bag.tf(0, prefix + "base_link", prefix + "laser", (y, 0, 0), tf + "_static")
        bag.scan(10.5, topic=f"/{robot}/scan", frame=prefix + "laser")
    (scan,) = read(bag.save(), scan_topics=["/two/scan"])
    assert (scan.odometry, scan.geometry.mount) == ((0.5, 1, 0), (1, 0, 0))


@pytest.mark.parametrize("first_by", ["/tf", "/odom"])
@pytest.mark.parametrize("second_by", ["/robot2/tf", "/robot2/odom"])
def test_a_robot_with_no_namespace_beside_one_that_has_one(bag, first_by, second_by):
    for y, (prefix, topic) in enumerate([("", first_by), ("/robot2", second_by)]):
        for stamp in 10 + y / 8 + np.arange(4) / 4:
            if topic.endswith("tf"):
                bag.tf(stamp, "odom", "base_link", (stamp, y, 0), topic)
            else:
                bag.odom(stamp, (stamp, y, 0), topic)
        bag.tf(0, "base_link", "laser", (y, 0, 0), f"{prefix}/tf_static")
        bag.scan(10.4375, topic=f"{prefix}/scan")
    path = bag.save()
    for y, topic in enumerate(["/scan", "/robot2/scan"]):
        (scan,) = read(path, scan_topics=topic)
        assert (scan.odometry, scan.geometry.mount) == ((10.4375, y, 0), (y, 0, 0))
    with pytest.raises(BadFile, match="lasers of different robots"):
        read(path, scan_topics=["/scan", "/robot2/scan"])


def test_the_base_is_not_the_camera_that_the_odometry_follows(bag):
    drive(bag, child="camera")
    bag.static("base_link", "camera", (0.25, 0, math.pi / 2))
    bag.static("base_link", "laser", (0.125, 0, 0))
    bag.scan(10.5)
    path = bag.save()
    assert read(path)[0].odometry == pytest.approx((0.5, 0.25, -math.pi / 2))
    (scan,) = read(path, base_frame="laser")
    assert (*scan.odometry[:2], *scan.geometry.mount) == pytest.approx((0.5, 0.125, 0, 0, 0))
    with pytest.raises(BadFile, match="`base_frame` can be: base_link, camera, laser"):
        read(path, base_frame="body")


def test_an_unknown_mount_is_asked_for(bag):
    drive(bag, topic="/odom")
    bag.scan(10.5)
    path = bag.save()
    with pytest.raises(BadFile, match=r"frame 'laser'.* `mount=\(X, Y, HEADING\)`"):
        read(path)
    assert read(path, mount=(1, 2, 3), upside_down=True)[0].geometry[4:] == ((1, 2, 3), True, 0)


def test_only_scans_just_outside_the_odometrys_span_take_its_nearest_pose(bag):
    simple(bag)
    for stamp in (9.9, 11.1, 14):
        bag.scan(stamp)
    said = []
    scans = read(bag.save(), warn=said.append)
    assert [scan.odometry for scan in scans] == [(0.5, 0, 0), (0, 0, 0), (1, 0, 0), None]
    assert len(said) == 1 and "1 of 4 scans" in said[0]


def test_odometry_that_is_long_late_out_of_order_and_in_part_invalid(bag):
    stamps = np.arange(10, 100, 7.5)
    for stamp in stamps:
        bag.scan(stamp + 0.004, frame="base_link")
    bag.odom(17.503, (math.nan, 0, 0))
    for stamp in (np.arange(9000).reshape(-1, 5)[:, ::-1].ravel() / 100 + 10).tolist():
        bag.odom(stamp, (math.sin(stamp), 0, 0))
    scans = read(bag.save())
    assert [scan.odometry[0] for scan in scans] == pytest.approx(np.sin(stamps + 0.004), abs=2e-5)


def test_a_tilted_laser_is_refused(bag):
    simple(bag).static("base_link", "laser", roll=math.pi / 2)
    with pytest.raises(BadFile, match=r"run\.bag.*tilted by 90 degrees"):
        read(bag.save())


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"step": 45}, "stamped 10.250000 on /scan .* no scan in radians"),
        ({"step": math.nan}, "no scan in radians"),
        ({"ranges": np.ones(100_001)}, "100,001 beams; the limit is 100,000"),
        ({"frame": ""}, "in the frame '', which no transforms put on 'base_link'"),
    ],
)
@pytest.mark.parametrize("sound", [0, 2])
def test_a_malformed_scan_is_skipped_unless_all_are(bag, fault, message, sound):
    bag.static("base_link", "laser")
    drive(bag)
    bag.scan(10.25, **fault)
    for _ in range(sound):
        bag.scan(10.5)
    if sound:
        with pytest.warns(UserWarning, match=f"skipped 1 of 3 scans.*{message}"):
            assert [scan.odometry for scan in read_log(bag.save())] == [(0.5, 0, 0)] * 2
    else:
        with pytest.raises(BadFile, match=message):
            read(bag.save())


@every_container
def test_no_scans_says_what_is_there(bag):
    drive(bag, topic="/odom")
    with pytest.raises(BadFile, match=r"no sensor_msgs/LaserScan, but /odom \(2 nav_msgs/Odometry"):
        read(bag.save())


@every_container
def test_a_bag_with_no_odometry_gives_its_scans_and_a_warning(bag):
    bag.static("base_link", "laser", (0.25, 0, 0))
    drive(bag, "world")
    bag.scan(10.5)
    said = []
    [scan] = read(bag.save(), warn=said.append)
    assert (scan.odometry, scan.geometry.mount) == (None, (0.25, 0, 0))
    [warning] = said
    assert "holds no odometry, so the frame 'base_link' is followed by scans alone" in warning
    assert "world -> base_link (moving)" in warning


def test_a_laser_with_no_transforms_is_its_own_base(bag):
    bag.scan(1)
    path, said = bag.save(), []
    assert read(path, warn=said.append)[0].geometry.mount == (0, 0, 0)
    assert "the frame 'laser'" in said[0]
    assert read(path, odom="none", mount=(1, 0, 0))[0].geometry.mount == (1, 0, 0)


def speed_up(bag, axis=(0, 0, 1), **more):
    """The rate of turn is t - 10 at time t, so the heading is (t - 10)^2 / 2."""
    for seconds in np.arange(301) / 100:
        bag.imu(10 + seconds, seconds * np.array(axis), **more)


@every_container
@pytest.mark.parametrize(
    ("roll", "axis"), [(0, (0, 0, 1)), (math.pi, (0, 0, -1)), (math.pi / 2, (0, 1, 0))]
)
def test_a_gyro_gives_the_heading_however_it_is_mounted(bag, roll, axis):
    bag.static("base_link", "laser")
    bag.static("base_link", "imu", (0.3, 0.1, 1.0), roll=roll, z=0.5)
    bag.imu(9.99, (0, 0, math.nan))
    speed_up(bag, axis)
    bag.scan(11)
    bag.scan(13)
    said = []
    poses = [scan.odometry for scan in read(bag.save(), warn=said.append)]
    assert np.array(poses) == pytest.approx(np.array([(0, 0, 0.5), (0, 0, 4.5 - math.tau)]))
    assert "by scans and the gyro /imu" in said[0]


def test_wheels_come_before_a_gyro_unless_they_are_declined(bag):
    bag.static("base_link", "imu")
    speed_up(simple(bag))
    path = bag.save()
    assert read(path)[0].odometry == (0.5, 0, 0)
    for odom in ("none", "imu"):
        assert read(path, odom=odom)[0].odometry == pytest.approx((0, 0, 0.125))
    assert read(path, odom="scans")[0].odometry is None


def test_an_imu_that_cannot_be_trusted_is_used_only_if_it_is_named(bag):
    bag.static("base_link", "laser")
    speed_up(bag, frame="nowhere")
    speed_up(bag, topic="/tilt", frame="base_link", variance=-1.0)
    bag.scan(11)
    path, said = bag.save(), []
    assert read(path, warn=said.append)[0].odometry is None
    assert 'give `odom="/imu"`' in said[0]
    assert read(path, odom="/imu")[0].odometry == pytest.approx((0, 0, 0.5))
    with pytest.raises(BadFile, match="/tilt does not measure angular velocity"):
        read(path, odom="/tilt")


def test_a_choice_of_gyros_is_listed(bag):
    for topic in ("/imu/data", "/imu/raw"):
        speed_up(bag, topic=topic, frame="laser")
    bag.scan(11)
    with pytest.raises(BadFile, match="choose with `odom`: /imu/data, /imu/raw"):
        read(bag.save())


@pytest.mark.parametrize(
    ("period", "tick", "wanted"),
    [
        (0.1, 0.00098765, 0.000988),
        (0.1, -0.001, -0.001),
        (0.1, 0.0019, 0.0019),
        (0.1, 0.0021, 0),
        (0.1, math.nan, 0),
        (0.9, 0.011, 0),
    ],
)
def test_time_increment_is_rounded_and_must_be_credible(bag, period, tick, wanted):
    drive(bag)
    for index in range(3):
        bag.scan(10 + index * period, [1] * 101, "/scan", "base_link", 0, 0.01, tick + index * 1e-8)
    said = []
    scans = read(bag.save(), warn=said.append)
    assert {scan.geometry.time_increment for scan in scans} == {wanted}
    assert ["time_increment" in warning for warning in said] == [True] * (wanted == 0)


def test_odometry_on_another_clock(bag):
    drive(bag)
    bag.scan(5000, frame="base_link")
    with pytest.raises(BadFile, match="different clocks"):
        read(bag.save())


@every_container
def test_a_cut_bag_says_how_to_repair_it(bag):
    path = simple(bag).save()
    file = path if path.is_file() else path / f"run.{bag.container}"
    size = 200 if bag.container == "mcap" else file.stat().st_size // 2
    file.write_bytes(file.read_bytes()[:size])
    remedy = {"bag": "rosbag reindex", "db3": "sqlite3 FILE .*clone", "mcap": "mcap recover"}
    for name in (path, file):
        with pytest.raises(BadFile, match=f"run.*cut off.*{remedy[bag.container]}"):
            read(name)


@pytest.mark.parametrize("bag", ["bag"], indirect=True)
def test_a_ros1_bag_that_was_never_closed(bag):
    head, field, rest = simple(bag).save().read_bytes().partition(b"index_pos=")
    active = bag.path.with_name("run.bag.active")
    active.write_bytes(head + field + bytes(8) + rest[8:])
    with pytest.raises(BadFile, match=r"cut off.*rosbag reindex"):
        read(active)


@pytest.mark.parametrize("bag", ["db3"], indirect=True)
def test_scans_left_in_the_write_ahead_log_are_not_passed_over(bag):
    folder = simple(bag).save()
    (folder / "metadata.yaml").write_bytes(b"")
    with closing(sqlite3.connect(folder / "run.db3", isolation_level=None)) as recorder:
        recorder.executescript("""
            PRAGMA journal_mode = WAL;
            INSERT INTO messages (topic_id, timestamp, data)
                SELECT topic_id, timestamp + 1, data FROM messages ORDER BY id DESC LIMIT 1;
        """)
        before = {file: file.read_bytes() for file in folder.iterdir()}
        assert len(read(folder)) == 2
        assert {file: file.read_bytes() for file in folder.iterdir()} == before


@every_container
@pytest.mark.parametrize("name", ["Büro #2", "100%25 speed"])
def test_a_bag_in_a_folder_of_any_name(bag, name):
    path = simple(bag).save()
    (path.parent / name).mkdir()
    path = path.rename(path.parent / name / path.name)
    for each in [path, *path.glob("run.*")]:
        assert read(each)[0].odometry == (0.5, 0, 0)


def test_a_folder_that_is_no_bag(tmp_path):
    with pytest.raises(BadFile, match=r"no metadata\.yaml"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("name", "count", "mount"),
    [
        ("pioneer_ros1/trace0.bag", 958, (0.135, 0, 0)),
        ("pioneer_ros1/trace1.bag", 906, (0.135, 0, 0)),
        ("stage_ros1/simpath2.bag", 634, (0.135, 0, 0)),
        ("turtlebot4_ros2/macfirst_floor_take_2", 357, (0.004, 0, math.pi / 2)),
    ],
)
def test_real_bags_need_no_options(data, name, count, mount):
    scans = read(data / "bags" / name)
    assert len({scan.geometry for scan in scans}) < 10
    (geometry,) = {scan.geometry._replace(time_increment=0) for scan in scans}
    assert len(scans) == count
    assert geometry.mount == pytest.approx(mount, abs=1e-3)
