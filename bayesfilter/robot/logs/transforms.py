"""Rigid transforms in three dimensions, as ROS and TUM files hold them."""

import math
from typing import NamedTuple

from bayesfilter.robot.poses import Pose


class Transform(NamedTuple):
    """Where a child frame is in its parent: a position and a unit quaternion."""

    x: float = 0.0
    y: float = 0.0
    z: float = 0.0
    qx: float = 0.0
    qy: float = 0.0
    qz: float = 0.0
    qw: float = 1.0

    def then(self, child: "Transform") -> "Transform":
        """Compose transforms: the pose in this frame's parent of `child`, given in this frame."""
        x, y, z, a, b, c, w = self
        px, py, pz, d, e, f, v = child
        # p' = p + w t + q x t, with t = 2 q x p
        tx, ty, tz = 2 * (b * pz - c * py), 2 * (c * px - a * pz), 2 * (a * py - b * px)
        return Transform(
            x + px + w * tx + b * tz - c * ty,
            y + py + w * ty + c * tx - a * tz,
            z + pz + w * tz + a * ty - b * tx,
            w * d + a * v + b * f - c * e,
            w * e + b * v + c * d - a * f,
            w * f + c * v + a * e - b * d,
            w * v - a * d - b * e - c * f,
        )

    def inverse(self) -> "Transform":
        """Where the parent is in the child."""
        back = Transform(0.0, 0.0, 0.0, -self.qx, -self.qy, -self.qz, self.qw)
        return back.then(Transform(-self.x, -self.y, -self.z))

    def flat(self) -> Pose:
        """Seen from above: x, y and the direction of the +x axis."""
        x, y, _, a, b, c, w = self
        return x, y, math.atan2(2 * (w * c + a * b), w * w + a * a - b * b - c * c)

    def upright(self) -> float:
        """The height of the unit +z axis: 1 when level, 0 on its side, -1 upside down."""
        return 1 - 2 * (self.qx**2 + self.qy**2)
