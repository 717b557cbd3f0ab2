"""The measure behind each expectation. Each takes a `Subject` and what the file expects."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesfilter.protocols import Array
from bayesfilter_sim.metrics import bands
from bayesfilter_sim.metrics.series import FilterSeries, RunSeries
from bayesfilter_sim.metrics.trajectory import RIGHT_METRES
from bayesfilter_sim.metrics.verdicts import NEVER


class Subject(NamedTuple):
    """What a measure judges: one filter in a run. `counted` marks the steps from its `after` on."""

    run: RunSeries
    filter: FilterSeries
    counted: NDArray[np.bool_]
    ended: bool = True
    """False to give a filter that is still wrong the time so far, rather than "never"."""

    @classmethod
    def of(cls, run: RunSeries, name: str) -> "Subject":
        each = run.filters[name]
        return cls(run, each, run.time >= each.after - 1e-9)

    def known(self, values: NDArray[Any]) -> NDArray[Any]:
        """The values at the counted steps that have a truth."""
        return np.asarray(values[self.counted & ~np.isnan(self.run.truth[:, 0])])


class Measurement(NamedTuple):
    """What a measure gives: the fields of a `Verdict` that depend on the run."""

    expected: str
    measured: str = "nothing to measure"
    value: float | None = None
    held: bool | None = None


Measure = Callable[[Subject, Any], Measurement]


def _at_most(value: float | None, limit: float, unit: str) -> Measurement:
    expected = f"at most {limit:g}{unit}"
    if value is None:
        return Measurement(expected)
    if not math.isfinite(value):
        return Measurement(expected, NEVER if unit == " s" else str(value), None, False)
    return Measurement(expected, f"{value:.3g}{unit}", value, value <= limit + 1e-9)


def _rms(values: Array) -> float | None:
    return math.sqrt(np.mean(values**2)) if len(values) else None


def rmse(subject: Subject, limit: float) -> Measurement:
    return _at_most(_rms(subject.known(subject.filter.error)), limit, " m")


def max_error(subject: Subject, limit: float) -> Measurement:
    errors = subject.known(subject.filter.error)
    return _at_most(float(errors.max()) if len(errors) else None, limit, " m")


def final_error(subject: Subject, limit: float) -> Measurement:
    errors = subject.known(subject.filter.error)
    return _at_most(float(errors[-1]) if len(errors) else None, limit, " m")


def heading_error(subject: Subject, limit: float) -> Measurement:
    return _at_most(_rms(subject.known(subject.filter.heading_error)), limit, " rad")


def _next_fault(run: RunSeries, start: float) -> float:
    return min((at for at, event in run.events if event.began and at > start), default=math.inf)


def _settling_time(subject: Subject, start: float) -> float | None:
    """Seconds from `start` until the estimate is right, and stays so until the next fault."""
    run = subject.run
    end = _next_fault(run, start)
    steps = np.flatnonzero((run.time >= start) & (run.time < end) & ~np.isnan(run.truth[:, 0]))
    if not len(steps):
        return None
    wrong = np.flatnonzero(subject.filter.wrong[steps])
    if not len(wrong):
        # In a log, the first reference pose may come well after `start`.
        return float(run.time[steps[0]] - start)
    if wrong[-1] < len(steps) - 1:
        return float(run.time[steps[wrong[-1] + 1]] - start)
    return math.inf if subject.ended or end < math.inf else float(run.time[steps[-1]] - start)


def converge_within(subject: Subject, limit: float) -> Measurement:
    first = float(subject.run.time[0]) if len(subject.run.time) else 0.0
    seconds = _settling_time(subject, first)
    return _at_most(None if seconds is None else float(seconds + first), limit, " s")


def _recovery_starts(subject: Subject) -> list[float]:
    """When each fault ended, or when it began if it did not end within the run."""
    spans = subject.run.fault_spans
    starts = {span.end for span in spans if span.end is not None}
    if subject.ended:
        starts.update(span.start for span in spans if span.end is None)
    return sorted(starts)


def recover_within(subject: Subject, limit: float) -> Measurement:
    times = []
    for start in _recovery_starts(subject):
        seconds = _settling_time(subject, start)
        # A fault that strikes before the time is up starts the clock again.
        if seconds in (None, math.inf) and _next_fault(subject.run, start) <= start + limit:
            continue
        if seconds is None:
            measured = f"no true pose after the fault at {start:.3g} s"
            return _at_most(None, limit, " s")._replace(measured=measured)
        times.append(seconds)
    measurement = _at_most(max(times, default=None), limit, " s")
    return measurement if times else measurement._replace(measured="no fault to recover from")


def status(subject: Subject, wanted: str) -> Measurement:
    expected = f"ends {wanted}"
    seen = subject.filter.status[subject.counted]
    if not len(seen):
        return Measurement(expected)
    return Measurement(expected, f"ends {seen[-1]}", None, bool(seen[-1] == wanted))


def _share(marked: NDArray[np.bool_], limit: float, at_least: bool = False) -> Measurement:
    """The share of the steps that are marked, which must be at most `limit`, or `at_least` that."""
    expected = f"at {'least' if at_least else 'most'} {limit:.1%}"
    if not len(marked):
        return Measurement(expected)
    share = float(marked.mean())
    excess = limit - share if at_least else share - limit
    return Measurement(expected, f"{share:.1%}", share, excess <= 1e-12)


def localized(subject: Subject, least: float) -> Measurement:
    each = subject.filter
    marked = (each.status == "localized") & each.defined
    return _share(marked[subject.counted], least, at_least=True)


def lost(subject: Subject, most: float) -> Measurement:
    each = subject.filter
    return _share(((each.status == "lost") | ~each.defined)[subject.counted], most)


def falsely_localized(subject: Subject, most: float) -> Measurement:
    each = subject.filter
    return _share(subject.known((each.status == "localized") & each.wrong), most)


def places(subject: Subject, wanted: int) -> Measurement:
    expected = f"{wanted}, one of them right"
    each = subject.filter
    counts = subject.known(each.places)
    nearest = subject.known(each.nearest_place)
    if not len(counts):
        return Measurement(expected)
    right = bool(nearest[-1] <= RIGHT_METRES)
    measured = f"{counts[-1]:.0f}, {'one' if right else 'none'} of them right"
    return Measurement(expected, measured, float(counts[-1]), right and bool(counts[-1] == wanted))


def nees_band(subject: Subject) -> bands.Band | None:
    """The filter's mean NEES for each component, in its band."""
    return bands.of_nees(subject.known(subject.filter.whitened))


def nis_bands(subject: Subject) -> dict[str, bands.Band]:
    """The mean NIS in its band, for each sensor that was used."""
    found = {
        name: bands.of_nis(nis[subject.counted].sum(), size[subject.counted].sum())
        for name, (nis, size) in subject.filter.innovations.items()
    }
    return {name: band for name, band in found.items() if band}


def _in_band(band: bands.Band | None, wanted: bool | list[float], label: str = "") -> Measurement:
    if band is None:
        return Measurement("within its band")
    band = band.within(wanted)
    remark = f", {band.finding}" if band.finding else ""
    expected = f"{band.low:.3g} to {band.high:.3g}"
    return Measurement(expected, f"{band.ratio:.3g}{label}{remark}", band.ratio, not band.finding)


def nees(subject: Subject, wanted: bool | list[float]) -> Measurement:
    return _in_band(nees_band(subject), wanted)


def nis(subject: Subject, wanted: bool | list[float]) -> Measurement:
    measurements = [
        _in_band(band, wanted, f" ({name})") for name, band in nis_bands(subject).items()
    ]
    return min(
        measurements,
        key=lambda measurement: (measurement.held, -abs(math.log(measurement.value or 1e-300))),
        default=_in_band(None, wanted),
    )


def log_evidence(subject: Subject, least: float) -> Measurement:
    expected = f"at least {least:g}"
    values = subject.filter.log_evidence
    # It stays at 0 in a filter that takes no readings, or that does not keep their evidence.
    if not values.any():
        return Measurement(expected)
    value = float(values[-1])
    if not math.isfinite(value):
        return Measurement(expected, str(value), None, False)
    return Measurement(expected, f"{value:.4g}", value, value >= least)


def beats(subject: Subject, other: str) -> Measurement:
    expected = f"RMSE below {other}'s"
    own, theirs = (
        _rms(subject.known(f.error)) for f in (subject.filter, subject.run.filters[other])
    )
    if own is None or theirs is None:
        return Measurement(expected)
    return Measurement(expected, f"{own:.3g} m against {theirs:.3g} m", own, own < theirs)


def matches(half_step: str) -> Measure:
    """The measure of a student's "predict" or "innovate"."""

    def measure(subject: Subject, wanted: bool) -> Measurement:
        expected = "as the textbook"
        if half_step not in subject.filter.comparisons:
            return Measurement(expected)
        step, difference = subject.filter.comparisons[half_step]
        return Measurement(expected, difference or "the same", step or None, not difference)

    return measure


# Whether a measurement in the middle of a run is one that no later step can change.
Settles = Callable[[Subject, Any, Measurement], bool]


def once_missed(subject: Subject, wanted: Any, measurement: Measurement) -> bool:
    return measurement.held is False


def once_missed_if_zero(subject: Subject, wanted: Any, measurement: Measurement) -> bool:
    return measurement.held is False and wanted == 0


def once_missed_or_faulted(subject: Subject, wanted: Any, measurement: Measurement) -> bool:
    if measurement.held is None:
        return False
    return not measurement.held or _next_fault(subject.run, subject.run.time[0]) < math.inf
