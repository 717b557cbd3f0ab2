"""A bag's IMU, as odometry that knows only the heading."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from bayesfilter._math.angles import wrap
from bayesfilter.errors import BadFile
from bayesfilter.robot.logs.bag_files import IMU, Bag
from bayesfilter.robot.logs.history import LONGEST_GAP, Samples
from bayesfilter.robot.logs.messages import frame_name, stamp_of, topic_name
from bayesfilter.robot.logs.namespaces import Namespaces
from bayesfilter.robot.logs.transforms import Transform

# A rate above this many rad/s is beyond the range of any gyro, so its message is skipped.
MAX_RATE = 100.0


class Gyro(NamedTuple):
    """An IMU's topic, and where the IMU is on the robot's base."""

    name: str
    mount: Transform

    def samples(self, bag: Bag) -> Samples:
        """Poses (0, 0, heading), from the rate of turn about the base's z axis."""
        rotation = self.mount._replace(x=0.0, y=0.0, z=0.0)
        samples = Samples(bag.stack)
        heading = 0.0
        last_stamp = last_recorded = -math.inf
        last_rate = 0.0
        for _, recorded, message in bag.messages([self.name]):
            stamp = stamp_of(message)
            velocity = message.angular_velocity
            rate = rotation.then(Transform(velocity.x, velocity.y, velocity.z)).z
            seconds = stamp - last_stamp
            if seconds == 0 or abs(seconds) > LONGEST_GAP:  # The clock stands still, or stepped.
                seconds = recorded - last_recorded
            if seconds < 0 or not abs(rate) < MAX_RATE:
                continue
            if seconds <= LONGEST_GAP:
                heading = wrap(heading + (last_rate + rate) / 2 * seconds)
            last_stamp = stamp
            last_recorded = recorded
            last_rate = rate
            samples.add(recorded, stamp, Transform.level((0.0, 0.0, heading)))
        return samples


def named_gyro(bag: Bag, parts: Mapping[str, Transform], topic: str) -> Gyro:
    """The IMU on a topic, taken to be level unless it is in `parts`, the frames on the base."""
    topic = topic_name(topic)
    frame = _frame_of(bag, topic)
    if frame is None:
        raise BadFile(f"{bag.path}: the IMU {topic} does not measure angular velocity")
    return Gyro(topic, parts.get(frame, Transform()))


def find_gyro(bag: Bag, parts: Mapping[str, Transform], namespaces: Namespaces) -> Gyro | None:
    """The IMU in `parts`, the frames fixed to the base. Any other may not turn with the robot."""
    frames = {topic: _frame_of(bag, topic) for topic in filter(namespaces.is_ours, bag.topics(IMU))}
    gyros = [
        Gyro(topic, parts[frame]) for topic, frame in frames.items() if frame and frame in parts
    ]
    gyros = [gyro for gyro in gyros if namespaces.has_laser(gyro.name)] or gyros
    if len(gyros) > 1:
        names = ", ".join(gyro.name for gyro in gyros)
        raise BadFile(f"{bag.path}: has several IMUs; choose with `odom`: {names}, scans")
    return gyros[0] if gyros else None


def _frame_of(bag: Bag, topic: str) -> str | None:
    """The IMU's frame, or None if it has no gyro, which ROS marks with a covariance of -1."""
    for _, _, message in bag.messages([topic]):
        measures = message.angular_velocity_covariance[0] != -1
        return frame_name(message.header.frame_id) if measures else None
    return None
