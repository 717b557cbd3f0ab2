"""The rest of a robot, as the node in another process sees it over real middleware."""

import array
import os
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import contextmanager

import numpy as np
import psutil
import rclpy
from bond.msg import Status
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped, TransformStamped
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from nav2_msgs.msg import ParticleCloud
from nav_msgs.msg import OccupancyGrid
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import LaserScan
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
# Seconds after which a wait has failed, with room for a first compile on a busy machine.
GIVE_UP = 300

SENDS = {
    "scan": (LaserScan, qos_profile_sensor_data),
    "map": (OccupancyGrid, LATCHED),
    "initialpose": (PoseWithCovarianceStamped, 10),
    "tf": (TFMessage, 100),
    "tf_static": (TFMessage, QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)),
    "/clock": (Clock, 10),
    "bond": (Status, 100),
}
HEARS = {
    "tf": (TFMessage, 1000),
    "amcl_pose": (PoseWithCovarianceStamped, LATCHED),
    "particle_cloud": (ParticleCloud, qos_profile_sensor_data),
    "amcl/status": (String, LATCHED),
    "/diagnostics": (DiagnosticArray, 10),
    "bond": (Status, 100),
}


def filled(message, source):
    """An rclpy message, with the fields of any object that is shaped like it."""
    for name in message.get_fields_and_field_types():
        if (value := getattr(source, name, None)) is None:
            continue
        old = getattr(message, name)
        if hasattr(old, "get_fields_and_field_types"):
            filled(old, value)
        elif name == "transforms":
            message.transforms = [filled(TransformStamped(), each) for each in value]
        elif isinstance(old, array.array):
            setattr(
                message, name, array.array(old.typecode, np.array(value, old.typecode).tobytes())
            )
        else:
            setattr(message, name, value)
    return message


class Peer:
    """Sends a robot's topics, and keeps what comes back in `heard`, and when in `sent_at`."""

    def __init__(self, namespace, process, hears):
        self.process = process
        self.node = rclpy.create_node("peer", namespace=namespace)
        self.executor = SingleThreadedExecutor()
        self.executor.add_node(self.node)
        self.heard = defaultdict(list)
        self.sent_at = defaultdict(list)
        self.publishers = {
            topic: self.node.create_publisher(kind, topic, qos)
            for topic, (kind, qos) in SENDS.items()
        }
        self._clients = {}
        self._received = 0
        self._subscriptions = [
            self.node.create_subscription(
                HEARS[topic][0], topic, self._keeper(topic), HEARS[topic][1]
            )
            for topic in hears
        ]

    def _keeper(self, topic):
        def keep(message, delivery):
            self._received += 1
            if topic == "tf":
                if message.transforms[0].header.frame_id != "map":
                    return
                message = message.transforms[0]
            self.heard[topic].append(message)
            self.sent_at[topic].append(delivery["source_timestamp"] / 1e9)

        return keep

    def send(self, topic, source):
        self.publishers[topic].publish(filled(SENDS[topic][0](), source))

    def catch_up(self):
        """Take all that has come, which on /tf includes what this peer sent."""
        before = None
        while before != self._received:
            before = self._received
            self.executor.spin_once(0)
            self.executor.spin_once(0)  # The first may only finish the last wait's work.

    def until(self, condition):
        deadline = time.monotonic() + GIVE_UP
        while not condition():
            assert self.process.poll() is None, "the node has ended"
            assert time.monotonic() < deadline, "the node did not answer"
            self.executor.spin_once(0.02)

    def call(self, kind, name, **fields):
        if name not in self._clients:
            self._clients[name] = self.node.create_client(kind, name)
        self.until(self._clients[name].service_is_ready)
        future = self._clients[name].call_async(kind.Request(**fields))
        self.until(future.done)
        return future.result()

    def change(self, label):
        """Ask for a transition by its number, as Nav2's manager does. Gives its success."""
        transition = Transition(id=getattr(Transition, f"TRANSITION_{label.upper()}"))
        return self.call(ChangeState, "amcl/change_state", transition=transition).success

    def until_ready(self):
        """Wait until the active node has prepared its map, and listens for scans."""
        reports = self.heard["/diagnostics"]
        reports.clear()
        self.until(lambda: reports and "odometry" in reports[-1].status[0].message)
        self.until(self.publishers["scan"].get_subscription_count)


@contextmanager
def running(*arguments, namespace="/", command=None, log=None, hears=tuple(HEARS)):
    """A `Peer` of a new node. /tf is remapped into the namespace, as Nav2's bringup does it."""
    interfaces = [name for name, state in psutil.net_if_stats().items() if state.isup]
    assert interfaces == ["lo"], "run this through .ci/loopback"
    assert os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST"
    command = command or [sys.executable, "-m", "bayesfilter.ros"]
    remaps = ["-r", f"__ns:={namespace}", "-r", "/tf:=tf", "-r", "/tf_static:=tf_static"]
    with subprocess.Popen([*command, "--ros-args", *remaps, *arguments], stderr=log) as process:
        rclpy.init()
        try:
            peer = Peer(namespace, process, hears)
            yield peer
            peer.node.destroy_node()
        finally:
            process.kill()
            rclpy.shutdown()
