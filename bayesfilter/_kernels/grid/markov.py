"""The forward, backward and Viterbi recursions of a hidden Markov model with a dense matrix.

Step t has its likelihood in row `numbers[t]` of a table. A pass starts from the prediction for its
first step. Run backwards with the transposed matrix, the same recursion gives p(later readings |
x), by which it multiplies the results of the forward pass. Matrices are flat, with rows that are
padded to at least one vector and begin at `starts`.
"""

import math
from typing import Any

import numpy as np

from bayesfilter._kernels.compiling import REORDER, kernel, variable
from bayesfilter._kernels.grid import vectors as vec
from bayesfilter._kernels.grid.extended import LN2, multiply, scatter
from bayesfilter._kernels.grid.plain import Indices, inlined, subroutine
from bayesfilter._kernels.grid.sums import weighted_sum
from bayesfilter._kernels.primitives import min
from bayesfilter.protocols import Array

# The product of three numbers this small does not underflow.
SMALL = 1e-100


@inlined
def _vector_times_matrix(vector: Array, entries: Array, starts: Indices, out: Array) -> None:
    zero = variable(0)
    weighted_sum(len(out), out, zero, entries, zero, (starts, vector, zero, len(vector)), out[:0])


@kernel(_nrt=False, fastmath=REORDER | {"nnan"})
def plain_pass(
    predicted: Array,
    entries: Array,
    starts: Indices,
    table: Array,
    numbers: Indices,
    out: Array,
    backward: bool,
    joint: Array,
) -> float:
    """One pass in plain floats. Returns the log evidence, or NaN if something may underflow."""
    steps, n = out.shape
    log_evidence = 0.0
    evidence = 1.0
    scale = 1.0
    for step in range(steps):
        t = np.uint64(steps - 1 - step if backward else step)
        row = numbers[t]
        total = 0.0
        least = 1.0
        for j in range(n):
            # The last step's scale comes in only here, so that its division overlaps the product.
            value = predicted[j] * (scale * table[row, j])
            joint[j] = value
            total += value
            least = min(least, value if value > 0 else 1.0)
        if total == 0 or least < SMALL:
            return np.nan
        scale = 1 / total
        if backward:
            overlap = 0.0
            for j in range(n):
                overlap += out[t, j] * predicted[j]
            normalizer = 1 / overlap
            for j in range(n):
                out[t, j] *= predicted[j] * normalizer
        else:
            for j in range(n):
                out[t, j] = joint[j] * scale
        _vector_times_matrix(joint, entries, starts, predicted)
        evidence *= total
        if not SMALL < evidence < 1 / SMALL:
            log_evidence += math.log(evidence)
            evidence = 1.0
    return log_evidence + math.log(evidence)


@subroutine
def _normalized_product(values: Array, factor: Array, out: Array, plain: Array) -> float:
    """out = values factor / total, and the same as plain floats. Returns log total."""
    multiply(values, factor, out)
    top = -np.inf
    total = 0.0
    for j in range(len(plain)):
        top = vec.maximum(out[1, j], top)
    for j in range(len(plain)):
        out[1, j] -= top
        plain[j] = out[0, j] * vec.power_of_two(out[1, j], 0)
        total += plain[j]
    scale = 1 / total
    for j in range(len(plain)):
        out[0, j] = out[0, j] * scale
        plain[j] = plain[j] * scale
    return math.log(total) + top * LN2


@kernel(_nrt=False)
def extended_pass(
    predicted: Array,
    model: tuple[Array, Indices, Any],
    table: Array,
    numbers: Indices,
    out: Array,
    backward: bool,
    scratch: tuple[Array, Array, Array, Array],
) -> tuple[float, int]:
    """One pass in extended range. Returns the log evidence, and the step where it became -inf."""
    entries, starts, (sources, targets, weights) = model
    joint, smoothed, plain, product = scratch
    steps = len(out)
    n = len(plain)
    log_evidence = 0.0
    for step in range(steps):
        t = steps - 1 - step if backward else step
        log_evidence += _normalized_product(predicted, table[numbers[t]], joint, plain)
        if log_evidence == -np.inf:
            return log_evidence, t
        if backward:
            _normalized_product(predicted, out[t], smoothed, product[:n])
        for j in range(n):
            out[t, j], out[t, n + j] = smoothed[0, j], smoothed[1, j]
        # Try plain floats first: what underflowed is negligible in a sum that is large enough.
        _vector_times_matrix(plain, entries, starts, product)
        exact = True
        for j in range(n):
            exact &= product[j] >= SMALL**2
        for j in range(n):
            predicted[0, j] = vec.mantissa(product[j])
            predicted[1, j] = vec.exponent(product[j]) if exact else -np.inf
        if not exact:
            scatter(joint, predicted, sources, targets, weights)
    return log_evidence, steps


@inlined
def _best_block(lanes: Any, scores: Array, t: int, moves: Array, reached: Array, at: int) -> int:
    """The best score with which one vector of cells is reached. Returns where the vector ends."""
    best = vec.fill(lanes, -np.inf)
    for i in range(scores.shape[1]):
        move = vec.load(lanes, moves, i * len(reached) + at)
        best = vec.maximum(scores[t, i] + move, best)
    vec.store(best, reached, at)
    return int(at + vec.width(lanes))


@kernel(_nrt=False)
def viterbi(
    reached: Array,
    moves: Array,
    moves_into: Array,
    logs: Array,
    numbers: Indices,
    scores: Array,
    path: Indices,
) -> None:
    """Fill `path`. Only the best scores are stored, and backtracking recomputes each choice."""
    steps, n = scores.shape
    size = len(reached)
    long = vec.long(reached)
    short = vec.short(reached)
    for t in range(steps):
        row = numbers[t]
        done = variable(0)
        for j in range(n):
            scores[t, j] = reached[j] + logs[row, j]
        while done + vec.width(long) <= size:
            done = _best_block(long, scores, t, moves, reached, done)
        while done < size:
            done = _best_block(short, scores, t, moves, reached, min(done, size - vec.width(short)))
    cell = 0
    for t in range(steps - 1, -1, -1):
        top = -np.inf
        following = cell
        for i in range(n):
            score = scores[t, i] + (moves_into[following, i] if t < steps - 1 else 0.0)
            cell = i if score > top else cell
            top = vec.maximum(score, top)
        path[t] = cell
