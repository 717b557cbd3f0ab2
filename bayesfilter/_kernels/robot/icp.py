"""Matching a scan to an earlier one of the same laser: point-to-line ICP (Censi, 2008).

A point is paired with the earlier beam that has its bearing, so no search is needed. The unknowns
are the step (x, y, heading) between the scans, and how much more the robot turned during the later
sweep than its odometry said.
"""

import math

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import REORDER, helper, kernel, pasted, variable
from bayesfilter._kernels.primitives import local_zeros, max, min, no_unrolling, whole
from bayesfilter._kernels.robot.algebra import discount, invert, newton_step, widest
from bayesfilter._kernels.robot.beams import (
    FULL_WEIGHT,
    NO_RETURN,
    Optics,
    Sweep,
    beam_ends,
    spread_beams,
    turned,
)
from bayesfilter._kernels.robot.degeneracy import limit, weakest_turn
from bayesfilter.protocols import Array, Pose

# Where a reference's beams point: the laser's x and y, the first angle, the increment, and the
# longest range that the laser has returned.
Fan = tuple[float, float, float, float, float]

# A match uses this many beams, which count as at most INDEPENDENT independent ones.
SAMPLES = 64
INDEPENDENT = 24.0
# Added to a laser's own noise, in metres, as surfaces are not quite flat.
ROUGHNESS = 0.012
# A surface's direction is taken between points about this far to each side, in metres.
BASELINE = 0.16
# Two scans agree on a point that is within this many metres, plus this share of its range.
TOLERANCE = 0.1
TOLERANCE_PER_METRE = 0.02
# Nearer points, in metres, may be on the robot itself, and would vote for standing still.
OWN_BODY = 0.45
# For each point that has moved, this many that seem to match are on the same moving things.
MOVING = 0.3
# The variance of direction, in square radians, from which a surface is short.
SHORT_SURFACE = 0.03
# A turn is unseen if the points move across their surfaces by less than this share of their travel,
# in the mean of the squares. A noise of 3 cm alone gives about 0.02.
UNSEEN_TURN = 0.045
# The wheels know a turn if its standard deviation is under this many radians. Stalled ones do not.
KNOWN_TURN = 0.1
# Empty space in both scans counts as this much of a point on which they agree.
EMPTY_AGREES = 0.25
# The scale of the robust weights, in metres: for a good first guess, and for a poor one.
NARROW, WIDE = 0.08, 0.4
# With this overlap a match is good enough to look for no better. Another first guess must improve
# the overlap by BETTER to be believed.
GOOD_OVERLAP, BETTER = 0.85, 0.1
# A match is loose if it leaves the position this uncertain, in metres.
LOOSE = 0.05
# The wheels have slipped if the squared Mahalanobis distance to the scans' step is above this.
SLIP_GATE = 22.0
# The standard deviations of a step that owes nothing to the wheels, in metres and radians.
UNKNOWN_STEP = (0.25, 0.25, 0.3)

# The first guesses that are tried in turn, until one fits. Each is added to the step ahead, to its
# turn, and in standard deviations to the turn during the sweep. The first two start from the
# wheels, with narrow and then wide weights, and the next three from the caller's other guesses.
RESTARTS = (
    *[(0.0, 0.0, 0.0)] * 5,
    *[(0.0, turn, 0.0) for turn in (0.25, -0.25, 0.55, -0.55)],
    *[(ahead, 0.0, 0.0) for ahead in (0.4, -0.4)],
    *[(0.0, 0.0, sweep) for sweep in (2.0, -2.0, 4.5, -4.5)],
)

AGREES, DISAGREES, BOTH_EMPTY, UNSEEN = range(4)


@kernel(fastmath=REORDER)
def surfaces(ends: Array, optics: Optics) -> Array:
    """For each beam, its `ends` and the surface there: (x, y, range, normal, offset, variance).

    The surface is the line normal . point = offset, and the variance is that of its direction.
    The normal is zero where the neighbouring beams lie on no line.
    """
    count = len(ends)
    increment = abs(optics[3])
    noise = min(optics[7], 0.02)
    result = np.empty((count, 7))
    for b in range(count):
        x, y, length = ends[b, 0], ends[b, 1], ends[b, 2]
        result[b, 0], result[b, 1], result[b, 2] = x, y, length
        result[b, 3] = result[b, 4] = result[b, 5] = result[b, 6] = 0.0
        if length <= 0:
            continue
        side = whole(min(BASELINE / (length * increment + 1e-9) + 1, 0.35 / (increment + 1e-9)))
        for apart in (side, side // 3):
            if not 0 < apart <= min(b, count - 1 - b):
                continue
            left, right = b - apart, b + apart
            dx, dy = ends[right, 0] - ends[left, 0], ends[right, 1] - ends[left, 1]
            chord = math.sqrt(dx * dx + dy * dy) + 1e-9
            nx, ny = dy / chord, -dx / chord
            bulge = nx * (ends[left, 0] - x) + ny * (ends[left, 1] - y)
            # A chord that lies along the beam joins an edge to the wall behind it.
            facing = chord < 20 * apart * increment * length
            straight = abs(bulge) < 0.01 + min(0.1 * chord, 0.05)
            if ends[left, 2] > 0 and ends[right, 2] > 0 and facing and straight:
                result[b, 3], result[b, 4] = nx, ny
                result[b, 5] = nx * x + ny * y + bulge * (2 / 3)
                result[b, 6] = min(2 * (noise / chord) ** 2, 0.5)
                break
    return result


@helper(fastmath=REORDER, forceinline=True)
def _bearing(x: float, y: float) -> float:
    """atan2(y, x) to 1e-4, several times as fast, by an odd polynomial in the smaller ratio."""
    ratio = min(abs(x), abs(y)) / (max(abs(x), abs(y)) + 1e-30)
    square = ratio * ratio
    angle = ratio * (0.9992138 + square * (-0.3211750 + square * (0.1462645 - square * 0.0389865)))
    angle = math.pi / 2 - angle if abs(y) > abs(x) else angle
    angle = math.pi - angle if x < 0 else angle
    return -angle if y < 0 else angle


@helper(fastmath=REORDER, forceinline=True)
def in_polar(fan: Fan, x: float, y: float) -> tuple[float, float]:
    """A point's bearing from the laser, counted in beams, and its range."""
    laser_x, laser_y, first, increment, _ = fan
    dx, dy = x - laser_x, y - laser_y
    turns = (_bearing(dx, dy) - first + increment / 2) * math.copysign(1 / math.tau, increment)
    return (turns - np.floor(turns)) * abs(math.tau / increment), math.sqrt(dx * dx + dy * dy)


@helper(fastmath=REORDER, forceinline=True)
def compare(
    reference: Array, fan: Fan, point: tuple[float, float], polar: tuple[float, float], hit: bool
) -> tuple[int, int]:
    """What the reference says of a point in its frame, and which of its beams points there.

    The point is where a beam ended or, if not `hit`, a place that it passed through.
    """
    x, y = point
    position, length = polar
    if not position < len(reference):
        return UNSEEN, 0
    b = whole(position)
    seen = reference[b, 2]
    if seen == NO_RETURN and not hit:
        return BOTH_EMPTY, b
    if not hit:
        return (DISAGREES if 0 < seen < length else UNSEEN), b
    tolerance = TOLERANCE + TOLERANCE_PER_METRE * length
    off_line = reference[b, 3] * x + reference[b, 4] * y - reference[b, 5]
    if reference[b, 6] > 0 and abs(off_line) < tolerance and abs(seen - length) < 5 * tolerance:
        return AGREES, b
    for k in range(max(b - 1, 0), min(b + 2, len(reference))):
        if reference[k, 2] > 0 and abs(reference[k, 2] - length) < tolerance:
            return AGREES, k
    visible = seen > 0 or (seen == NO_RETURN and length < 0.85 * fan[4])
    return (DISAGREES if visible else UNSEEN), b


@helper(fastmath=REORDER)
def _linearize(
    reference: Array,
    fan: Fan,
    points: Array,
    state: Array,
    scale: float,
    caution: float,
    unseen: float,
    equations: Array,
) -> tuple[float, float]:
    """Fill `equations` with [J'WJ | J'Wr] at `state`. Returns the overlap, and the sum of W.

    `unseen` is `UNSEEN_TURN`, or 0 to keep the information on every turn.
    """
    cos, sin = math.cos(state[2]), math.sin(state[2])
    # With no points to compare, the overlap is good.
    agreeing, compared = 1.8, 2.0
    support = spurious = sum_x = sum_y = squares = 0.0
    # With no branch and no look-up, this loop vectorizes.
    for p in range(points.shape[1]):
        x, y = turned(points[0, p], points[1, p], points[2, p] * state[3])
        points[4, p] = cos * x - sin * y + state[0]
        points[5, p] = sin * x + cos * y + state[1]
        points[6, p], points[7, p] = in_polar(fan, points[4, p], points[5, p])
    rows = 0
    for p in range(points.shape[1]):
        x, y, length = points[4, p], points[5, p], points[3, p]
        hit = length > 0
        verdict, b = compare(reference, fan, (x, y), (points[6, p], points[7, p]), hit)
        if verdict == UNSEEN or 0 < length < OWN_BODY:
            continue
        share = EMPTY_AGREES if verdict == BOTH_EMPTY else 1.0
        if verdict == DISAGREES and 0 < reference[b, 2] < min(length, FULL_WEIGHT):
            # Someone close by has stepped aside. That counts as little as their stepping in did.
            share = reference[b, 2] / min(length, FULL_WEIGHT)
        compared += share
        agreeing += 0.0 if verdict == DISAGREES else share
        if not hit or reference[b, 6] == 0 or abs(reference[b, 2] - length) > 1.5:
            continue
        nx, ny = reference[b, 3], reference[b, 4]
        residual = nx * x + ny * y - reference[b, 5]
        # The square root of a Geman-McClure weight, which is less for long beams.
        root = 1 / ((1 + (residual / scale) ** 2) * (1 + (length / 17) ** 2))
        # Short surfaces, whose direction is uncertain, are often legs and bodies.
        root /= 1 + caution * reference[b, 6] / SHORT_SURFACE
        dx, dy = x - state[0], y - state[1]
        lever = root * (ny * dx - nx * dy)
        points[8, rows] = root * nx
        points[9, rows] = root * ny
        points[10, rows] = lever
        points[11, rows] = lever * points[2, p]
        points[12, rows] = root * residual
        rows += 1
        weight = root * root
        support += weight
        spurious += weight * reference[b, 6]
        sum_x += weight * dx
        sum_y += weight * dy
        squares += weight * (dx * dx + dy * dy)
    for j in range(4):
        for k in range(j, 5):
            total = 0.0
            for row in range(rows):
                total += points[8 + j, row] * points[8 + k, row]
            equations[j, k] = total
            if k < 4:
                equations[k, j] = total
    # While scans disagree, the few points that match say nothing of the room's shape.
    if agreeing > GOOD_OVERLAP * compared:
        turn, share, _ = weakest_turn(equations, (support, sum_x, sum_y, squares))
        if share < unseen:
            limit(equations, turn, 0.0)
    discount(equations, spurious + 0.3 + caution * (spurious / 2 + MOVING * (compared - agreeing)))
    return agreeing / compared, support


@pasted
def _descend(
    reference: Array,
    fan: Fan,
    points: Array,
    state: Array,
    precisions: tuple[float, float, float, float, float],
    scale: float,
    caution: float,
    unseen: float,
    posterior: Array,
    scratch: tuple[Array, Array],
) -> tuple[float, float]:
    """Gauss-Newton steps from `state`, which is also the mean of a wide prior.

    `precisions` are the prior's four and a point's. Fills `posterior` with the covariance, and
    returns the overlap and the weight of the matched points.
    """
    start = (state[0], state[1], state[2], state[3])
    equations, gradient = scratch
    overlap = support = 0.0
    for _ in range(10):
        overlap, support = _linearize(
            reference, fan, points, state, scale, caution, unseen, equations
        )
        precision = precisions[4] * min(1.0, INDEPENDENT / (support + 1e-9))
        for j in range(4):
            for k in range(4):
                posterior[j, k] = precision * equations[j, k]
            posterior[j, j] += precisions[j]
            gradient[j] = precision * equations[j, 4] + precisions[j] * (state[j] - start[j])
        change = newton_step(posterior, gradient, state)
        if scale <= NARROW and change < 0.015:
            break
        scale = max(0.6 * scale, NARROW)
    return overlap, support


@kernel(fastmath=REORDER)
def _sample(ends: Array, chosen: NDArray[np.int64], fan: Fan) -> Array:
    """Four rows: x, y, the phase of the sweep, and the range. Nine more are scratch space.

    A beam with no return gives a point on its way.
    """
    points = np.empty((13, len(chosen)))
    for p in range(len(chosen)):
        b = chosen[p]
        stretch = min(0.8 * fan[4], 6.0) if ends[b, 2] == NO_RETURN else 1.0
        points[0, p] = fan[0] + stretch * (ends[b, 0] - fan[0])
        points[1, p] = fan[1] + stretch * (ends[b, 1] - fan[1])
        points[2, p] = b / max(len(ends) - 1, 1)
        points[3, p] = ends[b, 2]
    return points


@kernel(fastmath=REORDER, _nrt=False)
def looks_alike(
    earlier: Array, ranges: Array, increment: float, turn: float, motion: float
) -> bool:
    """A quick test that most ranges are those of a scan from before a `turn`.

    It allows for `motion` besides, which changes ranges, shifts edges and uncovers what was hidden.
    """
    count = len(ranges)
    swing = motion / FULL_WEIGHT
    if len(earlier) != count or not abs(turn) + swing < abs(increment) * count:
        return False
    shift = whole(np.rint(turn / increment))
    slack = whole(np.rint(swing / abs(increment)))
    alike = compared = 0
    for b in range(max(slack - shift, 0), count - max(slack + shift, 0), count // SAMPLES + 1):
        now = ranges[b]
        before = earlier[b + shift - slack], earlier[b + shift], earlier[b + shift + slack]
        if 0 < before[1] < math.inf or 0 < now < math.inf:
            gap = min(abs(now - before[1]), abs(now - before[0]), abs(now - before[2]))
            compared += 1
            alike += gap < motion + TOLERANCE + TOLERANCE_PER_METRE * min(now, before[1])
    return alike >= (GOOD_OVERLAP - min(motion, BETTER)) * compared


@kernel(fastmath=REORDER)
def overlap_after(reference: Array, fan: Fan, ends: Array, step: Pose) -> float:
    """The share of points on which a scan agrees with a reference taken one `step` before."""
    points = _sample(ends, spread_beams(ends, variable(SAMPLES), 1.0), fan)
    state = local_zeros((4,))
    state[0], state[1], state[2] = step
    return _linearize(reference, fan, points, state, NARROW, 0.0, 0.0, local_zeros((4, 5)))[0]


@kernel(fastmath=REORDER)
def register(
    reference: Array,
    fan: Fan,
    ranges: Array,
    directions: Array,
    optics: Optics,
    sweep: Sweep,
    expected: Pose,
    stds: tuple[float, float, float],
    guesses: tuple[float, ...],
    caution: float,
    cov: Array,
) -> tuple[Pose, float, float, float, bool]:
    """The step from the reference's pose to this scan's, whose covariance goes into `cov`.

    The wheels report `expected`. `stds` are those of its position, its heading, and the turn in
    `sweep`. `guesses` holds three more steps, end to end, that are tried if that one does not fit:
    the last scan's carried on at the same speed, the last scan's itself, and the wheels' if they
    have mistaken the direction of travel since.
    `caution`, from 0 to 1, says how much is asked of the scans before they overrule the wheels.

    Returns the step, the further turn during the sweep, the share of points on which the scans
    agree, the weight of the matched points, and whether the wheels slipped.
    """
    no_unrolling()
    ends = beam_ends(ranges, directions, optics, sweep)
    points = _sample(ends, spread_beams(ends, variable(SAMPLES), 1.0), fan)
    precisions = (
        1 / (UNKNOWN_STEP[0] ** 2 + stds[0] ** 2),
        1 / (UNKNOWN_STEP[1] ** 2 + stds[0] ** 2),
        1 / (UNKNOWN_STEP[2] ** 2 + stds[1] ** 2),
        1 / (stds[2] ** 2 + 1e-12),
        1 / (optics[7] ** 2 + ROUGHNESS**2),
    )
    # Where the wheels cannot tell the turn, even a doubtful match is better than none.
    unseen = UNSEEN_TURN if stds[1] < KNOWN_TURN else 0.0
    states, posteriors = local_zeros((2, 4)), local_zeros((2, 4, 4))
    scratch = local_zeros((4, 5)), local_zeros((4,))
    best, trial = 0, 0
    overlap = support = -1.0
    is_loose = False
    for attempt in range(len(RESTARTS) if stds[2] > 0.03 else len(RESTARTS) - 4):
        state = states[trial]
        for j in range(3):
            state[j] = guesses[3 * (attempt - 2) + j] if 2 <= attempt < 5 else expected[j]
        ahead, turn, further_turn = RESTARTS[attempt]
        state[0] += ahead
        state[2] += turn
        state[3] = further_turn * stds[2]
        scale = WIDE if attempt else NARROW
        found, weight = _descend(
            reference,
            fan,
            points,
            state,
            precisions,
            scale,
            caution,
            unseen,
            posteriors[trial],
            scratch,
        )
        # A guess must also match many points: scans that look at nothing in common always agree.
        margin = 0.03 if attempt < 2 else BETTER / (2 if is_loose else 1)
        if attempt and _is_a_leap(state, expected, guesses):
            margin = 2.5 * BETTER
        if found > overlap + margin and weight > support:
            overlap, support = found, weight
            best, trial = trial, 1 - trial
        # In a corridor the walls agree wherever the robot is, so a few points must decide.
        is_loose = widest(posteriors[best]) > LOOSE**2
        if is_loose and attempt < 3:
            enough = GOOD_OVERLAP + BETTER
        else:
            enough = GOOD_OVERLAP - (BETTER if attempt and stds[2] <= 0.03 else 0.0)
        if overlap >= enough:
            break
    state = states[best]
    # Scans that share under half of their points say little about the step. A leap needs more, as
    # the match may be with something that moves, such as the floor under a rocking laser.
    needed = GOOD_OVERLAP - BETTER / 2 if _is_a_leap(state, expected, guesses) else 0.5
    slipped = _fuse(state, posteriors[best], expected, stds, overlap > needed, cov)
    return (state[0], state[1], state[2]), state[3], overlap, support, slipped


@helper(fastmath=REORDER)
def _is_a_leap(state: Array, expected: Pose, guesses: tuple[float, ...]) -> bool:
    """Whether a step is far from the wheels', either way, and from what the last speed gives."""
    speed = math.hypot(guesses[0] - guesses[3], guesses[1] - guesses[4])
    from_wheels = math.hypot(state[0] - expected[0], state[1] - expected[1])
    from_coasting = math.hypot(state[0] - guesses[0], state[1] - guesses[1])
    from_reversed = math.hypot(state[0] - guesses[6], state[1] - guesses[7])
    return min(from_wheels, from_coasting, from_reversed) > TOLERANCE + 0.5 * speed


@helper(fastmath=REORDER)
def _fuse(
    state: Array, scans: Array, expected: Pose, stds: Pose, believed: bool, cov: Array
) -> bool:
    """Combine the scans' step with the wheels', unless the wheels slipped. Returns whether so.

    `state` is the scans' step, and `scans` its covariance.
    """
    no_unrolling()
    variances = (stds[0] ** 2 + 1e-8, stds[0] ** 2 + 1e-8, stds[1] ** 2 + 1e-8)
    gap = (state[0] - expected[0], state[1] - expected[1], state[2] - expected[2])
    inflation = 1.0 if believed else 1e6
    precision = local_zeros((3, 3))
    for j in range(3):
        for k in range(3):
            scans[j, k] *= inflation
            precision[j, k] = scans[j, k]
        precision[j, j] += variances[j]
    invert(precision)
    distance = 0.0
    for j in range(3):
        for k in range(3):
            distance += gap[j] * precision[j, k] * gap[k]
    slipped = distance > SLIP_GATE
    for j in range(3):
        if not slipped:
            state[j] = expected[j]
        for k in range(3):
            gain = variances[j] * precision[j, k]
            if slipped:
                cov[j, k] = scans[j, k]
            else:
                state[j] += gain * gap[k]
                cov[j, k] = ((j == k) - gain) * variances[k]
    state[3] /= inflation
    return slipped
