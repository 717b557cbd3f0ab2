"""Moving many poses by one odometry step."""

import math

from bayesfilter._kernels.angles import wrap
from bayesfilter._kernels.compiling import kernel
from bayesfilter.protocols import Array, Pose


@kernel(_nrt=False)
def advance(poses: Array, step: Pose, errors: Array) -> Array:
    """Move `poses` in place by the step plus errors (along it, across it, in heading)."""
    distance, bearing = math.hypot(step[0], step[1]), math.atan2(step[1], step[0])
    for i in range(len(poses)):
        cos, sin = math.cos(poses[i, 2] + bearing), math.sin(poses[i, 2] + bearing)
        along, across = distance + errors[i, 0], errors[i, 1]
        poses[i, 0] += cos * along - sin * across
        poses[i, 1] += sin * along + cos * across
        poses[i, 2] = wrap(poses[i, 2] + step[2] + errors[i, 2])
    return poses
