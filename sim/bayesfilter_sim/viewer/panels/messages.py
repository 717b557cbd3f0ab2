"""Errors and notices. They take the description's place in the header, and never cover the map."""

from pygame import FRect

from bayesfilter_sim.config import plugins
from bayesfilter_sim.viewer.graphics import theme
from bayesfilter_sim.viewer.graphics.canvas import Canvas
from bayesfilter_sim.viewer.graphics.theme import Colour
from bayesfilter_sim.viewer.playback.player import Player

# Seconds that a job may take before the window says that it is busy.
BUSY_AFTER = 0.4
MOST_LINES = 6
# Points between a message's text and the sides of its card, and its top and bottom.
SIDES, ENDS = 10, 4

Message = tuple[str, Colour]


def activity(player: Player) -> str:
    """What the simulation is busy with, if that is taking long enough to notice."""
    worker = player.worker
    if worker.compiled and worker.busy:
        return f"Compiling kernel {worker.compiled}. This happens only on the first run."
    if player.opening and (player.snapshot is None or worker.seconds > BUSY_AFTER):
        return f"Opening {player.opening.path.name}"
    return "Working" if worker.seconds > BUSY_AFTER else ""


def current(player: Player) -> list[Message]:
    """An error, which stays until it is mended, and a passing notice."""
    error = _error_text(player.error) if player.error else ""
    messages = (error, theme.BAD), (activity(player) or player.notice, theme.ACCENT)
    return [message for message in messages if message[0]]


def height_of(canvas: Canvas, text: str, width: float) -> float:
    """The height of a message's card."""
    lines = canvas.wrap(text, theme.BODY, width - 2 * SIDES, MOST_LINES)
    return max(len(lines) * theme.BODY.leading + 2 * ENDS, 32)


def draw(canvas: Canvas, messages: list[Message], room: FRect) -> None:
    heights = [height_of(canvas, text, room.width) for text, _ in messages]
    top = round(room.centery - sum(heights) / 2)
    for (text, colour), height in zip(messages, heights, strict=True):
        card = FRect(room.left, top, room.width, height)
        canvas.card(card, theme.mix(theme.PANEL, colour, 0.12), theme.mix(theme.PANEL, colour, 0.6))
        canvas.paragraph(text, card.inflate(-2 * SIDES, -2 * ENDS), theme.BODY, theme.INK)
        top += round(height)


def _error_text(error: BaseException) -> str:
    # A note says in which filter an exception was raised.
    from_filter = hasattr(error, "__notes__") or plugins.raised_by_plugin(error)
    bad_input = isinstance(error, ValueError | OSError) and not from_filter
    return str(error) if bad_input else plugins.in_words(error)
