"""A run as CSV, with a row for each step of each filter."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesfilter_sim.metrics.result import Result
from bayesfilter_sim.reports.text import csv_text

AXES = ("x", "y", "heading")


def steps_csv(result: Result) -> str:
    """Rows are in order of time. A cell is empty where there is nothing to give."""
    sensors = list(dict.fromkeys(s for each in result.filters.values() for s in each.innovations))
    tables = [dict(_columns(result, name, sensors)) for name in result.filters]
    rows = zip(*(zip(*table.values(), strict=True) for table in tables), strict=True)
    return csv_text(chain([list(tables[0])], chain.from_iterable(rows)))


def _columns(result: Result, name: str, sensors: list[str]) -> Iterator[tuple[str, NDArray[Any]]]:
    each = result.filters[name]
    steps = len(result.time)
    nothing = np.full(steps, np.nan)
    size = result.truth.shape[1]
    yield "step", np.arange(1, steps + 1)
    yield "time", result.time
    yield "filter", np.full(steps, name, dtype=object)
    paths = {"true_": result.truth, "odometry_": result.odometry, "": each.estimate}
    for prefix, states in paths.items():
        for axis, label in enumerate(AXES):
            yield prefix + label, states[:, axis] if axis < size else nothing
    for row, column in zip(*np.triu_indices(3), strict=True):
        label = f"cov_{AXES[row][0]}{AXES[column][0]}"
        yield label, each.cov[:, row, column] if column < size else nothing
    yield "error", each.error
    yield "heading_error", each.heading_error if size == 3 else nothing
    for label in ("bound", "nees", "status", "entropy", "log_evidence"):
        yield label, getattr(each, label)
    yield "events", _events(result)
    for sensor in sensors:
        nis, used = each.innovations.get(sensor, (nothing, nothing))
        yield f"nis_{sensor}", np.where(used > 0, nis, np.nan)


def _events(result: Result) -> NDArray[Any]:
    words = defaultdict(list)
    for time, event in result.events:
        words[time].append(event.type if event.began else f"{event.type} ended")
    return np.array(["; ".join(words.get(time, ())) for time in result.time], dtype=object)
