"""One update of one filter as four pictures and a sentence."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesfilter.protocols import Array
from bayesfilter_sim.viewer.playback import fields
from bayesfilter_sim.viewer.playback.fields import Field, Sheet
from bayesfilter_sim.viewer.playback.narration import Words, narrate

if TYPE_CHECKING:
    from bayesfilter_sim.viewer.playback.session import Update

# The pictures frame the cells above this share of a belief's peak, and are this wide for their
# height. The likelihood is worked out over a margin too, on at most this many cells across.
VISIBLE, ASPECT, MARGIN, ACROSS = 0.01, 1.5, 1.4, 120


@dataclass(frozen=True, eq=False)
class Story:
    """The prior, the prediction, the likelihood (None with no reading) and the posterior."""

    update: "Update"
    fields: tuple[Field, Field, Field | None, Field]
    box: Array
    """The corners (2, 2) of the part of the sheet where it all happens."""
    words: Words


def tell(update: "Update", sheet: Sheet, cell: float) -> Story:
    state = update.state
    # A plug-in may keep no beliefs, or only its last.
    last = state.belief if state.belief is not None else Moments(state.estimate, state.cov)
    beliefs = [last if each is None else each for each in (state.prior, state.predicted, last)]
    prior, predicted, posterior = three = [fields.field_of(b, sheet, cell) for b in beliefs]
    box = _frame(three, sheet)
    readings = [reading for _, reading in state.readings if hasattr(reading, "log_likelihood")]
    likelihood = _likelihood(readings, state.estimate, posterior, box, sheet) if readings else None
    words = narrate(update, beliefs, three, readings, sheet)
    return Story(update, (prior, predicted, likelihood, posterior), box, words)


@dataclass(frozen=True)
class Moments:
    """Stands in for a belief."""

    mean: Array
    cov: Array


def _frame(beliefs: list[Field], sheet: Sheet) -> Array:
    if sheet.world.floor is None or any(f.even > VISIBLE * f.peak for f in beliefs):
        return sheet.box
    points = np.concatenate([f.points[f.values >= VISIBLE * f.peak] for f in beliefs])
    low, high = points.min(axis=0), points.max(axis=0)
    height = max(1.3 * max((high - low) / (ASPECT, 1)), 11 * beliefs[-1].cell.max())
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
    points = fields.lattice(area, cell, posterior.best)
    points = points[sheet.is_free(points)]
    logs = fields.likelihood_of(readings, sheet, points, state) if len(points) else np.empty(0)
    best = logs.max(initial=-np.inf)
    with np.errstate(invalid="ignore", over="ignore"):
        values, scale = np.nan_to_num(np.exp(logs - best)), float(np.exp(best))
    return Field(points, values, cell, smooth=posterior.smooth, scale=scale)
