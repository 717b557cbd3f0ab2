"""One update of one filter as four pictures and a sentence."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesfilter.protocols import Array
from bayesfilter.robot.poses import relative
from bayesfilter_sim.viewer.playback import fields
from bayesfilter_sim.viewer.playback.fields import Field, Sheet
from bayesfilter_sim.viewer.wording import TIE, figure, metres, percent

if TYPE_CHECKING:
    from bayesfilter_sim.viewer.playback.session import Update

# The pictures frame the cells above this share of a belief's peak, and are this wide for their
# height. The likelihood is worked out over a margin too, on at most this many cells across.
VISIBLE, ASPECT, MARGIN, ACROSS = 0.01, 1.5, 1.4, 120
# A belief has jumped if its best cell had less than this share of the predicted peak.
UNLIKELY = 1e-6
PEAK = "peak "


@dataclass(frozen=True, eq=False)
class Story:
    """The prior, the prediction, the likelihood (None with no reading) and the posterior."""

    update: "Update"
    fields: tuple[Field, Field, Field | None, Field]
    captions: tuple[str, str, str, str]
    box: Array
    """The corners (2, 2) of the part of the sheet where it all happens."""
    predict: str
    innovate: str
    sentence: str
    """Both steps at once."""


def tell(update: "Update", sheet: Sheet, cell: float) -> Story:
    state = update.state
    # A plug-in may keep no beliefs, or only its last.
    last = state.belief if state.belief is not None else Moments(state.estimate, state.cov)
    beliefs = [last if each is None else each for each in (state.prior, state.predicted, last)]
    prior, predicted, posterior = three = [fields.field_of(b, sheet, cell) for b in beliefs]
    sizes = [_size(belief, field, sheet) for belief, field in zip(beliefs, three, strict=True)]
    box = _frame(three, sheet)
    readings = [reading for _, reading in state.readings if hasattr(reading, "log_likelihood")]
    likelihood = _likelihood(readings, state.estimate, posterior, box, sheet) if readings else None
    names = list(dict.fromkeys(name for name, _ in state.readings))
    sensors = f"{len(names)} sensors" if names[1:] else "".join(names)
    captions = sizes[0], sizes[1], sensors, sizes[2]

    moved = f"{_motion(update)} {_effect(prior, predicted, sizes[0], sizes[1])}"
    outcome = _outcome(update, readings, predicted, posterior, sizes[2], sheet)
    said = {each.sensor: each.text for each in update.readings}
    full = ", ".join(f"{name} ({said[name]})" if name in said else name for name in names)
    brief = full if len(full) < 20 else " and ".join(names) if len(names) < 3 else sensors
    predict = f"{moved}."
    innovate, sentence = f"Reading {full} {outcome}.", f"{moved}, then {brief} {outcome}."
    if not names:
        innovate = "No reading came, so the prediction stands."
        sentence = f"{moved}, and no reading came to narrow it."
    if update.step == 0:
        where = "everywhere alike" if prior.peak * prior.cells < 1.2 else f"at {sizes[0]}"
        innovate = sentence = f"Nothing has been read yet, and the belief starts {where}."
    pictures = prior, predicted, likelihood, posterior
    return Story(update, pictures, captions, box, predict, innovate, sentence)


@dataclass(frozen=True)
class Moments:
    """Stands in for a belief."""

    mean: Array
    cov: Array


def _size(belief: Any, field: Field, sheet: Sheet) -> str:
    """How sure a belief is: a deviation, the best cell's probability, or the area of its 95%."""
    if field.smooth:
        widest = np.linalg.eigvalsh(np.asarray(belief.cov)[:2, :2])[-1]
        return f"±{metres(math.sqrt(max(widest, 0)))}"
    return f"{figure(field.room)}{TIE}m²" if sheet.world.floor else PEAK + percent(field.peak)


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
        best = _best(after)
        likelihood = np.exp(fields.likelihood_of(readings, sheet, best[None], state.estimate)[0])
        evidence = np.exp(state.belief.log_evidence - state.predicted.log_evidence)
        return (
            f"made the best cell {percent(before.at(best))} \N{MULTIPLICATION SIGN}"
            f" likelihood{TIE}{figure(likelihood)} ÷ evidence{TIE}{figure(evidence)}"
            f" ={TIE}{percent(after.peak)}"
        )
    if state.status == "lost":
        return f"fitted badly and left it at {size}: the filter is lost"
    if before.at(_best(after)) < UNLIKELY * before.peak and not after.smooth:
        return f"moved it {metres(math.dist(_best(before), _best(after)))}, to a far better fit"
    return f"{'narrowed it to' if after.room < before.room else 'left it at'} {size}"


def _best(field: Field) -> Array:
    return np.asarray(field.points[field.values.argmax()] if len(field.values) else np.zeros(2))


def _frame(beliefs: list[Field], sheet: Sheet) -> Array:
    if sheet.world.floor is None or any(f.even > VISIBLE * f.peak for f in beliefs):
        return sheet.box
    points = np.concatenate([f.points[f.values >= VISIBLE * f.peak] for f in beliefs])
    low, high = points.min(axis=0), points.max(axis=0)
    height = max(1.3 * max((high - low) / (ASPECT, 1)), 14 * beliefs[-1].cell.max())
    # In steps, so that the pictures do not zoom with every update.
    half = 2 ** (math.ceil(2 * math.log2(height)) / 2) / 2 * np.array([ASPECT, 1])
    if (2 * half >= np.ptp(sheet.box, axis=0)).all():
        return sheet.box
    return np.array([(low + high) / 2 - half, (low + high) / 2 + half])


def _likelihood(
    readings: list[Any], state: Array, posterior: Field, box: Array, sheet: Sheet
) -> Field:
    """On the posterior's own cells where they are few enough, and relative to the best."""
    half = MARGIN * np.ptp(box, axis=0) / 2
    area = np.array([box.mean(axis=0) - half, box.mean(axis=0) + half]).clip(*sheet.box)
    across = ACROSS if sheet.world.floor else 10 * ACROSS
    least = max(np.ptp(area, axis=0).max(), 1e-6) / across
    cell = np.full(2, least * 1.5) if posterior.smooth else posterior.cell
    cell = cell * math.ceil(least / cell.min())
    points = fields.lattice(area, cell, _best(posterior))
    points = points[sheet.is_free(points)]
    logs = fields.likelihood_of(readings, sheet, points, state) if len(points) else np.empty(0)
    best = logs.max(initial=-np.inf)
    with np.errstate(invalid="ignore", over="ignore"):
        values, scale = np.nan_to_num(np.exp(logs - best)), float(np.exp(best))
    return Field(points, values, cell, smooth=posterior.smooth, scale=scale)
