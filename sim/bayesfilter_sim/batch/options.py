"""The options that `test` and `sweep` share."""

import os
from typing import Annotated

from typer import Option

# Threads would fight the other jobs for cores, and their number changes the last bit of a sum.
ONE_THREAD = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
MAX_SEEDS = 1_000_000

Seeds = Annotated[
    int,
    Option(metavar="N", min=1, max=MAX_SEEDS, help="How many seeds, from the scenario's own on."),
]
Jobs = Annotated[
    int, Option(metavar="N", min=1, help="How many processes; at most one for each core is used.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on a Dask cluster, such as tcp://HOST:8786.")
]


def use_one_thread() -> None:
    """Make this process compute as a worker does. Call it before numpy is imported."""
    os.environ.update(ONE_THREAD)
