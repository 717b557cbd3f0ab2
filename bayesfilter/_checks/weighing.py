"""Evaluating the log-likelihood of a reading, which may be a user's own, at many states."""

import math

import numpy as np

from bayesfilter._checks import arguments
from bayesfilter.protocols import Array, Reading


def log_likelihoods(reading: Reading, states: Array) -> Array:
    """log p(z | x) for states (N, n), checked: a private array (N,), finite or -inf."""
    logs = arguments.floats("reading's result", reading.log_likelihood(states))
    count = len(states)
    if logs.shape == (count, 1):
        logs = logs.reshape(count)
    elif logs.shape != (count,):
        raise ValueError(
            f"reading must give log-likelihoods of shape ({count},), but gave shape {logs.shape}"
        )
    # argmax finds a NaN too, and on a short array takes a fraction of the time of max.
    if count and not logs.item(logs.argmax()) < math.inf:
        raise ValueError("reading gave a log-likelihood of NaN or +inf")
    return logs


def where_defined(reading: Reading, states: Array) -> Array:
    """As `log_likelihoods`, for states that the library made up: -inf where the model fails.

    Such a state may lie outside the model's domain, as beyond the edge of a user's map. If the
    model raises, the states are halved again and again to find those at fault.
    """
    try:
        with np.errstate(all="ignore"):
            logs = np.array(reading.log_likelihood(states), np.float64).reshape(len(states))
    except (ArithmeticError, LookupError, ValueError):
        if len(states) <= 1:
            return np.full(len(states), -np.inf)
        return np.concatenate([where_defined(reading, half) for half in np.array_split(states, 2)])
    return np.where(logs < np.inf, logs, -np.inf)
