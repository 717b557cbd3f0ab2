"""The picture that a notebook shows for a belief or a result."""

import io
import textwrap
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bayesfilter.plot.beliefs import belief
from bayesfilter.plot.runs import run
from bayesfilter.protocols import ScenarioResult, offers

WIDTH_INCHES = 7.0
MAX_PANELS = 4
# The caption's size in characters, and the height of one line.
COLUMNS = 96
MAX_LINES = 16
LINE_INCHES = 0.15


def png_of(thing: Any) -> bytes:
    """The figure is made without pyplot, which would show it a second time."""
    figure = Figure(layout="constrained")
    caption = repr(thing)
    scenario = offers(thing, ScenarioResult)
    if scenario or hasattr(thing, "means"):
        last = thing.truth[-1] if scenario else thing.means[0]
        many = np.ndim(last) > 1
        caption += "\nThe first track:" * many
        components = range(min(np.shape(last)[-1], MAX_PANELS))
        panels = run(thing, figure, components=components, track=0 if many else None)
        height = 1.2 + 1.2 * len(panels)
    else:
        belief(thing, figure.add_subplot())
        height = 4.0 if len(thing.mean) > 1 else 2.4
    lines = [part for line in caption.splitlines() for part in textwrap.wrap(line, COLUMNS)]
    lines = lines if len(lines) <= MAX_LINES else [*lines[: MAX_LINES - 1], "..."]
    text = "\n".join(lines)
    figure.suptitle(text, x=0.01, ha="left", family="monospace", size=8.5, parse_math=False)
    figure.set_size_inches(WIDTH_INCHES, height + LINE_INCHES * len(lines))
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=100)
    return png.getvalue()
