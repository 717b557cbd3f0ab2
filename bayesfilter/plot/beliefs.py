"""Drawing one belief. Each kind registers a function that returns its main artist."""

import math
from collections.abc import Iterable
from functools import singledispatch
from statistics import NormalDist
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.patches import Ellipse
from scipy.special import betaincinv

from bayesfilter._checks.axes import axis_list, require_axes
from bayesfilter._math.angles import wrapped
from bayesfilter.beliefs.beta import Beta
from bayesfilter.beliefs.grid import Grid
from bayesfilter.beliefs.particles import Particles
from bayesfilter.gating import Gated
from bayesfilter.plot import maps
from bayesfilter.plot.style import DRAWN, escaped, fade, next_color
from bayesfilter.protocols import Array, OnMap, offers
from bayesfilter.spaces import Floor, Labels
from bayesfilter.textbook import HistogramFilter, ParticleFilter

MAX_DOTS = 20_000
MAX_BARS = 30


def belief(
    belief: Any,
    ax: Axes | None = None,
    *,
    components: Iterable[int] | int | None = None,
    label: str | None = None,
    color: str | None = None,
) -> Axes:
    """Draw any belief: a density over one of its `components`, or a picture over two.

    By default those are the first two. Beliefs drawn on the same axes get different colours, and
    a legend if they have a `label`.
    """
    belief = _drawn_as(belief)
    if offers(belief, OnMap):
        if components is not None:
            raise ValueError(
                "components cannot be chosen for a PoseGrid, which is drawn on its map"
            )
        ax = maps.floor(belief.floor, ax)
        color = color or next_color(ax)
        artist = maps.pose_cells(belief, ax, color)
    else:
        shown = _components(belief, components)
        ax = ax or plt.gca()
        ax.set_xlabel(ax.get_xlabel() or f"x[{shown[0]}]")
        ax.set_ylabel(ax.get_ylabel() or (f"x[{shown[1]}]" if shown[1:] else "density"))
        color = color or next_color(ax)
        artist = _draw(belief, ax, shown, color)
    artist.set_gid(DRAWN)
    if label is not None:
        ax.fill([], [], color=color, label=label)
        ax.legend()
    return ax


def _drawn_as(belief: Any) -> Any:
    """The belief inside a gate, and the fast belief that is equal to a textbook one."""
    if isinstance(belief, HistogramFilter):
        return Grid(belief.space, belief.probabilities.reshape(belief.space.shape))
    if isinstance(belief, ParticleFilter):
        return Particles(belief.states, belief.weights, angles=belief.angles)
    return belief.belief if isinstance(belief, Gated) else belief


def _components(belief: Any, components: Iterable[int] | int | None) -> tuple[int, ...]:
    if not (hasattr(belief, "mean") and hasattr(belief, "log_evidence")):
        raise ValueError(f"belief must be a belief, not {type(belief).__name__}; see also plot.run")
    size = len(belief.mean)
    shown = axis_list("components", range(min(size, 2)) if components is None else components)
    require_axes("components", shown, size)
    if len(shown) not in (1, 2):
        raise ValueError(f"components must name one or two components, but is {shown}")
    return shown


@singledispatch
def _draw(belief: Any, ax: Axes, shown: tuple[int, ...], color: str) -> Artist:
    """Anything with a mean and a covariance: the normal density, or the 50% and 95% ellipses."""
    mean = belief.mean[list(shown)]
    cov = belief.cov[np.ix_(shown, shown)]
    if len(shown) == 1:
        if cov.item() == 0:
            return ax.axvline(mean.item(), color=color)
        normal = NormalDist(mean.item(), math.sqrt(cov.item()))
        xs = normal.mean + normal.stdev * np.linspace(-4, 4, 201)
        return _curve(ax, xs, np.array([normal.pdf(x) for x in xs]), color)
    variances, directions = np.linalg.eigh(cov)
    angle = math.degrees(math.atan2(directions[1, 0], directions[0, 0]))
    for probability in (0.95, 0.5):
        width, height = 2 * np.sqrt(-2 * math.log1p(-probability) * variances.clip(0))
        ax.add_patch(Ellipse(mean, width, height, angle=angle, fc=(color, 0.1), ec=color, lw=1.5))
    return ax.plot(*mean, "+", color=color, markersize=9, markeredgewidth=1.5)[0]


@_draw.register
def _beta(belief: Beta, ax: Axes, shown: tuple[int, ...], color: str) -> Artist:
    # Quantiles find a narrow peak, and an even spacing finds the tails.
    quantiles = betaincinv(belief.alpha, belief.beta, np.linspace(0.02, 0.98, 97))
    mean = belief.mean.item()
    reach = 6 * math.sqrt(belief.cov.item())
    even = np.linspace(max(mean - reach, 0), min(mean + reach, 1), 301)
    xs = np.union1d(quantiles if min(belief.alpha, belief.beta) >= 1 else [], even[1:-1])
    ax.set_xlabel("chance of success")
    return _curve(ax, xs, np.exp(belief.log_density(xs)), color)


@_draw.register
def _particles(belief: Particles, ax: Axes, shown: tuple[int, ...], color: str) -> Artist:
    # Resampling makes the dots as dense as the belief, and drops those of negligible weight.
    dots = belief.resampled(MAX_DOTS).states
    mean = belief.mean
    if belief.angles:  # Keep the particles in one piece around the mean, not split at ±π.
        dots = mean + wrapped(dots - mean, belief.angles)
    dots = dots[:, shown]
    if len(shown) == 1:
        copies, edges = np.histogram(dots, int(np.clip(belief.effective_size**0.5, 10, 50)))
        return _stairs(ax, copies / MAX_DOTS, edges, color)
    points, copies = np.unique(dots, axis=0, return_counts=True)
    xs, ys = points.T
    return ax.scatter(xs, ys, s=copies.clip(2, 200), color=color, alpha=0.4, linewidths=0)


@_draw.register
def _grid(belief: Grid, ax: Axes, shown: tuple[int, ...], color: str) -> Artist:
    space = belief.space
    if isinstance(space, Labels):
        return _bars(belief, space, ax, color)
    edges = [
        space.low[i] + space.step[i] * (np.arange(len(space.centres(i)) + 1) - 0.5) for i in shown
    ]
    mass = belief.marginal(*shown).probabilities
    if len(shown) == 1:
        return _stairs(ax, mass, edges[0], color)
    extent = (edges[0][0], edges[0][-1], edges[1][0], edges[1][-1])
    options: dict[str, Any] = {"extent": extent, "origin": "lower", "aspect": ax.get_aspect()}
    if isinstance(space, Floor):
        walls = ~(space.free if shown == (0, 1) else space.free.T)
        options["aspect"] = "equal"
        ax.imshow(2 * walls, cmap=maps.SHADES, vmin=0, vmax=2, **options)
    # The square root keeps faint modes visible beside a peak.
    image = ax.imshow(mass.T, cmap=fade(color), norm=PowerNorm(0.5, 0, mass.max()), **options)
    ax.figure.colorbar(image, ax=ax, label="probability of a cell", shrink=0.8)
    return image


def _bars(belief: Grid, space: Labels, ax: Axes, color: str) -> Artist:
    kept = np.sort(np.argsort(-belief.probabilities, kind="stable")[:MAX_BARS])
    probabilities = belief.probabilities[kept]
    names = [escaped(space.names[i]) for i in kept]
    bars = ax.bar(names, probabilities, color=color)
    width = 0.8 / len(ax.containers)
    for index, group in enumerate(ax.containers):  # Side by side with the beliefs drawn before.
        for bar in group:
            bar.set(x=round(bar.get_center()[0]) - 0.4 + index * width, width=width)
    for bar, probability in zip(bars, probabilities if len(kept) <= 12 else [], strict=False):
        ax.annotate(
            f"{probability:.3g}", (0.5, 1), xycoords=bar, ha="center", va="bottom", size="small"
        )
    ax.set(xlabel="", ylabel="probability")
    ax.tick_params("x", labelrotation=90 if sum(map(len, names)) > 50 else 0)
    return bars.patches[0]


def _curve(ax: Axes, xs: Array, density: Array, color: str) -> Artist:
    ax.fill_between(xs, density, color=color, alpha=0.15, linewidth=0).sticky_edges.y.append(0)
    return ax.plot(xs, density, color=color)[0]


def _stairs(ax: Axes, mass: Array, edges: Array, color: str) -> Artist:
    density = mass / np.diff(edges)
    return ax.stairs(density, edges, fill=True, fc=(color, 0.3), ec=color, linewidth=1.2)
