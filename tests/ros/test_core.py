"""The node's behaviour, with no middleware. The truth comes from a simulated robot."""

import math
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from bayesfilter.robot import Localizer, OccupancyMap
from bayesfilter.robot.poses import compose, relative
from bayesfilter.ros.core import Core
from bayesfilter.ros.settings import Settings
from robot.rooms import FLAT, TOUR, TWINS, draw, lidar, odometry_along, path
from ros import messages

FLOOR = draw(FLAT)
MOUNT = (0.2, 0.0, 0.5)
ELSEWHERE = path((2.5, 1.0), (3.8, 2.0), (2.5, 2.2), (2.5, 3.5), (5.0, 3.5))


class Robot:
    """Feeds a core, and stands in for its outputs."""

    def __init__(self, folder, floor=FLOOR, **settings):
        self.time = 100.0
        self.odometry = (100.0, -50.0, 1.0)
        self.laser = lidar(floor, mount=MOUNT)
        self.sent, self.reports, self.healths = [], [], []
        self._rng = np.random.default_rng(0)
        pose_file = folder / "pose.yaml"
        self.core = Core(Settings(**settings), self, lambda: self.time, pose_file)

    def send_transform(self, stamp, correction, settings):
        self.sent.append((messages.seconds(stamp), correction))

    def send_report(self, report, settings):
        self.reports.append(report)

    def send_health(self, health):
        self.healths.append(health)

    def start(self):
        self.core.on_transforms(messages.transforms(0, "base_footprint", "/laser", MOUNT), True)
        self.show(self.laser.floor)
        self.core.activate()
        return self

    def wait_for_filter(self):
        self.core._filtering.submit(int).result()

    def wait_until_idle(self):
        self.core._background.submit(int).result()
        self.wait_for_filter()

    def show(self, floor):
        self.core.on_map(messages.grid(floor))
        self.wait_until_idle()

    def scan_at(self, pose, laser=None, frame="laser"):
        laser = laser or self.laser
        return messages.scan(self.time, frame, laser, laser.sample(np.array([pose]), self._rng)[0])

    def send_odometry(self, step=(0, 0, 0)):
        self.odometry = compose(self.odometry, step)
        link = messages.transforms(self.time, "odom", "base_footprint", self.odometry)
        self.core.on_transforms(link)

    def drive(self, poses, waits=True):
        """Gives the status after each scan. The wheels miss the way to the first pose."""
        wheels = odometry_along(poses)
        statuses = []
        for k, pose in enumerate(poses):
            self.time = round(self.time + 0.1, 6)
            self.send_odometry(relative(wheels[max(k - 1, 0)], wheels[k]))
            self.core.on_scan(self.scan_at(pose))
            if waits:
                self.wait_for_filter()
            statuses.append(self.core.health().status)
        return statuses

    def is_at(self, pose, within=0.06):
        """Whether the transform for the last scan puts the robot there."""
        time, correction = self.sent[-1]
        off = relative(pose, compose(correction, self.odometry))
        return time == self.time and max(map(abs, off)) < within


@pytest.fixture
def robot(tmp_path):
    """Localized, at TOUR[39]."""
    robot = Robot(tmp_path).start()
    robot.drive(TOUR[:40])
    assert robot.is_at(TOUR[39])
    return robot


def test_every_scan_after_the_first_fix_gets_a_transform_even_when_parked(tmp_path):
    robot = Robot(tmp_path).start()
    statuses = robot.drive(TOUR[:60] + [TOUR[59]] * 30)
    first = statuses.index("localized")
    assert [time for time, _ in robot.sent] == pytest.approx(100.1 + 0.1 * np.arange(first + 1, 90))
    assert robot.is_at(TOUR[59])
    assert robot.reports[-1].scan.seconds < robot.time
    robot.core.request_update()
    robot.drive([TOUR[59]])
    assert robot.reports[-1].scan.seconds == robot.time


def test_only_a_localized_estimate_moves_the_transform_after_a_kidnap(robot):
    before = len(robot.sent)
    statuses = robot.drive(ELSEWHERE)
    corrections = [correction for _, correction in robot.sent[before:]]
    assert len(corrections) == len(ELSEWHERE)
    unsure = [k for k, status in enumerate(statuses[:-1]) if status != "localized"]
    assert unsure and all(corrections[k + 1] == corrections[k] for k in unsure)
    assert robot.is_at(ELSEWHERE[-1])


@pytest.mark.parametrize("follow", [False, True])
def test_twin_rooms_give_a_transform_only_on_request(tmp_path, follow):
    robot = Robot(tmp_path, draw(TWINS), follow_ambiguous=follow).start()
    assert robot.drive(path((2.0, 2.0), (2.8, 2.2)))[-1] == "ambiguous"
    assert bool(robot.sent) == follow
    places = sorted(pose[0] for pose, _ in robot.reports[-1].estimate.hypotheses[:2])
    assert places == pytest.approx([2.8, 8.8], abs=0.2)


def test_a_search_holds_the_transform_and_widens_its_covariance(tmp_path):
    robot = Robot(tmp_path, draw(TWINS), set_initial_pose=True, initial_pose_x=8, initial_pose_y=2)
    route = path((8.0, 2.0), (8.8, 2.0))
    robot.start().drive(route[:6])
    assert robot.is_at(route[5])
    robot.core.search()
    assert robot.drive(route[5:])[-1] == "ambiguous"
    assert robot.is_at(route[-1], within=0.15)
    assert robot.reports[-1].cov[0, 0] > 0.1 * 6**2


@pytest.mark.parametrize("variance", [0.0, 0.25])
def test_an_early_pose_is_kept_and_advanced_by_odometry(tmp_path, variance):
    robot = Robot(tmp_path, draw(TWINS))
    robot.send_odometry()
    robot.time += 1
    robot.send_odometry((1.5, 0, 0))
    robot.core.on_initial_pose(messages.initial_pose((7.3, 1.8, 0), 100.0, "/map", variance))
    robot.start().drive([(8.8, 1.8, 0.0)] * 2)
    assert robot.is_at((8.8, 1.8, 0.0), within=0.1)
    assert robot.reports[0].pose == pytest.approx((8.8, 1.8, 0.0), abs=0.1)


def _changed(message, **fields):
    vars(message).update(fields)
    return message


@pytest.mark.parametrize(
    ("message", "logged"),
    [
        (messages.initial_pose((3, 1, 0), frame="odom"), "must be in 'map'"),
        (messages.initial_pose((math.nan, 1, 0)), "finite position"),
        (messages.initial_pose((3, 1, 0), variance=math.nan), "covariance must be finite"),
        (messages.initial_pose((300, 1, 0)), "Not starting at (300.00, 1.00)"),
    ],
)
def test_a_bad_pose_is_logged_and_changes_nothing(robot, caplog, message, logged):
    robot.core.on_initial_pose(message)
    robot.drive(TOUR[39:41])
    assert logged in caplog.text and robot.is_at(TOUR[40])


def test_a_parked_robot_answers_a_pose_off_the_map_with_its_own(robot):
    robot.drive([TOUR[39]] * 30)
    assert robot.reports[-1].scan.seconds < robot.time
    robot.core.on_initial_pose(messages.initial_pose((300, 1, 0)))
    robot.drive([TOUR[39]])
    assert robot.reports[-1].scan.seconds == robot.time
    assert robot.reports[-1].pose[:2] == pytest.approx(TOUR[39][:2], abs=0.06)


@pytest.mark.parametrize(
    "fields",
    [{"angle_increment": 2.0}, {"angle_min": math.nan}, {"range_max": -1.0}, {"ranges": []}],
    ids=str,
)
def test_a_bad_scan_is_logged_and_dropped(robot, caplog, fields):
    count = len(robot.sent)
    robot.core.on_scan(_changed(robot.scan_at(TOUR[39]), **fields))
    assert "malformed scan" in caplog.text and len(robot.sent) == count
    robot.drive(TOUR[39:41])
    assert robot.is_at(TOUR[40])


def test_a_bad_map_is_logged_and_the_old_one_serves(robot, caplog):
    robot.core.on_map(_changed(messages.grid(FLOOR), data=[0, 0, 0]))
    robot.show(OccupancyMap(np.full((20, 20), 100), 0.05))
    assert caplog.text.count("Refused a map") == 2
    assert robot.drive(TOUR[39:45])[-1] == "localized" and robot.is_at(TOUR[44])


def test_a_scan_waits_for_its_odometry_until_the_tolerance(robot, caplog):
    for delay, is_answered in (0.5, True), (1.5, False):
        count = len(robot.sent)
        robot.time += 0.1
        robot.core.on_scan(robot.scan_at(TOUR[39]))
        assert len(robot.sent) == count
        robot.time += delay
        robot.send_odometry()
        assert len(robot.sent) == count + is_answered
    assert "transform_tolerance" in caplog.text


def test_the_status_is_lost_once_scans_stop(robot):
    robot.core.tick()
    robot.time += 5
    robot.core.tick()
    assert [health.status for health in robot.healths[-2:]] == ["localized", "lost"]
    assert "waiting for scan" in robot.healths[-1].summary


def test_each_laser_has_its_own_mount_and_none_holds_up_another(tmp_path):
    robot = Robot(tmp_path).start()
    mount = (-0.3, 0.1, 2.0)
    rear = lidar(FLOOR, beams=240, mount=mount, upside_down=True)
    for k, pose in enumerate(TOUR[:40]):
        robot.time = round(robot.time + 0.1, 6)
        robot.send_odometry(relative(TOUR[max(k - 1, 0)], pose))
        robot.core.on_scan(robot.scan_at(pose, frame="unmounted"))
        # As on a TurtleBot 4, this one is joined to the base only through the odometry frame.
        at = compose(robot.odometry, mount)
        robot.core.on_transforms(messages.transforms(robot.time, "odom", "rear", at, True))
        robot.core.on_scan(robot.scan_at(pose, rear, "rear"))
        if k < 20:
            robot.core.on_scan(robot.scan_at(pose))
        robot.wait_for_filter()
    assert robot.is_at(TOUR[39]) and robot.core.health().status == "localized"
    assert len({report.scan.readings[0].laser.name for report in robot.reports}) == 2


@pytest.mark.parametrize("first_map_only", [False, True])
def test_a_new_map_keeps_the_place(tmp_path, first_map_only):
    robot = Robot(tmp_path, draw(TWINS), first_map_only=first_map_only).start()
    robot.core.on_initial_pose(messages.initial_pose((8.0, 2.0, 0)))
    route = path((8.0, 2.0), (9.0, 2.0))
    robot.drive(route[:5])
    robot.show(draw(TWINS, origin=(0.15, 0, 0)))
    assert robot.drive(route[4:])[-1] == "localized"
    assert robot.is_at((9.0 if first_map_only else 9.15, 2.0, 0))


def test_a_pose_that_follows_a_new_map_is_kept_for_it(robot, monkeypatch):
    release = threading.Event()
    set_map = Localizer.set_map
    monkeypatch.setattr(Localizer, "set_map", lambda *given: release.wait() and set_map(*given))
    upstairs = draw(TWINS, origin=(50, 0, 0))
    robot.core.on_map(messages.grid(upstairs))
    robot.core.on_initial_pose(messages.initial_pose((58.0, 2.0, 0)))
    robot.drive([TOUR[39]])
    release.set()
    assert robot.is_at(TOUR[39])
    robot.wait_until_idle()
    robot.laser = lidar(upstairs, mount=MOUNT)
    robot.drive([(58.0, 2.0, 0.0)] * 2)
    assert robot.is_at((58.0, 2.0, 0.0))


def test_a_stalled_filter_does_not_stall_the_transform(robot, monkeypatch):
    release = threading.Event()
    update = Localizer.update
    monkeypatch.setattr(Localizer, "update", lambda *a, **k: release.wait() and update(*a, **k))
    count = len(robot.sent)
    robot.drive(TOUR[39:89], waits=False)
    release.set()
    robot.wait_until_idle()
    assert len(robot.sent) == count + 50 and robot.is_at(TOUR[88], within=0.2)


@pytest.mark.parametrize("always_reset", [False, True])
def test_the_pose_outlives_a_cleanup(tmp_path, always_reset):
    robot = Robot(tmp_path, draw(TWINS), always_reset_initial_pose=always_reset).start()
    robot.core.on_initial_pose(messages.initial_pose((8.0, 2.0, 0)))
    robot.drive([(8.0, 2.0, 0.0)] * 3)
    robot.core.deactivate()
    robot.drive([(8.0, 2.0, 0.0)])
    robot.core.clean_up()
    assert len(robot.sent) == 2
    robot.start().drive([(8.0, 2.0, 0.0)])
    assert robot.is_at((8.0, 2.0, 0.0)) != always_reset


def test_the_saved_pose_outlives_the_process(tmp_path, caplog):
    first = Robot(tmp_path, draw(TWINS), initialize_at_saved_pose=True).start()
    assert "for want of a saved pose" in caplog.text
    first.core.on_initial_pose(messages.initial_pose((8.0, 2.0, 0)))
    first.drive(path((8.0, 2.0), (8.8, 2.0)))
    first.core.tick()
    first.wait_until_idle()
    second = Robot(tmp_path, draw(TWINS), initialize_at_saved_pose=True).start()
    second.drive([(8.8, 2.0, 0.0)] * 2)
    assert second.is_at((8.8, 2.0, 0.0))


def test_settings_change_while_it_runs(robot):
    settings = robot.core.settings.with_parameter("laser_max_range", 4)
    robot.core.set_settings(settings.with_parameter("relocalize", "on request"))
    robot.wait_until_idle()
    robot.drive(TOUR[39:50])
    assert robot.is_at(TOUR[49]) and robot.reports[-1].scan.readings[0].laser.range_max == 4
    robot.core.set_settings(settings.with_parameter("tf_broadcast", False))
    count = len(robot.sent)
    robot.drive(TOUR[49:60])
    assert len(robot.sent) == count
    assert robot.reports[-1].pose[:2] == pytest.approx(TOUR[59][:2], abs=0.1)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("transform_tolerance", "1"),
        ("transform_tolerance", -1),
        ("initial_pose.x", math.inf),
        ("tf_broadcast", 1),
        ("base_frame_id", "/"),
        ("robot_model_type", "ackermann"),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        Settings().with_parameter(name, value)


AFTER_COMPILING = """
import gc, pathlib, numba
from bayesfilter_sim.cli.commands.compile import command
from ros.test_core import ELSEWHERE, FLAT, TOUR, Robot, draw, lidar, messages

def ready():
    kernels = [each for each in gc.get_objects() if type(each) is numba.core.registry.CPUDispatcher]
    return {(each.__name__, types) for each in kernels for types in each.signatures}

robot = Robot(pathlib.Path())
robot.scan_at(TOUR[0])
command(localizer=True)
before = ready()
robot.start().drive(TOUR[:60])
robot.drive(ELSEWHERE)
for variance in 0, 0.25, 9:
    robot.core.on_initial_pose(messages.initial_pose(TOUR[0], variance=variance))
    robot.drive(TOUR[:10])
robot.show(draw(FLAT, resolution=0.1))
robot.core.search()
robot.drive(TOUR[9:60])
assert robot.is_at(TOUR[59], within=0.1)
assert ready() == before, ready() - before
"""


def test_the_node_needs_no_kernel_that_compile_leaves_out():
    subprocess.run(
        [sys.executable, "-c", AFTER_COMPILING], cwd=Path(__file__).parents[1], check=True
    )
