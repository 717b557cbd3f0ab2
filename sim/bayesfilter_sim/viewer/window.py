"""The window: events in, pictures out."""

import pygame

from bayesfilter_sim.viewer.graphics import icons, theme
from bayesfilter_sim.viewer.graphics.camera import Camera
from bayesfilter_sim.viewer.graphics.canvas import Canvas
from bayesfilter_sim.viewer.graphics.widgets import Widgets
from bayesfilter_sim.viewer.keyboard import Keyboard
from bayesfilter_sim.viewer.mouse import Mouse
from bayesfilter_sim.viewer.panels import (
    bars,
    charts,
    layout,
    messages,
    overlays,
    sidebar,
    stage,
    steps,
)
from bayesfilter_sim.viewer.panels.context import Context
from bayesfilter_sim.viewer.panels.layout import Layout
from bayesfilter_sim.viewer.panels.view import View
from bayesfilter_sim.viewer.playback import walls
from bayesfilter_sim.viewer.playback.player import Player

KEYS = pygame.KEYDOWN, pygame.KEYUP, pygame.WINDOWFOCUSLOST
POINTING = pygame.MOUSEMOTION, pygame.MOUSEBUTTONDOWN, pygame.MOUSEBUTTONUP
OVERLAYS = {"help": overlays.draw_help, "scenarios": overlays.draw_scenarios}
WHEEL_ZOOM = 1.2
# Frames that pygame_gui may take to show the effect of an event.
REDRAWS = 6


class Window:
    def __init__(self, player: Player, size: tuple[int, int], projector: bool = False) -> None:
        self.player = player
        self.view = View()
        if projector:
            self.view.toggle_projector()
        self.closed = False
        self._keyboard = Keyboard(player, self.view)
        self._mouse = Mouse(player, self.view)
        self.panes: list[stage.Pane] = []
        self.layout: Layout | None = None
        self._box: object = None
        self._redraws_left = 0
        self._shown: object = None
        pygame.display.set_caption("bayesfilter")
        pygame.display.set_icon(icons.icon("beacon", 64, theme.ACCENT))
        self._adopt(pygame.display.set_mode(size, pygame.RESIZABLE))

    def handle_events(self) -> None:
        for event in pygame.event.get():
            self._redraws_left = REDRAWS
            pressed_q = event.type == pygame.KEYDOWN and event.key == pygame.K_q
            if event.type == pygame.QUIT or pressed_q:
                self.closed = True
            elif not self.panes:
                continue
            elif event.type in KEYS:
                self._keyboard.handle(event, self.panes[0].camera)
            elif event.type in POINTING:
                self._on_pointer(event)
            elif event.type == pygame.MOUSEWHEEL:
                self._on_wheel(event.y)
            elif event.type == pygame.WINDOWLEAVE:
                self.view.pointer = None

    def draw(self, seconds: float = 0.0) -> None:
        surface = pygame.display.get_surface()
        snapshot = self.player.snapshot
        assert surface is not None
        if surface is not self.canvas.surface or (surface.size, self.view.projector) != self._look:
            self._adopt(surface)
        if snapshot is None:
            overlays.draw_splash(self.canvas, self.player)
        elif self._has_changed():
            if snapshot.plane.box.tolist() != self._box:
                self._box = snapshot.plane.box.tolist()
                self.view.fit()
            ui = Context(self.canvas, self.widgets, self.view, self.player, snapshot)
            self._draw(ui, seconds)
        pygame.display.flip()

    def _has_changed(self) -> bool:
        """Whether anything on show has changed. If not, the last picture is shown again."""
        player = self.player
        before = self._shown
        said = player.error, player.notice, messages.activity(player)
        self._shown = player.snapshot, player.request, player.settled, said, self.canvas
        self._redraws_left -= 1
        return self._shown != before or self._redraws_left >= 0

    def _draw(self, ui: Context, seconds: float) -> None:
        corridor = ui.snapshot.world.floor is None
        if self.view.painting and (refusal := walls.refusal(ui.snapshot.source)):
            self.view.painting = False
            self.player.notify(refusal)
        areas = self.layout = Layout.of(self.canvas.rect, ui.view, corridor, bars.header_height(ui))
        if areas.stage.width:
            self.panes = stage.panes_in(ui, areas.stage)
            stage.draw(ui, areas.stage, self.panes)
            stage.draw_legend(ui, areas.legend, self.panes[0].camera)
        if areas.steps.width:
            steps.draw(ui, areas.steps)
        steps.draw_sentence(ui, areas.sentence)
        if areas.charts.height:
            charts.draw(ui, areas.charts)
        sidebar.draw(ui, areas.sidebar)
        bars.draw_header(ui, areas.header)
        bars.draw_transport(ui, areas.transport)
        for area in (areas.sentence, areas.charts, areas.transport):
            self.canvas.rule(area.topleft, area.topright)
        self.canvas.rule(areas.header.bottomleft, areas.header.bottomright)
        self.canvas.rule(areas.sidebar.topleft, areas.sidebar.bottomleft)
        self.canvas.rule(areas.steps.move(-1, 0).topright, areas.steps.move(-1, 0).bottomright)
        self.widgets.finish(seconds)
        if self.view.overlay:
            OVERLAYS[self.view.overlay](ui._replace(widgets=self.overlay_widgets))
        self.overlay_widgets.finish(seconds)
        if self.view.pointer and self._on_top.hint:
            self.canvas.tip(self._on_top.hint, self.view.pointer)
        elif self.view.pointer and self._on_pictures():
            verb = "go back" if self.view.enlarged else "enlarge"
            self.canvas.tip(f"Click to {verb}  ·  E", self.view.pointer)
        elif areas.stage.width and not (self.view.overlay or self.widgets.dragged):
            stage.draw_pointer(ui, self.panes)

    @property
    def _on_top(self) -> Widgets:
        return self.overlay_widgets if self.view.overlay else self.widgets

    def _adopt(self, surface: pygame.Surface) -> None:
        self._look = surface.size, self.view.projector
        theme.use(light=self.view.projector)
        self.canvas = Canvas(surface, layout.scale_for(*surface.size, self.view.projector))
        self.widgets = Widgets(self.canvas)
        self.overlay_widgets = Widgets(self.canvas)
        surface.fill(theme.PANEL)

    def _on_pictures(self) -> bool:
        """Whether the pointer is on the four pictures, and free to click them."""
        at = self.view.pointer
        busy = self.view.overlay or self.widgets.dragged or self._mouse.press
        return bool(at and self.layout and self.layout.steps.collidepoint(at) and not busy)

    def _camera(self) -> Camera | None:
        """The current camera of the pane under the pointer."""
        at = self.view.pointer
        snapshot = self.player.snapshot
        for pane in () if self.view.overlay or self._on_pictures() else self.panes:
            if at and snapshot and pane.camera.rect.collidepoint(at):
                return self.view.camera(snapshot, pane.camera.rect)
        return None

    def _on_pointer(self, event: pygame.Event) -> None:
        at = self.view.pointer = event.pos[0] / self.canvas.scale, event.pos[1] / self.canvas.scale
        clicked = event.type == pygame.MOUSEBUTTONDOWN and event.button == pygame.BUTTON_LEFT
        if clicked and self._on_pictures():
            self.view.toggle_enlarged()
        elif self._mouse.press or not self._on_top.handle(event):
            self._mouse.handle(event, at, self._camera())

    def _on_wheel(self, notches: float) -> None:
        at = self.view.pointer
        camera = self._camera()
        if at and camera:
            self.view.zoom_by(WHEEL_ZOOM**notches, camera, at)
        elif at and self.layout and self.layout.sidebar.collidepoint(at):
            self.view.scroll -= round(notches)
