"""Small symbols, drawn large and scaled down. Each is given on a square of 16 units."""

from functools import lru_cache
from itertools import pairwise

import numpy as np
import pygame

from bayesfilter_sim.viewer.graphics.theme import Colour

Shape = list[tuple[float, float]]
UNIT = 8


def _arc(first: float, last: float, radius: float = 5.6) -> Shape:
    turns = np.radians(np.linspace(first, last, 24))
    return list(zip(8 + radius * np.cos(turns), 8 - radius * np.sin(turns), strict=True))


def _bar(left: float, right: float) -> Shape:
    return [(left, 2.5), (right, 2.5), (right, 13.5), (left, 13.5)]


FILLED: dict[str, list[Shape]] = {
    "play": [[(4, 2), (14, 8), (4, 14)]],
    "pause": [_bar(3.4, 6.8), _bar(9.2, 12.6)],
    "next": [[(3, 2.5), (11, 8), (3, 13.5)], _bar(11.4, 13.4)],
    "back": [[(13, 2.5), (5, 8), (13, 13.5)], _bar(2.6, 4.6)],
    "restart": [[(1.2, 1.6), (1.2, 7.2), (6.8, 7.2)]],
    "diamond": [[(8, 1), (15, 8), (8, 15), (1, 8)]],
    "goal": [[(4, 1.5), (14, 5), (4, 8.5)]],
}
STROKED: dict[str, list[Shape]] = {
    "restart": [_arc(150, -150)],
    "goal": [[(4, 2), (4, 15)]],
    "down": [[(4, 6), (8, 10), (12, 6)]],
    "plus": [[(3, 8), (13, 8)], [(8, 3), (8, 13)]],
    "minus": [[(3, 8), (13, 8)]],
    "tick": [[(3, 8.5), (6.5, 12), (13, 4.5)]],
    "cross": [[(4, 4), (12, 12)], [(4, 12), (12, 4)]],
    "ring": [_arc(0, 360, 4.5)],
    "beacon": [[(8, 2.5), (14, 13), (2, 13), (8, 2.5)]],
}


@lru_cache(maxsize=128)
def icon(name: str, size: int, colour: Colour) -> pygame.Surface:
    image = pygame.Surface((16 * UNIT, 16 * UNIT), pygame.SRCALPHA)
    image.fill((*colour, 0))
    for shape in FILLED.get(name, ()):
        pygame.draw.polygon(image, colour, (np.array(shape) * UNIT).tolist())
    for shape in STROKED.get(name, ()):
        for start, end in pairwise(np.array(shape) * UNIT):
            for point in np.linspace(start, end, int(np.hypot(*(end - start)) / 2) + 2).tolist():
                pygame.draw.circle(image, colour, point, UNIT)
    return pygame.transform.smoothscale(image, (max(size, 1),) * 2)
