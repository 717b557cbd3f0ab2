"""Initial poses, and their messages."""

from typing import Any, NamedTuple

import numpy as np

from bayesfilter.protocols import Array
from bayesfilter.robot.logs.messages import frame_name, transform_of
from bayesfilter.robot.poses import Pose

# Where x, y and heading are in a message's 6 x 6 covariance.
PLANAR = np.ix_((0, 1, 5), (0, 1, 5))


class InitialPose(NamedTuple):
    """Where the robot was, with its covariance and its odometry pose then, if they are known."""

    pose: Pose
    cov: Array | None = None
    odometry: Pose | None = None


def initial_pose_of(message: Any, global_frame: str) -> InitialPose:
    """The pose in a geometry_msgs/PoseWithCovarianceStamped. A bad one raises ValueError."""
    frame = frame_name(message.header.frame_id)
    if frame != global_frame:
        raise ValueError(f"it is in the frame {frame!r}, and must be in {global_frame!r}")
    pose = transform_of(message.pose.pose.position, message.pose.pose.orientation)
    if pose is None:
        raise ValueError("it needs a finite position and a unit quaternion")
    cov = np.reshape(message.pose.covariance, (6, 6))[PLANAR]
    if not np.isfinite(cov).all() or (cov.diagonal() < 0).any():
        raise ValueError("its covariance must be finite, with no negative variance")
    # Senders that know no covariance leave it at zero.
    return InitialPose(pose.flat(), cov if cov.any() else None)
