"""One update of one filter in plain words, with its numbers."""

import math
from typing import Any, NamedTuple

import numpy as np

from bayesfilter.robot.poses import relative
from bayesfilter_sim.viewer.playback import heatmaps
from bayesfilter_sim.viewer.playback.formatting import NBSP, metres, percent, rounded
from bayesfilter_sim.viewer.playback.heatmaps import FEW_CELLS, Heatmap, MapPlane
from bayesfilter_sim.viewer.playback.session import Update

# A belief has jumped if its best cell had less than this share of the predicted peak.
UNLIKELY = 1e-6
# A scan does not fit if more than this share of its beams miss.
MISFIT = 0.6
PEAK = "peak "
# A reading of at most this many characters is the caption of its likelihood.
CAPTION = 15


class Narration(NamedTuple):
    captions: tuple[str, str, str, str]
    """The captions of the prior, the prediction, the likelihood and the posterior."""
    predict: str
    innovate: str
    sentence: str
    """One sentence for predict and innovate together."""


def narrate(
    update: Update, beliefs: list[Any], maps: list[Heatmap], readings: list[Any], plane: MapPlane
) -> Narration:
    """`beliefs` are the prior, the prediction and the posterior, and `maps` their heat maps."""
    if update.poses_only:
        moved = f"{_motion(update)}, by the odometry."
        given = "The pose comes from a file." if update.state.hypotheses else "There is no pose."
        return Narration(("", "", "", ""), moved, given, f"{moved} {given}")
    sharp = all(each.credible_area <= FEW_CELLS * each.cell.prod() for each in maps)
    by_area = plane.world.floor is not None and not sharp
    sizes = [_size(belief, each, by_area) for belief, each in zip(beliefs, maps, strict=True)]
    prior, predicted, posterior = maps
    names = list(dict.fromkeys(name for name, _ in update.state.readings))
    sensors = f"{len(names)} sensors" if names[1:] else "".join(names)
    said = {each.sensor: each.text for each in update.readings}
    caption = said[sensors] if sensors in said and len(said[sensors]) <= CAPTION else sensors
    moved = f"{_motion(update)} {_effect(prior, predicted, sizes[0], sizes[1])}"
    if predicted.elsewhere - prior.elsewhere > 0.1:
        moved = f"Allowing for a kidnap spread the belief from {sizes[0]} to {sizes[1]}"
    if update.step == 0:
        where = "everywhere alike" if prior.peak * prior.cells < 1.2 else f"at {sizes[0]}"
        innovate = sentence = f"Nothing has been read yet, and the belief starts {where}."
    elif names:
        outcome = _outcome(update, readings, predicted, posterior, sizes[1:], plane)
        full = ", ".join(f"{name} ({said[name]})" if name in said else name for name in names)
        brief = full if len(full) < 20 else " and ".join(names) if len(names) < 3 else sensors
        if caption != sensors:
            full = f'"{caption}"'
            brief = f"reading {full}"
        innovate = f"Reading {full} {outcome}."
        sentence = f"{moved}, then {brief} {outcome}."
    elif delayed := [each for each in update.readings if not np.isnan(each.values).all()]:
        late = f"late {delayed[0].sensor} reading went back to step"
        late += f" {delayed[0].step:,}, where it belongs."
        innovate = f"A {late}"
        sentence = f"{moved}, and a {late}"
    else:
        innovate = "No reading came, so the prediction stands."
        sentence = f"{moved}, and no reading came to narrow it."
    return Narration((sizes[0], sizes[1], caption, sizes[2]), f"{moved}.", innovate, sentence)


def _size(belief: Any, heatmap: Heatmap, by_area: bool) -> str:
    """A belief's spread: a standard deviation, the best cell's probability, or the 95% area."""
    if heatmap.smooth:
        widest = np.linalg.eigvalsh(np.asarray(belief.cov)[:2, :2])[-1]
        return f"±{metres(math.sqrt(max(widest, 0)))}"
    return f"{rounded(heatmap.credible_area)}{NBSP}m²" if by_area else PEAK + percent(heatmap.peak)


def _motion(update: Update) -> str:
    ahead, left, turn = relative(*update.odometry)
    distance = math.hypot(ahead, left)
    degrees = abs(math.degrees(turn))
    parts = [f"moving {metres(distance)}"] if distance >= 5e-4 else []
    if degrees >= 0.5:
        parts.append(f"turning {degrees:.0f}°")
    return (" and ".join(parts) or "standing still").capitalize()


def _effect(prior: Heatmap, predicted: Heatmap, before: str, after: str) -> str:
    if before.startswith(PEAK):
        before, after = before.removeprefix(PEAK), after.removeprefix(PEAK)
        what = "the best cell"
        verb = "lowered" if predicted.peak < prior.peak else "raised"
    else:
        what = "the belief"
        verb = "spread" if predicted.credible_area > prior.credible_area else "took"
    if before == after:
        return f"left {what} at {after}"
    return f"{verb} {what} from {before} to {after}"


def _outcome(
    update: Update,
    readings: list[Any],
    before: Heatmap,
    after: Heatmap,
    sizes: list[str],
    plane: MapPlane,
) -> str:
    """What the readings did, as the rest of a sentence. `sizes` describe `before` and `after`."""
    size = sizes[1]
    state = update.state
    if state.innovations and not any(each.used for each in state.innovations):
        deviations = math.sqrt(max(each.nis for each in state.innovations))
        return f"was {rounded(deviations)} deviations off, so the gate refused it"
    if readings and hasattr(state.belief, "space") and state.belief is state.predicted:
        return "was impossible under this belief, and was left out"
    # Bayes' theorem need not hold of a student's solution that differs from the textbook.
    bayesian = not any(each.difference for each in state.comparisons.values())
    if bayesian and readings and hasattr(state.predicted, "space") and size.startswith(PEAK):
        best = after.best
        likelihood = np.exp(heatmaps.likelihood_of(readings, plane, best[None], state.estimate)[0])
        evidence = np.exp(state.belief.log_evidence - state.predicted.log_evidence)
        return (
            f"made the best cell {percent(before.at(best))} \N{MULTIPLICATION SIGN}"
            f" likelihood{NBSP}{rounded(likelihood)} ÷ evidence{NBSP}{rounded(evidence)}"
            f" ={NBSP}{percent(after.peak)}"
        )
    if not state.hypotheses and after.elsewhere > 0.5:
        return "has singled out no place yet"
    scans = [each for each in readings if hasattr(each, "share_off_walls")]
    missed = max((scan.share_off_walls(state.estimate) for scan in scans), default=0.0)
    if missed > MISFIT:
        return f"did not fit: from the estimate, {missed:.0%} of the beams miss the map's walls"
    if state.status == "lost":
        return "fitted badly, so the filter is lost"
    if bayesian and before.at(after.best) < UNLIKELY * before.peak and not after.smooth:
        jump = metres(math.dist(before.best, after.best))
        return f"moved the belief {jump}, to a far better fit"
    if size == sizes[0]:
        verb = "left it at"
    elif size.startswith(PEAK):
        verb = "raised it to" if after.peak > before.peak else "lowered it to"
    else:
        verb = "narrowed it to" if after.credible_area < before.credible_area else "widened it to"
    return f"{verb} {size.removeprefix(PEAK)}"
