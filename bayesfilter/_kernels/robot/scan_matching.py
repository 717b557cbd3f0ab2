"""Matching a scan to the map: robust Gauss-Newton steps on the interpolated distance field."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.angles import wrap
from bayesfilter._kernels.compiling import REORDER, helper, kernel, variable
from bayesfilter._kernels.primitives import local_zeros, max, min, no_unrolling
from bayesfilter._kernels.robot.algebra import discount, invert, newton_step, widest
from bayesfilter._kernels.robot.beams import Optics, Sweep, beam_ends, spread_beams
from bayesfilter._kernels.robot.degeneracy import (
    NO_MOTION,
    faint_motion,
    information_on,
    limit,
    loosen,
)
from bayesfilter._kernels.robot.distance_field import FARTHEST, Frame, in_pixels
from bayesfilter._kernels.robot.outcomes import share_on_walls
from bayesfilter.protocols import Array, Pose

# All of a scan's beams together count as this many independent ones.
INDEPENDENT = 100.0
# With fewer than this share of them near walls, some of those are there by accident, and the scan
# counts for much less.
CLEAN = 0.85
STEPS = 10
# A step shorter than this many metres is the last.
SETTLED = 0.003
# The first step listens to beams at least this far from a wall, in metres; later ones to nearer.
CAPTURE = 0.15
# The field is zero at a wall pixel's centre, while a beam stops about this many pixels before it.
DEEPER = 0.2
# The roughness of mapped walls puts this share of a match's information along them.
ROUGHNESS = 0.04
# A faint motion is searched if the prior's deviation along it is over this, in metres and radians.
LOOSE = 0.06
# In that search, an independent beam gains this many nats by ending on a wall.
NATS_ON_WALL = 3.0
# A search tries this many poses for each standard deviation, out to three on each side.
TRIALS = 4
# In metres and radians.
POLISH_STD = 0.03

# The most points of a scan that are matched to the map.
MATCHED = 400


@kernel(_nrt=False, fastmath=False)
def match(
    distance: NDArray[np.float32],
    frame: Frame,
    points: Array,
    std: float,
    trust: float,
    pose: Array,
    cov: Array,
) -> float:
    """The iterated Kalman update, in place, of N(pose, cov) by "these points lie on walls".

    It takes at most `MATCHED` points (N, 2), and multiplies their information by `trust`. Returns
    their closeness to the walls: the mean robust weight, which is 1 if all lie exactly on one.
    """
    no_unrolling()
    count = min(len(points), MATCHED)
    work = local_zeros((10, count), np.float32)
    if not count or not abs(pose[0] - frame[0]) + abs(pose[1] - frame[1]) < FARTHEST * frame[4]:
        return 0.0
    _in_pixel_units(points, frame[4], work)
    std = math.hypot(std, 0.6 * frame[4])
    independent = min(1.0, INDEPENDENT / count)
    precision = trust * independent / std**2
    scale = max(CAPTURE, 3 * std, min(1.5 * math.sqrt(widest(cov)), 1.0))
    # The information matrix has the match's gradient as a fourth column.
    information, posterior = local_zeros((3, 4)), local_zeros((3, 3))
    offset, gradient = local_zeros((3,)), local_zeros((3,))
    if widest(cov) > CAPTURE**2 * 4:
        # In a wide place, as after a bare corridor, a point's nearest wall may be the wrong one.
        scale = 2 * CAPTURE
        angle = math.atan2(2 * cov[0, 1], cov[0, 0] - cov[1, 1]) / 2
        travel = (math.cos(angle), math.sin(angle), 0.0)
        start = (pose[0], pose[1], pose[2])
        best, _ = _search_along(
            distance, frame, work, start, travel, widest(cov), scale, independent
        )
        offset[0], offset[1] = best * travel[0], best * travel[1]
    faint = on_map = NO_MOTION
    shown = beyond_noise = removed = 0.0
    for step in range(STEPS):
        at = in_pixels(frame, pose[0] + offset[0], pose[1] + offset[1], pose[2] + offset[2])
        hxx, hxy, hxt, hyy, hyt, htt, gx, gy, gt, near = _sums(distance, frame, work, at, scale)
        weight = precision * min(near / count / CLEAN, 1.0) ** 6
        hessian = ((hxx, hxy, hxt), (hxy, hyy, hyt), (hxt, hyt, htt))
        for j in range(3):
            information[j, 3] = weight * (gx, gy, gt)[j]
            for k in range(3):
                information[j, k] = weight * hessian[j][k]
        if step == 0:
            faint, shown, beyond_noise = faint_motion(points, work[4])
        ahead, left, turn = faint
        if ahead or left or turn:
            cos, sin = math.cos(pose[2] + offset[2]), math.sin(pose[2] + offset[2])
            on_map = (cos * ahead - sin * left, sin * ahead + cos * left, turn)
            removed = limit(information, on_map, weight * near * shown)
            if step == 0 and not shown:
                loosen(cov, on_map)
        if step == 0:
            invert(cov)  # From here on it is the prior's information.
        for j in range(3):
            gradient[j] = information[j, 3]
            for k in range(3):
                posterior[j, k] = cov[j, k] + information[j, k]
                gradient[j] += cov[j, k] * offset[k]
        change = newton_step(posterior, gradient, offset)
        if scale <= 3 * std and change < SETTLED:
            break
        scale = max(0.6 * scale, 3 * std)
    # One noisy scan may seem to show a faint motion, and must not narrow the covariance for good.
    if shown:
        most = weight * near * beyond_noise
        variance = 1 / information_on(on_map, cov)
        if variance * (ahead**2 + left**2 + turn**2) > LOOSE**2:
            # A feature that fits better beyond the steps' reach must not narrow the covariance.
            # The pose does not jump there, because on an inexact map it may be another feature.
            reached = (pose[0] + offset[0], pose[1] + offset[1], pose[2] + offset[2])
            nats = NATS_ON_WALL * weight * std**2
            _, error = _search_along(
                distance, frame, work, reached, on_map, variance, 3 * std, nats
            )
            most = min(most, max(1 / error - 1 / variance, 0.0))
        removed += limit(information, on_map, most)
    # What was removed from a travel was roughness too, and must not be taken off twice.
    rough = ROUGHNESS * weight * (hxx + hyy)
    discount(information, rough if turn else max(rough - removed, 0.0))
    for j in range(3):
        pose[j] += offset[j]
        for k in range(3):
            cov[j, k] += information[j, k]
    pose[2] = wrap(pose[2])
    invert(cov)
    return float(near / count)


@helper(fastmath=REORDER)
def _in_pixel_units(points: Array, resolution: float, work: NDArray[np.float32]) -> None:
    """Fill the first two rows of `work`, as `_sums` takes them."""
    for b in range(work.shape[1]):
        u, v = points[b, 0] / resolution, points[b, 1] / resolution
        deeper = 1 + DEEPER / math.sqrt(u * u + v * v + 1e-6)
        work[0, b], work[1, b] = u * deeper, v * deeper


@helper(fastmath=False)
def _search_along(
    distance: NDArray[np.float32],
    frame: Frame,
    work: NDArray[np.float32],
    start: Pose,
    motion: Pose,
    variance: float,
    scale: float,
    nats: float,
) -> tuple[float, float]:
    """A histogram filter over the amount of a motion from `start`, with a prior N(0, variance).

    Each point adds `nats` times its weight at that `scale` to the log-likelihood. Returns the most
    probable amount, and the posterior's mean squared amount.
    """
    no_unrolling()
    middle = 3 * TRIALS
    logs = local_zeros((2 * middle + 1,))
    spacing = math.sqrt(variance) / TRIALS
    best = 0
    for k in range(len(logs)):
        amount = (k - middle) * spacing
        x, y, turn = amount * motion[0], amount * motion[1], amount * motion[2]
        # A turn moves the robot along a chord, which lies at half of its angle.
        cos, sin = math.cos(turn / 2), math.sin(turn / 2)
        x, y = cos * x - sin * y, sin * x + cos * y
        at = in_pixels(frame, start[0] + x, start[1] + y, start[2] + turn)
        on_walls = _sums(distance, frame, work, at, scale)[9]
        logs[k] = nats * on_walls - amount**2 / variance / 2
        if logs[k] > logs[best]:
            best = k
    total = squares = 0.0
    for k in range(len(logs)):
        share = math.exp(logs[k] - logs[best])
        total += share
        squares += share * (k - middle) ** 2
    # A cell's own variance is a twelfth of its width squared.
    return (best - middle) * spacing, (squares / total + 1 / 12) * spacing**2


@kernel(fastmath=False)
def polished(
    distance: NDArray[np.float32],
    walls: NDArray[np.bool_],
    frame: Frame,
    ranges: Array,
    directions: Array,
    optics: Optics,
    sweep: Sweep,
    stride: int,
    pose: Pose,
) -> tuple[Pose, float, float, float]:
    """A pose that is good to a few centimetres, matched to the map by one beam in `stride`.

    Also returns its `share_on_walls`, its variance in the direction that the map fixes least, and
    the closeness that `match` gives.
    """
    no_unrolling()
    count = (len(ranges) + stride - 1) // stride
    few_ranges, few_directions = np.empty(count), np.empty((count, 2))
    for b in range(count):
        few_ranges[b] = ranges[b * stride]
        few_directions[b, 0] = directions[b * stride, 0]
        few_directions[b, 1] = directions[b * stride, 1]
    points, _ = hits_to_match(beam_ends(few_ranges, few_directions, optics, sweep))
    mean, cov = local_zeros((3,)), local_zeros((3, 3))
    for j in range(3):
        mean[j], cov[j, j] = pose[j], POLISH_STD**2
    std = optics[7]
    closeness = match(distance, frame, points, std, 1.0, mean, cov)
    fit = share_on_walls(distance, walls, frame, mean, points, std)
    return (mean[0], mean[1], mean[2]), fit, widest(cov), closeness


@helper(fastmath=True)
def _sums(
    distance: NDArray[np.float32],
    frame: Frame,
    work: NDArray[np.float32],
    pose: tuple[float, float, float, float],
    scale: float,
) -> tuple[Any, ...]:
    """The upper triangle of J'WJ, then J'Wd and the sum of W, for distances d with Jacobian J.

    Rows 0 and 1 of `work` hold the points in pixels, and the rest are scratch. The look-ups have a
    loop to themselves so that the arithmetic before and after them vectorizes. Row 4 is left with
    the points' weights.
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
        # Geman-McClure. A slope above 1 is the cliff at the field's edge, which is no wall.
        w = root * root if jx * jx + jy * jy < f32(4) else zero
        work[4, b] = w
        hxx, hxy, hxt = hxx + w * jx * jx, hxy + w * jx * jy, hxt + w * jx * jt
        hyy, hyt, htt = hyy + w * jy * jy, hyt + w * jy * jt, htt + w * jt * jt
        gx, gy, gt, near = gx + w * jx * gap, gy + w * jy * gap, gt + w * jt * gap, near + w
    return hxx, hxy, hxt, hyy, hyt, htt, gx, gy, gt, near


@kernel(fastmath=REORDER)
def hits_to_match(ends: Array) -> tuple[Array, float]:
    """The points to match to the map, and the longest range."""
    chosen = spread_beams(ends, variable(MATCHED), 0.0)
    points = np.empty((len(chosen), 2))
    longest = 0.0
    for p in range(len(chosen)):
        points[p, 0], points[p, 1] = ends[chosen[p], 0], ends[chosen[p], 1]
        longest = max(longest, ends[chosen[p], 2])
    return points, longest
