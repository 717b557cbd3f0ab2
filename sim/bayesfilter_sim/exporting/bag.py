"""A run's frames as a ROS 2 bag: scans, odometry and transforms, stamped with the run's time."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Final, NamedTuple

import numpy as np
from rosbags import interfaces
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore

from bayesfilter.robot.poses import Pose, relative
from bayesfilter_sim.frames import Frame, Observation
from bayesfilter_sim.sensors.beams import LaserSpec
from bayesfilter_sim.world.settings import SettingsView

ODOM = "odom"
BASE = "base_link"
# The oldest version of a bag's metadata that rosbags writes.
BAG_VERSION: Final = 8
UNSET = interfaces.QosTime(0, 0)
# A node that starts late must still receive /tf_static.
LATCHED = interfaces.Qos(
    interfaces.QosHistory.KEEP_LAST,
    1,
    interfaces.QosReliability.RELIABLE,
    interfaces.QosDurability.TRANSIENT_LOCAL,
    UNSET,
    UNSET,
    interfaces.QosLiveliness.AUTOMATIC,
    UNSET,
    False,
)


class BagLaser(NamedTuple):
    topic: str
    frame: str
    spec: LaserSpec


def lasers_of(settings: SettingsView) -> dict[str, BagLaser]:
    """By sensor. They are numbered, since a sensor's name need not be a valid name in ROS."""
    lasers: dict[str, BagLaser] = {}
    for name, spec in settings.sensors.items():
        if isinstance(spec, LaserSpec):
            suffix = f"_{len(lasers) + 1}" if lasers else ""
            lasers[name] = BagLaser(f"/scan{suffix}", f"laser{suffix}", spec)
    return lasers


@contextmanager
def writing_bag(path: Path, settings: SettingsView, start: Frame) -> Iterator["BagWriter"]:
    """A new bag at `path`. `start` is step 0, which is left out: ROS takes time 0 for "latest"."""
    with Writer(path, version=BAG_VERSION) as writer:
        yield BagWriter(writer, settings, start)


class BagWriter:
    """Writes each frame's messages. Odometry starts from zero, so as not to give the start away."""

    def __init__(self, writer: Writer, settings: SettingsView, start: Frame) -> None:
        self._writer = writer
        self._settings = settings
        self._origin = start.odometry
        self._lasers = lasers_of(settings)
        self._store = get_typestore(Stores.ROS2_HUMBLE)
        self._connections: dict[str, interfaces.Connection] = {}

    def add(self, frame: Frame) -> None:
        time = frame.time
        if frame.step == 1:
            lasers = self._lasers.values()
            mounts = [self._transform(time, BASE, each.frame, each.spec.mount) for each in lasers]
            self._write("/tf_static", time, self._new("tf2_msgs/TFMessage", mounts), LATCHED)
        if self._settings.odometry.source == "wheels":
            pose = relative(self._origin, frame.odometry)
            transform = self._transform(time, ODOM, BASE, pose)
            self._write("/tf", time, self._new("tf2_msgs/TFMessage", [transform]))
            self._write("/odom", time, self._odometry(frame, pose))
        elif self._settings.odometry.source == "gyro":
            self._write("/imu", time, self._imu(frame))
        for observation in frame.readings:
            if laser := self._lasers.get(observation.sensor):
                self._write(laser.topic, time, self._scan(observation, laser))

    def _write(self, topic: str, time: float, message: Any, *qos: interfaces.Qos) -> None:
        kind = message.__msgtype__
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                topic, kind, typestore=self._store, offered_qos_profiles=qos
            )
        data = self._store.serialize_cdr(message, kind)
        self._writer.write(self._connections[topic], round(time * 1e9), data)

    def _scan(self, observation: Observation, laser: BagLaser) -> Any:
        """A late scan is recorded when it arrives, with the stamp of when it was taken."""
        model = observation.model
        ranges = observation.values.astype(np.float32)
        return self._new(
            "sensor_msgs/LaserScan",
            header=self._header(observation.step / self._settings.rate, laser.frame),
            angle_min=model.angle_min,
            angle_max=model.angle_min + model.angle_increment * (len(ranges) - 1),
            angle_increment=model.angle_increment,
            time_increment=model.time_increment,
            scan_time=1 / (laser.spec.rate or self._settings.rate),
            range_min=model.range_min,
            range_max=model.range_max,
            ranges=ranges,
            intensities=np.empty(0, np.float32),
        )

    def _odometry(self, frame: Frame, pose: Pose) -> Any:
        x, y, heading = pose
        ahead, left, turn = (part * self._settings.rate for part in frame.motion)
        position = self._new("geometry_msgs/Point", x, y, 0.0)
        placed = self._new("geometry_msgs/Pose", position, self._rotation(heading))
        twist = self._new("geometry_msgs/Twist", self._vector(ahead, left), self._vector(z=turn))
        return self._new(
            "nav_msgs/Odometry",
            header=self._header(frame.time, ODOM),
            child_frame_id=BASE,
            pose=self._new("geometry_msgs/PoseWithCovariance", placed, np.zeros(36)),
            twist=self._new("geometry_msgs/TwistWithCovariance", twist, np.zeros(36)),
        )

    def _imu(self, frame: Frame) -> Any:
        """The rate is the step's mean, and so is stamped with the middle of the step."""
        not_measured = np.array([-1.0, *[0.0] * 8])
        return self._new(
            "sensor_msgs/Imu",
            header=self._header(frame.time - 0.5 / self._settings.rate, BASE),
            orientation=self._rotation(0.0),
            orientation_covariance=not_measured,
            angular_velocity=self._vector(z=frame.motion[2] * self._settings.rate),
            angular_velocity_covariance=np.zeros(9),
            linear_acceleration=self._vector(),
            linear_acceleration_covariance=not_measured,
        )

    def _transform(self, time: float, parent: str, child: str, pose: Pose | list[float]) -> Any:
        x, y, heading = pose
        placed = self._new("geometry_msgs/Transform", self._vector(x, y), self._rotation(heading))
        header = self._header(time, parent)
        return self._new("geometry_msgs/TransformStamped", header, child, placed)

    def _header(self, time: float, frame: str) -> Any:
        stamp = self._new("builtin_interfaces/Time", *divmod(round(time * 1e9), 10**9))
        return self._new("std_msgs/Header", stamp, frame)

    def _vector(self, x: float = 0.0, y: float = 0.0, z: float = 0.0) -> Any:
        return self._new("geometry_msgs/Vector3", x, y, z)

    def _rotation(self, heading: float) -> Any:
        half = heading / 2
        return self._new("geometry_msgs/Quaternion", 0.0, 0.0, math.sin(half), math.cos(half))

    def _new(self, kind: str, *fields: Any, **named: Any) -> Any:
        return self._store.types[kind.replace("/", "/msg/")](*fields, **named)
