"""Brute-force answers in logarithms, which hold where the textbook filter would underflow."""

import itertools

import numpy as np
from scipy.special import logsumexp


def log(values):
    with np.errstate(divide="ignore"):
        return np.log(np.asarray(values, dtype=float))


def axis_matrix(size, slips, command, edge):
    """[from, to] for a shift along one axis."""
    matrix = np.zeros((size, size))
    for start, (slip, share) in itertools.product(range(size), slips.items()):
        below, fraction = divmod(command + slip, 1)
        for step, part in ((int(below), 1 - fraction), (int(below) + 1, fraction)):
            end = start + step
            end = {"wrap": end % size, "clamp": min(max(end, 0), size - 1), "drop": end}[edge]
            if 0 <= end < size:
                matrix[start, end] += share * part
    return matrix


def along(logs, axis, matrix):
    """Log weights after a move along one axis."""
    lines = np.moveaxis(logs, axis, -1)
    return np.moveaxis(logsumexp(lines[..., None] + log(matrix), axis=-2), -1, axis)


def every_path(log_prior, matrices, log_likelihoods):
    """log p(x_1..x_T, z_1..z_T) for every path, as an array with one axis for each step."""
    joint = logsumexp(log_prior[:, None] + log(matrices[0]), axis=0) + log_likelihoods[0]
    for matrix, row in zip(matrices[1:], log_likelihoods[1:], strict=True):
        joint = joint[..., None] + log(matrix) + row
    return joint


def marginal(joint, step):
    others = tuple(axis for axis in range(joint.ndim) if axis != step)
    return (logsumexp(joint, axis=others) if others else joint) - logsumexp(joint)
