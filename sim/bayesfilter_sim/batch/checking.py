"""A scenario's verdict over many seeds, for Python code and the pytest plugin."""

from dataclasses import replace
from pathlib import Path

from bayesfilter._checks import arguments
from bayesfilter_sim.batch.tasks import Task
from bayesfilter_sim.batch.workers import workers
from bayesfilter_sim.reports.console import as_text
from bayesfilter_sim.results.cases import Case
from bayesfilter_sim.results.ledger import open_ledger
from bayesfilter_sim.results.summary import Summary, summarize
from bayesfilter_sim.scenario.catalog import find_scenario
from bayesfilter_sim.scenario.loading import Scenario


def check_scenario(
    scenario: str | Path | Scenario, seeds: int = 1, jobs: int = 1, scheduler: str | None = None
) -> Summary:
    """Run `seeds` seeds from the scenario's own on, as ``bayesfilter test`` does.

    The summary has `passed`, and prints as expected against measured.
    """
    if isinstance(scenario, Scenario):
        case = Case.of(scenario.name, scenario, seeds, "only")._replace(on_disk=False)
    else:
        file = find_scenario(scenario)
        case = Case.load(file.stem, file, seeds, "only")
    jobs = min(arguments.count("jobs", jobs, 1, 1_000_000), len(case.seeds))
    with open_ledger() as ledger, workers([case.scenario], jobs, scheduler) as perform:
        for result in perform(Task(0, seed) for seed in case.seeds):
            ledger.add(case.key, result.record)
        return replace(summarize(case, ledger), render=as_text)
