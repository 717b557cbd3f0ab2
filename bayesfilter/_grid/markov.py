"""Whole sequences of a hidden Markov model with a dense transition matrix.

Step t has the likelihood in row `numbers[t]` of a table. A pass starts from the prediction for its
first step. Run backwards with the transposed matrix, over the results of the forward pass, the
same recursion gives p(later readings | x), and each row is multiplied by that.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesfilter._grid.mass import WIDE, Mass
from bayesfilter._grid.spreads import Chunk, Matrix
from bayesfilter._kernels.compiling import REORDER, kernel, variable
from bayesfilter._kernels.grid import lanes as v
from bayesfilter._kernels.grid.arithmetic import called, inner
from bayesfilter._kernels.grid.convolution import Indices
from bayesfilter._kernels.grid.sums import combine
from bayesfilter._kernels.grid.wide import LN2, multiply, scatter
from bayesfilter.errors import ImpossibleReading
from bayesfilter.protocols import Array

# The product of three numbers this small is still a float.
_SMALL = 1e-100
_LANES = 8


def posteriors(first: Mass, matrix: Matrix, logs: Array, numbers: Indices, smooth: bool) -> Mass:
    """Every step's probabilities end to end, with the log evidence as their scale."""
    n, tops = len(matrix.entries), np.nan_to_num(logs.max(axis=1), neginf=0.0)
    table = Mass.of_logs("log_likelihood", logs - tops[:, None])
    scale = first.log_scale + float(tops[numbers].sum())
    passes = [(first, matrix, False)]
    if smooth:
        passes.append((Mass(np.ones(n), 1.0), matrix.transposed(), True))
    starts = np.arange(n) * max(n, _LANES)

    if min(first.least, matrix.least * table.least) >= _SMALL:
        out, likelihoods = np.empty((len(numbers), n)), table.values.reshape(-1, n)
        totals = []
        for start, links, back in passes:
            predicted, entries = _padded(start.values[None], 0.0), _padded(links.entries, 0.0)
            work = np.empty(n)
            total = _plain_pass(predicted, entries, starts, likelihoods, numbers, out, back, work)
            totals.append(total)
            if math.isnan(total):
                break
        else:
            return Mass(out.reshape(-1), 0.0, scale + totals[0])

    by_reading = table.held_as(WIDE).reshape(2, -1, n).swapaxes(0, 1)
    rows = np.ascontiguousarray(by_reading).reshape(-1, 2 * n)
    wide = np.empty((len(numbers), 2 * n))
    for start, links, back in passes:
        model = _padded(links.entries, 0.0), starts, links.chunk
        joint = np.empty((2, n))
        scratch = joint, np.empty((2, n)) if back else joint, np.empty(n), np.empty(max(n, _LANES))
        total, step = _wide_pass(
            start.held_as(WIDE).copy(), model, rows, numbers, wide, back, scratch
        )
        if total == -math.inf:
            raise impossible(step)
        scale += 0.0 if back else total
    return Mass(
        np.ascontiguousarray(wide.reshape(-1, 2, n).swapaxes(0, 1)).reshape(2, -1), 0.0, scale
    )


def best_path(first: Mass, matrix: Matrix, logs: Array, numbers: Indices) -> tuple[Indices, float]:
    """The Viterbi path, and the log of its joint probability with the readings."""
    with np.errstate(divide="ignore"):
        moves = np.log(matrix.entries)
    scores, path = np.empty((len(numbers), len(moves))), np.empty(len(numbers), np.int64)
    reached = _padded(first.logs()[None], -np.inf)
    _viterbi(reached, _padded(moves, -np.inf), moves.T.copy(), logs, numbers, scores, path)
    if scores[-1, path[-1]] == -math.inf:
        raise impossible(int(np.isneginf(scores).all(axis=1).argmax()))
    return path, float(scores[-1, path[-1]])


def impossible(step: int) -> ImpossibleReading:
    return ImpossibleReading(f"zs is impossible at step {step}: no cell could have led to it")


def _padded(rows: Array, value: float) -> Array:
    """The rows end to end, each at least one vector long."""
    padded = np.full((len(rows), max(rows.shape[1], _LANES)), value)
    padded[:, : rows.shape[1]] = rows
    return padded.reshape(-1)


@inner
def _multiply(vector: Array, entries: Array, starts: Indices, out: Array) -> None:
    zero = variable(0)
    combine(len(out), out, zero, entries, zero, (starts, vector, zero, zero, len(vector)), out[:0])


@kernel(_nrt=False, fastmath=REORDER | {"nnan"})
def _plain_pass(
    predicted: Array,
    entries: Array,
    starts: Indices,
    table: Array,
    numbers: Indices,
    out: Array,
    back: bool,
    joint: Array,
) -> float:
    """The log evidence, or NaN where plain floats might not be exact."""
    steps, n = out.shape
    log_evidence, evidence, scale = 0.0, 1.0, 1.0
    for step in range(steps):
        t = np.uint64(steps - 1 - step if back else step)
        row, total, least = numbers[t], 0.0, 1.0
        for j in range(n):
            # The last step's scale comes in only here, so that its division overlaps the product.
            value = predicted[j] * (scale * table[row, j])
            joint[j], total = value, total + value
            least = min(least, value if value > 0 else 1.0)
        if total == 0 or least < _SMALL:
            return np.nan
        scale = 1 / total
        if back:
            both = 0.0
            for j in range(n):
                both += out[t, j] * predicted[j]
            both = 1 / both
            for j in range(n):
                out[t, j] *= predicted[j] * both
        else:
            for j in range(n):
                out[t, j] = joint[j] * scale
        _multiply(joint, entries, starts, predicted)
        evidence *= total
        if not _SMALL < evidence < 1 / _SMALL:
            log_evidence, evidence = log_evidence + math.log(evidence), 1.0
    return log_evidence + math.log(evidence)


@called
def _weigh(values: Array, factor: Array, out: Array, plain: Array) -> float:
    """out = values factor / total, and the same as plain floats. Returns log total."""
    multiply(values, factor, out)
    top, total = -np.inf, 0.0
    for j in range(len(plain)):
        top = v.larger(out[1, j], top)
    for j in range(len(plain)):
        out[1, j] -= top
        plain[j] = out[0, j] * v.power_of_two(out[1, j], 0)
        total += plain[j]
    scale = 1 / total
    for j in range(len(plain)):
        out[0, j], plain[j] = out[0, j] * scale, plain[j] * scale
    return math.log(total) + top * LN2


@kernel(_nrt=False)
def _wide_pass(
    predicted: Array,
    model: tuple[Array, Indices, Chunk],
    table: Array,
    numbers: Indices,
    out: Array,
    back: bool,
    scratch: tuple[Array, Array, Array, Array],
) -> tuple[float, int]:
    """The log evidence, and the step at which it became -inf."""
    (entries, starts, (sources, targets, weights)), (joint, both, plain, product) = model, scratch
    steps, n = len(out), len(plain)
    log_evidence = 0.0
    for step in range(steps):
        t = steps - 1 - step if back else step
        log_evidence += _weigh(predicted, table[numbers[t]], joint, plain)
        if log_evidence == -np.inf:
            return log_evidence, t
        if back:
            _weigh(predicted, out[t], both, product[:n])
        for j in range(n):
            out[t, j], out[t, n + j] = both[0, j], both[1, j]
        # What `plain` has lost is negligible in every sum that comes out large enough.
        _multiply(plain, entries, starts, product)
        exact = True
        for j in range(n):
            exact &= product[j] >= _SMALL**2
        for j in range(n):
            predicted[0, j] = v.mantissa(product[j])
            predicted[1, j] = v.exponent(product[j]) if exact else -np.inf
        if not exact:
            scatter(joint, predicted, sources, targets, weights)
    return log_evidence, steps


@inner
def _best_block(lanes: Any, scores: Array, t: int, moves: Array, reached: Array, at: int) -> int:
    """The best score with which one vector of cells is reached. Returns where the vector ends."""
    best = v.fill(lanes, -np.inf)
    for i in range(scores.shape[1]):
        move = v.load(lanes, moves, i * len(reached) + at)
        best = v.larger(scores[t, i] + move, best)
    v.store(best, reached, at)
    return int(at + v.width(lanes))


@kernel(_nrt=False)
def _viterbi(
    reached: Array,
    moves: Array,
    moves_into: Array,
    logs: Array,
    numbers: Indices,
    scores: Array,
    path: NDArray[np.int64],
) -> None:
    """Keeps only each step's best scores; the way back finds the one choice that it needs."""
    steps, n = scores.shape
    size, many, few = len(reached), v.many(reached), v.few(reached)
    for t in range(steps):
        row, done = numbers[t], variable(0)
        for j in range(n):
            scores[t, j] = reached[j] + logs[row, j]
        while done + v.width(many) <= size:
            done = _best_block(many, scores, t, moves, reached, done)
        while done < size:
            done = _best_block(few, scores, t, moves, reached, min(done, size - v.width(few)))
    cell = 0
    for t in range(steps - 1, -1, -1):
        top, following = -np.inf, cell
        for i in range(n):
            score = scores[t, i] + (moves_into[following, i] if t < steps - 1 else 0.0)
            cell = i if score > top else cell
            top = v.larger(score, top)
        path[t] = cell
