"""One scenario over all its seeds. Records are read one at a time, and only numbers are kept."""

import math
import re
import statistics
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesfilter_sim.metrics.diagnosis import Diagnosis
from bayesfilter_sim.metrics.verdicts import Tally, Verdict
from bayesfilter_sim.results.cases import Case, typed_name, watch_command
from bayesfilter_sim.results.ledger import Ledger
from bayesfilter_sim.results.records import Record, Scores

# A diagnosis on a smaller share of the seeds, all of which pass, is left out as chance.
NOTABLE = 0.1


class Expectation(NamedTuple):
    """Its verdict on the seed with the median value, and the number of seeds that missed it."""

    median: Verdict
    missed: int


class FilterSummary(NamedTuple):
    """One filter over all the seeds. `median` and `worst` are taken for each score by itself."""

    tally: Tally
    expectations: list[Expectation]
    median: Scores
    worst: Scores


class Failure(NamedTuple):
    """A seed that did not pass: the expectations that it missed, or the exception, in words."""

    seed: int
    reason: str


class Finding(NamedTuple):
    """A diagnosis with the median of its fitted noise, and on how many seeds it was made."""

    diagnosis: Diagnosis
    seeds: int


@dataclass(frozen=True, repr=False)
class Summary:
    """A case over all its seeds. `errors` counts those that raised; no `pass_rate` excuses them."""

    case: Case
    filters: dict[str, FilterSummary]
    failures: list[Failure]
    findings: list[Finding]
    errors: int
    tracebacks: dict[int, str]
    """By seed. Of the seeds that raised at the same lines, only the first is here."""
    render: Callable[["Summary"], str] = object.__repr__
    """Makes the text that it prints as."""

    def __repr__(self) -> str:
        return self.render(self)

    @property
    def passed(self) -> bool:
        return not self.errors and all(map(self.holds, self.filters))

    def holds(self, name: str) -> bool:
        """Whether this filter passed on enough seeds."""
        return not self.errors and self.filters[name].tally.passed

    @cached_property
    def source(self) -> str:
        """The scenario as one would type it."""
        return typed_name(self.case.scenario.path)

    def replay(self, seed: int) -> str:
        """The command that shows this seed in the window."""
        if self.case.on_disk:
            return watch_command(self.source, seed)
        return f'{watch_command("saved.toml", seed)}  # after scenario.save("saved.toml")'


def summarize(case: Case, ledger: Ledger) -> Summary:
    """Combine the case's records."""
    totals = _Totals()
    for record in ledger.records(case.key, case.seeds):
        totals.add(record)

    def expectation(name: str, key: str) -> Expectation:
        ranks = totals.ranks[name, key]
        seed = totals.finished[np.argsort(ranks, kind="stable")[len(ranks) // 2]]
        (record,) = ledger.records(case.key, range(seed, seed + 1))
        median = next(each for each in record.verdicts if (each.filter, each.key) == (name, key))
        return Expectation(median, totals.missed[name, key] + totals.errors)

    filters = {}
    for name, spec in case.filters.items():
        failing = tuple(sorted(totals.failing[name] + totals.failing[None]))
        scores = [totals.scores[name, field] for field in Scores._fields]
        filters[name] = FilterSummary(
            Tally(name, len(case.seeds), failing, spec.expect.pass_rate),
            [expectation(name, key) for owner, key in totals.ranks if owner == name],
            Scores(*(_statistic(np.median, values) for values in scores)),
            Scores(*(_statistic(np.max, values) for values in scores)),
        )
    findings = list(totals.findings())
    tracebacks = dict(totals.tracebacks.values())
    return Summary(case, filters, totals.failures, findings, totals.errors, tracebacks)


def _statistic(function: Callable[[Sequence[float]], Any], values: Sequence[float]) -> float | None:
    value = float(function(values)) if values else math.nan
    return value if math.isfinite(value) else None


class _Totals:
    """The numbers of the records so far. `ranks` orders each expectation's seeds for its median."""

    def __init__(self) -> None:
        self.finished = array("q")
        self.errors = 0
        self.failures: list[Failure] = []
        # The first seed and its traceback, by the files and lines that it names.
        self.tracebacks: dict[tuple[str, ...], tuple[int, str]] = {}
        # By filter; None has the seeds that raised, which count against every filter.
        self.failing: dict[str | None, list[int]] = defaultdict(list)
        self.missed: Counter[tuple[str, str]] = Counter()
        self.ranks: dict[tuple[str, str], array[float]] = defaultdict(lambda: array("d"))
        self.scores: dict[tuple[str, str], array[float]] = defaultdict(lambda: array("d"))
        self._fitted: dict[Diagnosis, array[float]] = defaultdict(lambda: array("d"))
        self._on_failing: set[Diagnosis] = set()

    def add(self, record: Record) -> None:
        if record.error is not None:
            self.errors += 1
            self.failing[None].append(record.seed)
            self.failures.append(Failure(record.seed, record.error))
            if record.traceback:
                lines = tuple(re.findall(r"^  File .*", record.traceback, re.MULTILINE))
                self.tracebacks.setdefault(lines, (record.seed, record.traceback))
            return
        self.finished.append(record.seed)
        self._add_verdicts(record)
        for name, scores in record.scores.items():
            if scores.wrong is None:  # No step had a truth to compare with.
                continue
            for field, value in scores._asdict().items():
                # An error that is not a number ranks as the worst.
                self.scores[name, field].append(math.inf if value is None else value)
        for diagnosis in record.diagnoses:
            fit = diagnosis.fit
            kind = diagnosis._replace(fit=fit and fit._replace(fitted=0.0, samples=0))
            self._fitted[kind].append(fit.fitted if fit else 0.0)
            if not record.passed:
                self._on_failing.add(kind)

    def _add_verdicts(self, record: Record) -> None:
        for verdict in record.verdicts:
            unmeasured = -math.inf if verdict.held else math.inf
            rank = unmeasured if verdict.value is None else verdict.value
            self.ranks[verdict.filter, verdict.key].append(rank)
        if missed := [verdict for verdict in record.verdicts if not verdict.passed]:
            self.missed.update((verdict.filter, verdict.key) for verdict in missed)
            for name in {verdict.filter for verdict in missed}:
                self.failing[name].append(record.seed)
            self.failures.append(Failure(record.seed, "; ".join(each.text for each in missed)))

    def findings(self) -> Iterator[Finding]:
        for kind, fitted in self._fitted.items():
            if len(fitted) >= NOTABLE * len(self.finished) or kind in self._on_failing:
                fit = kind.fit and kind.fit._replace(fitted=statistics.median(fitted))
                yield Finding(kind._replace(fit=fit), len(fitted))
