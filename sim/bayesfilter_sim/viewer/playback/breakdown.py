"""One update of one filter as four pictures and a sentence."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from bayesfilter.protocols import Array
from bayesfilter_sim.viewer.playback import heatmaps
from bayesfilter_sim.viewer.playback.heatmaps import Heatmap, MapPlane
from bayesfilter_sim.viewer.playback.narration import Narration, narrate
from bayesfilter_sim.viewer.playback.session import Update

# The pictures zoom to the cells that hold at least this fraction of a belief's peak.
VISIBLE = 0.01
ASPECT = 1.5
# The likelihood covers this multiple of the pictures' width, on at most `ACROSS` cells.
MARGIN = 1.4
ACROSS = 120


class Stages(NamedTuple):
    """The four pictures. There is no likelihood in a step with no reading."""

    prior: Heatmap
    predicted: Heatmap
    likelihood: Heatmap | None
    posterior: Heatmap


@dataclass(frozen=True, eq=False)
class UpdateBreakdown:
    update: Update
    heatmaps: Stages
    box: Array
    """The corners (2, 2) of the part of the map plane that the pictures show."""
    words: Narration


@lru_cache(maxsize=4)
def break_down(update: Update, plane: MapPlane, cell: float) -> UpdateBreakdown:
    state = update.state
    # A plug-in may keep no beliefs, or only its last.
    last = state.belief if state.belief is not None else MeanAndCov(state.estimate, state.cov)
    beliefs = [last if each is None else each for each in (state.prior, state.predicted, last)]
    pictures = [heatmaps.heatmap_of(belief, plane, cell) for belief in beliefs]
    prior, predicted, posterior = pictures
    box = _zoom_box(pictures, plane)
    readings = [reading for _, reading in state.readings if hasattr(reading, "log_likelihood")]
    likelihood = _likelihood(readings, state.estimate, posterior, box, plane) if readings else None
    words = narrate(update, beliefs, pictures, readings, plane)
    return UpdateBreakdown(update, Stages(prior, predicted, likelihood, posterior), box, words)


@dataclass(frozen=True)
class MeanAndCov:
    """Stands in for the belief of a filter that gives only an estimate and a covariance."""

    mean: Array
    cov: Array


def _zoom_box(beliefs: list[Heatmap], plane: MapPlane) -> Array:
    """The corners of a view that shows all the beliefs."""
    widespread = any(each.uniform > VISIBLE * each.peak or each.elsewhere > 0.5 for each in beliefs)
    if plane.world.floor is None or widespread:
        return plane.box
    points = np.concatenate([each.points[each.values >= VISIBLE * each.peak] for each in beliefs])
    low, high = points.min(axis=0), points.max(axis=0)
    height = max(1.3 * max((high - low) / (ASPECT, 1)), 11 * beliefs[-1].cell.max())
    # The height is rounded up to a power of √2, so that the pictures do not zoom with every update.
    half = 2 ** (math.ceil(2 * math.log2(height)) / 2) / 2 * np.array([ASPECT, 1])
    if (2 * half >= np.ptp(plane.box, axis=0)).all():
        return plane.box
    return np.array([(low + high) / 2 - half, (low + high) / 2 + half])


def _likelihood(
    readings: list[Any], state: Array, posterior: Heatmap, box: Array, plane: MapPlane
) -> Heatmap:
    """The likelihood over its maximum, on the posterior's cells if they are few enough."""
    half = MARGIN * np.ptp(box, axis=0) / 2
    area = np.array([box.mean(axis=0) - half, box.mean(axis=0) + half]).clip(*plane.box)
    across = ACROSS if plane.world.floor else 10 * ACROSS
    least = max(np.ptp(area, axis=0).max(), 1e-6) / across
    cell = np.full(2, least * 1.5) if posterior.smooth else posterior.cell
    cell = cell * math.ceil(least / cell.min())
    points = heatmaps.lattice(area, cell, posterior.best)
    points = points[plane.is_free(points)]
    logs = heatmaps.likelihood_of(readings, plane, points, state) if len(points) else np.empty(0)
    best = logs.max(initial=-np.inf)
    with np.errstate(invalid="ignore", over="ignore"):
        values = np.nan_to_num(np.exp(logs - best))
        scale = float(np.exp(best))
    return Heatmap(points, values, cell, smooth=posterior.smooth, scale=scale)
