"""A belief through a run, as an animation that plays in a notebook."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from bayesfilter._checks import arguments
from bayesfilter.beliefs.gaussian import Gaussian
from bayesfilter.beliefs.grid import Grid
from bayesfilter.plot import maps
from bayesfilter.plot.beliefs import belief
from bayesfilter.plot.runs import checked_truth
from bayesfilter.plot.style import INK, PALETTE, escaped
from bayesfilter.protocols import Array, ScenarioRun, offers


class _Frame(NamedTuple):
    """What one frame shows. `beliefs` are keyed by their labels, or by None for no label."""

    title: str
    beliefs: dict[str | None, Any]
    truth: Array | None


class Animation(FuncAnimation):
    """A notebook shows it with buttons to play and to step. `save("run.gif")` writes a file."""

    def _repr_html_(self) -> str:
        return self.to_jshtml(default_mode="once")


def animate(
    run: Any, *, truth: ArrayLike | None = None, frames: int = 80, fps: float = 8.0
) -> Animation:
    """Draw the belief at each step of a run, or at no more than `frames` evenly spaced steps.

    `run` is a list of beliefs or one track's result from `filter_sequence` or `smooth_sequence`,
    with the true states (T, n) as `truth`. Or it is the simulator's `Run`, which is run to its end.
    """
    frames = arguments.count("frames", frames, 2, 10_000)
    interval = 1000 / arguments.positive("fps", fps)
    world = run.world if offers(run, ScenarioRun) else None
    all_frames = list(_of_scenario(run, frames) if world else _of_sequence(run, truth, frames))
    is_1d = len(next(iter(all_frames[0].beliefs.values())).mean) == 1
    figure = Figure((6.4, 3.0 if is_1d else 4.2), dpi=90)

    def draw(frame: _Frame) -> Axes:
        figure.clear()
        # Fixed margins, since an automatic layout would make the picture jitter.
        ax = figure.add_axes((0.11, 0.17 if is_1d else 0.12, 0.84, 0.72 if is_1d else 0.79))
        _draw(frame, ax, world)
        return ax

    views = np.array([draw(frame).axis() for frame in all_frames])
    view = views[:, 0].min(), views[:, 1].max(), views[:, 2].min(), views[:, 3].max()
    if world and world.floor:
        view = tuple(world.bounds.T.ravel())

    def show(frame: _Frame) -> list[Artist]:
        ax = draw(frame)
        needed = ax.get_ylim()[1]
        ax.axis(view)
        if is_1d:
            # The scale changes in steps of 4. A fixed one would flatten a wide belief, and one that
            # fits each frame would hide that the belief widens.
            ax.set_ylim(0, view[3] / 4 ** math.floor(math.log(view[3] / needed, 4)))
        return []

    return Animation(figure, show, all_frames, interval=interval, cache_frame_data=False)


def _draw(frame: _Frame, ax: Axes, world: Any) -> None:
    if world and world.floor:
        maps.floor(world.floor, ax)
    elif world:
        ax.set_xlabel("x (m)")
    for index, (name, each) in enumerate(frame.beliefs.items()):
        belief(each, ax, label=name and escaped(name), color=PALETTE[index % len(PALETTE)])
    if frame.truth is not None and len(frame.truth) == 1:
        ax.axvline(frame.truth[0], color=INK, linestyle="--", linewidth=1, label="truth")
    elif frame.truth is not None:
        ax.plot(*frame.truth[:2], "x", color=INK, label="truth", zorder=5)
    # Without `y`, matplotlib lays out the ticks once more to place the title.
    ax.set_title(f"{frame.title}   {ax.get_title('left')}", loc="left", size=10, y=1.0)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="lower right", bbox_to_anchor=(1, 0.99), ncols=4, frameon=False, fontsize=8)


def _chosen(steps: int, frames: int) -> list[int]:
    """At most `frames` of range(steps), with the first and the last."""
    stride = max(math.ceil((steps - 1) / (frames - 1)), 1)
    return [*range(0, steps - 1, stride), steps - 1]


def _of_scenario(run: Any, frames: int) -> Iterator[_Frame]:
    first = run.frame.step
    for step in _chosen(max(run.scenario.steps - first, 0) + 1, frames):
        while run.frame.step < first + step:
            run.step()
        beliefs = {
            name: Gaussian(each.estimate, each.cov) if each.belief is None else each.belief
            for name, each in run.frame.filters.items()
        }
        yield _Frame(f"{run.frame.time:.1f} s", beliefs, run.frame.truth)


def _of_sequence(run: Any, truth: ArrayLike | None, frames: int) -> Iterator[_Frame]:
    if hasattr(run, "filters"):
        raise ValueError(f"a result keeps no beliefs; animate Run(scenario, seed={run.seed})")
    if isinstance(run, Sequence) and run and all(hasattr(each, "mean") for each in run):
        means = np.array([each.mean for each in run])
    elif isinstance(getattr(run, "means", None), np.ndarray) and run.means.ndim == 2:
        means = run.means
    else:
        raise ValueError("run must be a list of beliefs, one track's result, or a simulator's Run")
    true = None if truth is None else checked_truth(truth, means)
    for step in _chosen(len(means), frames):
        yield _Frame(f"step {step}", {None: _at(run, step)}, None if true is None else true[step])


def _at(run: Any, step: int) -> Any:
    if isinstance(run, Sequence):
        return run[step]
    if hasattr(run, "space"):
        return Grid(run.space, run.probabilities[step])
    return Gaussian(run.means[step], run.covs[step])
