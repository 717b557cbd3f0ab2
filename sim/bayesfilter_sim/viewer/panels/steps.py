"""The latest update, step by step: four pictures, and a sentence."""

from pygame import FRect

from bayesfilter_sim.viewer.graphics import raster, theme
from bayesfilter_sim.viewer.graphics.camera import Camera
from bayesfilter_sim.viewer.panels.context import Context

TITLES = ("Prior", "Predicted", "Likelihood", "Posterior")
PRIOR, PREDICTED, LIKELIHOOD, POSTERIOR = range(4)
# Seconds for which the last update's sentence stays while the filter waits for motion.
STALE = 3.0


def is_due(ui: Context, index: int) -> bool:
    """Whether a picture has been reached. Half way through a step, the last two have not."""
    return index <= PREDICTED or not ui.snapshot.predicting


def draw_title(ui: Context, index: int, caption: str, rect: FRect) -> None:
    """A picture's name and caption, on one line."""
    y = rect.centery
    due = is_due(ui, index)
    ink = theme.INK if due else theme.FAINT
    width = ui.canvas.text(TITLES[index], (rect.left, y), theme.STRONG, ink)
    if due:
        room = rect.width - width - 6
        ui.canvas.text(caption, (rect.right, y), theme.SMALL, theme.SOFT, align=1, max_width=room)


def draw(ui: Context, rect: FRect) -> None:
    breakdown = ui.snapshot.breakdown

    def everything() -> None:
        ui.canvas.fill(rect, theme.PANEL)
        columns = 2 if ui.view.enlarged else 1
        width = (rect.width - 10) // columns
        height = (rect.height - theme.PAD) * columns // len(TITLES)
        for index, caption in enumerate(breakdown.words.captions):
            row, column = divmod(index, columns)
            corner = rect.left + 10 + column * width, rect.top + 2 + row * height
            slot = FRect(corner, (width - 10, height))
            draw_title(ui, index, caption, FRect(slot.topleft, (slot.width, 28)))
            picture = FRect(slot.left, slot.top + 26, slot.width, slot.height - 26)
            with ui.canvas.clipped(picture):
                _picture(ui, index, Camera.fitting(ui.snapshot.plane, picture, breakdown.box))
            ui.canvas.frame(picture)

    ui.canvas.cached("steps", (breakdown, ui.snapshot.predicting, ui.view.layers), rect, everything)


def _picture(ui: Context, index: int, camera: Camera) -> None:
    breakdown = ui.snapshot.breakdown
    heatmap = breakdown.heatmaps[index]
    if heatmap is None or ui.snapshot.poses_only or not is_due(ui, index):
        ui.canvas.fill(camera.rect, theme.STAGE)
        text = "no reading" if is_due(ui, index) else "step again to see it"
        text = "not in a file of poses" if ui.snapshot.poses_only else text
        ui.canvas.text(text, camera.rect.center, theme.SMALL, theme.FAINT, align=0.5)
        return
    colour = theme.READING if index == LIKELIHOOD else ui.colour()
    own = breakdown.update.state.own_map
    raster.draw_map(ui.canvas, camera, raster.floor_under(heatmap, colour), own, lettered=False)
    if heatmap.particles is not None and "particles" in ui.view.layers:
        raster.draw_particles(ui.canvas, camera, heatmap, colour)
    else:
        raster.draw_heat(ui.canvas, camera, heatmap, colour)
    speck = not heatmap.smooth and heatmap.cell.max() * camera.zoom < 2
    if speck and len(heatmap.values) and heatmap.peak * heatmap.cells > 1e3:
        # Seen from afar a sharp peak is a speck, so ring it.
        ui.canvas.ring(camera.place(heatmap.best), 7, colour)
    # The prior is from before the move, so the present true position would look like an error.
    if breakdown.update.truth is not None and index != PRIOR:
        ui.canvas.disc(camera.show(breakdown.update.truth), 3, theme.STAGE)
        ui.canvas.disc(camera.show(breakdown.update.truth), 2, theme.TRUTH)


def draw_sentence(ui: Context, rect: FRect) -> None:
    breakdown = ui.snapshot.breakdown
    ui.canvas.fill(rect, theme.PANEL)
    label, text = f"Step {breakdown.update.step:,}", breakdown.words.sentence
    if ui.snapshot.predicting:
        label, text = "Predict", breakdown.words.predict
    elif ui.snapshot.frame.time - breakdown.update.time > (0 if ui.player.stepping else STALE):
        label = "Wait"
        text = f"The robot has barely moved since step {breakdown.update.step:,}, and the same view"
        text += " again is no new evidence, so the belief stays as it is."
    elif ui.player.stepping:
        label, text = "Innovate", breakdown.words.innovate
    width = max(ui.canvas.width(label, theme.LABEL) + 16, 68)
    chip = FRect(rect.left + theme.PAD, rect.centery - 11, width, 22)
    ui.canvas.box(chip, theme.mix(theme.PANEL, ui.colour(), 0.18))
    ink = theme.mix(ui.colour(), theme.TRUTH, 0.35)
    ui.canvas.text(label, chip.center, theme.LABEL, ink, align=0.5)
    room = FRect(chip.right + 10, rect.top, rect.right - chip.right - 10 - theme.PAD, rect.height)
    for style in (theme.LARGE, theme.BODY, theme.SMALL):
        if len(ui.canvas.wrap(text, style, room.width)) <= room.height // style.leading:
            break
    ui.canvas.paragraph(text, room, style, theme.INK)
