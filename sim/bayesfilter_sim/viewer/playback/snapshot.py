"""Everything that the window shows of one step.

It is worked out on the simulation's thread, so drawing never calls a model or a kernel.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesfilter.protocols import Array
from bayesfilter.robot import Localizer
from bayesfilter_sim.frames import Frame, Marks
from bayesfilter_sim.metrics.result import Result
from bayesfilter_sim.metrics.verdicts import NEVER, Verdict
from bayesfilter_sim.scenario.sources.base import Source
from bayesfilter_sim.viewer.playback import halfway, heatmaps
from bayesfilter_sim.viewer.playback.breakdown import MeanAndCov, UpdateBreakdown, break_down
from bayesfilter_sim.viewer.playback.heatmaps import Heatmap, MapPlane
from bayesfilter_sim.viewer.playback.request import PlaybackRequest
from bayesfilter_sim.viewer.playback.session import Session
from bayesfilter_sim.world.terrain import World

# Seconds for which a slow sensor's reading stays on show while playing, so that it does not blink.
LINGER = 0.7
# Seconds over which position fixes fade.
FADE = 6.0


class FilterDisplay(NamedTuple):
    """What is drawn of one filter."""

    heatmap: Heatmap
    headings: Array | None
    cov: Array
    """Of the whole belief about the estimate. A `Localizer`'s own covers only its best place."""
    from_localizer: bool
    ellipse: MeanAndCov | None
    marks: list[Marks]
    """Each sensor's latest reading, as seen from the estimate."""
    breakdown: UpdateBreakdown | None


@dataclass(frozen=True, eq=False)
class DisplaySnapshot:
    """One step, ready to draw. It is compared by identity, so it can be a cache key."""

    source: Source
    plane: MapPlane
    frame: Frame
    """While `predicting`, it is as it stood before its readings."""
    result: Result
    """The run up to the furthest step so far."""
    judged: Result
    """The run up to what is shown."""
    first_entropies: dict[str, float]
    """Each filter's entropy at step 0, which a `Result` does not hold."""
    focus: str
    """The name of the filter in front."""
    predicting: bool
    """Whether the step is shown only as far as its prediction."""
    displays: dict[str, FilterDisplay]
    fixes: list[tuple[Array, float]]
    """Recent measured positions, each with a freshness from 1 down to 0."""

    @property
    def world(self) -> World:
        return self.source.world

    @property
    def robot(self) -> Array | None:
        """The true state of a robot that can be drawn and grabbed.

        Few of a log's scans have a reference pose, so a robot drawn at them would blink.
        """
        return self.frame.truth if self.source.simulated else None

    @property
    def breakdown(self) -> UpdateBreakdown:
        breakdown = self.displays[self.focus].breakdown
        assert breakdown is not None
        return breakdown

    @property
    def poses_only(self) -> bool:
        """Whether the filter in front is a file of poses."""
        return self.breakdown.update.poses_only

    @property
    def span(self) -> float:
        """The seconds on the time axis."""
        return max(self.source.duration, self.frame.time, *self.result.time[-1:], 1e-9)

    def entropy(self, name: str) -> Array:
        """A filter's entropy at each step from 0."""
        entropies = np.append(self.first_entropies[name], self.result.filters[name].entropy)
        return np.asarray(entropies + self.entropy_offset(name))

    def entropy_offset(self, name: str) -> float:
        """What to add to a filter's entropy to express it over the first grid's cells, if any.

        A density's entropy depends on the unit of length, so comparing filters needs a common cell.
        """
        states = self.frame.filters
        cells = {key: size for key, each in states.items() if (size := _cell_size(each.belief))}
        return math.log(cells.get(name, 1.0) / next(iter(cells.values()), 1.0))

    def is_pending(self, verdict: Verdict) -> bool:
        """Whether later steps could change a verdict. Past the end, only "never" can change."""
        beyond = len(self.judged.time) - self.source.steps
        if beyond == 0 or (verdict.filter, verdict.key) in self.judged.settled:
            return False
        return beyond < 0 or verdict.measured == NEVER


def _cell_size(belief: Any) -> float | None:
    if hasattr(belief, "space"):
        return float(belief.space.step.prod())
    return float(belief.lattice.sides.prod()) if hasattr(belief, "lattice") else None


def take_snapshot(session: Session, request: PlaybackRequest, exact: bool) -> DisplaySnapshot:
    """The session's current step. `exact` is as for `Session.results`."""
    frame = session.run.frame
    focus = request.focus if request.focus in frame.filters else next(iter(frame.filters))
    predicting = request.predicting and frame.filters[focus].updated and frame.step > 0
    plane = heatmaps.plane_of(session.run.world)
    if predicting:
        frame = halfway.before_readings(session.recent.frames[0], frame, plane.world)
    displays = {
        name: _filter_display(session, frame, name, name == focus, predicting, request.playing)
        for name in frame.filters
    }
    fixes = [
        (point, 1 - (frame.time - time) / FADE)
        for time, observation, estimates in session.recent.readings
        if frame.time - time < FADE and not (predicting and time == frame.time)
        if observation.values.size <= 2
        for point in observation.marks(estimates[focus]).points
    ]
    result, judged = session.results(predicting, exact)
    return DisplaySnapshot(
        session.run.source,
        plane,
        frame,
        result,
        judged,
        session.first_entropies,
        focus,
        predicting,
        displays,
        fixes,
    )


def _filter_display(
    session: Session, frame: Frame, name: str, focused: bool, predicting: bool, playing: bool
) -> FilterDisplay:
    plane = heatmaps.plane_of(session.run.world)
    recent = session.recent
    state = frame.filters[name]
    spec = frame.settings.filters[name]
    cell = getattr(spec, "cell", 0.1)
    cov = state.cov
    from_localizer = isinstance(state.memory, Localizer)
    if from_localizer and state.status != "localized" and focused:
        cov = halfway.spread_about(state.estimate, state.belief, plane.world)
    ellipse: MeanAndCov | None = MeanAndCov(state.estimate, cov)
    belief: Any = ellipse if state.belief is None else state.belief
    if heatmaps.is_gaussian(belief):
        ellipse = MeanAndCov(np.asarray(belief.mean), np.asarray(belief.cov))
    elif state.status != "localized":
        ellipse = None  # One ellipse round several places would mislead.
    breakdown = None
    if focused or plane.world.floor is None:
        update = recent.with_readings.get(name)
        if not (playing and update and frame.time - update.time < LINGER):
            update = recent.updates[name]
        breakdown = break_down(update, plane, cell)
    if breakdown and breakdown.update.state.belief is belief:
        heatmap = breakdown.heatmaps.posterior
    else:
        heatmap = heatmaps.heatmap_of(belief, plane, cell)
    headings = heatmaps.headings_of(belief) if plane.world.angles and focused else None
    # A reading is drawn from the estimate, which a filter that knows of no place does not have.
    placeless = state.status == "lost" and not state.hypotheses
    used = [] if predicting or placeless else spec.uses(frame.settings)
    oldest = LINGER if playing else 0.0
    latest = {
        received.observation.sensor: received
        for received in recent.readings
        if received.observation.sensor in used and frame.time - received.time <= oldest
    }
    marks = [each.observation.marks(each.estimates[name]) for each in latest.values()]
    return FilterDisplay(heatmap, headings, cov, from_localizer, ellipse, marks, breakdown)
