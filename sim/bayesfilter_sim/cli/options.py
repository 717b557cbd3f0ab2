"""The options that `test` and `sweep` share."""

from typing import Annotated

from typer import Option

from bayesfilter_sim.config import limits

Seeds = Annotated[
    int,
    Option(
        metavar="N", min=1, max=limits.SEEDS, help="How many seeds, from the scenario's own on."
    ),
]
Jobs = Annotated[
    int, Option(metavar="N", min=1, help="How many processes; at most one for each core is used.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on a Dask cluster, such as tcp://HOST:8786.")
]
