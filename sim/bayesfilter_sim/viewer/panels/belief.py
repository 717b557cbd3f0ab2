"""The sidebar's first tab: each filter's status, the hypotheses, and the expectations."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import zip_longest

import numpy as np
from pygame import FRect

from bayesfilter.protocols import Array
from bayesfilter_sim.metrics.verdicts import NEVER, Verdict
from bayesfilter_sim.viewer.graphics import theme
from bayesfilter_sim.viewer.panels import rows
from bayesfilter_sim.viewer.panels.context import Context
from bayesfilter_sim.viewer.panels.rows import Row
from bayesfilter_sim.viewer.playback.formatting import fixed, percent, rounded

# The radius, in points, of the polar histogram of headings.
POLAR_RADIUS = 34
# What each expectation measures.
MEASURES = {
    "rmse": "Typical error (RMS)",
    "max_error": "Largest error",
    "final_error": "Error at the end",
    "heading_error": "Typical heading error",
    "converge_within": "Time to find the robot",
    "recover_within": "Time to recover from a fault",
    "status": "What it says at the end",
    "localized": "Time spent localized",
    "lost": "Time spent lost",
    "falsely_localized": "Time spent sure but wrong",
    "places": "Likely places at the end",
    "nees": "Honest about its error (NEES)",
    "nis": "Honest about readings (NIS)",
    "log_evidence": "Log probability of the readings",
    "beats": "Beats another filter",
    "predict_matches": "Your predict is right",
    "innovate_matches": "Your innovate is right",
}


def rows_of(ui: Context, width: float) -> Iterator[Row]:
    snapshot = ui.snapshot
    yield rows.heading(ui, "Filters")
    for name in snapshot.frame.filters:
        yield Row(theme.CONTROL, partial(_filter, ui, name))
    yield from split_switch(ui)
    if (headings := snapshot.displays[snapshot.focus].headings) is not None:
        yield Row(2 * POLAR_RADIUS + 18, partial(_pose, ui, headings))
    for problem in snapshot.frame.filters[snapshot.focus].problems:
        yield from rows.prose(ui, problem, width, theme.BAD)
    verdicts = [each for each in snapshot.judged.verdicts if each.filter == snapshot.focus]
    yield rows.heading(ui, "Expectations", _tally(ui, verdicts))
    for verdict in verdicts:
        yield _verdict(ui, verdict, width)
    if not verdicts:
        yield from rows.prose(ui, f"Nothing is expected of {snapshot.focus}.", width, theme.SOFT)
    # Last, because their number changes from step to step.
    yield from _hypotheses(ui)
    for diagnosis in snapshot.judged.diagnoses:
        yield from rows.prose(ui, f"{diagnosis}.", width, theme.READING)


def _hypotheses(ui: Context) -> Iterator[Row]:
    yield rows.heading(ui, "Hypotheses")
    state = ui.snapshot.frame.filters[ui.snapshot.focus]
    for (place, weight), spread in zip_longest(state.hypotheses, state.spreads):
        yield Row(22, partial(_hypothesis, ui, _place(place, spread), weight))
    if (rest := 1 - sum(weight for _, weight in state.hypotheses)) >= 0.005:
        words = "anywhere else" if state.hypotheses else "no place in particular"
        yield Row(22, partial(_hypothesis, ui, words, rest))


def split_switch(ui: Context) -> Iterator[Row]:
    if len(ui.snapshot.frame.filters) > 1:
        view = ui.view
        yield rows.switch(ui, "split", "Side by side", "V", view.side_by_side, view.toggle_split)


def _filter(ui: Context, name: str, rect: FRect) -> None:
    def write() -> None:
        ui.canvas.disc((rect.left + 5, rect.centery), 4, ui.colour(name))
        room = rect.width - ui.status(name, rect.right, rect.centery) - 20
        ui.canvas.text(name, (rect.left + 16, rect.centery), theme.STRONG, max_width=room)

    chosen = name == ui.snapshot.focus and len(ui.snapshot.frame.filters) > 1
    action = partial(ui.player.look_at, name)
    ui.widgets.button(f"filter {name}", rect.inflate(12, -2), action, flat=True, selected=chosen)
    ui.widgets.over(write)


def _place(state: Array, spread: float | None) -> str:
    text = ", ".join(fixed(value, 1) for value in state[:2])
    text += f" ± {spread:.1f} m" if spread and spread >= 0.05 else " m"
    text += f", {fixed(math.degrees(state[2]), 0)}°" if len(state) == 3 else ""
    return text


def _pose(ui: Context, headings: Array, rect: FRect) -> None:
    """The distribution of the heading as a polar histogram, beside the pose in numbers."""
    frame = ui.snapshot.frame
    centre = np.array([rect.left + POLAR_RADIUS + 2, rect.centery + 5])
    ahead, left = ui.snapshot.plane.of(np.eye(2)) * (1, -1)

    def towards(turns: Array | float, radii: Array) -> Array:
        ways = np.outer(np.cos(turns), ahead) + np.outer(np.sin(turns), left)
        return np.asarray(centre + radii[:, None] * ways)

    ui.canvas.disc(centre, POLAR_RADIUS, theme.STAGE)
    ui.canvas.ring(centre, POLAR_RADIUS, theme.HOVERED)
    # By area, so that a wedge with four times the probability is twice as long.
    radii = (POLAR_RADIUS - 3) * np.sqrt(headings / max(headings.max(), 3 / len(headings)))
    edges = (np.arange(len(headings))[:, None] + (-0.5, 0.5)).ravel() * math.tau / len(headings)
    outline = towards(edges, radii.repeat(2))
    ui.canvas.polygon(outline, ui.colour(), 0.6)
    ui.canvas.line(np.vstack([outline, outline[0]]), ui.colour())
    if frame.truth is not None:
        tick = towards(frame.truth[2], POLAR_RADIUS + np.array([-3, 3]))
        ui.canvas.line(tick, theme.TRUTH, 2)
    state = frame.filters[ui.snapshot.focus]
    stds = np.sqrt(ui.snapshot.displays[ui.snapshot.focus].cov.diagonal())
    values = zip(("x", "y", "heading"), state.estimate, stds, strict=True)
    for index, (name, value, std) in enumerate(values):
        y = centre[1] + (index - 1) * 19
        decimals = 2 if std < 9.95 else 0
        parts = [fixed(value, decimals), fixed(std, decimals)]
        if name == "heading":
            parts = [fixed(math.degrees(value), 0), rounded(round(math.degrees(std), 1))]
        text = " ± ".join(parts[:1] if ui.snapshot.poses_only else parts)
        text += "°" if name == "heading" else ""
        ui.canvas.text(name, (rect.left + 2 * POLAR_RADIUS + 14, y), theme.SMALL, theme.FAINT)
        ui.canvas.text(text, (rect.right, y), theme.BODY, align=1)


def _hypothesis(ui: Context, place: str, weight: float, rect: FRect) -> None:
    bar = rect.inflate(0, -3)
    ui.canvas.box(bar, theme.STAGE, 3)
    filled = FRect(bar.topleft, (bar.width * weight, bar.height))
    ui.canvas.box(filled, theme.mix(theme.STAGE, ui.colour(), 0.3), 3)
    width = ui.canvas.text(percent(weight), (bar.right - 6, bar.centery), theme.LABEL, align=1)
    ui.canvas.text(
        place, (bar.left + 6, bar.centery), theme.SMALL, max_width=bar.width - width - 16
    )


def _tally(ui: Context, shown: list[Verdict]) -> str:
    """A count of the front filter's verdicts, or the name of another filter that has failed one."""
    snapshot = ui.snapshot
    for verdict in snapshot.judged.verdicts:
        if not (verdict.passed or snapshot.is_pending(verdict) or verdict in shown):
            return f"{verdict.filter} missed"
    if pending := sum(map(snapshot.is_pending, shown)):
        return f"{pending} pending"
    return f"{sum(verdict.passed for verdict in shown)} of {len(shown)} met" if shown else ""


def _so_far(verdict: Verdict, predicting: bool) -> tuple[str, str]:
    """What is known of a pending verdict, and what to add if there is room."""
    if verdict.held is None or verdict.measured == NEVER:
        return "not yet", ""
    at_the_end = verdict.key in ("final_error", "status")
    when = " before" if predicting else " now"  # Verdicts are of whole steps.
    return verdict.measured.removeprefix("ends "), when if at_the_end else " so far"


def _verdict(ui: Context, verdict: Verdict, width: float) -> Row:
    """What is measured, and under it what is expected and what was found."""
    canvas = ui.canvas
    icon, colour = ("tick", theme.GOOD) if verdict.passed else ("cross", theme.BAD)
    room = width - 20
    beside = room - canvas.width(verdict.expected, theme.SMALL) - 8
    measured = verdict.measured
    if verdict.key.endswith("_matches") and verdict.held is False:
        measured = f"not at step {verdict.value:.0f}"  # The filter's problems say how it differs.
    if ui.snapshot.is_pending(verdict):
        icon, colour = "ring", theme.SOFT
        measured, more = _so_far(verdict, ui.snapshot.predicting)
        measured += more if canvas.width(measured + more, theme.SMALL) < beside else ""
    below = 0 if canvas.width(measured, theme.SMALL) < beside else 15

    def draw(rect: FRect) -> None:
        left = rect.right - room
        y = rect.top + 9
        canvas.icon(icon, (rect.left + 6, y), colour, 13)
        title = MEASURES.get(verdict.key, verdict.key.replace("_", " ").capitalize())
        canvas.text(title, (left, y), max_width=room)
        canvas.text(verdict.expected, (left, y + 15), theme.SMALL, theme.FAINT, max_width=room)
        canvas.text(measured, (rect.right, y + 15 + below), theme.SMALL, colour, 1, room)

    return Row(34 + below, draw)
