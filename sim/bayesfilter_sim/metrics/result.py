"""A run's arrays together with its verdicts and diagnoses."""

from dataclasses import dataclass
from functools import cached_property

from bayesfilter._notebook import Drawable
from bayesfilter_sim.metrics.diagnosis import Diagnosis, diagnose
from bayesfilter_sim.metrics.expectations import Expect
from bayesfilter_sim.metrics.series import FilterSeries, RunSeries
from bayesfilter_sim.metrics.verdicts import Verdict


@dataclass(frozen=True, eq=False, repr=False)
class FilterResult(FilterSeries):
    """One filter's arrays, and what was expected of it."""

    expect: Expect

    def __repr__(self) -> str:
        kind = self.type.rpartition(":")[2]
        ending = f", ends {self.status[-1]}" if len(self.status) else ""
        return f"FilterResult({kind}, {len(self.status):,} steps{ending})"


@dataclass(frozen=True, eq=False, repr=False)
class Result(RunSeries, Drawable):
    """What happened in one run, or in the part of it so far. It pickles, and holds no map."""

    filters: dict[str, FilterResult]

    def __repr__(self) -> str:
        outcome = "passed" if self.passed else "failed"
        lines = [f"Result of {self.name}, seed {self.seed}, {len(self.time):,} steps: {outcome}"]
        lines += [f"{'  ok' if each.passed else 'FAIL'} {each.text}" for each in self.verdicts]
        return "\n".join(lines)

    @cached_property
    def verdicts(self) -> list[Verdict]:
        """Each expectation of each filter, as if the run ended here."""
        return [v for name, each in self.filters.items() for v in each.expect.judge(name, self)]

    @cached_property
    def settled(self) -> set[tuple[str, str]]:
        """The filter and key of each verdict that no further step could change."""
        filters = self.filters.items()
        return {(name, key) for name, each in filters for key in each.expect.settled(name, self)}

    @property
    def passed(self) -> bool:
        return all(verdict.passed for verdict in self.verdicts)

    @cached_property
    def diagnoses(self) -> list[Diagnosis]:
        """The filters that are overconfident or underconfident, and why."""
        filters = self.filters.items()
        return [found for name, each in filters for found in diagnose(name, self, each.expect)]
