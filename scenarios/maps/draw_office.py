"""Draws office.png and office.yaml: one floor of a small company, 30 m by 18 m."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from bayesfilter.robot import OccupancyMap, write_map

RESOLUTION, MARGIN = 0.05, 0.5
FREE, WALL, UNKNOWN = 0, 100, -1
image = Image.new("I", (620, 380), UNKNOWN)
pen = ImageDraw.Draw(image)


def pixels(x0, y0, x1, y1):
    left, low, right, high = (round((value + MARGIN) / RESOLUTION) for value in (x0, y0, x1, y1))
    return left, low, right - 1, high - 1


def block(x0, y0, x1, y1, value=WALL):
    pen.rectangle(pixels(x0, y0, x1, y1), value)


def thing(x0, y0, x1, y1, corner=0.0):
    """Furniture as a laser maps it: an outline, and nothing known of the inside."""
    box = pixels(x0, y0, x1, y1)
    pen.rounded_rectangle(box, round(corner / RESOLUTION), UNKNOWN, WALL, width=2)


def round_thing(x, y, radius):
    pen.ellipse(pixels(x - radius, y - radius, x + radius, y + radius), UNKNOWN, WALL, width=2)


def chairs(*spots):
    for x, y in spots:
        thing(x - 0.2, y - 0.2, x + 0.2, y + 0.2, 0.1)


def wall(x0, y0, x1, y1, doors=(), width=1.1):
    block(x0 - 0.05, y0 - 0.05, x1 + 0.1, y1 + 0.1)
    for at in doors:
        gap = (
            (at, y0 - 0.05, at + width, y0 + 0.1)
            if y0 == y1
            else (x0 - 0.05, at, x0 + 0.1, at + width)
        )
        block(*gap, FREE)


# The shell is an L, with a recess for the entrance.
for grow, value in ((0.25, WALL), (0.0, FREE)):
    block(-grow, -grow, 30 + grow, 12.5 + grow, value)
    block(-grow, -grow, 23 + grow, 18 + grow, value)
block(12.75, -0.25, 16.25, 1.25)
block(13, -0.25, 16, 1, UNKNOWN)

# North of the corridor: three offices, the meeting room and the server room.
wall(0, 12.5, 23, 12.5, doors=(2.1, 4.0, 9.9, 12.2, 17.6, 20.4))
for x in (3.5, 7.4, 11.6, 19.6):
    wall(x, 12.5, x, 18)
for x0, x1, chair in ((0.5, 2.3, 1.4), (5.0, 6.9, 5.9), (8.0, 10.0, 9.0)):
    thing(x0, 16.2, x1, 17.0)
    chairs((chair, 17.4))
thing(0, 12.9, 0.45, 14.9)
thing(6.85, 13.0, 7.35, 14.2)
thing(7.5, 14.6, 8.3, 16.3)
round_thing(10.9, 17.3, 0.3)
thing(13.4, 14.9, 17.8, 16.3, 0.6)
chairs(*((x, y) for x in (14.1, 15.1, 16.1, 17.1) for y in (14.55, 16.65)))
thing(19.15, 14.6, 19.55, 16.8)
for y in (14.6, 16.6):
    thing(21.4, y, 23, y + 0.7)

# The open office, with islands of desks between pillars.
wall(0, 10.2, 8.2, 10.2, doors=(6.2,), width=1.4)
for x, y, count in ((1.5, 1.6, 3), (1.5, 6.2, 2), (7.9, 1.6, 2)):
    for desk in range(count):
        left = x + 1.5 * desk
        thing(left, y, left + 1.6, y + 0.85)
        thing(left, y + 0.75, left + 1.6, y + 1.6)
        chairs((left + 0.7, y - 0.35), (left + 0.9, y + 1.95))
thing(0, 9.7, 3.2, 10.15)
thing(7.6, 6.0, 8.4, 8.0)
chairs((8.8, 7.0))
for x in (6.4, 12.4, 18.4, 24.4):
    block(x - 0.25, 4.75, x + 0.25, 5.25)

# Lift and toilets in the core; reception and a sofa by the entrance.
thing(11.0, 7.4, 13.4, 10.3)
wall(13.4, 7.45, 19.0, 7.45)
wall(13.4, 10.2, 19.0, 10.2, doors=(13.8, 17.4))
for x in (16.2, 19.0):
    wall(x, 7.45, x, 10.2)
for x in (14.3, 15.25, 17.15, 18.1):
    block(x, 7.5, x + 0.05, 8.5)
thing(14.2, 4.3, 17.0, 5.1, 0.3)
chairs((15.6, 5.6))
thing(17.8, 0.1, 20.2, 0.95, 0.15)
round_thing(19.0, 1.9, 0.45)
round_thing(16.8, 0.5, 0.3)

# The kitchen, and a small room for calls.
wall(21.2, 0, 21.2, 7.45, doors=(2.9,), width=1.6)
wall(21.2, 7.45, 30, 7.45, doors=(22.4,), width=1.3)
thing(29.3, 0, 30, 5.6)
thing(26.0, 0, 29.4, 0.7)
thing(26.9, 2.4, 27.8, 4.8)
for x, y in ((23.4, 1.7), (25.6, 6.0)):
    round_thing(x, y, 0.55)
    chairs((x - 0.9, y), (x + 0.9, y))
wall(25.8, 7.45, 25.8, 12.5, doors=(10.6,))
round_thing(28.3, 9.4, 0.6)
chairs((28.3, 8.45), (29.25, 9.4), (28.3, 10.35))
thing(24.4, 7.55, 25.75, 8.25)
thing(27.4, 12.05, 30, 12.5)

floor = OccupancyMap(np.array(image), RESOLUTION, (-MARGIN, -MARGIN, 0))
write_map(Path(__file__).with_name("office.yaml"), floor)
