"""The ranges and bearings of known points from a sensor on a robot, and their Jacobian."""

import math

from bayesfilter._kernels.angles import wrap
from bayesfilter._kernels.compiling import kernel
from bayesfilter.protocols import Array


@kernel(_nrt=False)
def ranges_and_bearings(
    states: Array, points: Array, mount: Array, per_point: int, means: Array
) -> None:
    off_centre = mount[0] != 0.0 or mount[1] != 0.0
    for i in range(len(states)):
        x, y = states[i, 0], states[i, 1]
        if off_centre:
            cos, sin = math.cos(states[i, 2]), math.sin(states[i, 2])
            x, y = x + cos * mount[0] - sin * mount[1], y + sin * mount[0] + cos * mount[1]
        for j in range(len(points)):
            dx, dy = points[j, 0] - x, points[j, 1] - y
            means[i, per_point * j] = math.sqrt(dx * dx + dy * dy)
            if per_point == 2:
                means[i, 2 * j + 1] = wrap(math.atan2(dy, dx) - states[i, 2] - mount[2])


@kernel(_nrt=False)
def range_bearing_jacobian(
    state: Array, points: Array, mount: Array, per_point: int, result: Array
) -> None:
    heading = state[2] if len(state) > 2 else 0.0
    cos, sin = math.cos(heading), math.sin(heading)
    arm_x, arm_y = cos * mount[0] - sin * mount[1], sin * mount[0] + cos * mount[1]
    for j in range(len(points)):
        dx, dy = points[j, 0] - state[0] - arm_x, points[j, 1] - state[1] - arm_y
        square = dx * dx + dy * dy
        # On top of a point there is no direction to it, and its rows stay zero.
        if square > 0.0:
            distance = math.sqrt(square)
            result[per_point * j, 0], result[per_point * j, 1] = -dx / distance, -dy / distance
            if len(state) > 2:
                result[per_point * j, 2] = (dx * arm_y - dy * arm_x) / distance
            if per_point == 2:
                result[2 * j + 1, 0], result[2 * j + 1, 1] = dy / square, -dx / square
                result[2 * j + 1, 2] = -(dx * arm_x + dy * arm_y) / square - 1.0
