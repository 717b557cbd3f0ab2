"""Small CARMEN logs and bags, written without any of the code that reads them."""

import math
from functools import cache

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

CONTAINERS = ("bag", "db3", "mcap")
TF = "tf2_msgs/msg/TFMessage"


def _words(values):
    return " ".join(f"{value:.6f}" for value in values)


def _poses(robot, mount):
    x, y, heading = robot
    cos, sin = math.cos(heading), math.sin(heading)
    laser = x + cos * mount[0] - sin * mount[1], y + sin * mount[0] + cos * mount[1]
    return _words([*laser, heading + mount[2], *robot])


def _ranges(ranges):
    return " ".join([str(len(ranges)), *(f"{each:.2f}" for each in ranges)])


def flaser(stamp, ranges, robot=(0, 0, 0), mount=(0, 0, 0)):
    return f"FLASER {_ranges(ranges)} {_poses(robot, mount)} {stamp:.6f} host 0.25\n"


def robotlaser(stamp, ranges, robot=(0, 0, 0), mount=(0, 0, 0), top=30, remissions=()):
    return (
        f"ROBOTLASER1 0 -2.0 4.0 0.02 {top} 0.01 0 {_ranges(ranges)} {_ranges(remissions)}"
        f" {_poses(robot, mount)} 0.5 0.1 0.6 0.4 1000000.0 {stamp:.6f} host 0.25\n"
    )


@cache
def _store(ros1):
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_JAZZY)
    if ros1:
        for name in (TF, "tf/msg/tfMessage"):
            store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", name))
    return store


class Recording:
    """Collects messages in the order of recording, whatever their headers' stamps."""

    def __init__(self, folder, container):
        self.container = container
        self.path = folder / ("run.bag" if container == "bag" else "run")
        self._store = _store(container == "bag")
        self._messages = []

    def _new(self, name, *fields):
        return self._store.types[name.replace("/", "/msg/")](*fields)

    def _header(self, stamp, frame):
        time = self._new("builtin_interfaces/Time", int(stamp), round(stamp % 1 * 1e9))
        return self._new("std_msgs/Header", *[0] * (self.container == "bag"), time, frame)

    def _placed(self, kind, pose, roll=0.0, pitch=0.0, z=0.0):
        turn = Rotation.from_euler("ZYX", [pose[2], pitch, roll]).as_quat()
        return self._new(kind, pose[0], pose[1], z), self._new("geometry_msgs/Quaternion", *turn)

    def scan(
        self, stamp, ranges=(1, 2, 3), topic="/scan", frame="laser", start=-1.0, step=0.5, tick=0
    ):
        header, ranges = self._header(stamp, frame), np.array(ranges, np.float32)
        fields = (
            start,
            start + step * (len(ranges) - 1),
            step,
            tick,
            0,
            0.125,
            10,
            ranges,
            ranges[:0],
        )
        self._messages.append((topic, self._new("sensor_msgs/LaserScan", header, *fields)))

    def tf(self, stamp, parent, child, pose, topic="/tf", kind="tf2_msgs/TFMessage", **tilt):
        placed = self._placed("geometry_msgs/Vector3", pose, **tilt)
        fields = self._header(stamp, parent), child, self._new("geometry_msgs/Transform", *placed)
        stamped = self._new("geometry_msgs/TransformStamped", *fields)
        self._messages.append((topic, self._new(kind, [stamped])))

    def static(self, parent, child, pose=(0, 0, 0), **tilt):
        self.tf(0, parent, child, pose, "/tf_static", **tilt)

    def odom(self, stamp, pose, topic="/odom", child="base_link"):
        still = self._new("geometry_msgs/Vector3", 0, 0, 0)
        pose = self._new("geometry_msgs/Pose", *self._placed("geometry_msgs/Point", pose))
        twist = self._new("geometry_msgs/Twist", still, still)
        fields = (
            self._new("geometry_msgs/PoseWithCovariance", pose, np.zeros(36)),
            self._new("geometry_msgs/TwistWithCovariance", twist, np.zeros(36)),
        )
        header = self._header(stamp, "odom")
        self._messages.append((topic, self._new("nav_msgs/Odometry", header, child, *fields)))

    def imu(self, stamp, rates, topic="/imu", frame="imu", variance=0.0):
        zero = self._new("geometry_msgs/Vector3", 0, 0, 0)
        level = self._new("geometry_msgs/Quaternion", 0, 0, 0, 1)
        turning = self._new("geometry_msgs/Vector3", *rates), np.full(9, variance)
        fields = self._header(stamp, frame), level, np.zeros(9), *turning, zero, np.zeros(9)
        self._messages.append((topic, self._new("sensor_msgs/Imu", *fields)))

    def save(self):
        if self.container == "bag":
            writer, encode = rosbag1.Writer(self.path), self._store.serialize_ros1
        else:
            plugin = rosbag2.StoragePlugin["MCAP" if self.container == "mcap" else "SQLITE3"]
            writer = rosbag2.Writer(self.path, version=8, storage_plugin=plugin)
            encode = self._store.serialize_cdr
        connections = {}
        with writer:
            for index, (topic, message) in enumerate(self._messages):
                kind = message.__msgtype__
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, kind, typestore=self._store)
                writer.write(connections[topic], 5 * 10**12 + index, encode(message, kind))
        return self.path
