"""Everything that the window shows of one step.

It is worked out on the simulation's thread, so drawing never calls a model or a kernel.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from bayesfilter.protocols import Array
from bayesfilter_sim.frames import Frame, Marks
from bayesfilter_sim.metrics.result import Result
from bayesfilter_sim.metrics.verdicts import NEVER, Verdict
from bayesfilter_sim.scenario.loading import Scenario
from bayesfilter_sim.viewer.playback import fields
from bayesfilter_sim.viewer.playback.fields import Field, Sheet
from bayesfilter_sim.viewer.playback.session import Session
from bayesfilter_sim.viewer.playback.story import Moments, Story, tell

if TYPE_CHECKING:
    from bayesfilter_sim.viewer.playback.player import Wish

_told = lru_cache(maxsize=4)(tell)

SHOWN_PARTICLES = 4000
# A particle with less than this share of the best one's weight is as good as gone.
WEIGHTLESS = 1e-6
# Seconds for which a slow sensor's reading stays on show while playing, so that it does not blink.
LINGER = 0.7
# Seconds over which position fixes fade.
FADE = 6.0


class Portrait(NamedTuple):
    """One filter."""

    field: Field
    headings: Array | None
    particles: Array | None
    ellipse: Moments | None
    marks: list[Marks]
    """Each sensor's latest reading, as seen from the estimate."""
    story: Story | None


@dataclass(frozen=True, eq=False)
class Moment:
    scenario: Scenario
    sheet: Sheet
    frame: Frame
    reached: int
    """The furthest step so far."""
    result: Result
    edition: object
    """The same for two moments only if they share their result."""
    focus: str
    """The filter whose story is told."""
    predicting: bool
    """Whether the step is shown only as far as its prediction."""
    portraits: dict[str, Portrait]
    fixes: list[tuple[Array, float]]
    """Recent measured positions, each with a freshness from 1 down to 0."""

    @property
    def story(self) -> Story:
        story = self.portraits[self.focus].story
        assert story is not None
        return story

    @property
    def span(self) -> float:
        """The seconds on the time axis."""
        return max(self.scenario.duration, self.frame.time, *self.result.time[-1:], 1e-9)

    def entropy(self, name: str) -> Array:
        """A filter's entropy at each step, over the cells of the first grid if the run has one.

        A density's entropy depends on the unit of length, so only then can the two be compared.
        """
        states, entropy = self.frame.filters, self.result.filters[name].entropy
        cells = {key: size for key, each in states.items() if (size := _cell_size(each.belief))}
        return entropy + math.log(cells.get(name, 1.0) / next(iter(cells.values()), 1.0))

    def is_pending(self, verdict: Verdict) -> bool:
        """Whether it is too early to say. Past the scenario's end, only a recovery can be."""
        beyond = len(self.result.time) - self.scenario.steps
        if beyond == 0 or (verdict.filter, verdict.key) in self.result.settled:
            return False
        return beyond < 0 or verdict.measured == NEVER


def _cell_size(belief: Any) -> float | None:
    if hasattr(belief, "space"):
        return float(belief.space.step.prod())
    return float(belief.lattice.sides.prod()) if hasattr(belief, "lattice") else None


def describe(session: Session, wish: "Wish", exact: bool) -> Moment:
    run, frame = session.run, session.run.frame
    focus = wish.focus if wish.focus in frame.filters else next(iter(frame.filters))
    predicting = wish.predicting and frame.filters[focus].updated and frame.step > 0
    sheet = fields.sheet_of(run.world)
    portraits = {
        name: _portrait(session, sheet, name, name == focus, predicting, wish.playing)
        for name in frame.filters
    }
    fixes = [
        (point, 1 - (frame.time - time) / FADE)
        for time, observation, estimates in session.recent.sightings
        if frame.time - time < FADE and not (predicting and time == frame.time)
        if observation.values.size <= 2
        for point in observation.marks(estimates[focus]).points
    ]
    result, reached = session.result(exact), session.trace.steps
    known = run.scenario, sheet, frame, reached, result, session.edition
    return Moment(*known, focus, predicting, portraits, fixes)


def _portrait(
    session: Session, sheet: Sheet, name: str, focused: bool, predicting: bool, playing: bool
) -> Portrait:
    frame, recent = session.run.frame, session.recent
    state, spec = frame.filters[name], frame.settings.filters[name]
    cell = getattr(spec, "cell", 0.1)
    ellipse: Moments | None = Moments(state.estimate, state.cov)
    belief: Any = state.predicted if predicting else state.belief
    if belief is None:
        belief = cast(Any, ellipse)
    if fields.is_bell(belief):
        ellipse = Moments(np.asarray(belief.mean), np.asarray(belief.cov))
    elif predicting or state.status != "localized":
        ellipse = None  # One ellipse round several places would mislead.
    particles = None
    if hasattr(belief, "effective_size"):
        particles = belief.states[belief.weights >= WEIGHTLESS * belief.weights.max()]
        particles = particles[:: len(particles) // (SHOWN_PARTICLES + 1) + 1]
    story = None
    if focused or sheet.world.floor is None:
        update = recent.informed.get(name)
        if not (playing and update and frame.time - update.time < LINGER):
            update = recent.updates[name]
        story = _told(update, sheet, cell)
    told = story and story.update.state.belief is belief
    field = story.fields[3] if story and told else fields.field_of(belief, sheet, cell)
    headings = fields.headings_of(belief) if sheet.world.angles and focused else None
    used = [] if predicting else spec.uses(frame.settings)
    latest = {
        sighting.observation.sensor: sighting
        for sighting in recent.sightings
        if sighting.observation.sensor in used and frame.time - sighting.time <= LINGER * playing
    }
    marks = [each.observation.marks(each.estimates[name]) for each in latest.values()]
    return Portrait(field, headings, particles, ellipse, marks, story)
