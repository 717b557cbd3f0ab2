"""Colours, type and spacing. Sizes are in points, which are pixels in a small window.

`use` rebinds the colours, so read them as `theme.NAME` when drawing, and keep none.
"""

from typing import NamedTuple

Colour = tuple[int, int, int]

STAGE: Colour = (13, 16, 22)
PANEL: Colour = (21, 25, 33)
RAISED: Colour = (34, 40, 52)
HOVERED: Colour = (48, 56, 72)
RULE: Colour = (40, 46, 59)
FLOOR: Colour = (28, 34, 46)
WALL: Colour = (122, 134, 156)

INK: Colour = (232, 236, 243)
SOFT: Colour = (166, 175, 191)
FAINT: Colour = (128, 138, 156)

# After Okabe and Ito, lightened for a dark ground. No meaning rests on colour alone.
ACCENT: Colour = (86, 180, 233)
TRUTH: Colour = (255, 255, 255)
READING: Colour = (245, 226, 80)
ODOMETRY: Colour = (140, 140, 150)
GOOD: Colour = (84, 218, 182)
BAD: Colour = (255, 122, 104)
FILTERS: tuple[Colour, ...] = (ACCENT, (240, 128, 40), (128, 104, 255), (245, 160, 190))

LIGHT = {
    "STAGE": (232, 235, 240),
    "PANEL": (250, 251, 253),
    "RAISED": (222, 227, 235),
    "HOVERED": (196, 204, 217),
    "RULE": (196, 203, 214),
    "FLOOR": (255, 255, 255),
    "WALL": (30, 38, 54),
    "INK": (12, 16, 24),
    "SOFT": (48, 56, 72),
    "FAINT": (78, 88, 106),
    "ACCENT": (0, 114, 200),
    "TRUTH": (0, 0, 0),
    "READING": (160, 108, 0),
    "ODOMETRY": (110, 110, 122),
    "GOOD": (0, 116, 112),
    "BAD": (196, 40, 20),
    "FILTERS": ((0, 114, 200), (140, 24, 24), (70, 20, 130), (214, 110, 170)),
}
DARK = {name: globals()[name] for name in LIGHT}

TILES: dict[str, Colour] = {
    "D": (214, 160, 96),
    "b": (60, 110, 240),
    "g": (40, 190, 110),
    "k": (0, 0, 0),
    "o": (240, 140, 30),
    "p": (170, 100, 220),
    "r": (235, 70, 70),
    "w": (255, 255, 255),
    "y": (240, 220, 70),
}

GAP, PAD, CONTROL = 4, 12, 28


class TextStyle(NamedTuple):
    size: int
    bold: bool = False

    @property
    def leading(self) -> int:
        return round(1.42 * self.size)


SMALL = TextStyle(11)
BODY = TextStyle(12)
LARGE = TextStyle(13)
LABEL = TextStyle(11, bold=True)
STRONG = TextStyle(12, bold=True)
TITLE = TextStyle(14, bold=True)
DISPLAY = TextStyle(20, bold=True)


def mix(ground: Colour, colour: Colour, share: float) -> Colour:
    red, green, blue = (round(a + (b - a) * share) for a, b in zip(ground, colour, strict=True))
    return red, green, blue


def ink_on(ground: Colour) -> Colour:
    """Whichever of the ink and the stage's colour differs more from `ground` in lightness."""
    return max(INK, STAGE, key=lambda ink: abs(sum(ink) - sum(ground)))


def use(light: bool) -> None:
    """Change to the light colours, or back to the dark ones."""
    globals().update(LIGHT if light else DARK)
