"""The latest update, step by step: four small pictures, and a sentence."""

from pygame import FRect

from bayesfilter_sim.viewer.drawing import raster, theme
from bayesfilter_sim.viewer.drawing.camera import Camera
from bayesfilter_sim.viewer.panels.context import Context

TITLES = ("Prior", "Predicted", "Likelihood", "Posterior")
PRIOR, PREDICTED, LIKELIHOOD, POSTERIOR = range(4)
# Seconds for which the last update's sentence stays while the filter waits for motion.
STALE = 3.0


def is_due(ui: Context, index: int) -> bool:
    """Whether a picture has been reached. Half way through a step, the last two have not."""
    return index <= PREDICTED or not ui.moment.predicting


def draw_title(ui: Context, index: int, caption: str, rect: FRect) -> None:
    """A picture's number, name and caption, on one line."""
    canvas, y, due = ui.canvas, rect.centery, is_due(ui, index)
    width = canvas.text(
        TITLES[index], (rect.left, y), theme.STRONG, theme.INK if due else theme.FAINT
    )
    if due:
        room = rect.width - width - 6
        canvas.text(caption, (rect.right, y), theme.SMALL, theme.SOFT, align=1, most=room)


def draw(ui: Context, rect: FRect) -> None:
    canvas, story = ui.canvas, ui.moment.story

    def everything() -> None:
        canvas.fill(rect, theme.PANEL)
        height = (rect.height - theme.PAD) // len(TITLES)
        for index, caption in enumerate(story.words.captions):
            slot = FRect(rect.left + 10, rect.top + 2 + index * height, rect.width - 20, height)
            draw_title(ui, index, caption, FRect(slot.topleft, (slot.width, 28)))
            picture = FRect(slot.left, slot.top + 26, slot.width, slot.height - 26)
            with canvas.clipped(picture):
                _picture(ui, index, Camera.fitting(ui.moment.sheet, picture, story.box))
            canvas.frame(picture)

    canvas.cached("steps", (story, ui.moment.predicting), rect, everything)


def _picture(ui: Context, index: int, camera: Camera) -> None:
    canvas, story = ui.canvas, ui.moment.story
    field = story.fields[index]
    if field is None or not is_due(ui, index):
        canvas.fill(camera.rect, theme.STAGE)
        text = "no reading" if is_due(ui, index) else "step again to see it"
        canvas.text(text, camera.rect.center, theme.SMALL, theme.FAINT, align=0.5)
        return
    colour = theme.READING if index == LIKELIHOOD else ui.colour()
    raster.draw_map(canvas, camera, raster.floor_under(field, colour), lettered=False)
    raster.draw_heat(canvas, camera, field, colour)
    speck = not field.smooth and field.cell.max() * camera.zoom < 2
    if speck and len(field.values) and field.peak * field.cells > 1e3:
        # Seen from afar a sharp peak is a speck, so ring it.
        canvas.ring(camera.place(field.best), 7, colour)
    # The prior is about where the robot was, so its place now would look like a miss.
    if story.update.truth is not None and index != PRIOR:
        canvas.disc(camera.show(story.update.truth), 3, theme.STAGE)
        canvas.disc(camera.show(story.update.truth), 2, theme.TRUTH)


def draw_sentence(ui: Context, rect: FRect) -> None:
    canvas, moment, story = ui.canvas, ui.moment, ui.moment.story
    canvas.fill(rect, theme.PANEL)
    label, text = f"Step {story.update.step:,}", story.words.sentence
    if moment.predicting:
        label, text = "Predict", story.words.predict
    elif moment.frame.time - story.update.time > (0 if ui.player.stepping else STALE):
        label = "Wait"
        text = f"The robot has barely moved since step {story.update.step:,}, and the same view"
        text += " again is no new evidence, so the belief stays as it is."
    elif ui.player.stepping:
        label, text = "Innovate", story.words.innovate
    width = max(canvas.width(label, theme.LABEL) + 16, 68)
    chip = FRect(rect.left + theme.PAD, rect.centery - 11, width, 22)
    canvas.box(chip, theme.mix(theme.PANEL, ui.colour(), 0.18))
    canvas.text(
        label, chip.center, theme.LABEL, theme.mix(ui.colour(), theme.TRUTH, 0.35), align=0.5
    )
    room = FRect(chip.right + 10, rect.top, rect.right - chip.right - 10 - theme.PAD, rect.height)
    styles = (theme.LARGE, theme.BODY, theme.SMALL)
    fitting = (
        each
        for each in styles
        if len(canvas.wrap(text, each, room.width)) <= room.height // each.leading
    )
    canvas.paragraph(text, room, next(fitting, theme.SMALL), theme.INK)
