"""``bayesfilter sweep``: a scenario and values for its keys in, where each filter breaks out."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bayesfilter_sim.cli.options import Jobs, Scheduler, Seeds

VARY = (
    "A dotted key and its values: sensors.gps.noise.std=0.1,0.2,0.4 or KEY=FIRST:LAST:COUNT,"
    " with :log after it for equal ratios. Repeat it to run every combination."
)


def command(
    scenario: Annotated[str, Argument(help="A scenario file or a bundled name.")],
    vary: Annotated[list[str], Option(metavar="KEY=VALUES", help=VARY)],
    seeds: Seeds = 20,  # the fewest at which a pass rate of 0.95 excuses a miss by chance
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="For the table, the plot and the runs. Default: sweep-NAME."),
    ] = None,
    fresh: Annotated[bool, Option("--fresh", help="Run again what is already done.")] = False,
) -> None:
    """Vary a scenario over values and seeds, and show where each filter breaks. Resumes."""
    from bayesfilter_sim.scenario.loading import load_scenario
    from bayesfilter_sim.sweeps.axes import read_axes
    from bayesfilter_sim.sweeps.sweeping import run_sweep

    axes = read_axes(vary)
    run_sweep(load_scenario(scenario), axes, seeds, out, jobs, scheduler, fresh)
