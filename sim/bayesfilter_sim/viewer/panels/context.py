"""What every panel is given."""

from typing import TYPE_CHECKING, NamedTuple

from bayesfilter_sim.viewer.graphics import theme
from bayesfilter_sim.viewer.graphics.canvas import Canvas
from bayesfilter_sim.viewer.graphics.theme import Colour
from bayesfilter_sim.viewer.graphics.widgets import Widgets
from bayesfilter_sim.viewer.panels.view import View
from bayesfilter_sim.viewer.playback.heatmaps import Heatmap
from bayesfilter_sim.viewer.playback.player import Player

if TYPE_CHECKING:
    from bayesfilter_sim.viewer.playback.snapshot import DisplaySnapshot


class Context(NamedTuple):
    canvas: Canvas
    widgets: Widgets
    view: View
    player: Player
    snapshot: "DisplaySnapshot"

    def colour(self, name: str = "") -> Colour:
        """A filter's colour; by default that of the one in focus."""
        index = list(self.snapshot.frame.filters).index(name or self.snapshot.focus)
        return theme.FILTERS[index % len(theme.FILTERS)]

    def has_heat(self, heatmap: Heatmap) -> bool:
        """Whether to draw a heat map. It would hide particles, so it gives way to them."""
        layers = self.view.layers
        return "heat" in layers and (heatmap.particles is None or "particles" not in layers)

    def status(self, name: str, right: float, y: float) -> float:
        """Draw a filter's status, ending at `right`. Returns its width."""
        status = str(self.snapshot.frame.filters[name].status)
        icon, colour = {
            "localized": ("tick", theme.GOOD),
            "ambiguous": ("ring", theme.READING),
            "lost": ("cross", theme.BAD),
        }[status]
        width = self.canvas.text(status, (right, y), theme.LABEL, colour, align=1)
        self.canvas.icon(icon, (right - width - 9, y), colour, 12)
        return width + 16
