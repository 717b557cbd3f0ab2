"""One update of one filter in plain words, with its numbers."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayesfilter.robot.poses import relative
from bayesfilter_sim.viewer.playback import fields
from bayesfilter_sim.viewer.playback.fields import Field, Sheet
from bayesfilter_sim.viewer.wording import TIE, figure, metres, percent

if TYPE_CHECKING:
    from bayesfilter_sim.viewer.playback.session import Update

# A belief has jumped if its best cell had less than this share of the predicted peak.
UNLIKELY = 1e-6
# Beliefs on no more cells than this are described by their best cell, not by their area.
FEW = 12
# A scan does not fit if more than this share of its beams miss.
MISFIT = 0.6
PEAK = "peak "


class Words(NamedTuple):
    captions: tuple[str, str, str, str]
    """Of the prior, the prediction, the likelihood and the posterior."""
    predict: str
    innovate: str
    sentence: str
    """Both steps at once."""


def narrate(
    update: "Update", beliefs: list[Any], three: list[Field], readings: list[Any], sheet: Sheet
) -> Words:
    """`beliefs` are the prior, the prediction and the posterior, and `three` their fields."""
    sharp = all(field.room <= FEW * field.cell.prod() for field in three)
    by_area = sheet.world.floor is not None and not sharp
    sizes = [_size(belief, field, by_area) for belief, field in zip(beliefs, three, strict=True)]
    prior, predicted, posterior = three
    names = list(dict.fromkeys(name for name, _ in update.state.readings))
    sensors = f"{len(names)} sensors" if names[1:] else "".join(names)
    moved = f"{_motion(update)} {_effect(prior, predicted, sizes[0], sizes[1])}"
    if update.step == 0:
        where = "everywhere alike" if prior.peak * prior.cells < 1.2 else f"at {sizes[0]}"
        innovate = sentence = f"Nothing has been read yet, and the belief starts {where}."
    elif names:
        outcome = _outcome(update, readings, predicted, posterior, sizes[2], sheet)
        said = {each.sensor: each.text for each in update.readings}
        full = ", ".join(f"{name} ({said[name]})" if name in said else name for name in names)
        brief = full if len(full) < 20 else " and ".join(names) if len(names) < 3 else sensors
        if len(names) == 1 and names[0] in said.get(names[0], ""):
            full = f'"{said[names[0]]}"'  # and not: door (a door)
            brief = f"reading {full}"
        innovate, sentence = f"Reading {full} {outcome}.", f"{moved}, then {brief} {outcome}."
    elif delayed := [each for each in update.readings if not np.isnan(each.values).all()]:
        late = f"late {delayed[0].sensor} reading went back to step"
        late += f" {delayed[0].step:,}, where it belongs."
        innovate, sentence = f"A {late}", f"{moved}, and a {late}"
    else:
        innovate = "No reading came, so the prediction stands."
        sentence = f"{moved}, and no reading came to narrow it."
    return Words((sizes[0], sizes[1], sensors, sizes[2]), f"{moved}.", innovate, sentence)


def _size(belief: Any, field: Field, by_area: bool) -> str:
    """How sure a belief is: a deviation, the best cell's probability, or the area of its 95%."""
    if field.smooth:
        widest = np.linalg.eigvalsh(np.asarray(belief.cov)[:2, :2])[-1]
        return f"±{metres(math.sqrt(max(widest, 0)))}"
    return f"{figure(field.room)}{TIE}m²" if by_area else PEAK + percent(field.peak)


def _motion(update: "Update") -> str:
    ahead, left, turn = relative(*update.odometry)
    distance, degrees = math.hypot(ahead, left), abs(math.degrees(turn))
    parts = [f"moving {metres(distance)}"] * (distance >= 5e-4)
    parts += [f"turning {degrees:.0f}°"] * (degrees >= 0.5)
    return (" and ".join(parts) or "standing still").capitalize()


def _effect(prior: Field, predicted: Field, before: str, after: str) -> str:
    if before.startswith(PEAK):
        before, after = before.removeprefix(PEAK), after.removeprefix(PEAK)
        what, verb = "the best cell", "lowered" if predicted.peak < prior.peak else "raised"
    else:
        what, verb = "the belief", "spread" if predicted.room > prior.room else "took"
    return (
        f"left {what} at {after}" if before == after else f"{verb} {what} from {before} to {after}"
    )


def _outcome(
    update: "Update", readings: list[Any], before: Field, after: Field, size: str, sheet: Sheet
) -> str:
    """What the readings did, as the rest of a sentence."""
    state = update.state
    if state.innovations and not any(each.used for each in state.innovations):
        deviations = math.sqrt(max(each.nis for each in state.innovations))
        return f"was {figure(deviations)} deviations off, so the gate refused it"
    if readings and hasattr(state.belief, "space") and hasattr(state.predicted, "space"):
        if state.belief is state.predicted:
            return "was impossible under this belief, and was left out"
        best = after.best
        likelihood = np.exp(fields.likelihood_of(readings, sheet, best[None], state.estimate)[0])
        evidence = np.exp(state.belief.log_evidence - state.predicted.log_evidence)
        return (
            f"made the best cell {percent(before.at(best))} \N{MULTIPLICATION SIGN}"
            f" likelihood{TIE}{figure(likelihood)} ÷ evidence{TIE}{figure(evidence)}"
            f" ={TIE}{percent(after.peak)}"
        )
    scans = [each for each in readings if hasattr(each, "misses") and len(each.points)]
    missed = max((scan.misses(state.estimate[None]).sum() for scan in scans), default=0.0)
    if missed > MISFIT:
        return f"did not fit: from the estimate, {missed:.0%} of the beams miss the map's walls"
    if state.status == "lost":
        return "fitted badly, so the filter is lost"
    if before.at(after.best) < UNLIKELY * before.peak and not after.smooth:
        jump = metres(math.dist(before.best, after.best))
        return f"moved the belief {jump}, to a far better fit"
    if size.startswith(PEAK):
        verb = "raised it to" if after.peak > before.peak else "lowered it to"
        verb = "left it at" if percent(after.peak) == percent(before.peak) else verb
        return f"{verb} {size.removeprefix(PEAK)}"
    return f"{'narrowed it to' if after.room < before.room else 'left it at'} {size}"
