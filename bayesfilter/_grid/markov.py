"""Whole sequences of a hidden Markov model with a dense transition matrix.

`first` is the prediction for the first step. Step t has its log-likelihoods in row `numbers[t]` of
`logs`.
"""

import math

import numpy as np

from bayesfilter._grid.mass import EXTENDED, Mass
from bayesfilter._grid.operators import DenseOperator
from bayesfilter._kernels.grid.markov import SMALL, extended_pass, plain_pass, viterbi
from bayesfilter._kernels.grid.plain import Indices
from bayesfilter.errors import ImpossibleReading
from bayesfilter.protocols import Array

# The kernels read rows in vectors of this many lanes.
_LANES = 8

# The prediction that a pass starts from, its matrix, and whether it runs backward.
Pass = tuple[Mass, DenseOperator, bool]


def posteriors(
    first: Mass, matrix: DenseOperator, logs: Array, numbers: Indices, smooth: bool
) -> Mass:
    """Every step's probabilities end to end, with the log evidence as their scale."""
    tops = np.nan_to_num(logs.max(axis=1), neginf=0.0)
    table = Mass.of_logs("log_likelihood", logs - tops[:, None])
    passes = [(first, matrix, False)]
    if smooth:
        passes.append((Mass(np.ones(len(matrix.entries)), 1.0), matrix.transposed(), True))
    fits = min(first.least, matrix.least * table.least) >= SMALL
    result = _in_plain_floats(passes, table, numbers) if fits else None
    values, log_evidence = result or _in_extended_range(passes, table, numbers)
    return Mass(values, 0.0, first.log_scale + float(tops[numbers].sum()) + log_evidence)


def _in_plain_floats(
    passes: list[Pass], table: Mass, numbers: Indices
) -> tuple[Array, float] | None:
    """The probabilities and the log evidence, or None if something might underflow."""
    n = len(passes[0][1].entries)
    likelihoods = table.values.reshape(-1, n)
    out = np.empty((len(numbers), n))
    totals = []
    for start, matrix, backward in passes:
        predicted = _padded(start.values[None], 0.0)
        model = _padded(matrix.entries, 0.0), _row_starts(n)
        totals.append(
            plain_pass(predicted, *model, likelihoods, numbers, out, backward, np.empty(n))
        )
        if math.isnan(totals[-1]):
            return None
    return out.reshape(-1), totals[0]


def _in_extended_range(passes: list[Pass], table: Mass, numbers: Indices) -> tuple[Array, float]:
    n = len(passes[0][1].entries)
    # In the kernel's table and result, each row holds n mantissas and then n exponents.
    likelihoods = np.hstack(tuple(table.stored_as(EXTENDED).reshape(2, -1, n)))
    out = np.empty((len(numbers), 2 * n))
    totals = []
    for start, matrix, backward in passes:
        predicted = start.stored_as(EXTENDED).copy()
        model = _padded(matrix.entries, 0.0), _row_starts(n), matrix.chunk
        joint = np.empty((2, n))
        smoothed = np.empty((2, n)) if backward else joint
        scratch = joint, smoothed, np.empty(n), np.empty(max(n, _LANES))
        total, step = extended_pass(predicted, model, likelihoods, numbers, out, backward, scratch)
        if total == -math.inf:
            raise impossible(step)
        totals.append(total)
    return np.stack([out[:, :n], out[:, n:]]).reshape(2, -1), totals[0]


def best_path(
    first: Mass, matrix: DenseOperator, logs: Array, numbers: Indices
) -> tuple[Indices, float]:
    """The Viterbi path, and the log of its joint probability with the readings."""
    with np.errstate(divide="ignore"):
        moves = np.log(matrix.entries)
    scores = np.empty((len(numbers), len(moves)))
    path = np.empty(len(numbers), np.int64)
    reached = _padded(first.logs()[None], -np.inf)
    viterbi(reached, _padded(moves, -np.inf), moves.T.copy(), logs, numbers, scores, path)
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


def _row_starts(n: int) -> Indices:
    return np.arange(n) * max(n, _LANES)
