"""Limiting the numerical libraries to one thread."""

import os

# Threads would fight the other jobs for cores, and their number changes the last bit of a sum.
ONE_THREAD = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


def use_one_thread() -> None:
    """Make this process compute as a worker does. Call it before numpy is imported."""
    os.environ.update(ONE_THREAD)
