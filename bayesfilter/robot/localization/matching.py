"""The pose below the cell: robust Gauss-Newton steps on the interpolated distance field."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import kernel
from bayesfilter._math.angles import wrap
from bayesfilter.protocols import Array
from bayesfilter.robot.maps.distance_field import FARTHEST, Frame, in_pixels
from bayesfilter.robot.poses import Pose

# All of a scan's beams together count as this many independent ones.
INDEPENDENT = 100.0
# With fewer than this share of them near walls, some of those are there by accident, and the scan
# counts for much less.
CLEAN = 0.85
STEPS = 10
# A step shorter than this many metres is the last.
SETTLED = 0.002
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


@kernel()
def match(
    distance: NDArray[np.float32], frame: Frame, points: Array, std: float, mean: Pose, cov: Array
) -> tuple[Pose, Array]:
    """The iterated Kalman update of N(mean, cov) by "these points lie on walls"."""
    resolution, n = frame[4], len(points)
    std = math.hypot(std, 0.6 * resolution)
    precision = min(1.0, INDEPENDENT / n) / std**2
    work = np.empty((10, n), np.float32)
    for b in range(n):
        u, v = points[b, 0] / resolution, points[b, 1] / resolution
        deeper = 1 + DEEPER / math.sqrt(u * u + v * v + 1e-6)
        work[0, b], work[1, b] = u * deeper, v * deeper
    prior, posterior, information = np.empty((3, 3)), np.empty((3, 3)), np.empty((3, 3))
    _invert(cov, prior)
    ex = ey = et = 0.0
    scale = max(CAPTURE, 3 * std)
    for _ in range(STEPS):
        pose = in_pixels(frame, mean[0] + ex, mean[1] + ey, mean[2] + et)
        if not abs(pose[0]) + abs(pose[1]) + abs(pose[2]) < FARTHEST:  # or NaN
            return mean, cov
        hxx, hxy, hxt, hyy, hyt, htt, gx, gy, gt, near = _sums(distance, frame, work, pose, scale)
        trust = precision * min(near / (CLEAN * n), 1.0) ** 6
        hessian = (hxx, hxy, hxt, hxy, hyy, hyt, hxt, hyt, htt)
        for k in range(9):
            information[k // 3, k % 3] = prior[k // 3, k % 3] + trust * hessian[k]
        _invert(information, posterior)
        px, py, pt = _times(prior, ex, ey, et)
        dx, dy, dt = _times(posterior, trust * gx + px, trust * gy + py, trust * gt + pt)
        ex, ey, et = ex - dx, ey - dy, et - dt
        if scale <= 3 * std and abs(dx) + abs(dy) + 3 * abs(dt) < SETTLED:
            break
        scale = max(0.6 * scale, 3 * std)
    return (mean[0] + ex, mean[1] + ey, wrap(mean[2] + et)), posterior


@kernel(fastmath=True)
def _sums(
    distance: NDArray[np.float32],
    frame: Frame,
    work: NDArray[np.float32],
    pose: tuple[float, float, float, float],
    scale: float,
) -> tuple[Any, ...]:
    """The upper triangle of J'WJ, then J'Wd and the sum of W, for distances d with Jacobian J.

    Rows 0 and 1 of `work` hold the points in pixels, and the rest are scratch. The look-ups have a
    loop to themselves so that the arithmetic before and after them vectorizes.
    """
    f32, n, (rows, columns) = np.float32, work.shape[1], distance.shape
    x, y, cos, sin = f32(pose[0] - 0.5), f32(pose[1] - 0.5), f32(pose[2]), f32(pose[3])
    zero, one, last_row, last_column = f32(0), f32(1), f32(rows - 2), f32(columns - 2)
    for b in range(n):
        u, v = cos * work[0, b] - sin * work[1, b], sin * work[0, b] + cos * work[1, b]
        work[2, b], work[3, b] = u, v
        work[4, b] = min(max(x + u, zero), last_column)
        work[5, b] = min(max(y + v, zero), last_row)
    for b in range(n):
        i, j, step = np.uint32(work[5, b]), np.uint32(work[4, b]), np.uint32(1)
        work[6, b], work[7, b] = distance[i, j], distance[i, j + step]
        work[8, b], work[9, b] = distance[i + step, j], distance[i + step, j + step]
    c, s, per_metre = f32(frame[2] / frame[4]), f32(frame[3] / frame[4]), f32(1 / scale)
    hxx = hxy = hxt = hyy = hyt = htt = gx = gy = gt = near = zero
    for b in range(n):
        right, up = work[4, b] - np.floor(work[4, b]), work[5, b] - np.floor(work[5, b])
        along_low, along_high = work[7, b] - work[6, b], work[9, b] - work[8, b]
        low = work[6, b] + right * along_low
        by_row = work[8, b] + right * along_high - low
        by_column = along_low + up * (along_high - along_low)
        gap = low + up * by_row
        jx, jy = c * by_column - s * by_row, s * by_column + c * by_row
        jt = by_row * work[2, b] - by_column * work[3, b]
        root = one / (one + gap * gap * per_metre * per_metre)
        w = root * root  # Geman-McClure
        hxx, hxy, hxt = hxx + w * jx * jx, hxy + w * jx * jy, hxt + w * jx * jt
        hyy, hyt, htt = hyy + w * jy * jy, hyt + w * jy * jt, htt + w * jt * jt
        gx, gy, gt, near = gx + w * jx * gap, gy + w * jy * gap, gt + w * jt * gap, near + w
    return hxx, hxy, hxt, hyy, hyt, htt, gx, gy, gt, near


@kernel()
def carry(result: Array, pose: Pose, cov: Array, step: Pose, stds: Pose) -> tuple[float, float]:
    """Add to `result` what `cov` becomes after a step from `pose`, with noise along it, across it
    and in heading. Returns the largest standard deviation of position, and that of heading."""
    course = pose[2] + math.atan2(step[1], step[0])
    cos, sin, distance = math.cos(course), math.sin(course), math.hypot(step[0], step[1])
    swing, along, across = (-distance * sin, distance * cos, 0.0), (cos, sin, 0.0), (-sin, cos, 0.0)
    for j in range(3):
        for k in range(3):
            result[j, k] += (
                cov[j, k]
                + swing[j] * cov[2, k]
                + swing[k] * cov[j, 2]
                + swing[j] * swing[k] * cov[2, 2]
                + along[j] * along[k] * stds[0] ** 2
                + across[j] * across[k] * stds[1] ** 2
            )
    result[2, 2] += stds[2] ** 2
    return math.sqrt(widest(result)), math.sqrt(result[2, 2])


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
