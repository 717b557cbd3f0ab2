"""The sidebar's tab of sensor switches, and of sliders for true and assumed noise."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from pygame import FRect

from bayesfilter_sim.viewer.graphics import theme
from bayesfilter_sim.viewer.graphics.theme import Colour
from bayesfilter_sim.viewer.panels import rows
from bayesfilter_sim.viewer.panels.context import Context
from bayesfilter_sim.viewer.panels.rows import Row
from bayesfilter_sim.viewer.playback.formatting import rounded

ODOMETRY = "odometry"
# Sliders are logarithmic from here up. At their very left, a true noise is 0.
LEAST = 0.001
MOST = {"error": 0.9, "bearing_std": 1.0, "travel": 1.0, "turn": 1.0, "veer": 1.0}


class Slider(NamedTuple):
    """One slider. `key` is the dotted scenario key that it sets."""

    key: str
    label: str
    value: float
    most: float
    colour: Colour

    def share_of(self, value: float) -> float:
        return math.log(max(value, LEAST) / LEAST) / math.log(self.most / LEAST)

    def value_at(self, share: float) -> float:
        if share == 0 and self.label == "true":
            return 0.0
        return float(f"{LEAST * (self.most / LEAST) ** share:.2g}")


def rows_of(ui: Context, width: float) -> Iterator[Row]:
    settings = ui.snapshot.frame.settings
    if ui.player.settled and not ui.widgets.dragged:
        ui.view.drafts.clear()
    yield rows.heading(ui, "Sensors")
    for name, sensor in settings.sensors.items():
        entry = {"type": "set", "key": f"sensors.{name}.enabled", "value": not sensor.enabled}
        action = partial(ui.player.intervene, entry)
        remark = "" if sensor.type == name else sensor.type
        yield rows.switch(ui, f"sensor {name}", name, remark, sensor.enabled, action)
        yield from _source(ui, name)
    yield rows.heading(ui, "Odometry")
    yield from _source(ui, ODOMETRY)
    note = "True is what the world does. Assumed is what the filter believes."
    yield from rows.prose(ui, note, width, theme.FAINT)


def _source(ui: Context, name: str) -> Iterator[Row]:
    settings = ui.snapshot.frame.settings
    focus = ui.snapshot.focus
    path = name if name == ODOMETRY else f"sensors.{name}"
    source = settings.odometry if name == ODOMETRY else settings.sensors[name]
    own = settings.filters[focus].assumed.get(name, {})
    believed = settings.assumed_by(settings.filters[focus], name)
    for key, _ in believed:
        turns = key in ("turn", "veer")
        if (turns and not ui.snapshot.world.angles) or not hasattr(source.noise, key):
            continue
        true, assumed = getattr(source.noise, key), getattr(believed, key)
        most = max(MOST.get(key, 10.0), true, assumed)
        place = f"filters.{focus}.assumed.{name}" if key in own else f"{path}.assumed"
        sliders = (
            Slider(f"{path}.noise.{key}", "true", true, most, theme.SOFT),
            Slider(f"{place}.{key}", "assumed", assumed, most, ui.colour()),
        )
        yield Row(62, partial(_pair, ui, f"{key}, for {focus}" if key in own else key, sliders))


def _pair(ui: Context, title: str, sliders: tuple[Slider, Slider], rect: FRect) -> None:
    canvas = ui.canvas
    canvas.text(title, (rect.left, rect.top + 10), theme.LABEL, theme.SOFT, max_width=rect.width)
    for index, slider in enumerate(sliders):
        y = rect.top + 28 + 20 * index
        value = ui.view.drafts.get(slider.key, slider.value)
        canvas.text(slider.label, (rect.left, y), theme.SMALL, theme.FAINT)
        canvas.text(rounded(value), (rect.right, y), theme.SMALL, align=1)
        area = FRect(rect.left + 52, y - 7, rect.width - 90, 14)
        action = partial(_move, ui, slider)
        ui.widgets.slider(slider.key, area, slider.share_of(value), action, slider.colour)


def _move(ui: Context, slider: Slider, share: float, let_go: bool) -> None:
    value = ui.view.drafts[slider.key] = slider.value_at(share)
    if let_go and value != slider.value:
        ui.player.intervene({"type": "set", "key": slider.key, "value": value})
