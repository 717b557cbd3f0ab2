"""The work of ``bayesfilter sweep``: run what the ledger lacks, then write the outputs."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

from bayesfilter.output import replacing
from bayesfilter_sim.batch.progress import Progress
from bayesfilter_sim.batch.tasks import Task
from bayesfilter_sim.batch.workers import workers
from bayesfilter_sim.reports.console import note, show
from bayesfilter_sim.reports.outputs import check_writable, make_folder, write, write_json
from bayesfilter_sim.reports.text import counted, file_stems
from bayesfilter_sim.results.cases import Case, in_order, typed_name, watch_command
from bayesfilter_sim.results.ledger import Ledger, open_ledger
from bayesfilter_sim.results.summary import summarize
from bayesfilter_sim.scenario.loading import Scenario
from bayesfilter_sim.sweeps import tables
from bayesfilter_sim.sweeps.axes import Axis, make_points
from bayesfilter_sim.sweeps.outcome import Cell, Sweep

LEDGER = "runs.sqlite"
CSV = "sweep.csv"
JSON = "sweep.json"
PLOT = "sweep.png"


def run_sweep(
    scenario: Scenario,
    axes: list[Axis],
    seeds: int,
    folder: Path | None,
    jobs: int,
    scheduler: str | None,
    fresh: bool,
) -> None:
    """Everything goes in `folder`, which is ``sweep-NAME`` by default."""
    points = make_points(scenario, axes, seeds)
    folder = folder or Path(f"sweep-{file_stems([scenario.name])[0]}")
    make_folder(folder)
    for name in (CSV, JSON, PLOT, LEDGER):
        check_writable(folder / name)
    cases = [point.case for point in points]
    with open_ledger(folder / LEDGER) as ledger:
        for case in cases:
            ledger.forget(case.key, everything=fresh)
        try:
            _complete(cases, ledger, jobs, scheduler)
        except (KeyboardInterrupt, OSError):
            if kept := _finished(cases, ledger):
                again = "the same command" + " without --fresh" * fresh
                note(f"Stopped with {counted(kept, 'run')} kept in {folder}; {again} resumes")
            raise
        cells = [Cell(point.values, summarize(point.case, ledger)) for point in points]
        sweep = Sweep(scenario.name, axes, cells)
        write_json(folder / JSON, tables.sweep_document(sweep, ledger))
    write(folder / CSV, [tables.sweep_csv(sweep)])
    show(tables.describe(sweep, partial(_replay, folder)))

    from bayesfilter_sim.sweeps.picture import save_picture

    with replacing(folder / PLOT) as scratch:
        save_picture(sweep, scratch)
    note(f"Saved {CSV}, {JSON} and {PLOT} in {folder}")


def _finished(cases: Sequence[Case], ledger: Ledger) -> int:
    return sum(ledger.count(case.key, case.seeds) for case in cases)


def _complete(cases: Sequence[Case], ledger: Ledger, jobs: int, scheduler: str | None) -> None:
    """Do the runs that the ledger lacks."""
    total = sum(len(case.seeds) for case in cases)
    done = _finished(cases, ledger)
    kept = f", of which {done:,} are already done" if done else ""
    note(f"Sweeping {counted(len(cases), 'combination')}, {counted(total, 'run')}{kept}")
    checks = list(_spot_checks(cases, ledger))
    if done == total and not checks:
        return
    scenarios = [case.scenario for case in cases]
    with workers(scenarios, min(jobs, total - done + len(checks)), scheduler) as perform:
        for result in perform(checks):
            case = cases[result.task.case]
            if not ledger.holds(case.key, result.record):
                note(f"A plug-in now gives other results with {case.name}, so its runs are redone")
                ledger.forget(case.key, everything=True)
                ledger.add(case.key, result.record)
        tasks = (
            Task(index, seed)
            for index, seed in in_order(cases)
            if not ledger.count(cases[index].key, range(seed, seed + 1))
        )
        with Progress(total, _finished(cases, ledger)) as progress:
            for result in perform(tasks):
                ledger.add(cases[result.task.case].key, result.record)
                progress.advance()


def _spot_checks(cases: Sequence[Case], ledger: Ledger) -> Iterator[Task]:
    """One saved run to repeat, of each case with a plug-in.

    A plug-in can depend on data files and packages that no fingerprint covers.
    """
    for index, case in enumerate(cases):
        if isinstance(case.scenario, Scenario) and case.scenario.has_plugins:
            for record in islice(ledger.records(case.key, case.seeds), 1):
                yield Task(index, record.seed)


def _replay(folder: Path, cell: Cell, seed: int) -> str:
    """Save the cell's scenario under its fingerprint, and give the command that shows it."""
    case = cell.summary.case
    # The underscore keeps `test` and pytest from taking it for a scenario that should pass.
    path = folder / f"_break-{case.key[:8]}.toml"
    assert isinstance(case.scenario, Scenario)
    case.scenario.save(path)
    return watch_command(typed_name(path), seed)
