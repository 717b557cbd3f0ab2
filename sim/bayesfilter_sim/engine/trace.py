"""Collecting frames into arrays."""

import copy
import math
from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bayesfilter.protocols import Array
from bayesfilter.robot import Status
from bayesfilter_sim.engine.runner import Run, Runner
from bayesfilter_sim.frames import Comparison, Event, FilterFrame, Frame
from bayesfilter_sim.metrics import fitting, gating
from bayesfilter_sim.metrics.result import FilterResult, Result
from bayesfilter_sim.metrics.series import Innovations, NoiseFit
from bayesfilter_sim.scenario.loading import Scenario
from bayesfilter_sim.sensors.odometry import ODOMETRY
from bayesfilter_sim.world.settings import SettingsView

STATUSES = list(Status)
# The probability from which a hypothesis is counted by the `places` expectation.
LIKELY = 0.1


class _Remarks(NamedTuple):
    """What a filter says in words, from `step` on."""

    step: int
    problems: tuple[str, ...]
    comparisons: Mapping[str, Comparison]


class Trace:
    """The numbers of a run's frames, without their beliefs: a few hundred bytes a step."""

    def __init__(self, run: Runner) -> None:
        self._name = run.name
        self._seed = run.seed
        self._world = run.world
        self._filters = run.source.settings.filters
        self.steps = 0
        self._capacity = 256
        # Arrays with a row for each step, by a name such as ("estimate", filter).
        self._columns: dict[Hashable, Array] = {}
        self._events: list[tuple[int, float, Event]] = []
        # The first step of each version of the settings, which `set` actions change.
        self._settings: list[tuple[int, SettingsView]] = []
        # By filter, at each step in which they changed.
        self._remarks: dict[str, list[_Remarks]] = {
            name: [_Remarks(0, (), {})] for name in self._filters
        }

    def add(self, frame: Frame) -> None:
        """Record the next frame. An earlier one replaces its step and drops all that followed."""
        if frame.step > self.steps + 1:
            raise ValueError(f"frame is step {frame.step}, but the trace ends at {self.steps}")
        if frame.step <= self.steps:
            self._cut(max(frame.step - 1, 0))
        if frame.step == 0:
            return
        if self.steps == self._capacity:
            self._columns = {
                k: np.concatenate([v, np.zeros_like(v)]) for k, v in self._columns.items()
            }
            self._capacity *= 2
        self._put("time", (frame.time,))
        self._put("truth", np.full(3, np.nan) if frame.truth is None else frame.truth)
        self._put("odometry", frame.odometry)
        if frame.true_motion is not None:
            self._put("motions", (*frame.motion, *frame.true_motion))
        for observation in frame.readings:
            for key, errors in observation.spec.residuals(observation).items():
                errors = errors[np.isfinite(errors)]
                self._sum(("errors", observation.sensor, key), errors @ errors, len(errors))
        for name, state in frame.filters.items():
            self._add_filter(name, state, frame.truth)
            self._add_innovations(name, frame)
        self._events += [(frame.step, frame.time, event) for event in frame.events]
        if not self._settings or self._settings[-1][1] is not frame.settings:
            self._settings.append((frame.step, frame.settings))
        self.steps += 1

    def result(self) -> Result:
        """The run so far, with its verdicts. Later frames do not change it."""
        size = self._world.dimensions
        truth = self._get("truth", size)
        filters = {name: self._filter_result(name, truth) for name in self._filters}
        events = tuple((time, event) for _, time, event in self._events)
        odometry = self._get("odometry", 3)[:, :size]
        time = self._get("time", 1)[:, 0]
        return Result(self._name, self._seed, time, truth, odometry, events, filters)

    def up_to(self, steps: int) -> Result:
        """The `result` as it was after fewer steps."""
        earlier = copy.copy(self)
        earlier._forget_after(min(steps, self.steps))
        return earlier.result()

    def _add_filter(self, name: str, state: FilterFrame, truth: Array | None) -> None:
        self._put(("estimate", name), state.estimate)
        self._put(("cov", name), state.cov.ravel())
        numbers = STATUSES.index(state.status), state.entropy, state.log_evidence
        self._put(("numbers", name), (*numbers, *self._places(state, truth)))
        _, problems, comparisons = self._remarks[name][-1]
        if state.problems != problems or state.comparisons != comparisons:
            self._remarks[name].append(_Remarks(self.steps + 1, state.problems, state.comparisons))

    def _add_innovations(self, name: str, frame: Frame) -> None:
        for innovation, outlier in gating.judged(frame, name):
            kind = "outliers" if outlier else "nis"
            self._sum((kind, name, innovation.sensor), innovation.nis, innovation.size)
            if not (innovation.used or outlier):
                self._sum(("refused evidence", name), innovation.log_density, 1)

    def _places(self, state: FilterFrame, truth: Array | None) -> tuple[int, float]:
        """The number of likely hypotheses, and the distance from the truth to the nearest."""
        places = [place[:2].tolist() for place, weight in state.hypotheses if weight >= LIKELY]
        if truth is None:
            return len(places), math.nan
        true = truth[:2].tolist()
        period = self._world.period or math.inf
        distances = (math.dist(place, true) for place in places)
        return len(places), min((min(d, period - d) for d in distances), default=math.inf)

    def _filter_result(self, name: str, truth: Array) -> FilterResult:
        size = self._world.dimensions
        spec = self._filters[name]
        estimate = self._get(("estimate", name), size)
        status, entropy, log_evidence, places, nearest_place = self._get(("numbers", name), 5).T
        innovations = {
            sensor: Innovations(*self._get(("nis", name, sensor), 2).T)
            for _, sensor in self._keys("nis", name)
        }
        refused_evidence = self._get(("refused evidence", name), 2)[:, 0].cumsum()
        cov = self._get(("cov", name), size * size).reshape(-1, size, size)
        if not spec.runs_here:  # It claims no bound on its error.
            cov = np.full_like(cov, np.inf)
            entropy = np.full_like(entropy, np.nan)
        remarks = self._remarks[name]
        return FilterResult(
            spec.type,
            spec.expect.after,
            estimate,
            cov,
            self._world.difference(estimate, truth),
            np.array(STATUSES)[status.astype(np.intp)],
            entropy,
            log_evidence + refused_evidence,
            places,
            nearest_place,
            innovations,
            tuple(self._noise_fits(name)) if self.steps and spec.runs_here else (),
            tuple(dict.fromkeys(problem for each in remarks for problem in each.problems)),
            remarks[-1].comparisons,
            spec.expect,
        )

    def _noise_fits(self, name: str) -> Iterator[NoiseFit]:
        settings = self._settings[-1][1]
        spec = settings.filters[name]
        for sensor, key in self._keys("errors"):
            used = self._get(("outliers", name, sensor), 2)[:, 1] == 0
            used[: self._unchanged_from(name, sensor)] = False
            squares, count = self._get(("errors", sensor, key), 2)[used].sum(axis=0)
            if count and sensor in spec.uses(settings):
                assumed = getattr(settings.assumed_by(spec, sensor), key)
                yield NoiseFit(sensor, key, assumed, math.sqrt(squares / count), int(count))
        motions = self._get("motions", 6)[self._unchanged_from(name, ODOMETRY) :]
        assumed = settings.assumed_by(spec, ODOMETRY)
        yield from fitting.odometry(motions[:, :3], motions[:, 3:], assumed)

    def _unchanged_from(self, name: str, source: str) -> int:
        """The row since which neither the real nor the assumed noise of a source has been set."""

        def noises(settings: SettingsView) -> tuple[object, object]:
            real = settings.odometry if source == ODOMETRY else settings.sensors[source]
            return real.noise, settings.assumed_by(settings.filters[name], source)

        first = self._settings[-1][0]
        latest = noises(self._settings[-1][1])
        for step, settings in reversed(self._settings):
            if noises(settings) != latest:
                break
            first = step
        return first - 1

    def _keys(self, *start: str) -> list[tuple[str, str]]:
        keys = [key for key in self._columns if isinstance(key, tuple)]
        return [key[1:] for key in keys if key[: len(start)] == start]

    def _column(self, key: Hashable, width: int) -> Array:
        if key not in self._columns:
            self._columns[key] = np.zeros((self._capacity, width))
        return self._columns[key]

    def _put(self, key: Hashable, values: Array | tuple[float, ...]) -> None:
        self._column(key, len(values))[self.steps] = values

    def _sum(self, key: Hashable, total: ArrayLike, count: int) -> None:
        """Add to this step's row of a column that holds a total and a count."""
        row = self._column(key, 2)[self.steps]
        row[0] += total
        row[1] += count

    def _get(self, key: Hashable, width: int) -> Array:
        if key not in self._columns:
            return np.zeros((self.steps, width))
        return self._columns[key][: self.steps].copy()

    def _cut(self, steps: int) -> None:
        for column in self._columns.values():
            column[steps : self.steps] = 0
        self._forget_after(steps)

    def _forget_after(self, steps: int) -> None:
        """Drop the later steps. Nothing is changed in place, so a shallow copy can call this."""
        self._events = [entry for entry in self._events if entry[0] <= steps]
        self._settings = [entry for entry in self._settings if entry[0] <= steps]
        self._remarks = {
            name: [each for each in remarks if each.step <= steps]
            for name, remarks in self._remarks.items()
        }
        self.steps = steps


def run_scenario(scenario: str | Path | Scenario, seed: int | None = None) -> Result:
    """Run a scenario, given by path or bundled name, to its end."""
    run = Run(scenario, seed)
    trace = Trace(run)
    for frame in run:
        trace.add(frame)
    return trace.result()
