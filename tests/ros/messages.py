"""ROS messages as plain objects with the same fields, for the core and for copying into rclpy's."""

import math
from types import SimpleNamespace as Message

import numpy as np

from bayesfilter.robot.poses import compose


def stamp(seconds):
    sec, nanosec = divmod(round(seconds * 1e9), 10**9)
    return Message(sec=sec, nanosec=nanosec)


def seconds(stamp):
    return round(stamp.sec + stamp.nanosec / 1e9, 6)


def header(time, frame):
    return Message(stamp=stamp(time), frame_id=frame)


def pose(x, y, yaw, upside_down=False):
    cos, sin = math.cos(yaw / 2), math.sin(yaw / 2)
    quaternion = (cos, sin, 0.0, 0.0) if upside_down else (0.0, 0.0, sin, cos)
    return Message(
        position=Message(x=float(x), y=float(y), z=0.0),
        orientation=Message(**dict(zip("xyzw", quaternion, strict=True))),
    )


def planar(position, orientation):
    return position.x, position.y, 2 * math.atan2(orientation.z, orientation.w)


def robot_in_map(link, odometry):
    """Where a map-to-odom TransformStamped puts a robot."""
    return compose(planar(link.transform.translation, link.transform.rotation), odometry)


def transforms(time, parent, child, at, upside_down=False):
    there = pose(*at, upside_down)
    transform = Message(translation=there.position, rotation=there.orientation)
    link = Message(header=header(time, parent), child_frame_id=child, transform=transform)
    return Message(transforms=[link])


def scan(time, frame, laser, ranges):
    return Message(
        header=header(time, frame),
        angle_min=laser.angle_min,
        angle_increment=laser.angle_increment,
        time_increment=0.0,
        range_min=laser.range_min,
        range_max=laser.range_max,
        ranges=np.float32(ranges),
    )


def grid(floor, frame="map"):
    height, width = floor.occupancy.shape
    info = Message(
        resolution=floor.resolution, width=width, height=height, origin=pose(*floor.origin)
    )
    return Message(header=header(0, frame), info=info, data=floor.occupancy.ravel())


def initial_pose(at, time=0.0, frame="map", variance=0.0):
    covariance = variance * np.eye(6).ravel()
    return Message(header=header(time, frame), pose=Message(pose=pose(*at), covariance=covariance))
