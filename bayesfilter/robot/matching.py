"""The pose below the cell: robust Gauss-Newton steps on the interpolated distance field."""

import math

import numpy as np
from numpy.typing import NDArray

from bayesfilter.compiling import REORDER, kernel
from bayesfilter.protocols import Array
from bayesfilter.robot.field import Frame, in_pixels
from bayesfilter.robot.poses import Pose

# All of a scan's beams together count as this many independent ones.
INDEPENDENT = 100.0
# With fewer than this share of them near walls, some of those are there by accident, and the scan
# counts for much less.
CLEAN = 0.85
STEPS = 10
# The first step listens to beams about this far from a wall, in metres; later ones to nearer.
CAPTURE = 0.15
# The field is zero at a wall pixel's centre, while a beam stops about this many pixels before it.
DEEPER = 0.2
# The standard deviations of x, y and heading that a map leaves, for each metre of its resolution.
MAP_ERROR = (0.4, 0.4, 0.15)


@kernel()
def widest(cov: Array) -> float:
    """The variance of position in its least certain direction."""
    return float((cov[0, 0] + cov[1, 1]) / 2 + math.hypot((cov[0, 0] - cov[1, 1]) / 2, cov[0, 1]))


@kernel()
def unmatched(cov: Array, resolution: float) -> Array:
    """The covariance of what matching cannot remove from a place whose covariance is `cov`.

    That is where the map has put its walls and, in a place wider than the steps can reach across,
    the chance that they settle on the wrong wall.
    """
    result = np.empty((3, 3))
    beyond = max(1 - CAPTURE**2 / widest(cov), 0.0)
    for k in range(9):
        result[k // 3, k % 3] = beyond * cov[k // 3, k % 3]
    for k in range(3):
        result[k, k] += (MAP_ERROR[k] * resolution) ** 2
    return result


@kernel(fastmath=REORDER)
def match(
    distance: NDArray[np.float32], frame: Frame, points: Array, std: float, mean: Pose, cov: Array
) -> tuple[Pose, Array]:
    """The iterated Kalman update of N(mean, cov) by "these points lie on walls"."""
    resolution = frame[4]
    std = math.hypot(std, 0.6 * resolution)
    precision = min(1.0, INDEPENDENT / len(points)) / std**2
    prior, posterior, information = np.empty((3, 3)), np.empty((3, 3)), np.empty((3, 3))
    _invert(cov, prior)
    ex = ey = et = 0.0
    scale = max(CAPTURE, 3 * std)
    for _ in range(STEPS):
        x, y, cos, sin = in_pixels(frame, mean[0] + ex, mean[1] + ey, mean[2] + et)
        hxx = hxy = hxt = hyy = hyt = htt = gx = gy = gt = near = 0.0
        for b in range(len(points)):
            u, v = cos * points[b, 0] - sin * points[b, 1], sin * points[b, 0] + cos * points[b, 1]
            deeper = 1 + DEEPER * resolution / math.sqrt(u * u + v * v + 1e-6)
            u, v = u * deeper, v * deeper
            column, row = x + u / resolution - 0.5, y + v / resolution - 0.5
            if not (0 <= row < distance.shape[0] - 1 and 0 <= column < distance.shape[1] - 1):
                continue
            i, j, one = np.uint32(row), np.uint32(column), np.uint32(1)
            right, up = column - j, row - i
            d00, d01 = distance[i, j], distance[i, j + one]
            d10, d11 = distance[i + one, j], distance[i + one, j + one]
            low, high = d00 + right * (d01 - d00), d10 + right * (d11 - d10)
            gap = low + up * (high - low)
            by_column = ((1 - up) * (d01 - d00) + up * (d11 - d10)) / resolution
            by_row = (high - low) / resolution
            jx = frame[2] * by_column - frame[3] * by_row
            jy = frame[3] * by_column + frame[2] * by_row
            jt = by_row * u - by_column * v
            w = 1 / (1 + (gap / scale) ** 2) ** 2  # Geman-McClure
            near += w
            hxx, hxy, hxt = hxx + w * jx * jx, hxy + w * jx * jy, hxt + w * jx * jt
            hyy, hyt, htt = hyy + w * jy * jy, hyt + w * jy * jt, htt + w * jt * jt
            gx, gy, gt = gx + w * jx * gap, gy + w * jy * gap, gt + w * jt * gap
        trust = precision * min(near / (CLEAN * len(points)), 1.0) ** 6
        hessian = (hxx, hxy, hxt, hxy, hyy, hyt, hxt, hyt, htt)
        for k in range(9):
            information[k // 3, k % 3] = prior[k // 3, k % 3] + trust * hessian[k]
        _invert(information, posterior)
        px, py, pt = _times(prior, ex, ey, et)
        dx, dy, dt = _times(posterior, trust * gx + px, trust * gy + py, trust * gt + pt)
        ex, ey, et = ex - dx, ey - dy, et - dt
        if scale <= 3 * std and abs(dx) + abs(dy) + 3 * abs(dt) < 0.002:
            break
        scale = max(0.6 * scale, 3 * std)
    heading = math.pi - (math.pi - mean[2] - et) % math.tau
    return (mean[0] + ex, mean[1] + ey, heading), posterior


@kernel()
def carried(pose: Pose, cov: Array, step: Pose, stds: Pose) -> Array:
    """The covariance after a step from `pose`, with noise along it, across it and in heading."""
    course = pose[2] + math.atan2(step[1], step[0])
    cos, sin, distance = math.cos(course), math.sin(course), math.hypot(step[0], step[1])
    swing, along, across = (-distance * sin, distance * cos, 0.0), (cos, sin, 0.0), (-sin, cos, 0.0)
    result = np.empty((3, 3))
    for j in range(3):
        for k in range(3):
            result[j, k] = (
                cov[j, k]
                + swing[j] * cov[2, k]
                + swing[k] * cov[j, 2]
                + swing[j] * swing[k] * cov[2, 2]
                + along[j] * along[k] * stds[0] ** 2
                + across[j] * across[k] * stds[1] ** 2
            )
    result[2, 2] += stds[2] ** 2
    return result


@kernel(forceinline=True)
def _times(matrix: Array, x: float, y: float, z: float) -> Pose:
    return (
        matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z,
        matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z,
        matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z,
    )


@kernel()
def _invert(matrix: Array, inverse: Array) -> None:
    """By cofactors, for a symmetric 3 x 3 matrix: a LAPACK call would cost as much as a step."""
    for j in range(3):
        for k in range(3):
            a, b, c, d = (j + 1) % 3, (j + 2) % 3, (k + 1) % 3, (k + 2) % 3
            inverse[j, k] = matrix[a, c] * matrix[b, d] - matrix[a, d] * matrix[b, c]
    determinant = _times(matrix, inverse[0, 0], inverse[0, 1], inverse[0, 2])[0]
    for j in range(3):
        for k in range(3):
            inverse[j, k] /= determinant
