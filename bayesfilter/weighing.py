"""Asking a reading, which may be a user's own, how well it fits each of many states."""

import math

from bayesfilter import arguments
from bayesfilter.protocols import Array, Reading


def log_likelihoods(reading: Reading, states: Array) -> Array:
    """log p(z | x) for states (N, n), checked: a private array (N,), finite or -inf."""
    logs, count = arguments.floats("reading's result", reading.log_likelihood(states)), len(states)
    if logs.shape not in ((count,), (count, 1)):
        raise ValueError(
            f"reading must give log-likelihoods of shape ({count},), but gave shape {logs.shape}"
        )
    logs = logs.reshape(count)
    # argmax finds a NaN too, and on a short array takes a fraction of the time of max.
    if count and not logs[logs.argmax()] < math.inf:
        raise ValueError("reading gave a log-likelihood of NaN or +inf")
    return logs
