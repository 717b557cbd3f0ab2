"""A run that can go to any of its steps, in bounded memory."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesfilter.protocols import Array
from bayesfilter.robot.poses import Pose
from bayesfilter_sim.config import limits
from bayesfilter_sim.engine.runner import Runner, Snapshot
from bayesfilter_sim.engine.trace import Trace
from bayesfilter_sim.frames import FilterFrame, Frame, Observation
from bayesfilter_sim.metrics.result import Result

# Checkpoints are thinned out to stay within both of these.
CHECKPOINTS, CHECKPOINT_BYTES = 128, 200e6
KEPT_READINGS = 16
# A gap in a log, or a very slow scenario, holds the picture for at most this many seconds.
LONGEST_STEP = 2.0
# The initial belief is shown for this long, since the first scan can change it completely.
PRIOR_SECONDS = 1.0
# While playing, the share of the time that may go into the charts' arrays and the verdicts.
RESULT_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Update:
    """A step in which a filter predicted and innovated."""

    step: int
    time: float
    state: FilterFrame
    readings: tuple[Observation, ...]
    truth: Array | None
    odometry: tuple[Pose, Pose]
    """The odometry poses at the update before, and at this one."""
    poses_only: bool
    """Whether the filter is a file of poses, which has no beliefs and no covariance to show."""


class ReceivedReading(NamedTuple):
    """A reading, when it arrived, and where each filter then thought that the robot was."""

    time: float
    observation: Observation
    estimates: dict[str, Array]


class Recent(NamedTuple):
    """The latest updates and readings, which stay on the screen for longer than one step."""

    updates: dict[str, Update]
    with_readings: dict[str, Update]
    """Each filter's last update that had a reading."""
    readings: tuple[ReceivedReading, ...]
    frames: tuple[Frame, ...] = ()
    """The step before this one, if there was one, and this one."""

    def after(self, frame: Frame) -> "Recent":
        updates = dict(self.updates)
        with_readings = dict(self.with_readings)
        for name, state in frame.filters.items():
            if state.updated or name not in updates:
                since = updates[name].odometry[1] if name in updates else frame.odometry
                odometry = since, frame.odometry
                spec = frame.settings.filters[name]
                used = spec.uses(frame.settings)
                readings = tuple(each for each in frame.readings if each.sensor in used)
                update = Update(
                    frame.step,
                    frame.time,
                    state,
                    readings,
                    frame.truth,
                    odometry,
                    not spec.runs_here,
                )
                updates[name] = update
                if state.readings:
                    with_readings[name] = update
        estimates = {name: state.estimate for name, state in frame.filters.items()}
        fresh = [ReceivedReading(frame.time, each, estimates) for each in frame.readings]
        received = *self.readings[-KEPT_READINGS:], *fresh
        return Recent(updates, with_readings, received, (*self.frames[-1:], frame))


class CachedResult:
    """A trace's result, which is slow to compute in a long run."""

    def __init__(self) -> None:
        self.result: Result | None = None
        self._due = 0.0

    def up_to(self, trace: Trace, steps: int, exact: bool) -> Result:
        """Unless `exact`, the result may be of fewer steps, to save time."""
        start = time.perf_counter()
        result = self.result
        due = exact or start > self._due
        if result is None or len(result.time) > steps or (due and len(result.time) < steps):
            # Thread time, since wall time would include the drawing on the window's thread.
            before = time.thread_time()
            result = self.result = trace.up_to(steps)
            _ = result.verdicts, result.settled, result.diagnoses  # Fill their caches here.
            # The wait is capped, since the first result is slow only because of its imports.
            longest = min(0.25 + steps / 2000, 5.0)
            self._due = start + min((time.thread_time() - before) / RESULT_SHARE, longest)
        return result


class Session:
    """Going back restores a checkpoint and steps forward, which repeats the run exactly."""

    def __init__(self, run: Runner) -> None:
        _require_drawable(run.frame)
        self.run = run
        self.trace = Trace(run)
        self.recent = Recent({}, {}, ()).after(run.frame)
        self.checkpoints: dict[int, tuple[Snapshot, Recent]] = {0: (run.snapshot(), self.recent)}
        self.last_step = int(min(run.source.last_step, limits.STEPS))
        self._spacing = 8
        self._needs_restore = False
        self.first_entropies = {name: state.entropy for name, state in run.frame.filters.items()}
        self._furthest = CachedResult()
        self._rewound = CachedResult()

    @property
    def step(self) -> int:
        return self.run.frame.step

    def seconds_after(self, step: int) -> float:
        """How long `step` stays on show at normal speed."""
        if step == 0:
            return PRIOR_SECONDS
        source = self.run.source
        seconds = source.time_of(min(step + 1, self.last_step)) - source.time_of(step)
        # Rounded, so that equal steps take equally many frames of a film.
        return min(round(seconds, 9), LONGEST_STEP)

    def go_to(self, step: int, seconds: float = math.inf) -> None:
        """Get to `step`, or as near as is possible in `seconds`."""
        step = min(max(step, 0), self.last_step)
        deadline = time.perf_counter() + seconds
        nearest = max(kept for kept in self.checkpoints if kept <= step)
        if self._needs_restore or not nearest <= self.step <= step:
            snapshot, self.recent = self.checkpoints[nearest]
            self.run.restore(snapshot)
            self._needs_restore = False
        while self.step < step:
            self._advance()
            if time.perf_counter() > deadline:
                break

    def add(self, entry: Mapping[str, Any]) -> None:
        """Make a fault or an action happen in the next step. What had followed is forgotten."""
        self.go_to(self.step)
        self.run.add(entry)
        self.checkpoints = {at: kept for at, kept in self.checkpoints.items() if at <= self.step}
        if self.trace.steps > self.step:
            self.trace.add(self.run.frame)
        self._furthest.result = self._rewound.result = None

    def results(self, predicting: bool, exact: bool) -> tuple[Result, Result]:
        """The run up to the furthest step reached, and up to this one.

        A step that is only `predicting` is not counted. Unless `exact`, both may lag.
        """
        shown = self.step - predicting
        if self.step == self.trace.steps:
            result = self._furthest.up_to(self.trace, shown, exact)
            return result, result
        furthest = self._furthest.up_to(self.trace, self.trace.steps, exact)
        return furthest, self._rewound.up_to(self.trace, shown, exact)

    def _advance(self) -> None:
        # A step that raises leaves the world ahead of its filters, so `go_to` must then restore.
        self._needs_restore = True
        frame = self.run.step()
        _require_drawable(frame)
        self._needs_restore = False
        self.recent = self.recent.after(frame)
        if frame.step > self.trace.steps:
            self.trace.add(frame)
        if frame.step % self._spacing == 0 and frame.step not in self.checkpoints:
            self.checkpoints[frame.step] = self.run.snapshot(), self.recent
            most = np.clip(CHECKPOINT_BYTES / _bytes(frame), 3, CHECKPOINTS)
            while len(self.checkpoints) > most:
                self._spacing *= 2
                kept = self.checkpoints.items()
                self.checkpoints = {at: each for at, each in kept if at % self._spacing == 0}


def _require_drawable(frame: Frame) -> None:
    for name, state in frame.filters.items():
        if not (np.isfinite(state.estimate).all() and np.isfinite(state.cov).all()):
            raise ValueError(
                f"the estimate or covariance of {name!r} is not a number at {frame.time:g} s"
            )


def _bytes(frame: Frame) -> int:
    """Roughly what a checkpoint holds: the beliefs of each filter in two steps."""
    total = 1
    for state in frame.filters.values():
        space = getattr(state.belief, "space", None)
        total += 40 * space.size if space else 160 * len(getattr(state.belief, "weights", ()))
    return total
