"""What the keys do."""

from collections.abc import Callable
from functools import partial

import pygame

from bayesfilter_sim.viewer.graphics.camera import Camera
from bayesfilter_sim.viewer.panels.view import LAYERS, View
from bayesfilter_sim.viewer.playback.player import Player

# Each key's direction: to the right, and up.
DRIVING = {
    **dict.fromkeys((pygame.K_UP, pygame.K_w), (0, 1)),
    **dict.fromkeys((pygame.K_DOWN, pygame.K_s), (0, -1)),
    **dict.fromkeys((pygame.K_LEFT, pygame.K_a), (-1, 0)),
    **dict.fromkeys((pygame.K_RIGHT, pygame.K_d), (1, 0)),
}
SHIFTS = pygame.K_LSHIFT, pygame.K_RSHIFT
# The least speed when driving with the keys, in m/s.
SLOWEST = 0.5
ZOOM = 1.4


class Keyboard:
    def __init__(self, player: Player, view: View) -> None:
        self._player = player
        self._view = view
        self._held: set[int] = set()
        self._hint_shown = False

    def handle(self, event: pygame.Event, camera: Camera) -> None:
        if event.type == pygame.WINDOWFOCUSLOST:
            self._hold(set())
        elif event.type == pygame.KEYUP:
            self._hold(self._held - {event.key})
        elif getattr(event, "mod", 0) & (pygame.KMOD_CTRL | pygame.KMOD_META):
            if event.key == pygame.K_s:
                self._player.save()
            elif event.key == pygame.K_z:
                self._player.paint(None)
        elif event.key in (*DRIVING, *SHIFTS):
            self._hold(self._held | {event.key})
        else:
            # By the character typed first, so that "?" and "[" work on any layout.
            commands = self._commands(camera)
            names = getattr(event, "unicode", "").lower(), pygame.key.name(event.key)
            next((commands[name] for name in names if name in commands), lambda: None)()

    def _commands(self, camera: Camera) -> dict[str, Callable[[], None]]:
        player = self._player
        view = self._view
        zoom = partial(view.zoom_by, camera=camera, at=camera.rect.center)
        return {
            "space": player.toggle,
            **dict.fromkeys((".", "n"), player.step),
            **dict.fromkeys((",", "b"), player.back),
            "[": partial(player.change_speed, -1),
            "]": partial(player.change_speed, 1),
            "r": player.restart,
            "k": partial(player.intervene, {"type": "kidnap"}),
            "return": partial(player.intervene, {"type": "resume"}),
            **dict.fromkeys(("+", "="), partial(zoom, ZOOM)),
            "-": partial(zoom, 1 / ZOOM),
            "0": view.fit,
            "f": view.toggle_follow,
            "v": view.toggle_split,
            "tab": self._next_filter,
            **dict.fromkeys(("h", "?", "f1"), partial(view.toggle_overlay, "help")),
            "o": partial(view.toggle_overlay, "scenarios"),
            "e": view.toggle_enlarged,
            "c": view.toggle_charts,
            "t": view.toggle_projector,
            "p": view.toggle_painting,
            "escape": self._escape,
            **{str(n): partial(view.toggle, layer) for n, layer in enumerate(LAYERS, 1)},
        }

    def _escape(self) -> None:
        """Close whatever is on top."""
        view = self._view
        if view.overlay:
            view.overlay = ""
        elif self._player.error or not (view.painting or view.enlarged):
            self._player.dismiss()
        else:
            view.painting = view.enlarged = False

    def _next_filter(self) -> None:
        assert self._player.snapshot is not None
        names = list(self._player.snapshot.frame.filters)
        focus = self._player.request.focus
        index = names.index(focus) if focus in names else 0
        self._player.look_at(names[(index + 1) % len(names)])

    def _hold(self, keys: set[int]) -> None:
        before = self._command()
        self._held = keys
        if (entry := self._command()) != before:
            self._player.intervene(entry)
            if keys & DRIVING.keys():
                self._player.play()
            elif not self._hint_shown:
                self._hint_shown = True
                self._player.notify("You are driving. Enter sends the robot back to its route.")

    def _command(self) -> dict[str, object]:
        """The `drive` action that the held keys stand for."""
        assert self._player.snapshot is not None
        robot = self._player.snapshot.frame.settings.robot
        world = self._player.snapshot.world
        ways = {DRIVING[key] for key in self._held if key in DRIVING}
        right, up = (sum(way[axis] for way in ways) for axis in (0, 1))
        speed = max(robot.speed, SLOWEST)
        values = {"speed": up * speed, "turn": -right * robot.turn_rate}
        if not world.angles:
            values = {"speed": right * speed, "left": up * speed * (world.dimensions - 1)}
        elif robot.drive == "omni" and self._held.intersection(SHIFTS):
            values = {"speed": up * speed, "left": -right * speed}
        return {"type": "drive"} | {key: value for key, value in values.items() if value}
