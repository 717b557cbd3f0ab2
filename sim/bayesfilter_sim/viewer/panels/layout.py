"""Where each panel goes, in points."""

import math
from typing import NamedTuple

from pygame import FRect

from bayesfilter_sim.viewer.panels.view import View

# The layout needs this many points. A window with fewer pixels is scaled down to have them.
SMALLEST = 960, 600
# The points that the projector theme has, however large the window is.
PROJECTED = 860, 500
# Above this size in pixels everything is scaled up, in steps of 25%.
ROOMY = 1440, 820
HEADER, TRANSPORT, SENTENCE, LEGEND, PANE_TITLE = 52, 48, 46, 28, 30


def scale_for(width: int, height: int, projector: bool) -> float:
    if projector:
        return min(width / PROJECTED[0], height / PROJECTED[1])
    larger = math.floor(4 * min(width / ROOMY[0], height / ROOMY[1])) / 4
    return min(max(larger, 1.0), width / SMALLEST[0], height / SMALLEST[1])


class Layout(NamedTuple):
    header: FRect
    steps: FRect
    """The four pictures of an update. It has no width in a corridor, whose stage shows them."""
    stage: FRect
    """The main view of the world. It has no width while the pictures are enlarged."""
    legend: FRect
    sentence: FRect
    charts: FRect
    sidebar: FRect
    transport: FRect
    """The playback buttons and the timeline."""

    @classmethod
    def of(cls, window: FRect, view: View, corridor: bool, header: float) -> "Layout":
        width, height = round(window.width), round(window.height)
        enlarged = view.enlarged and not corridor
        left = 0 if corridor or enlarged else min(max(round(0.155 * width), 176), 236)
        right = min(max(round(0.205 * width), 232), 300)
        charts = min(round(0.155 * height), 150) if view.charts and not enlarged else 0
        middle = width - left - right
        bottom = height - TRANSPORT
        sentence_height = SENTENCE + 12 * (middle < 560)
        sentence = bottom - charts - sentence_height
        steps = FRect(0, header, left, bottom - header)
        stage = FRect(left, header, middle, sentence - LEGEND - header)
        if enlarged:
            steps = FRect(0, header, middle, sentence - header)
            stage.width = 0
        return cls(
            FRect(0, 0, width, header),
            steps,
            stage,
            FRect(left, sentence - LEGEND, middle, LEGEND),
            FRect(left, sentence, middle, sentence_height),
            FRect(left, bottom - charts, middle, charts),
            FRect(width - right, header, right, bottom - header),
            FRect(0, bottom, width, TRANSPORT),
        )


def tiled(rect: FRect, count: int, aspect: float) -> list[FRect]:
    """`count` panes, in the grid that shows a picture of this aspect largest."""

    def size(columns: int) -> float:
        rows = math.ceil(count / columns)
        return min(rect.width / columns / aspect, rect.height / rows - PANE_TITLE)

    columns = max(range(1, count + 1), key=size)
    width, height = rect.width // columns, rect.height // math.ceil(count / columns)
    return [
        FRect(rect.x + index % columns * width, rect.y + index // columns * height, width, height)
        for index in range(count)
    ]
