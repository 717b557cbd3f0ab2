"""Charts over time: the error with the filter's 3-sigma bound, entropy, and log evidence."""

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from pygame import FRect

from bayesfilter.protocols import Array
from bayesfilter_sim.viewer.graphics import theme
from bayesfilter_sim.viewer.panels.context import Context
from bayesfilter_sim.viewer.playback.formatting import metres, rounded

if TYPE_CHECKING:
    from bayesfilter_sim.viewer.playback.snapshot import DisplaySnapshot

# Errors below this many metres are drawn as this.
LEAST = 0.01
AXIS = 36
BETWEEN = 20


class Chart(NamedTuple):
    title: str
    share: float
    """The chart's fraction of the panel's width."""
    values: Callable[["DisplaySnapshot", str], Array]
    """The named filter's value at each step from 0, or NaN."""
    now: Callable[["DisplaySnapshot"], str]
    """The front filter's value in the half-step shown, in words."""
    tick: Callable[[float], str] = rounded
    bound: Callable[["DisplaySnapshot"], Array] | None = None


def _decades(lengths: Array) -> Array:
    """log10 of each length, after a NaN for step 0."""
    return np.append(np.nan, np.log10(np.maximum(lengths, LEAST)))


def _bounds(snapshot: "DisplaySnapshot") -> Array:
    """The 3-sigma bound. Until a `Localizer` is localized, it is the whole map's diagonal."""
    result = snapshot.result.filters[snapshot.focus]
    if not snapshot.displays[snapshot.focus].from_localizer:
        return _decades(result.bound)
    anywhere = math.dist(*snapshot.plane.box)
    return _decades(np.where(result.status == "localized", result.bound, anywhere))


def _gains(snapshot: "DisplaySnapshot", name: str) -> Array:
    """The log evidence of each step by itself."""
    # After an impossible reading the total stays at -inf, and there is nothing to draw.
    totals = snapshot.result.filters[name].log_evidence
    gains = np.diff(np.where(np.isfinite(totals), totals, np.nan), prepend=0.0)
    return np.append(np.nan, np.where(gains == 0, np.nan, gains))


def _length(length: float) -> str:
    return metres(length) if length > LEAST else "<1 cm"


def _error_now(snapshot: "DisplaySnapshot") -> str:
    frame = snapshot.frame
    variances = np.linalg.eigvalsh(snapshot.displays[snapshot.focus].cov[:2, :2])
    bound = "no bound" if snapshot.poses_only else _length(3 * math.sqrt(max(variances[-1], 0)))
    claim = f"claims {bound}"
    if frame.truth is None:
        return claim
    error = snapshot.world.difference(frame.filters[snapshot.focus].estimate, frame.truth)
    return f"{_length(math.hypot(*error[:2]))}, {claim}"


def _entropy_now(snapshot: "DisplaySnapshot") -> str:
    if snapshot.poses_only:
        return ""
    entropy = snapshot.frame.filters[snapshot.focus].entropy
    return f"{rounded(entropy + snapshot.entropy_offset(snapshot.focus))} nats"


def _gain_now(snapshot: "DisplaySnapshot") -> str:
    """That of the last step with a reading."""
    gains = _gains(snapshot, snapshot.focus)[: snapshot.frame.step + 1]
    known = gains[np.isfinite(gains)]
    return rounded(known[-1]) if len(known) and not snapshot.predicting else ""


CHARTS = (
    Chart(
        "Error",
        0.38,
        lambda snapshot, name: _decades(snapshot.result.filters[name].error),
        _error_now,
        lambda decades: metres(10**decades),
        _bounds,
    ),
    Chart(
        "Entropy",
        0.3,
        lambda snapshot, name: snapshot.entropy(name),
        _entropy_now,
    ),
    Chart("Log evidence", 0.32, _gains, _gain_now),
)


def faults_of(snapshot: "DisplaySnapshot") -> Iterator[tuple[str, float, float]]:
    """The type, start and end of each fault so far. One that never ends has no length."""
    result = snapshot.result
    for kind, start, end in result.fault_spans:
        yield kind, start, float(result.time[-1]) if end is None else end


def draw(ui: Context, rect: FRect) -> None:
    snapshot = ui.snapshot
    left = rect.left + theme.PAD
    placed = []
    for chart in CHARTS:
        width = round(chart.share * (rect.width - 2 * theme.PAD - 2 * BETWEEN))
        axis = AXIS if chart.bound else AXIS - 8
        plot = FRect(left + axis, rect.top + 28, width - axis, rect.height - 38)
        placed.append((chart, axis, plot))
        left += width + BETWEEN

    def curves() -> None:
        ui.canvas.fill(rect, theme.PANEL)
        for each in placed:
            _chart(ui, *each)

    key = snapshot.result, snapshot.focus, snapshot.span
    ui.canvas.cached("charts", key, rect, curves)
    for chart, axis, plot in placed:
        _heading(ui, chart, FRect(plot.left - axis, rect.top + 2, plot.width + axis, 26))
        now = min(plot.left + snapshot.frame.time / snapshot.span * plot.width, plot.right - 1)
        if len(snapshot.judged.time) < len(snapshot.result.time):  # Dim what is yet to come.
            future = FRect(now, plot.top - 1, plot.right - now, plot.height + 2)
            ui.canvas.fill(future, theme.STAGE, 0.6)
        ui.canvas.rule((now, plot.top), (now, plot.bottom), theme.FAINT)


def _chart(ui: Context, chart: Chart, axis: float, plot: FRect) -> None:
    results = ui.snapshot.result.filters
    names = sorted(results, key=lambda name: name == ui.snapshot.focus)
    xs = plot.left + np.append(0, ui.snapshot.result.time) / ui.snapshot.span * plot.width
    values = {name: chart.values(ui.snapshot, name) for name in names}
    band = chart.bound(ui.snapshot) if chart.bound else np.empty(0)
    curves = {name: _thinned(xs, each) for name, each in values.items()}
    edge = _thinned(xs[: len(band)], band)
    low, high = _limits(np.concatenate([*curves.values(), edge])[:, 1], whole=bool(chart.bound))

    def placed(curve: Array) -> Array:
        scale = plot.height / (high - low)
        return curve * (1, -scale) + (0, plot.bottom + low * scale)

    ui.canvas.fill(plot, theme.STAGE)
    for value, y in ((low, plot.bottom - 5), (high, plot.top + 5)):
        ui.canvas.text(chart.tick(value), (plot.left - 5, y), theme.SMALL, theme.FAINT, 1, axis + 4)
    with ui.canvas.clipped(plot.inflate(0, 2)):
        for _, start, end in faults_of(ui.snapshot):
            left, right = plot.left + np.array([start, end]) / ui.snapshot.span * plot.width
            ui.canvas.fill(FRect(left, plot.top, right - left, plot.height), theme.BAD, 0.12)
            marker = theme.mix(theme.STAGE, theme.BAD, 0.6)
            ui.canvas.rule((left, plot.top), (left, plot.bottom), marker)
        if len(edge):
            base = [(edge[-1, 0], plot.bottom), (edge[0, 0], plot.bottom)]
            ui.canvas.polygon(np.vstack([placed(edge), base]), ui.colour(), 0.22)
        for name, curve in curves.items():
            ui.canvas.line(placed(curve), ui.colour(name))


def _heading(ui: Context, chart: Chart, rect: FRect) -> None:
    y = rect.centery
    room = rect.width - ui.canvas.text(chart.title, (rect.left, y), theme.STRONG) - 6
    text = chart.now(ui.snapshot)
    ui.canvas.text(text, (rect.right, y), theme.SMALL, theme.SOFT, align=1, max_width=room)


def _limits(values: Array, whole: bool) -> tuple[float, float]:
    """Round limits that hold all the values: whole decades, or multiples of a round step."""
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
    step = 1.0 if whole else 10.0 ** math.floor(math.log10(max(high - low, 0.1)))
    low = math.floor(low / step) * step
    return low, max(math.ceil(high / step) * step, low + step)


def _thinned(xs: Array, values: Array) -> Array:
    """The finite points (N, 2), but only the least and the greatest in each column of the plot."""
    known = np.isfinite(values)
    xs, values = xs[known], values[known]
    starts = np.flatnonzero(np.diff(np.floor(xs), prepend=-np.inf))
    if len(values) <= 2 * len(starts):
        return np.column_stack([xs, values])
    ends = [np.maximum.reduceat(values, starts), np.minimum.reduceat(values, starts)]
    return np.column_stack([xs[starts].repeat(2), np.column_stack(ends).ravel()])
