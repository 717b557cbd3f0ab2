"""A run's arrays together with its verdicts and diagnoses."""

from dataclasses import dataclass
from functools import cached_property

from bayesfilter_sim.metrics.diagnosis import Diagnosis, diagnose
from bayesfilter_sim.metrics.expectations import Expect
from bayesfilter_sim.metrics.series import FilterSeries, RunSeries
from bayesfilter_sim.metrics.verdicts import Verdict


@dataclass(frozen=True)
class FilterResult(FilterSeries):
    """One filter's arrays, and what was expected of it."""

    expect: Expect


@dataclass(frozen=True)
class Result(RunSeries):
    """What happened in one run, or in the part of it so far. It pickles, and holds no map."""

    filters: dict[str, FilterResult]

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
