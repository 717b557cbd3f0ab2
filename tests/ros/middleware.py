"""The node in another process, over real DDS.

pytest does not collect this file by itself, since it needs the environment of .ci/ros-env:
``.ci/loopback DIR/bin/pytest tests/ros/middleware.py``.
"""

import math
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from ament_index_python import get_package_prefix, get_package_share_path
from geometry_msgs.msg import PoseWithCovarianceStamped
from lifecycle_msgs.srv import GetState
from nav2_msgs.srv import SetInitialPose
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.parameter import Parameter
from std_srvs.srv import Empty

from bayesfilter.robot.poses import compose, relative
from robot.rooms import TOUR, TWINS, draw, lidar, odometry_along
from ros import messages
from ros.peer import filled, running
from ros.test_core import ELSEWHERE, FLOOR, MOUNT

# As users have it: AMCL's tuning, an integer for a float, and here two mistakes.
PARAMETERS = """
/**/amcl:
  ros__parameters:
    use_sim_time: true
    alpha1: 0.2
    max_particles: 2000
    base_frame_id: /base_link
    transform_tolerance: 2
    tf_broadcast: sometimes
    map_topic: not a topic
"""


@pytest.fixture(autouse=True)
def checked_fields(monkeypatch):
    """Make the node check the type of each field that it sets, as Humble always does."""
    monkeypatch.setenv("ROS_PYTHON_CHECK_FIELDS", "1")


class Driver:
    """Sends one scan at a time, and waits until the filter has used it."""

    def __init__(self, peer, floor):
        self.peer = peer
        self.laser = lidar(floor, mount=MOUNT)
        self.time = 1000.0
        self.odometry = (100.0, -50.0, 1.0)
        self._rng = np.random.default_rng(0)
        peer.send("tf_static", messages.transforms(0, "base_link", "laser", MOUNT))
        peer.send("map", messages.grid(floor))

    def send(self, pose, step=(0, 0, 0)):
        self.time = round(self.time + 0.1, 6)
        self.odometry = compose(self.odometry, step)
        ranges = self.laser.sample(np.array([pose]), self._rng)[0]
        self.peer.send("/clock", SimpleNamespace(clock=messages.stamp(self.time)))
        # The scan comes first, so that it has to wait for its odometry.
        self.peer.send("scan", messages.scan(self.time, "laser", self.laser, ranges))
        self.peer.send("tf", messages.transforms(self.time, "odom", "base_link", self.odometry))

    def drive(self, poses):
        wheels = odometry_along(poses)
        for k, pose in enumerate(poses):
            self.peer.call(Empty, "request_nomotion_update")
            self.send(pose, relative(wheels[max(k - 1, 0)], wheels[k]))
            self.until_heard("particle_cloud")

    def until_heard(self, topic, ahead=0):
        heard = self.peer.heard[topic]
        wanted = round(self.time + ahead, 6)
        self.peer.until(lambda: heard and messages.seconds(heard[-1].header.stamp) == wanted)
        return heard[-1]

    def assert_at(self, pose, tolerance):
        """The transform and amcl_pose both put the parked robot there."""
        self.drive([pose])
        link = self.until_heard("tf", tolerance)
        assert link.child_frame_id == "odom"
        sent = self.until_heard("amcl_pose").pose
        for found in (
            messages.robot_in_map(link, self.odometry),
            messages.planar(sent.pose.position, sent.pose.orientation),
        ):
            assert relative(pose, found) == pytest.approx((0, 0, 0), abs=0.06)
        variances = sent.covariance.reshape(6, 6).diagonal()
        assert np.flatnonzero(variances).tolist() == [0, 1, 5]


def set_parameter(peer, name, value):
    change = Parameter(name, value=value).to_parameter_msg()
    return peer.call(SetParameters, "amcl/set_parameters", parameters=[change]).results[0]


def test_a_managed_run_with_a_kidnap(tmp_path):
    (tmp_path / "nav2.yaml").write_text(PARAMETERS, encoding="utf-8")
    with (
        (tmp_path / "log").open("wb") as log,
        running("--params-file", tmp_path / "nav2.yaml", namespace="/one", log=log) as peer,
    ):
        assert not peer.change("activate")
        assert peer.change("configure") and peer.change("activate")
        assert peer.call(GetState, "amcl/get_state").current_state.label == "active"
        beats = peer.heard["bond"]
        peer.until(lambda: len(beats) > 2)  # with no map, and a clock that stands still
        assert (beats[0].id, beats[0].active) == ("amcl", True)

        driver = Driver(peer, FLOOR)
        peer.until_ready()
        driver.drive(TOUR[:60])
        driver.assert_at(TOUR[59], tolerance=2)
        driver.drive(ELSEWHERE)
        driver.assert_at(ELSEWHERE[-1], tolerance=2)
        stamps = [messages.seconds(link.header.stamp) for link in peer.heard["tf"]]
        assert len(stamps) > len(ELSEWHERE) + 40 and np.allclose(np.diff(stamps), 0.1)
        statuses = [status.data for status in peer.heard["amcl/status"]]
        assert set(statuses[statuses.index("localized") :]) > {"localized"}
        peer.until(lambda: peer.heard["/diagnostics"][-1].status[0].level == b"\0")

        # Bad input, and a change of parameters.
        peer.send("scan", messages.scan(driver.time, "laser", driver.laser, []))
        peer.send("initialpose", messages.initial_pose((math.nan, 0, 0)))
        assert "finite number" in set_parameter(peer, "transform_tolerance", "long").reason
        assert set_parameter(peer, "alpha2", 0.1).successful
        assert set_parameter(peer, "transform_tolerance", 1).successful
        asked = peer.call(GetParameters, "amcl/get_parameters", names=["tf_broadcast"])
        assert asked.values[0].bool_value
        driver.assert_at(ELSEWHERE[-1], tolerance=1)

        # Time jumps back, as when a simulator restarts.
        driver.time -= 5
        peer.send("/clock", SimpleNamespace(clock=messages.stamp(driver.time)))
        reports = peer.heard["/diagnostics"]
        peer.until(lambda: messages.seconds(reports[-1].header.stamp) == round(driver.time, 6))
        driver.assert_at(ELSEWHERE[-1], tolerance=1)

        # The manager's reset: silent while inactive, then a new bond and the same pose.
        assert peer.change("deactivate")
        peer.until(lambda: not beats[-1].active)
        count = len(peer.heard["tf"])
        driver.send(ELSEWHERE[-1])
        assert peer.change("cleanup") and peer.change("configure") and peer.change("activate")
        peer.until_ready()
        assert len(peer.heard["tf"]) == count
        assert beats[-1].active and beats[-1].instance_id != beats[0].instance_id
        driver.assert_at(ELSEWHERE[-1], tolerance=1)
        assert peer.change("active_shutdown")
        peer.until(lambda: not beats[-1].active)

    text = (tmp_path / "log").read_text(encoding="utf-8")
    for logged in (
        "not needed: alpha1, max_particles",
        "tf_broadcast must be true or false",
        "map_topic must be a topic's name",
        "malformed scan",
        "Refused an initial pose",
    ):
        assert logged in text
    assert "Traceback" not in text


def test_the_stand_in_for_nav2s_package_takes_poses_maps_and_searches(monkeypatch):
    """Started as `ros2 run nav2_amcl amcl` would start it."""
    monkeypatch.setenv("AMENT_PREFIX_PATH", sys.prefix)
    stand_in = get_package_share_path("bayesfilter") / "as_nav2_amcl"
    monkeypatch.setenv("AMENT_PREFIX_PATH", f"{stand_in}:{sys.prefix}")
    command = [Path(get_package_prefix("nav2_amcl"), "lib", "nav2_amcl", "amcl")]
    parameters = "autostart_node:=true", "base_frame_id:=base_link", "transform_tolerance:=10"
    with running(*[word for each in parameters for word in ("-p", each)], command=command) as peer:
        driver = Driver(peer, draw(TWINS))
        peer.until_ready()
        driver.drive([(8.0, 2.0, 0.0)] * 3)
        assert len(peer.heard["particle_cloud"][-1].particles) >= 2
        assert not peer.heard["tf"] and not peer.heard["amcl_pose"]

        pose = filled(PoseWithCovarianceStamped(), messages.initial_pose((8.0, 2.0, 0.0)))
        peer.call(SetInitialPose, "set_initial_pose", pose=pose)
        driver.drive([(8.0, 2.0, 0.0)])
        driver.assert_at((8.0, 2.0, 0.0), tolerance=10)

        shifted = draw(TWINS, origin=(0.15, 0, 0))
        driver.laser = lidar(shifted, mount=MOUNT)
        peer.send("map", messages.grid(shifted))
        peer.until_ready()
        driver.drive([(8.15, 2.0, 0.0)])
        driver.assert_at((8.15, 2.0, 0.0), tolerance=10)

        peer.call(Empty, "reinitialize_global_localization")
        driver.drive([(8.15, 2.0, 0.0)])
        peer.until(lambda: peer.heard["amcl/status"][-1].data == "ambiguous")
        driver.assert_at((8.15, 2.0, 0.0), tolerance=10)


def test_the_package_keeps_its_bond_until_the_manager_or_a_signal_ends_it(monkeypatch):
    monkeypatch.setenv("AMENT_PREFIX_PATH", sys.prefix)
    assert (get_package_share_path("bayesfilter") / "launch/localization_launch.py").is_file()
    command = [Path(get_package_prefix("bayesfilter"), "lib", "bayesfilter", "amcl")]
    with running("-p", "autostart_node:=true", command=command, hears=["bond"]) as peer:

        def ours():
            return [beat for beat in peer.heard["bond"] if not beat.instance_id.startswith("other")]

        def send(name, instance, active):
            peer.send("bond", SimpleNamespace(id=name, instance_id=instance, active=active))

        peer.until(lambda: ours() and peer.publishers["bond"].get_subscription_count() == 2)
        send("amcl", "other: an earlier manager", False)
        send("amcl_2", "other: another bond", True)
        send("amcl_2", "other: another bond", False)
        send("amcl", "other: the manager", True)
        # The manager now falls silent, for longer than the timeout.
        count = len(ours())
        peer.until(lambda: len(ours()) > count + 45 or not ours()[-1].active)
        assert ours()[-1].active

        send("amcl", "other: the manager", False)
        peer.until(lambda: not ours()[-1].active)
        ended = ours()
        assert peer.call(GetState, "amcl/get_state").current_state.label == "active"
        assert peer.change("deactivate") and peer.change("activate")
        peer.until(lambda: ours()[-1].active)
        assert ours()[len(ended)].instance_id != ended[-1].instance_id

        peer.process.send_signal(signal.SIGTERM)
        assert peer.process.wait() == 0
        for _ in range(100):
            peer.executor.spin_once(0.01)
        assert not ours()[-1].active


def test_a_missing_parameter_file_is_named():
    command = [sys.executable, "-m", "bayesfilter.ros", "--ros-args", "--params-file", "no.yaml"]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    assert ended.returncode == 1 and "no.yaml" in ended.stderr and "Traceback" not in ended.stderr
