"""The `expect` table. A new expectation is a field here and a function in `measures`."""

import math
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, model_validator
from typing_extensions import Self

from bayesfilter_sim.config.section import (
    ANY_CASE,
    WHOLE,
    Amount,
    ConfigError,
    Names,
    Probability,
    Seconds,
    Section,
    radians,
    require_names,
)
from bayesfilter_sim.metrics import measures
from bayesfilter_sim.metrics.series import RunSeries
from bayesfilter_sim.metrics.verdicts import Verdict
from bayesfilter_sim.world.settings import SettingsView
from bayesfilter_sim.world.terrain import World

StatusName = Annotated[Literal["localized", "ambiguous", "lost"], ANY_CASE]
Count = Annotated[int, Field(ge=1, le=10), WHOLE]
Angle = Annotated[float, Field(ge=0, le=math.pi), radians(math.pi)]
BandLimits = bool | Annotated[list[Amount], Field(min_length=2, max_length=2)]


class MeasuredBy(NamedTuple):
    """Marks a field as an expectation."""

    measure: measures.Measure
    needs_truth: bool = True
    settles: measures.Settles | None = None
    """Tells when the verdict is final in the middle of a run. None if only the end decides it."""


class Expect(Section):
    """What must hold of one filter. Right means within 0.5 m and 15 degrees of the truth. An
    expectation that a run gives no way to measure fails. A step at which the estimate is NaN or
    infinite counts as wrong and lost, and a filter that ends so fails every expectation."""

    rmse: Annotated[Amount | None, MeasuredBy(measures.rmse)] = None
    """The most root-mean-square position error, in metres."""
    max_error: Annotated[
        Amount | None, MeasuredBy(measures.max_error, settles=measures.once_missed)
    ] = None
    """The most position error at any step."""
    final_error: Annotated[Amount | None, MeasuredBy(measures.final_error)] = None
    """The most position error at the last step."""
    heading_error: Annotated[Angle | None, MeasuredBy(measures.heading_error)] = None
    """The most root-mean-square heading error, in radians."""
    converge_within: Annotated[
        Seconds | None,
        MeasuredBy(measures.converge_within, settles=measures.once_missed_or_faulted),
    ] = None
    """Seconds from the start by which it is right, and stays so until the next fault."""
    recover_within: Annotated[
        Seconds | None, MeasuredBy(measures.recover_within, settles=measures.once_missed)
    ] = None
    """Seconds after each fault by which it is right, and stays so until the next one. A fault
    that ends counts from its end; a kidnap, or a fault that is still on when the run ends, from
    its start."""
    status: Annotated[StatusName | None, MeasuredBy(measures.status, needs_truth=False)] = None
    """The status at the last step."""
    localized: Annotated[Probability | None, MeasuredBy(measures.localized, needs_truth=False)] = (
        None
    )
    """The least share of steps at which it says that it is localized."""
    lost: Annotated[
        Probability | None,
        MeasuredBy(measures.lost, needs_truth=False, settles=measures.once_missed_if_zero),
    ] = None
    """The greatest share of steps at which it says that it is lost."""
    falsely_localized: Annotated[
        Probability | None,
        MeasuredBy(measures.falsely_localized, settles=measures.once_missed_if_zero),
    ] = None
    """The greatest share of steps at which it says so and is not right."""
    places: Annotated[Count | None, MeasuredBy(measures.places)] = None
    """The number of hypotheses with a tenth or more of the probability at the last step. One of
    them must be within 0.5 m of the truth."""
    nees: Annotated[BandLimits, MeasuredBy(measures.nees)] = False
    """Its errors match its covariance. `true`: the mean NEES for each component is within the
    99.9% chi-squared band for this run's number of independent errors, or within a factor of 1.2
    of 1. Or give the band as `[low, high]`."""
    nis: Annotated[BandLimits, MeasuredBy(measures.nis, needs_truth=False)] = False
    """The same for each sensor's innovations, in a Gaussian filter. Readings that a gate refused
    count too, except real outliers: those further from the truth than the sensor's `std` explains,
    and than the filter's prediction was."""
    log_evidence: Annotated[float | None, MeasuredBy(measures.log_evidence, needs_truth=False)] = (
        None
    )
    """The least log p(all the readings of the run): how well it foresaw them. It is tempered for
    laser scans. Refused readings count as for `nis`."""
    beats: Annotated[str | None, MeasuredBy(measures.beats)] = None
    """The name of a filter whose RMSE must be higher over the same steps."""
    predict_matches: Annotated[
        bool, MeasuredBy(measures.matches("predict"), False, measures.once_missed)
    ] = False
    """The `predict` of its `solution` gives what the textbook's does, at every step."""
    innovate_matches: Annotated[
        bool, MeasuredBy(measures.matches("innovate"), False, measures.once_missed)
    ] = False
    """The same for `innovate`."""
    after: Seconds = 0.0
    """Leave out the steps before this time, except for `converge_within`, `recover_within`,
    `log_evidence` and the two above."""
    fails: Names = Field(default=[])
    """Those of the keys above that are expected to fail. They pass by being missed."""
    pass_rate: Annotated[float, Field(gt=0, le=1)] = 1.0
    """With several seeds, the least share on which all of this table passes."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        require_names("fails", self.fails, list(self.stated), "expectation in this table")
        for key, band in (("nees", self.nees), ("nis", self.nis)):
            if isinstance(band, list) and band[0] >= band[1]:
                raise ConfigError(key, f"must be [low, high], but is {band}")
        return self

    @property
    def stated(self) -> dict[str, MeasuredBy]:
        """The expectations that the table gives."""
        return {
            key: mark
            for key, field in type(self).model_fields.items()
            for mark in field.metadata
            if isinstance(mark, MeasuredBy) and getattr(self, key) is not field.default
        }

    def check(self, name: str, settings: SettingsView, world: World) -> None:
        """Refuse what no run of this scenario could measure."""
        if self.beats is not None:
            require_names(
                "beats", [self.beats], sorted(settings.filters.keys() - {name}), "other filter"
            )
        if self.heading_error is not None and not world.angles:
            raise ConfigError("heading_error", "needs a robot with a heading")
        if self.nis and not settings.filters[name].gives_innovations():
            raise ConfigError("nis", "needs a kalman, extended or unscented filter; use nees")
        for key in ("predict_matches", "innovate_matches"):
            if getattr(self, key) and not settings.filters[name].has_solution():
                raise ConfigError(key, "needs a textbook filter with a solution")

    def judge(self, name: str, run: RunSeries) -> list[Verdict]:
        """The verdicts on the filter `name`."""
        subject = measures.Subject.of(run, name)
        verdicts = []
        defined = subject.filter.defined
        for key, mark in self.stated.items():
            expected, measured, value, held = mark.measure(subject, getattr(self, key))
            if len(defined) and not defined[-1]:
                since = run.time[defined.argmin()]
                measured = f"not a number, first at {since:.3g} s"
                value = held = None
            expected = f"to fail: {expected}" if key in self.fails else expected
            verdicts.append(Verdict(name, key, expected, measured, value, held, key in self.fails))
        return verdicts

    def settled(self, name: str, run: RunSeries) -> list[str]:
        """The keys whose verdicts would stand however the run went on."""
        subject = measures.Subject.of(run, name)._replace(ended=False)
        return [
            key
            for key, (measure, _, settles) in self.stated.items()
            if settles and settles(subject, wanted := getattr(self, key), measure(subject, wanted))
        ]
