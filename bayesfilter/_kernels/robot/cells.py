"""Kernels for a sparse set of (heading, row, column) cells, each packed into one integer key."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import helper, kernel, shared
from bayesfilter._kernels.primitives import max, min
from bayesfilter.protocols import Array, Pose

Keys = NDArray[np.int64]

# Rows and columns are stored plus BIAS, so that a cell may lie off the map on any side.
BITS = 22
BIAS = 1 << (BITS - 1)
MASK = (1 << BITS) - 1
# Noise wider than this many cells is not worth spreading: it could put the robot anywhere.
WIDEST = 16.0
# Taps reach this many standard deviations.
TAILS = 4.5
# Spreading drops probabilities below this.
SMALLEST_SHARE = 1e-11
# A move is spread along columns (0), rows (1), a diagonal (3) and, last, headings (2).
AXES = (0, 1, 3, 2)


@shared
def pack(layer: Any, row: Any, column: Any) -> Any:
    return (((layer << BITS) + row + BIAS) << BITS) + column + BIAS


@shared
def unpack(key: Any) -> tuple[Any, Any, Any]:
    return key >> (2 * BITS), ((key >> BITS) & MASK) - BIAS, (key & MASK) - BIAS


@kernel()
def new_table(entries: int) -> NDArray[np.int32]:
    """An empty hash table of positions in an array of keys."""
    size = 16
    while size < 1.3 * entries:
        size *= 2
    table = np.empty(size, np.int32)
    for slot in range(size):
        table[slot] = -1
    return table


@helper(fastmath=False, forceinline=True)
def slot_of(table: NDArray[np.int32], keys: Keys, key: int) -> np.uint64:
    """The slot that holds the position of `key`, or else the empty one (-1) where it belongs."""
    last = np.uint64(len(table) - 1)
    slot = (np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(38) & last
    while table[slot] >= 0 and keys[np.uint32(table[slot])] != key:
        slot = (slot + np.uint64(1)) & last
    return slot


@helper(fastmath=False)
def fill_taps(taps: Array, mean: float, std: float) -> tuple[int, int]:
    """Write a distribution over whole cells into `taps`; return its first cell and its length.

    Its mean is exact. Splitting mass between two cells already adds variance, so only the rest of
    std^2 is added as blur.
    """
    whole = math.floor(mean + 1e-9)
    part = max(mean - whole, 0.0)
    blur = max(std * std - part * (1 - part), 0.0)
    reach = 1 if blur < 0.5 else math.ceil(TAILS * math.sqrt(blur))
    total = before = 0.0
    for k in range(2 * reach + 2):
        if k > 2 * reach:
            value = 0.0
        elif blur < 0.5:
            value = 1 - blur if k == 1 else blur / 2
        else:
            value = math.exp(-0.5 * (k - reach) ** 2 / blur)
        taps[k] = (1 - part) * value + part * before
        total, before = total + value, value
    for k in range(2 * reach + 2):
        taps[k] /= total
    return whole - reach, 2 * reach + 2


def can_follow(step: Pose, stds: Pose, cell: float) -> bool:
    """Whether a move is short and certain enough for cells to be spread by it."""
    return max(stds[:2]) <= WIDEST * cell and math.hypot(*step[:2]) <= BIAS / 1024 * cell


@kernel()
def spread(keys: Keys, weights: Array, axis: int, motion: Array) -> tuple[Keys, Array]:
    """Move and blur along columns (axis 0), rows (1), headings (2) or a diagonal (3).

    motion[heading, axis] holds the (mean, std) of the move, in cells. A negative std stands for
    the diagonal on which the column falls as the row rises.
    """
    headings = len(motion)
    taps = np.empty((headings, 2 * math.ceil(TAILS * WIDEST) + 2))
    first, length = np.empty(headings, np.int64), np.zeros(headings, np.int64)
    most = 0
    for key in keys:
        layer = key >> (2 * BITS)
        if length[layer] == 0:
            mean, std = motion[layer, axis, 0], motion[layer, axis, 1]
            first[layer], length[layer] = fill_taps(taps[layer], mean, std)
        most += length[layer]
    table, new_keys, new_weights = new_table(most), np.empty(most, np.int64), np.empty(most)
    count = 0
    for i in range(len(keys)):
        layer = keys[i] >> (2 * BITS)
        heading = (layer + first[layer]) % headings - 1
        stride = 1 if axis == 0 else 1 << BITS
        if axis == 3:
            stride += -1 if motion[layer, axis, 1] < 0 else 1
        for k in range(length[layer]):
            heading = heading + 1 if heading + 1 < headings else 0
            share = weights[i] * taps[layer, k]
            if share <= SMALLEST_SHARE:
                continue
            if axis == 2:
                key = keys[i] + ((heading - layer) << (2 * BITS))
            else:
                key = keys[i] + (first[layer] + k) * stride
            slot = slot_of(table, new_keys, key)
            if table[slot] < 0:
                table[slot], new_keys[count], new_weights[count] = count, key, share
                count += 1
            else:
                new_weights[np.uint32(table[slot])] += share
    return new_keys[:count], new_weights[:count]


@kernel()
def plan_move(
    keys: Keys, weights: Array, offset: Pose, step: Pose, stds: Pose, cell: float, headings: int
) -> tuple[Array, Pose]:
    """The `motion` for `spread`, and the lattice's new offset.

    The lattice slides along with the heaviest cell, so that rounding to cells blurs the likeliest
    pose least, and turns not at all.
    """
    angle = math.tau / headings
    distance, bearing = math.hypot(step[0], step[1]) / cell, math.atan2(step[1], step[0])
    heaviest = 0
    for i in range(len(keys)):
        if weights[i] > weights[heaviest]:
            heaviest = i
    course = ((keys[heaviest] >> (2 * BITS)) + offset[2]) * angle + bearing
    slid = (
        (offset[0] + distance * math.cos(course) + 0.5) % 1.0 - 0.5,
        (offset[1] + distance * math.sin(course) + 0.5) % 1.0 - 0.5,
        (offset[2] + step[2] / angle + 0.5) % 1.0 - 0.5,
    )
    along, across = (stds[0] / cell) ** 2, (stds[1] / cell) ** 2
    motion = np.empty((headings, 4, 2))
    for heading in range(headings):
        course = (heading + offset[2]) * angle + bearing
        cos, sin = math.cos(course), math.sin(course)
        motion[heading, 0, 0] = offset[0] + distance * cos - slid[0]
        motion[heading, 1, 0] = offset[1] + distance * sin - slid[1]
        motion[heading, 2, 0] = offset[2] + step[2] / angle - slid[2]
        motion[heading, 3, 0] = 0.0
        # The diagonal carries the covariance of x and y, and as much of the variance of each. An
        # axis that has less variance than that ends up too wide.
        both = (along - across) * cos * sin
        motion[heading, 0, 1] = math.sqrt(max(along * cos**2 + across * sin**2 - abs(both), 0.0))
        motion[heading, 1, 1] = math.sqrt(max(along * sin**2 + across * cos**2 - abs(both), 0.0))
        motion[heading, 2, 1] = min(stds[2] / angle, WIDEST)
        motion[heading, 3, 1] = math.copysign(math.sqrt(abs(both)), both)
    return motion, slid


@kernel()
def weigh(
    keys: Keys, weights: Array, log_likelihoods: Array, negligible: float
) -> tuple[Keys, Array, float]:
    """Bayes' theorem: the cells that still matter, their weights summing to 1, and the log of
    sum(weights * likelihoods)."""
    top = -math.inf
    for value in log_likelihoods:
        top = max(top, value)
    posterior, kept = np.empty(len(keys)), np.empty(len(keys), np.int64)
    total = heaviest = 0.0
    for i in range(len(keys)):
        # No weight is small enough for a cell this far behind to matter.
        behind = log_likelihoods[i] - top
        posterior[i] = weights[i] * math.exp(behind) if behind > -80.0 else 0.0
        total, heaviest = total + posterior[i], max(heaviest, posterior[i])
    count, kept_total = 0, 0.0
    for i in range(len(keys)):
        if posterior[i] > negligible * heaviest:
            kept[count], posterior[count] = keys[i], posterior[i]
            count, kept_total = count + 1, kept_total + posterior[i]
    for i in range(count):
        posterior[i] /= kept_total
    return kept[:count], posterior[:count], top + math.log(total) if count else -math.inf


@kernel(_nrt=False)
def centres(
    keys: Keys, offset: Pose, origin: Pose, cell: float, headings: int, poses: Array
) -> None:
    """Fill `poses` with those of the cells in the world."""
    cos, sin = math.cos(origin[2]), math.sin(origin[2])
    yaw = origin[2] % math.tau
    for i in range(len(keys)):
        heading, row, column = unpack(keys[i])
        x, y = (column + 0.5 + offset[0]) * cell, (row + 0.5 + offset[1]) * cell
        poses[i, 0], poses[i, 1] = origin[0] + cos * x - sin * y, origin[1] + sin * x + cos * y
        turned = yaw + (heading + offset[2]) * (math.tau / headings)
        while turned > math.pi:
            turned -= math.tau
        poses[i, 2] = turned
