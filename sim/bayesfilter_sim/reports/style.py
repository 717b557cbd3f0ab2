"""The look of the figures in reports, sweeps and `localize`."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from bayesfilter.plot.style import INK, PALETTE
from bayesfilter_sim.reports.text import printable

MUTED, RULE, WASH = "#6a7280", "#d5d9e0", "#eef0f3"
STYLE: dict[str, Any] = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "bayesfilter",
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 9,
    "text.color": INK,
    "axes.edgecolor": RULE,
    "axes.labelcolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "grid.color": WASH,
    "xtick.color": RULE,
    "ytick.color": RULE,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "lines.linewidth": 1.3,
}
# matplotlib's settings are global, and a Dask worker may have several threads.
_STYLE_LOCK = threading.Lock()


@contextmanager
def styled() -> Iterator[None]:
    """Draw and save inside this. A dollar sign is text, and a user's own settings do not apply."""
    with _STYLE_LOCK, matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def colour(index: int) -> str:
    """The colour of a scenario's filter, by its index."""
    return PALETTE[index % len(PALETTE)]


def shortened(text: str, most: int) -> str:
    """`text` in `most` characters. The middle is cut, since names tend to differ at the ends."""
    text = printable(" ".join(text.split()))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def plain_log(axis: Any) -> None:
    """Label a logarithmic axis with plain numbers such as 0.01, at least two of them in view."""
    low, high = axis.get_view_interval()
    steps = (1.0,) if high > 200 * low else (1.0, 2.0, 5.0)
    axis.set_major_locator(LogLocator(subs=steps) if high > 7 * low else MaxNLocator(4))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())
    axis.grid(True)
