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
        self.messages = []
        self.now = None
        """The time of recording in seconds. With None, messages are a nanosecond apart."""

    def add(self, topic, message):
        time = 5 * 10**12 + len(self.messages) if self.now is None else round(self.now * 1e9)
        self.messages.append((topic, time, message))

    def encode(self, message):
        ros1 = self.container == "bag"
        serialize = self._store.serialize_ros1 if ros1 else self._store.serialize_cdr
        return bytes(serialize(message, message.__msgtype__))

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
        self.add(topic, self._new("sensor_msgs/LaserScan", header, *fields))

    def tf(self, stamp, parent, child, pose, topic="/tf", kind="tf2_msgs/TFMessage", **tilt):
        placed = self._placed("geometry_msgs/Vector3", pose, **tilt)
        fields = self._header(stamp, parent), child, self._new("geometry_msgs/Transform", *placed)
        stamped = self._new("geometry_msgs/TransformStamped", *fields)
        self.add(topic, self._new(kind, [stamped]))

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
        self.add(topic, self._new("nav_msgs/Odometry", header, child, *fields))

    def imu(self, stamp, rates, topic="/imu", frame="imu", variance=0.0):
        zero = self._new("geometry_msgs/Vector3", 0, 0, 0)
        level = self._new("geometry_msgs/Quaternion", 0, 0, 0, 1)
        turning = self._new("geometry_msgs/Vector3", *rates), np.full(9, variance)
        fields = self._header(stamp, frame), level, np.zeros(9), *turning, zero, np.zeros(9)
        self.add(topic, self._new("sensor_msgs/Imu", *fields))

    def echoes(self, stamp, beams, topic="/echoes"):
        echoes = [self._new("sensor_msgs/LaserEcho", np.array(each, np.float32)) for each in beams]
        fields = self._header(stamp, "laser"), -1, 1, 0.5, 0, 0, 0.125, 10, echoes, []
        self.add(topic, self._new("sensor_msgs/MultiEchoLaserScan", *fields))

    def cloud(self, stamp, points, topic="/points", frame="laser", kind="<f4", rows=1):
        """Points (N, 3), after an intensity and with padding after each point and each row."""
        layout = np.dtype([("i", "u1"), ("x", kind), ("y", kind), ("z", kind), ("pad", "u2")])
        table = np.zeros((rows, len(points) // rows + 1), layout)
        for name, column in zip("xyz", np.reshape(points, (-1, 3)).T, strict=True):
            table[name][:, :-1] = column.reshape(rows, -1)
        code = 7 if kind.endswith("4") else 8
        fields = [self._new("sensor_msgs/PointField", "intensity", 0, 2, 1)]
        fields += [
            self._new("sensor_msgs/PointField", n, layout.fields[n][1], code, 1) for n in "xyz"
        ]
        sizes = rows, len(points) // rows, fields, kind[0] == ">", *table.strides[::-1]
        data = np.frombuffer(table.tobytes(), np.uint8)
        header = self._header(stamp, frame)
        self.add(topic, self._new("sensor_msgs/PointCloud2", header, *sizes, data, False))

    def map(self, cells, resolution=0.05, origin=(0, 0, 0), topic="/map"):
        cells = np.array(cells, np.int8)
        header = self._header(0, "map")
        pose = self._new("geometry_msgs/Pose", *self._placed("geometry_msgs/Point", origin))
        info = self._new("nav_msgs/MapMetaData", header.stamp, resolution, *cells.shape[::-1], pose)
        self.add(topic, self._new("nav_msgs/OccupancyGrid", header, info, cells.ravel()))

    def save(self, path=None, part=slice(None), compression=None):
        """Write the messages, or a `part` of them. ROS 2's `compression` is FILE or MESSAGE."""
        path = path or self.path
        if self.container == "bag":
            writer = rosbag1.Writer(path)
        else:
            plugin = rosbag2.StoragePlugin["MCAP" if self.container == "mcap" else "SQLITE3"]
            writer = rosbag2.Writer(path, version=8, storage_plugin=plugin)
        if compression:
            writer.set_compression(
                rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD
            )
        connections = {}
        with writer:
            for topic, time, message in self.messages[part]:
                if topic not in connections:
                    kind = message.__msgtype__
                    connections[topic] = writer.add_connection(topic, kind, typestore=self._store)
                data = message if isinstance(message, bytes) else self.encode(message)
                writer.write(connections[topic], time, data)
        return path
