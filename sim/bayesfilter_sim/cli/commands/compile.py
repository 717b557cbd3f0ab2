"""``bayesfilter compile``: fill the cache of kernels, as when building a robot's image."""

from typing import Annotated

import typer


def command(
    localizer: Annotated[
        bool, typer.Option("--localizer", help="Only what Localizer and the ROS node use.")
    ] = False,
) -> None:
    """Compile every kernel now, so that no later run waits for one."""
    from bayesfilter_sim.rehearsals import REHEARSALS

    for name, rehearse in REHEARSALS[: 1 if localizer else None]:
        print(f"Compiling {name}", flush=True)
        rehearse()
