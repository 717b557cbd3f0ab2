"""Rigid transforms in three dimensions, as ROS and TUM files hold them."""

import math
from typing import NamedTuple

from bayesfilter.robot.poses import Pose

Link = tuple[str, str]
"""(parent frame, child frame)"""


class Transform(NamedTuple):
    """Where a child frame is in its parent: a position and a unit quaternion."""

    x: float = 0.0
    y: float = 0.0
    z: float = 0.0
    qx: float = 0.0
    qy: float = 0.0
    qz: float = 0.0
    qw: float = 1.0

    @classmethod
    def level(cls, pose: Pose) -> "Transform":
        """The transform of a pose (x, y, heading) on the floor."""
        x, y, heading = pose
        return cls(x, y, 0.0, 0.0, 0.0, math.sin(heading / 2), math.cos(heading / 2))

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

    def towards(self, other: "Transform", share: float) -> "Transform":
        """Interpolate, along a straight line and by the shortest turn at a steady rate (slerp)."""
        x, y, z, a, b, c, w = self
        px, py, pz, d, e, f, v = other
        cosine = a * d + b * e + c * f + w * v
        angle = math.acos(min(abs(cosine), 1.0))
        mine = math.sin((1 - share) * angle) / math.sin(angle) if angle else 1 - share
        theirs = math.sin(share * angle) / math.sin(angle) if angle else share
        if cosine < 0:  # q and -q are the same rotation.
            theirs = -theirs
        return Transform(
            x + share * (px - x),
            y + share * (py - y),
            z + share * (pz - z),
            mine * a + theirs * d,
            mine * b + theirs * e,
            mine * c + theirs * f,
            mine * w + theirs * v,
        )

    def flat(self) -> Pose:
        """Seen from above: x, y and the direction of the +x axis."""
        x, y, _, a, b, c, w = self
        return x, y, math.atan2(2 * (w * c + a * b), w * w + a * a - b * b - c * c)

    def upright(self) -> float:
        """The height of the unit +z axis: 1 when level, 0 on its side, -1 upside down."""
        return 1 - 2 * (self.qx**2 + self.qy**2)

    def tilt(self) -> float:
        """Degrees from level, either way up."""
        return math.degrees(math.acos(min(abs(self.upright()), 1.0)))
