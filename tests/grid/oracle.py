"""The discrete Bayes filter written plainly, with dense matrices of logarithms."""

import itertools
import math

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


def joint_gaussian(mean, cov, moves, noise, sensor, sensor_noise, zs):
    """Mean, covariance and log evidence of the last state, by conditioning the joint at once."""
    n, steps = len(mean), len(zs)
    power = np.linalg.matrix_power
    sources = np.kron(np.diag([1] + [0] * steps), cov) + np.kron(np.diag([0] + [1] * steps), noise)
    states = [
        np.hstack([power(moves, t - k) if k <= t else np.zeros((n, n)) for k in range(steps + 1)])
        for t in range(1, steps + 1)
    ]
    readings = np.vstack([sensor @ state for state in states])
    spread = readings @ sources @ readings.T + np.kron(np.eye(steps), sensor_noise)
    residual = np.ravel(zs) - readings[:, :n] @ mean
    gain = states[-1] @ sources @ readings.T @ np.linalg.inv(spread)
    distance = residual @ np.linalg.solve(spread, residual)
    return (
        states[-1][:, :n] @ mean + gain @ residual,
        states[-1] @ sources @ states[-1].T - gain @ spread @ gain.T,
        -0.5 * (distance + np.linalg.slogdet(math.tau * spread)[1]),
    )
