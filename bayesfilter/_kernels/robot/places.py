"""Kernels that move, weigh and merge the places where a robot may be."""

import math

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.angles import wrap
from bayesfilter._kernels.compiling import REORDER, helper, kernel
from bayesfilter._kernels.primitives import local_zeros, max, min, no_unrolling
from bayesfilter._kernels.robot.algebra import propagate
from bayesfilter._kernels.robot.distance_field import Frame
from bayesfilter._kernels.robot.outcomes import (
    OFF_THE_MAP,
    UNMAPPED,
    Symbols,
    fill_symbols,
    share_on_walls,
)
from bayesfilter._kernels.robot.scan_matching import match
from bayesfilter.protocols import Array, Pose

# The right place's states come first, with SILENT the last of them, and then a wrong place's.
SILENT = 4
STATES = 9

# Maps are a little out of shape, and scan odometry drifts. These variances of position and heading
# are added for each metre driven, and the second for each radian turned too.
DRIFT = (0.002, 0.0003)
# Places within this many metres and radians of each other are one.
SAME_PLACE = (0.35, 0.15)
# Scans fit a place if this share of their points lie on walls, in a running mean of this rate.
FITS, FIT_RATE = 0.65, 0.25


@helper(fastmath=REORDER)
def weigh(
    symbols: Symbols, count: int, transitions: Array, emissions: Array, states: Array
) -> float:
    """The forward algorithm: update `states` in place, and return the log-likelihood ratio."""
    scratch = local_zeros((STATES,))
    total = 0.0
    ratio = 1.0
    for s in range(count):
        outcome = symbols[s, 0]
        for to in range(STATES):
            scratch[to] = 0.0
        for origin in range(STATES):
            for to in range(STATES):
                scratch[to] += states[origin] * transitions[origin, to]
        if (outcome == UNMAPPED) | (outcome == OFF_THE_MAP):
            # A robot may stay off the map for any time, so there the silence does not wear off.
            for to in range(SILENT + 1):
                scratch[to] += states[SILENT] * ((to == SILENT) - transitions[SILENT, to])
        likelihoods = emissions[outcome, symbols[s, 1], symbols[s, 2]]
        right = wrong = 0.0
        for state in range(SILENT + 1, STATES):
            scratch[state] *= likelihoods[state]
            wrong += scratch[state]
        for state in range(SILENT + 1):
            scratch[state] *= wrong if state == SILENT else likelihoods[state]
            right += scratch[state]
        for state in range(STATES):
            states[state] = scratch[state] * (1 / right if state <= SILENT else 1 / wrong)
        # A logarithm at each probe would take most of the time.
        ratio *= right / wrong
        if not 1e-100 < ratio < 1e100:
            total += math.log(ratio)
            ratio = 1.0
    return total + math.log(ratio)


@kernel(_nrt=False, fastmath=False)
def predict_places(poses: Array, covs: Array, step: Pose, step_cov: Array) -> None:
    distance = math.hypot(step[0], step[1])
    for k in range(len(poses)):
        heading = poses[k, 2]
        propagate(covs[k], heading, step, step_cov)
        covs[k, 0, 0] += DRIFT[0] * distance
        covs[k, 1, 1] += DRIFT[0] * distance
        covs[k, 2, 2] += DRIFT[1] * (distance + abs(step[2]))
        poses[k, 0] += math.cos(heading) * step[0] - math.sin(heading) * step[1]
        poses[k, 1] += math.sin(heading) * step[0] + math.cos(heading) * step[1]
        poses[k, 2] = wrap(heading + step[2])


@kernel(_nrt=False, fastmath=False)
def innovate_places(
    distance: NDArray[np.float32],
    walls: NDArray[np.bool_],
    known: NDArray[np.bool_],
    frame: Frame,
    poses: Array,
    covs: Array,
    states: Array,
    log_odds: Array,
    fits: Array,
    points: Array,
    probes: Array,
    laser: tuple[float, float, float],
    slot: int,
    transitions: Array,
    emissions: Array,
    tempering: float,
) -> None:
    no_unrolling()
    symbols = local_zeros((len(probes), 3), np.int64)
    for k in range(len(poses)):
        # Where the map says nothing, the walls that a scan happens to touch must not pull on it.
        trust = 1.0 if fits[k, slot] > FITS else max(1 - states[k, slot, SILENT], 1e-4)
        match(distance, frame, points, laser[2], trust, poses[k], covs[k])
        if len(points):
            fit = share_on_walls(distance, walls, frame, poses[k], points, laser[2])
            rate = 1.0 if fits[k, slot] < 0 else FIT_RATE * min(len(points) / 20, 1.0)
            fits[k, slot] += rate * (fit - fits[k, slot])
        count = fill_symbols(distance, walls, known, frame, poses[k], probes, laser, symbols)
        log_odds[k] += tempering * weigh(symbols, count, transitions, emissions, states[k, slot])


@kernel(fastmath=False)
def distinct_places(poses: Array, order: NDArray[np.intp], most: int) -> NDArray[np.intp]:
    kept, count = np.empty(most, np.intp), 0
    for k in order:
        repeated = False
        for other in kept[:count]:
            gap = (poses[k, 0] - poses[other, 0]) ** 2 + (poses[k, 1] - poses[other, 1]) ** 2
            if gap < SAME_PLACE[0] ** 2:
                repeated |= abs(wrap(poses[k, 2] - poses[other, 2])) < SAME_PLACE[1]
        if not repeated and count < most:
            kept[count] = k
            count += 1
    return kept[:count]
