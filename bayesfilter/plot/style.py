"""What all plots share. Colour-blind readers can tell the colours apart."""

from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgba

# Okabe and Ito's palette, without its yellow, which is faint on white.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
INK = "#2b2f36"
# One artist of each belief or run gets this id, so that `next_color` can count them.
DRAWN = "bayesfilter"


def next_color(ax: Axes) -> str:
    """A new colour for each belief or run on the same axes."""
    return PALETTE[sum(child.get_gid() == DRAWN for child in ax.get_children()) % len(PALETTE)]


def fade(color: str) -> LinearSegmentedColormap:
    """From clear to `color`, so that what lies beneath shows through."""
    return LinearSegmentedColormap.from_list("fade", [to_rgba(color, 0), to_rgba(color, 1)])


def escaped(name: object) -> str:
    """Text that matplotlib will not read as mathematics."""
    return str(name).replace("$", r"\$")
