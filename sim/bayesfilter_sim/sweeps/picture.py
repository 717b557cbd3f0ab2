"""A sweep as a plot: curves along one key, and a map of pass rates over several."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from bayesfilter.plot.style import INK
from bayesfilter_sim.reports.style import MUTED, WASH, colour, plain_log, shortened, styled
from bayesfilter_sim.reports.text import counted
from bayesfilter_sim.sweeps.axes import Axis, value_text
from bayesfilter_sim.sweeps.outcome import Line, Sweep

RATES = LinearSegmentedColormap.from_list("rates", ["#f0a070", "#f7f3ee", "#8ec3e3"])
ERRORS = LinearSegmentedColormap.from_list("errors", ["#f7f3ee", "#a995c9"])
# The most labels along an axis.
TICKS = 12


def save_picture(sweep: Sweep, path: Path) -> None:
    with styled():
        figure = Figure(dpi=150, layout="constrained")
        (_curves if len(sweep.axes) == 1 else _maps)(figure, sweep)
        seeds = counted(len(sweep.cells[0].summary.case.seeds), "seed")
        title = f"{shortened(sweep.name, 40)}: where each filter breaks, over {seeds}"
        figure.suptitle(title, x=0.01, ha="left", size=12, weight="bold")
        figure.savefig(path)


def _curves(figure: Figure, sweep: Sweep) -> None:
    figure.set_size_inches(8, 6)
    (axis,) = sweep.axes
    rates, errors = figure.subplots(2, sharex=True)
    handles = []
    for index, name in enumerate(sweep.filters):
        (line,) = sweep.lines(name)
        # Each later filter is drawn thinner, so that equal curves do not hide each other.
        weight = 1 + 0.7 * min(len(sweep.filters) - 1 - index, 2)
        _curve(rates, errors, axis, line, colour(index), weight)
        handles.append(Line2D([], [], color=colour(index), marker="o"))
    handles.append(Line2D([], [], color=INK, marker="X", markersize=8, linestyle=""))
    labels = [shortened(name, 20) + _remark(sweep, name) for name in sweep.filters]
    figure.legend(handles, [*labels, "breaks"], loc="outside lower center", ncols=3, frameon=False)
    rates.set(title="Seeds that pass", ylim=(-0.06, 1.06))
    rates.yaxis.set_major_formatter(PercentFormatter(1))
    rates.grid(axis="y")
    errors.set(title="RMSE in metres: the median seed, shaded up to the worst", yscale="log")
    errors.set_xlabel(shortened(axis.key, 80))
    plain_log(errors.yaxis)
    if not axis.numeric:
        errors.set_xticks(*_ticks(list(map(value_text, axis.values)), 80))
    elif axis.values[0] > 0 and np.median(axis.values) < axis.values[-1] / 3:
        errors.set_xscale("log")  # The values crowd at the low end.
        plain_log(errors.xaxis)


def _curve(rates: Axes, errors: Axes, axis: Axis, line: Line, shade: str, weight: float) -> None:
    values = [cell.values[axis.key] for cell in line.cells]
    x = np.array(values if axis.numeric else list(map(axis.values.index, values)), float)
    each = [summary.filters[line.filter] for _, summary in line.cells]
    holds = np.array([summary.holds(line.filter) for _, summary in line.cells])
    rmses = np.array([(one.median.rmse, one.worst.rmse) for one in each], float)
    median, worst = rmses.T.clip(1e-4)
    errors.fill_between(x, median, worst, color=shade, alpha=0.13, linewidth=0)
    curves = {errors: median}
    if line.judged:
        curves[rates] = np.array([one.tally.rate for one in each])
    for ax, y in curves.items():
        ax.plot(x, y, color=shade, linewidth=weight * 1.2, linestyle="-" if axis.numeric else ":")
        ax.plot(x[holds], y[holds], "o", color=shade, markersize=2 + 2.5 * weight)
        ax.plot(x[~holds], y[~holds], "X", color=shade, markersize=6 + 3 * weight, mec="white")


def _maps(figure: Figure, sweep: Sweep) -> None:
    first, *others = sweep.axes
    rows = sweep.rows()
    names = sweep.filters
    labels = [", ".join(_brief(row[0].values[axis.key]) for axis in others) for row in rows]
    across = min(len(names), 2)
    down = math.ceil(len(names) / across)
    figure.set_size_inches(2 + 5.5 * across, 1 + down * np.clip(1 + 0.45 * len(rows), 2.5, 5))
    for index, name in enumerate(names):
        ax = figure.add_subplot(down, across, index + 1, facecolor=WASH)
        _map(ax, sweep, name)
        ax.set_xticks(*_ticks(list(map(_brief, first.values)), 56))
        ax.set_yticks(*_ticks(labels, 24 * min(len(labels), TICKS)))
        ax.set_xlabel(shortened(first.key, 60))
        ax.set_ylabel("\n".join(shortened(axis.key, 36) for axis in others))
    note = "A cross marks a break. Metres are the median seed's RMSE."
    figure.supxlabel(note, x=0.01, ha="left", color=MUTED, size=9)


def _map(ax: Axes, sweep: Sweep, name: str) -> None:
    """Coloured by pass rate, or by RMSE for a filter with no expectations."""
    rows = sweep.rows()
    judged = any(line.judged for line in sweep.lines(name))
    shades = np.full((len(rows), len(rows[0])), np.nan)
    labelled = shades.shape[0] <= TICKS and shades.shape[1] <= 8
    broken = []
    for y, x in np.ndindex(shades.shape):
        summary = rows[y][x].summary
        if each := summary.filters.get(name):
            shades[y, x] = each.tally.rate if judged else each.median.rmse
            broken += [] if summary.holds(name) else [(x, y)]
            if labelled:
                rate = f"{'' if summary.holds(name) else '✕ '}{each.tally.rate:.0%}\n" * judged
                error = "" if each.median.rmse is None else f"{each.median.rmse:.2g} m"
                ax.text(x, y, rate + error, ha="center", va="center", size=8)
    if broken and not labelled:
        ax.plot(*np.transpose(broken), "x", color=INK, markersize=min(6, 150 / max(shades.shape)))
    edges = [np.arange(size + 1) - 0.5 for size in shades.shape[::-1]]
    scale: dict[str, Any] = {"cmap": RATES, "vmax": 1} if judged else {"cmap": ERRORS}
    mesh = ax.pcolormesh(*edges, shades, vmin=0, edgecolor="white", lw=float(labelled), **scale)
    label = "seeds that pass" if judged else "median RMSE (m)"
    ax.figure.colorbar(mesh, label=label, format=PercentFormatter(1) if judged else None, aspect=35)
    ax.set_title(shortened(name, 30) + _remark(sweep, name), weight="bold")


def _brief(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else value_text(value)


def _remark(sweep: Sweep, name: str) -> str:
    if not any(line.judged for line in sweep.lines(name)):
        return " (no expectations)"
    return " (meant to fail)" if sweep.remark(name) else ""


def _ticks(labels: list[str], characters: int) -> tuple[Any, list[str]]:
    """Places and labels, thinned and shortened to about so many characters in all."""
    places = range(0, len(labels), math.ceil(len(labels) / TICKS))
    return places, [shortened(labels[place], max(characters // len(places), 6)) for place in places]
