"""The tabs at the right, and the one that holds the layers."""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate

from pygame import FRect

from bayesfilter_sim.viewer.graphics import theme
from bayesfilter_sim.viewer.panels import belief, noise, rows
from bayesfilter_sim.viewer.panels.context import Context
from bayesfilter_sim.viewer.panels.view import LAYERS, TABS


def draw(ui: Context, rect: FRect) -> None:
    ui.canvas.fill(rect, theme.PANEL)
    inner = rect.inflate(-2 * theme.PAD - 4, -16)
    width = inner.width // len(TABS)
    for index, tab in enumerate(TABS):
        area = FRect(inner.left + index * width, inner.top, width - 2, theme.CONTROL)
        action = partial(ui.view.show_tab, tab)
        ui.widgets.button(f"tab {tab}", area, action, tab, flat=True, selected=tab == ui.view.tab)
    contents = dict(zip(TABS, (belief.rows_of, noise.rows_of, _layers), strict=True))
    body = FRect(inner.left, inner.top + theme.CONTROL, inner.width, inner.height - theme.CONTROL)
    _scrolled(ui, body, list(contents[ui.view.tab](ui, inner.width)))


def _scrolled(ui: Context, rect: FRect, content: list[rows.Row]) -> None:
    """Scroll by whole rows, so that none is ever cut."""
    tops = [0.0, *accumulate(row.height for row in content)]
    furthest = next(index for index, top in enumerate(tops) if tops[-1] - top <= rect.height)
    first = ui.view.scroll = min(max(ui.view.scroll, 0), furthest)
    for row, top in zip(content[first:], tops[first:], strict=False):
        if top - tops[first] + row.height + row.below <= rect.height:
            row.draw(FRect(rect.left, rect.top + top - tops[first], rect.width, row.height))
    if furthest:
        share = rect.height / (tops[furthest] + rect.height)
        bar = FRect(rect.right + 8, rect.top + tops[first] * share, 4, rect.height * share)
        ui.canvas.box(bar, theme.HOVERED, 2)


def _layers(ui: Context, width: float) -> Iterator[rows.Row]:
    view = ui.view
    yield rows.heading(ui, "Layers")
    for number, (layer, label) in enumerate(LAYERS.items(), 1):
        on = layer in view.layers
        action = partial(view.toggle, layer)
        yield rows.switch(ui, f"layer {layer}", label, str(number), on, action)
    yield rows.heading(ui, "View")
    yield rows.switch(ui, "follow", "Follow the robot", "F", view.follow, view.toggle_follow)
    yield from belief.split_switch(ui)
    if ui.snapshot.world.floor:
        label = "Enlarge the pictures"
        yield rows.switch(ui, "enlarge", label, "E", view.enlarged, view.toggle_enlarged)
    yield rows.switch(ui, "charts", "Charts", "C", view.charts, view.toggle_charts)
    label = "Projector theme"
    yield rows.switch(ui, "projector", label, "T", view.projector, view.toggle_projector)

    def fit(rect: FRect) -> None:
        ui.widgets.button("fit", rect.inflate(0, -10), view.fit, "Show the whole world", hint="0")

    yield rows.Row(theme.CONTROL + 10, fit)
