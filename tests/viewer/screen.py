"""A window, used as a person would: through pygame's events, and by looking at it."""

from pathlib import Path
from unittest import mock

import numpy as np
import pygame

from bayesfilter_sim.viewer import launch
from bayesfilter_sim.viewer.graphics import fonts
from bayesfilter_sim.viewer.graphics.canvas import Canvas
from bayesfilter_sim.viewer.playback.player import Player
from bayesfilter_sim.viewer.window import Window

ROOM = '''
duration = 20.0
world.floor = """
##########
#........#
#........#
#.....####
#........#
#........#
##########
"""
robot = { start = [2.0, 2.0, 0.0], route = "still" }
filters.grid = { type = "grid", expect = { final_error = 0.2 } }
'''


def scenario_file(text, name="mine.toml"):
    Path(name).write_text(text, encoding="utf-8")
    return Path(name)


class Screen:
    def __init__(self, source, size):
        self.player = Player(source)
        self.window = Window(self.player, size)
        self.view = self.window.view
        launch.wait_for_first_step(self.window)

    @property
    def snapshot(self):
        return self.player.snapshot

    @property
    def frame(self):
        return self.snapshot.frame

    @property
    def camera(self):
        return self.window.panes[0].camera

    def settle(self, seconds=0.0):
        launch.tick(self.window, seconds)
        while not self.player.settled:
            self.player.update(0.0, 60)
        launch.tick(self.window, 0.0)

    def wait(self, seconds, each=0.1):
        for _ in range(round(seconds / each)):
            self.settle(each + 1e-9)

    def go_to(self, step):
        self.player.seek(step)
        self.settle()

    def post(self, kind, **fields):
        pygame.event.post(pygame.Event(kind, fields))
        self.settle()

    def hold(self, key, mod=0):
        self.post(pygame.KEYDOWN, key=pygame.key.key_code(key), mod=mod)

    def release(self, key):
        self.post(pygame.KEYUP, key=pygame.key.key_code(key), mod=0)

    def press(self, *keys, mod=0):
        for key in keys:
            self.hold(key, mod)
            self.release(key)

    def move(self, at):
        self.post(pygame.MOUSEMOTION, pos=tuple(at), rel=(0, 0), buttons=(0, 0, 0))

    def drag(self, start, end, button=1):
        self.move(start)
        self.post(pygame.MOUSEBUTTONDOWN, pos=tuple(start), button=button)
        self.move(end)
        self.post(pygame.MOUSEBUTTONUP, pos=tuple(end), button=button)

    def click(self, target, button=1):
        at = self.widget(target).center if isinstance(target, str) else target
        self.drag(at, at, button)

    def slide(self, key, share):
        rect = self.widget(key)
        self.drag(rect.center, (rect.left + 7 + share * (rect.width - 14), rect.centery))

    def widget(self, key):
        return {**self.window.widgets.elements, **self.window.overlay_widgets.elements}[key].rect

    def at(self, *place):
        """The pixel that shows a place of the world."""
        point = self.camera.show(np.array(place, float)) * self.window.canvas.scale
        return tuple(np.floor(point).astype(int).tolist())

    def pixels(self, rect=None):
        """[x, y, channel]"""
        surface = self.window.canvas.surface
        part = surface.subsurface(self.window.canvas.pixels(rect)) if rect else surface
        return pygame.surfarray.array3d(part).astype(int)

    def count(self, colour, rect=None):
        return int((abs(self.pixels(rect) - colour).max(axis=2) <= 12).sum())

    def writing(self):
        """Each line on the screen: its text, the rectangle of its ink, and whether it is cut."""
        found, text = [], Canvas.text

        def noting(canvas, words, *arguments, **options):
            surface, canvas.surface = canvas.surface, mock.Mock()
            text(canvas, words, *arguments, **options)
            (image, corner), canvas.surface = canvas.surface.blit.call_args.args, surface
            ink = image.get_bounding_rect().move(corner)
            with mock.patch.object(fonts, "rendered", wraps=fonts.rendered) as rendered:
                width = text(canvas, words, *arguments, **options)
            cut = width < canvas.width(words, rendered.call_args.args[1]) - 1
            if ink:
                found.append((words, ink, cut or not surface.get_clip().contains(ink)))
            return width

        self.window.canvas._kept.clear()
        with mock.patch.object(Canvas, "text", noting):
            pygame.event.post(pygame.Event(pygame.WINDOWEXPOSED))
            launch.tick(self.window, 0.0)
        return found

    def text(self):
        return " ".join(words for words, _, _ in self.writing()).replace("\xa0", " ")
