"""The work of ``bayesfilter test``: run every case, show each as it ends, and save the outputs."""

import time
from collections.abc import Sequence

from bayesfilter_sim.batch.progress import Progress
from bayesfilter_sim.batch.tasks import Task
from bayesfilter_sim.batch.workers import Perform, workers
from bayesfilter_sim.reports import console
from bayesfilter_sim.reports.outputs import Outputs, Timing
from bayesfilter_sim.reports.text import counted
from bayesfilter_sim.results.cases import Case, in_order
from bayesfilter_sim.results.ledger import Ledger, open_ledger
from bayesfilter_sim.results.summary import Summary, summarize


def run_suite(cases: Sequence[Case], outputs: Outputs, jobs: int, scheduler: str | None) -> bool:
    """Run, show and save every case. Returns whether all passed."""
    start = time.perf_counter()
    runs = sum(len(case.seeds) for case in cases)
    with open_ledger() as ledger:
        suite = _Suite(cases, outputs, ledger)
        with workers([case.scenario for case in cases], min(jobs, runs), scheduler) as perform:
            console.note(f"Running {counted(len(cases), 'scenario')}, {counted(runs, 'run')}")
            with Progress(runs) as progress:
                suite.run(perform, progress)
            if outputs.report:
                suite.draw_failures(perform)
        timing = Timing(time.perf_counter() - start, suite.seconds)
        console.show(console.closing(suite.summaries, timing.total))
        outputs.save(suite.summaries, ledger, timing, suite.figures)
    return all(summary.passed for summary in suite.summaries)


class _Suite:
    """Collects results in any order, and shows each case once it and those before it are done."""

    def __init__(self, cases: Sequence[Case], outputs: Outputs, ledger: Ledger) -> None:
        self._cases = cases
        self._outputs = outputs
        self._ledger = ledger
        self.summaries: list[Summary] = []
        self.seconds = [0.0] * len(cases)
        # By case: the seed that the report shows, and its figures.
        self.figures: dict[int, tuple[int, dict[str, str]]] = {}

    def run(self, perform: Perform, progress: Progress) -> None:
        cases = self._cases
        steps = bool(self._outputs.csv)
        report = bool(self._outputs.report)
        left = [len(case.seeds) for case in cases]
        tasks = (
            Task(index, seed, steps, report and seed == cases[index].seeds[0])
            for index, seed in in_order(cases)
        )
        for result in perform(tasks):
            index = result.task.case
            seed = result.task.seed
            self._ledger.add(cases[index].key, result.record)
            self.seconds[index] += result.seconds
            if result.steps:
                self._outputs.save_steps(index, seed, result.steps)
            if result.figures:
                self.figures[index] = seed, result.figures
            left[index] -= 1
            progress.advance()
            while (shown := len(self.summaries)) < len(cases) and not left[shown]:
                self.summaries.append(summarize(cases[shown], self._ledger))
                with progress.hidden():
                    console.show(console.describe(self.summaries[-1]))

    def draw_failures(self, perform: Perform) -> None:
        """Run the first failing seed of each case again, since that is the one to look at."""
        tasks = [
            Task(index, summary.failures[0].seed, figures=True)
            for index, summary in enumerate(self.summaries)
            if summary.failures and summary.failures[0].seed != summary.case.seeds[0]
        ]
        for result in perform(tasks):
            if result.figures:
                self.figures[result.task.case] = result.task.seed, result.figures
