"""The four figures of one run, as SVG. The page holds their titles and legends."""

import io
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesfilter import plot
from bayesfilter.plot.style import INK, PALETTE
from bayesfilter.protocols import Array
from bayesfilter_sim.metrics import measures
from bayesfilter_sim.metrics.bands import Band
from bayesfilter_sim.metrics.result import Result
from bayesfilter_sim.paths import JUMP, jumps
from bayesfilter_sim.reports.style import MUTED, RULE, WASH, colour, plain_log, shortened, styled
from bayesfilter_sim.scenario.loading import Scenario

SIZE_INCHES = 6.0, 3.4
# The fraction of a figure's width that is kept for the labels of its rows.
LABEL_WIDTH = 0.31
MAX_POINTS = 1_500
MAX_ROWS = 16
# Errors in metres, and consistency ratios, are clipped to these limits for the log axes.
LEAST_ERROR = 1e-3
RATIOS = 1e-3, 1e4


def draw_figures(scenario: Scenario, result: Result) -> dict[str, str]:
    """By name: path, error, consistency and compared."""
    tests = _consistency_tests(result)[:MAX_ROWS]
    errors = _errors(scenario, result)
    size = SIZE_INCHES[0], 1.0 + 0.36 * max(len(tests), len(errors), 2)
    with styled():
        return {
            "path": _svg(lambda ax: _path(ax, scenario, result)),
            "error": _svg(lambda ax: _error(ax, result)),
            "consistency": _svg(lambda ax: _consistency(ax, tests), size, LABEL_WIDTH),
            "compared": _svg(lambda ax: _compared(ax, errors), size, LABEL_WIDTH),
        }


def _svg(
    draw: Callable[[Axes], None], size: tuple[float, float] = SIZE_INCHES, left: float = 0.11
) -> str:
    """One figure. Its margins are fixed, since an automatic layout takes as long as the drawing."""
    figure = Figure(size)
    draw(figure.add_axes((left, 0.46 / size[1], 0.97 - left, 1 - 0.64 / size[1])))
    svg = io.StringIO()
    figure.savefig(svg, format="svg", dpi=150, metadata=dict.fromkeys(("Date", "Creator")))
    return svg.getvalue()


def _path(ax: Axes, scenario: Scenario, result: Result) -> None:
    floor = scenario.world.floor
    every = math.ceil(len(result.time) / (4 * MAX_POINTS))
    # The line breaks at a longer step: a kidnap, a relocalization, or the seam of a ring.
    longest_step = max(JUMP, 3 * every * scenario.settings.robot.speed / scenario.settings.rate)

    def trail(states: Array, **style: Any) -> Array:
        points = (states[:, :2] if floor else np.column_stack([result.time, states]))[::every]
        points = points[np.isfinite(points).all(axis=1)]
        breaks = jumps(points if floor else points[:, 1:], longest_step)
        ax.plot(*np.insert(points, breaks, np.nan, axis=0).T, **style)
        return np.asarray(points)

    if floor:
        plot.floor(floor, ax)
    else:
        ax.set(xlabel="time (s)", ylabel="x (m)")
    seen = [trail(result.truth, color=RULE, linewidth=5, solid_capstyle="round")]
    for index, each in enumerate(result.filters.values()):
        seen.append(trail(each.estimate, color=colour(index), marker=".", markersize=1.5))
    start = next((points[0] for points in seen if len(points)), (np.nan, np.nan))
    ax.plot(*start, "o", color=INK, markerfacecolor="white", markersize=6)
    period = scenario.world.period
    odometry = result.odometry % period if period else result.odometry
    trail(odometry, color=MUTED, linewidth=0.8, linestyle="--", zorder=1)
    _set_limits(ax, scenario, result, np.concatenate(seen))


def _set_limits(ax: Axes, scenario: Scenario, result: Result, points: Array) -> None:
    """Show the world, or of a large map the part that was visited."""
    bounds = scenario.world.bounds
    if scenario.world.floor is None:
        ax.set(xlim=(0, result.time[-1]), ylim=bounds[:, 0])
        return
    inside = np.clip(points if len(points) else bounds, *bounds)
    low, high = np.clip([inside.min(axis=0) - 20, inside.max(axis=0) + 20], *bounds)
    margin = 0.02 * max(high - low)
    ax.set(xlim=(low[0] - margin, high[0] + margin), ylim=(low[1] - margin, high[1] + margin))


def _error(ax: Axes, result: Result) -> None:
    for index, each in enumerate(result.filters.values()):
        bound = _peaks(result.time, each.bound)
        shade = colour(index)
        ax.plot(*_peaks(result.time, each.error), color=shade, linewidth=0.9, alpha=0.8)
        ax.plot(*bound, color="white", linewidth=2.6, alpha=0.7, zorder=3)
        ax.plot(*bound, color=shade, linewidth=1.4, linestyle=(0, (3, 1.5)), zorder=4)
    marked = -math.inf
    for time, event in [each for each in result.events if each[1].began or each[1].passing][:50]:
        ax.axvline(time, color=MUTED, linewidth=0.7, zorder=1)
        if event.began and time - marked > result.time[-1] / 7:
            marked = time
            top = ax.get_xaxis_transform()
            ax.text(time, 1.01, event.type, transform=top, ha="center", color=MUTED, size=8)
    ax.set(yscale="log", xlabel="time (s)", ylabel="metres", xlim=(0, result.time[-1] or 1))
    plain_log(ax.yaxis)


def _peaks(time: Array, values: Array) -> tuple[Array, Array]:
    """Thin a curve to `MAX_POINTS`, keeping each interval's maximum so that no spike is lost."""
    known = np.isfinite(values)
    starts = np.arange(0, known.sum(), math.ceil(known.sum() / MAX_POINTS) or 1)
    return time[known][starts], np.maximum.reduceat(values[known], starts).clip(LEAST_ERROR)


def _consistency_tests(result: Result) -> list[tuple[str, str, Band]]:
    """The label, colour, and ratio with its acceptance interval, of each NEES and NIS test."""
    rows = []
    for index, (name, each) in enumerate(result.filters.items()):
        subject = measures.Subject.of(result, name)
        label, counted = _for_nees(subject, bool(each.expect.nees))
        bands = {label: (measures.nees_band(counted), each.expect.nees)}
        for sensor, nis in measures.nis_bands(subject).items():
            bands[f"NIS {sensor}"] = nis, each.expect.nis
        for label, (band, wanted) in bands.items():
            if band and not math.isnan(band.ratio):
                rows.append((f"{name}, {label}", colour(index), band.within(wanted)))
    return rows


def _for_nees(subject: measures.Subject, expected: bool) -> tuple[str, measures.Subject]:
    """The NEES row's label, and the steps that it counts.

    A few steps at the wrong place, as after a kidnap, would dominate the mean.
    They are left out, unless the scenario expects `nees`, whose verdict the figure must match.
    """
    each = subject.filter
    wrong = subject.known(each.wrong)
    if expected or not 0 < 2 * wrong.sum() < len(wrong):
        return "NEES", subject
    return "NEES if right", subject._replace(counted=subject.counted & ~each.wrong)


def _consistency(ax: Axes, rows: list[tuple[str, str, Band]]) -> None:
    reach = [0.1, 10.0]
    for row, (_, shade, band) in enumerate(rows):
        ratio, low, high = np.clip(band, *RATIOS)
        ax.plot([low, high], [row, row], color=PALETTE[2], alpha=0.2, lw=14, solid_capstyle="butt")
        ax.plot(ratio, row, "X" if band.finding else "o", color=shade, markersize=8, zorder=3)
        _label(ax, f"{float(f'{band.ratio:.3g}'):,g}", max(ratio, high), row)
        reach += [ratio, low, high]
    ax.axvline(1, color=MUTED, linewidth=0.7, zorder=1)
    ax.set(xscale="log", xlim=(min(reach) / 1.5, max(reach) * (max(reach) / min(reach)) ** 0.2))
    ax.set_xlabel("← underconfident  ·  mean ÷ expected  ·  overconfident →")
    plain_log(ax.xaxis)
    _rows(ax, [label for label, _, _ in rows], "needs true poses and a covariance")


def _errors(scenario: Scenario, result: Result) -> list[tuple[str, str, Array]]:
    """The label, colour and errors of each filter, and of odometry alone for scale."""
    rows = [
        (name, colour(index), measures.Subject.of(result, name).known(each.error))
        for index, (name, each) in enumerate(result.filters.items())
    ]
    drift = scenario.world.difference(result.odometry, result.truth)[:, :2]
    rows.append(("odometry alone", MUTED, np.linalg.norm(drift, axis=1)))
    finite = [(name, shade, errors[np.isfinite(errors)]) for name, shade, errors in rows]
    return [row for row in finite if len(row[2])]


def _compared(ax: Axes, rows: list[tuple[str, str, Array]]) -> None:
    for row, (_, shade, errors) in enumerate(rows):
        spread = np.quantile(errors, [0.05, 0.25, 0.5, 0.75, 1]).clip(LEAST_ERROR)
        ax.plot(spread[[0, 4]], [row, row], "|-", color=shade, markersize=7)
        ax.plot(spread[[1, 3]], [row, row], color=shade, linewidth=11, solid_capstyle="butt")
        ax.plot(spread[2], row, "o", color=shade, markerfacecolor=WASH, markersize=6)
        _label(ax, f"{errors.max():.3g}", spread[4], row)
    ax.set(xscale="log", xlabel="position error (m)", xmargin=0.17)
    plain_log(ax.xaxis)
    _rows(ax, [label for label, _, _ in rows], "no true poses to compare with")


def _label(ax: Axes, text: str, x: float, y: float) -> None:
    ax.annotate(text, (x, y), (8, 0), textcoords="offset points", va="center", size=8, color=MUTED)


def _rows(ax: Axes, labels: list[str], if_none: str) -> None:
    ax.set_yticks(range(len(labels)), [shortened(label, 26) for label in labels], color=INK)
    ax.tick_params(axis="y", length=0)
    ax.set_ylim(len(labels) - 0.3, -0.7)
    if not labels:
        ax.text(0.5, 0.5, if_none, transform=ax.transAxes, ha="center", backgroundcolor="white")
