"""``bayesfilter test``: scenarios in, expected against measured out."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from bayesfilter_sim.cli.options import Jobs, Scheduler, Seeds


def _output(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="Outputs")


def command(
    paths: Annotated[
        list[str] | None,
        Argument(
            metavar="[PATH]...", help="Files, folders or bundled names. Default: all bundled."
        ),
    ] = None,
    seeds: Seeds = 1,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
    json: Annotated[Path | None, _output("FILE", "Every verdict, as JSON.")] = None,
    junit: Annotated[Path | None, _output("FILE", "JUnit XML, for a CI server.")] = None,
    report: Annotated[Path | None, _output("DIR", "One HTML page with figures.")] = None,
    csv: Annotated[Path | None, _output("DIR", "Every step, in a CSV file for each run.")] = None,
) -> None:
    """Run scenarios with no window, and check what they expect. Exits 1 if any fails."""
    from bayesfilter_sim.batch.suite import run_suite
    from bayesfilter_sim.reports.console import note
    from bayesfilter_sim.reports.outputs import Outputs
    from bayesfilter_sim.results.cases import load_cases
    from bayesfilter_sim.scenario.finding import find_scenarios

    cases = load_cases(find_scenarios(paths or (), note), seeds)
    if not run_suite(cases, Outputs(cases, json, junit, report, csv), jobs, scheduler):
        raise Exit(1)
