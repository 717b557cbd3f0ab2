"""Everything that the window shows of one step.

It is worked out on the simulation's thread, so drawing never calls a model or a kernel.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesfilter.protocols import Array
from bayesfilter_sim.frames import Frame, Marks
from bayesfilter_sim.metrics.result import Result
from bayesfilter_sim.metrics.verdicts import NEVER, Verdict
from bayesfilter_sim.scenario.loading import Scenario
from bayesfilter_sim.viewer.playback import heatmaps
from bayesfilter_sim.viewer.playback.breakdown import MeanAndCov, UpdateBreakdown, break_down
from bayesfilter_sim.viewer.playback.heatmaps import Heatmap, MapPlane
from bayesfilter_sim.viewer.playback.request import PlaybackRequest
from bayesfilter_sim.viewer.playback.session import Session

SHOWN_PARTICLES = 4000
# A particle with less than this fraction of the largest weight is not drawn.
WEIGHTLESS = 1e-6
# Seconds for which a slow sensor's reading stays on show while playing, so that it does not blink.
LINGER = 0.7
# Seconds over which position fixes fade.
FADE = 6.0


class FilterDisplay(NamedTuple):
    """What is drawn of one filter."""

    heatmap: Heatmap
    headings: Array | None
    particles: Array | None
    ellipse: MeanAndCov | None
    marks: list[Marks]
    """Each sensor's latest reading, as seen from the estimate."""
    breakdown: UpdateBreakdown | None


@dataclass(frozen=True, eq=False)
class DisplaySnapshot:
    """One step, ready to draw. It is compared by identity, so it can be a cache key."""

    scenario: Scenario
    plane: MapPlane
    frame: Frame
    reached: int
    """The furthest step so far."""
    result: Result
    result_version: object
    """A token that changes whenever `result` does, as a cache key for the charts."""
    focus: str
    """The name of the filter in front."""
    predicting: bool
    """Whether the step is shown only as far as its prediction."""
    displays: dict[str, FilterDisplay]
    fixes: list[tuple[Array, float]]
    """Recent measured positions, each with a freshness from 1 down to 0."""

    @property
    def breakdown(self) -> UpdateBreakdown:
        breakdown = self.displays[self.focus].breakdown
        assert breakdown is not None
        return breakdown

    @property
    def span(self) -> float:
        """The seconds on the time axis."""
        return max(self.scenario.duration, self.frame.time, *self.result.time[-1:], 1e-9)

    def entropy(self, name: str) -> Array:
        """A filter's entropy at each step, over the cells of the first grid if the run has one.

        A density's entropy depends on the unit of length, so comparing filters needs a common cell.
        """
        states = self.frame.filters
        entropy = self.result.filters[name].entropy
        cells = {key: size for key, each in states.items() if (size := _cell_size(each.belief))}
        return entropy + math.log(cells.get(name, 1.0) / next(iter(cells.values()), 1.0))

    def is_pending(self, verdict: Verdict) -> bool:
        """Whether later steps could change a verdict. Past the end, only one of "never" can."""
        beyond = len(self.result.time) - self.scenario.steps
        if beyond == 0 or (verdict.filter, verdict.key) in self.result.settled:
            return False
        return beyond < 0 or verdict.measured == NEVER


def _cell_size(belief: Any) -> float | None:
    if hasattr(belief, "space"):
        return float(belief.space.step.prod())
    return float(belief.lattice.sides.prod()) if hasattr(belief, "lattice") else None


def take_snapshot(session: Session, request: PlaybackRequest, exact: bool) -> DisplaySnapshot:
    """The session's current step. `exact` is as for `Session.result`."""
    frame = session.run.frame
    focus = request.focus if request.focus in frame.filters else next(iter(frame.filters))
    predicting = request.predicting and frame.filters[focus].updated and frame.step > 0
    plane = heatmaps.plane_of(session.run.world)
    displays = {
        name: _filter_display(session, plane, name, name == focus, predicting, request.playing)
        for name in frame.filters
    }
    fixes = [
        (point, 1 - (frame.time - time) / FADE)
        for time, observation, estimates in session.recent.readings
        if frame.time - time < FADE and not (predicting and time == frame.time)
        if observation.values.size <= 2
        for point in observation.marks(estimates[focus]).points
    ]
    scenario = session.run.scenario
    result = session.result(exact)
    reached = session.trace.steps
    version = session.result_version
    return DisplaySnapshot(
        scenario, plane, frame, reached, result, version, focus, predicting, displays, fixes
    )


def _filter_display(
    session: Session, plane: MapPlane, name: str, focused: bool, predicting: bool, playing: bool
) -> FilterDisplay:
    frame = session.run.frame
    recent = session.recent
    state = frame.filters[name]
    spec = frame.settings.filters[name]
    cell = getattr(spec, "cell", 0.1)
    ellipse: MeanAndCov | None = MeanAndCov(state.estimate, state.cov)
    belief: Any = state.predicted if predicting else state.belief
    if belief is None:
        belief = ellipse
    if heatmaps.is_gaussian(belief):
        ellipse = MeanAndCov(np.asarray(belief.mean), np.asarray(belief.cov))
    elif predicting or state.status != "localized":
        ellipse = None  # One ellipse round several places would mislead.
    particles = None
    if hasattr(belief, "effective_size"):
        particles = belief.states[belief.weights >= WEIGHTLESS * belief.weights.max()]
        particles = particles[:: len(particles) // (SHOWN_PARTICLES + 1) + 1]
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
    used = [] if predicting else spec.uses(frame.settings)
    oldest = LINGER if playing else 0.0
    latest = {
        received.observation.sensor: received
        for received in recent.readings
        if received.observation.sensor in used and frame.time - received.time <= oldest
    }
    marks = [each.observation.marks(each.estimates[name]) for each in latest.values()]
    return FilterDisplay(heatmap, headings, particles, ellipse, marks, breakdown)
