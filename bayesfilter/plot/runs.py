"""Drawing a belief over time."""

import math
from collections.abc import Iterable, Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from bayesfilter._checks import arguments
from bayesfilter._checks.axes import axis_list, require_axes
from bayesfilter._checks.clock import is_date
from bayesfilter._checks.roles import angles_of, space_of
from bayesfilter._grid.moments import intervals
from bayesfilter._math.angles import wrap, wrapped
from bayesfilter.beliefs.beta import Beta
from bayesfilter.beliefs.particles import Particles
from bayesfilter.plot.style import DRAWN, INK, PALETTE, escaped, next_color
from bayesfilter.protocols import Array, HasMeans, HasSpace, ScenarioResult, offers
from bayesfilter.spaces import Labels, Space

MAX_PANELS = 12
POSE_NAMES = "x (m)", "y (m)", "heading (rad)"


def run(
    result: Any,
    axes: Figure | Axes | Iterable[Axes] | None = None,
    *,
    truth: ArrayLike | None = None,
    times: ArrayLike | None = None,
    components: Iterable[int] | int | None = None,
    names: Sequence[str] | None = None,
    probability: float = 0.95,
    track: int | None = None,
    label: str = "estimate",
) -> list[Axes]:
    """Draw each component's mean, with a band that holds `probability`, on a panel of its own.

    `result` is what `filter_sequence` or `smooth_sequence` returns, or a list of beliefs. Of many
    tracks, `track` picks one. `truth` is (T, n), and `names` labels the panels. Pass the axes
    that this returns to draw another run over it. Over `Labels`, draws each label's probability.
    Of the simulator's `Result`, draws every filter and the truth.
    """
    if offers(result, ScenarioResult):
        return _scenario(result, axes, components, names, probability)
    probability = arguments.number("probability", probability, 0, 1 - 1e-12)
    means, source = _series(result, "mean", "means", 2, track)
    steps = np.arange(len(means)) if times is None else _times(times, len(means))
    if isinstance(space := space_of(source), Labels):
        panels = _panels(axes, 1)
        probabilities = _series(result, "probabilities", "probabilities", 2, track)[0]
        _label_lines(panels[0], steps, probabilities, space)
    else:
        shown = _shown(components, names, means.shape[1])
        true = None if truth is None else checked_truth(truth, means)
        below, above = _band(result, source, means, probability, track)
        panels = _panels(axes, len(shown))
        for index, (ax, axis) in enumerate(zip(panels, shown, strict=True)):
            period = _period(source, axis)
            line = np.unwrap(means[:, axis], period=period) if period else means[:, axis]
            color = next_color(ax)
            text = f"{label}, {probability * 100:g}% band" if np.isfinite(below).any() else label
            ax.plot(steps, line, color=color, gid=DRAWN, label=text)
            band = line - below[:, axis], line + above[:, axis]
            ax.fill_between(steps, *band, color=color, alpha=0.2, linewidth=0)
            if true is not None:
                error = true[:, axis] - line
                error = wrap(error, period) if period else error
                ax.plot(steps, line + error, "--", color=INK, linewidth=1, label="truth")
            ax.set_ylabel(names[index] if names else ax.get_ylabel() or f"x[{axis}]")
    panels[-1].set_xlabel(panels[-1].get_xlabel() or ("step" if times is None else "time"))
    _legend(panels[0])
    return panels


class _Moments(NamedTuple):
    means: Array
    covs: Array


def _scenario(
    result: Any, axes: Any, components: Any, names: Sequence[str] | None, probability: float
) -> list[Axes]:
    """Each estimate is drawn the short way round from the truth, so that a gap is an error."""
    shown = _shown(components, names, result.truth.shape[1])
    panels = _panels(axes, len(shown))
    names = names or [POSE_NAMES[axis] for axis in shown]
    for name, each in result.filters.items():
        means = np.where(np.isnan(result.truth), each.estimate, result.truth + each.offset)
        options = {"times": result.time, "components": shown, "probability": probability}
        run(_Moments(means, each.cov), panels, names=names, label=escaped(name), **options)
    known = ~np.isnan(result.truth[:, 0])
    for ax, axis in zip(panels, shown if known.any() else (), strict=False):
        true = result.truth[known, axis]
        ax.plot(result.time[known], true, "--", color=INK, linewidth=1, label="truth")
    panels[-1].set_xlabel("time (s)")
    _legend(panels[0])
    return panels


def _legend(ax: Axes) -> None:
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False)


def _series(result: Any, one: str, many: str, ndim: int, track: int | None) -> tuple[Array, Any]:
    """A quantity at each step, and an object that knows the space and the angles.

    Its attribute is `one` on a belief and `many` on a sequence's result. One track of it has `ndim`
    axes.
    """
    source: Any
    if offers(result, HasMeans):
        values = getattr(result, many)
        source = result
    elif isinstance(result, Sequence) and result and all(hasattr(each, one) for each in result):
        values = np.array([getattr(each, one) for each in result])
        source = result[-1]
    else:
        raise ValueError("result must come from filter_sequence, or be a list of beliefs")
    if isinstance(values, list) or np.ndim(values) > ndim:
        values = values[arguments.count("track", track, 0, len(values) - 1)]
    return np.asarray(values), source


def _band(
    result: Any, source: Any, means: Array, probability: float, track: int | None
) -> tuple[Array, Array]:
    """How far the credible interval reaches below and above the means."""
    if isinstance(result, Sequence) and all(isinstance(each, Beta) for each in result):
        ends = np.array([each.interval(probability) for each in result])
        return means - ends[:, :1], ends[:, 1:] - means
    if isinstance(result, Sequence) and all(isinstance(each, Particles) for each in result):
        ends = np.array([_particle_offsets(each, probability) for each in result])
        return -ends[:, 0], ends[:, 1]
    if isinstance(space := space_of(source), Space):
        probabilities = _series(
            result, "probabilities", "probabilities", 1 + len(space.shape), track
        )[0]
        rows = probabilities.reshape(len(means), -1)
        each = [intervals(space, rows, axis, probability) for axis in range(means.shape[1])]
        low, high = np.stack(each, axis=-1)
        return means - low, high - means
    variances = _series(result, "cov", "covs", 3, track)[0].diagonal(axis1=1, axis2=2)
    reach = NormalDist().inv_cdf((1 + probability) / 2) * np.sqrt(variances)
    return reach, reach


def _particle_offsets(belief: Particles, probability: float) -> Array:
    """(2, n): the ends of the equal-tailed intervals, less the mean."""
    offsets = wrapped(belief.states - belief.mean, belief.angles)
    for axis, _, period in belief.loops:
        offsets[:, axis] = wrap(offsets[:, axis], period)
    tails = [(1 - probability) / 2, (1 + probability) / 2]
    # np.quantile takes weights only from numpy 2.
    order = np.argsort(offsets, axis=0)
    cumulative = np.cumsum(belief.weights[order], axis=0)
    ranks = np.array([np.argmax(cumulative >= tail * cumulative[-1], axis=0) for tail in tails])
    return np.take_along_axis(np.take_along_axis(offsets, order, 0), ranks, 0)


def _shown(components: Any, names: Sequence[str] | None, size: int) -> tuple[int, ...]:
    shown = axis_list("components", range(size) if components is None else components)
    require_axes("components", shown, size)
    arguments.count("the number of components", len(shown), 1, MAX_PANELS)
    if names is not None and len(names) != len(shown):
        raise ValueError(f"names must hold one name for each of {len(shown)} panels")
    return shown


def _times(times: Any, steps: int) -> Any:
    """Dates as they are, for matplotlib to label, and anything else as numbers."""
    given = np.asarray(times)
    if given.shape == (steps,) and all(map(is_date, given)):
        return given
    return arguments.vector("times", times, steps)


def checked_truth(truth: ArrayLike, means: Array) -> Array:
    """A user's true states, in the shape (T, n) of the means."""
    true = arguments.floats("truth", truth)
    true = true[:, None] if true.ndim == 1 else true
    if true.shape != means.shape:
        raise ValueError(f"truth must have shape {means.shape}, but has shape {true.shape}")
    return true


def _period(source: Any, axis: int) -> float:
    if offers(source, HasSpace):
        return float(source.space.periods[axis])
    return math.tau if axis in angles_of(source) else 0.0


def _panels(axes: Figure | Axes | Iterable[Axes] | None, count: int) -> list[Axes]:
    if axes is None:
        axes = plt.figure(figsize=(8, 1.5 + 1.5 * count), layout="constrained")
    if isinstance(axes, Figure):
        return list(axes.subplots(count, sharex=True, squeeze=False)[:, 0])
    panels = [axes] if isinstance(axes, Axes) else list(axes)
    if len(panels) != count:
        raise ValueError(f"axes must number {count}, one for each component, not {len(panels)}")
    return panels


def _label_lines(ax: Axes, steps: ArrayLike, probabilities: Array, space: Labels) -> None:
    """Plot the probabilities of the labels that peak highest, as many as there are colours."""
    kept = np.sort(np.argsort(-probabilities.max(axis=0), kind="stable")[: len(PALETTE)])
    for color, index in zip(PALETTE, kept, strict=False):
        ax.plot(steps, probabilities[:, index], color=color, label=escaped(space.names[index]))
    ax.set(ylabel="probability", ylim=(-0.03, 1.03))
