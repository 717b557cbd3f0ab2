"""The unit of work: one seed of one scenario. A Dask scheduler imports this, so it is light."""

import pickle
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from bayesfilter import BadFile
from bayesfilter_sim.batch.fingerprint import code_fingerprint
from bayesfilter_sim.causes import causes
from bayesfilter_sim.config.plugins import raised_by_plugin

if TYPE_CHECKING:
    from bayesfilter_sim.results.cases import Unloaded
    from bayesfilter_sim.results.records import Record
    from bayesfilter_sim.scenario.loading import Scenario


class Task(NamedTuple):
    """One seed of the scenario with index `case`. `steps` and `figures` ask for CSV and plots."""

    case: int
    seed: int
    steps: bool = False
    figures: bool = False


class TaskResult(NamedTuple):
    """What a task gives back: `steps` as CSV, and `figures` as SVG by their titles."""

    task: Task
    record: "Record"
    seconds: float
    steps: str | None = None
    figures: dict[str, str] | None = None


class Pool(NamedTuple):
    """Processes or a cluster. `share` makes a pickled scenario ready for `submit`, and `size`
    counts the workers."""

    share: Callable[[bytes], Any]
    submit: Callable[[Any, Task], Future[TaskResult]]
    size: Callable[[], int]


def perform(scenario: "Scenario | Unloaded", task: Task) -> TaskResult:
    """Run one task. A filter's exception becomes a failed record, but bad input is raised."""
    from bayesfilter_sim.engine.trace import run_scenario
    from bayesfilter_sim.results.cases import Unloaded
    from bayesfilter_sim.results.records import Record

    if isinstance(scenario, Unloaded):
        return TaskResult(task, scenario.record, 0.0)
    start = time.perf_counter()
    try:
        result = run_scenario(scenario, task.seed)
        record = Record.of(result)
    except (Exception, SystemExit) as error:  # a user's plug-in may raise anything
        _raise_unless_filters_fault(error)
        return TaskResult(task, Record.of_error(task.seed, error), time.perf_counter() - start)
    done = TaskResult(task, record, time.perf_counter() - start)
    if task.steps:
        from bayesfilter_sim.reports.steps import steps_csv

        done = done._replace(steps=steps_csv(result))
    if task.figures:
        from bayesfilter_sim.reports.figures import draw_figures

        done = done._replace(figures=draw_figures(scenario, result))
    return done


def perform_packed(packed: bytes, task: Task, code: str | None = None) -> TaskResult:
    """`perform` in a worker, whose code must have the fingerprint `code` if that is given."""
    if code not in (None, code_fingerprint()):
        raise ValueError(
            "a worker has another version of bayesfilter, which could give other results;"
            " install the same one everywhere, and restart the workers"
        )
    return perform(_unpacked(packed), task)


_unpacked = lru_cache(maxsize=2)(pickle.loads)


def _raise_unless_filters_fault(error: BaseException) -> None:
    """Raise Ctrl-C, which numba may wrap in a SystemError, lack of memory, and bad input."""
    for cause in causes(error):
        if isinstance(cause, KeyboardInterrupt):
            raise KeyboardInterrupt from None
    if isinstance(error, MemoryError):
        raise error
    if isinstance(error, BadFile | ImportError) and not raised_by_plugin(error):
        raise error
