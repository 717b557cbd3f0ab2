"""Running a `Gaussian` over a sequence in the compiled kernels."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesfilter._kernels.kalman.numbers import LANES
from bayesfilter._kernels.kalman.packing import (
    BODY,
    EVIDENCE,
    HEADER,
    NO_MODEL,
    SCORES,
    ZERO_NOISE,
    flags,
)
from bayesfilter._kernels.kalman.sequence import (
    COVARIANCES,
    NOTHING,
    ROOTS,
    Indices,
    backward,
    forward,
)
from bayesfilter._kernels.kalman.step import NOT_FINITE, failure
from bayesfilter.beliefs.gaussian import Gaussian, prepare_move, prepare_reading
from bayesfilter.beliefs.square_root import evaluated, innovated, layout_of, predicted, rows_of
from bayesfilter.models.linear import LinearMotion, LinearMove, LinearSensor
from bayesfilter.protocols import Array, PackedMove
from bayesfilter.sequences.inputs import is_listed, move_of

# Tracks that share a covariance run this many at a time, which keeps their rows in the cache.
GROUP = 128
# The largest state that is batched. A larger one fills the SIMD lanes by itself.
MAX_BATCHED = 16


class Models(NamedTuple):
    """Packed models, control offsets and readings, as `forward` takes them; and the angles."""

    moves: Array
    offsets: Array
    sensors: Array
    zs: Array
    angles: tuple[int, ...]


def linear_models(
    prior: Gaussian, motion: Any, sensor: Any, zs: Array, controls: Array | None
) -> Models | None:
    """The models packed for all the tracks, or None unless they are linear."""
    motions = motion if is_listed(motion) else [motion]
    sensors = sensor if is_listed(sensor) else [sensor]
    if any(type(each).__call__ is not LinearSensor.__call__ for each in sensors):
        return None
    offsets = np.zeros((1, 0, 0))
    if controls is not None:
        if any(type(each).__call__ is not LinearMotion.__call__ for each in motions):
            return None
        shares = np.split(controls, len(motions), axis=1)
        offsets = np.concatenate(list(map(LinearMotion.control_offsets, motions, shares)), axis=1)
    moves = [_identity_move(prior) if each is None else move_of(each) for each in motions]
    if not all(isinstance(move, PackedMove) for move in moves):
        return None
    belief = prior
    for move in moves:
        belief = prepare_move(belief, move)[0]
    packed_sensors = []
    z = np.zeros(zs.shape[2])
    for each in sensors:
        belief, packed, _ = prepare_reading(belief, each(z))
        packed_sensors.append(packed)
    packed_moves = [move.packed_move for move in moves]
    return Models(_stacked(packed_moves), offsets, _stacked(packed_sensors), zs, belief.angles)


def recorded_models(prior: Gaussian, steps: Iterator[tuple[Any, Any]]) -> tuple[Models, float]:
    """Filter one track step by step. Gives each model as it was linearized, and the evidence."""
    belief = prior
    moves = []
    sensors = []
    zs = []
    identity = _identity_move(prior)
    for move, reading in steps:
        belief, packed = prepare_move(belief, identity if move is None else move)
        belief = evaluated(predicted(belief, packed))
        moves.append(packed)
        packed = NO_MODEL
        z = b""
        if reading is not None:
            belief, packed, z = prepare_reading(belief, reading)
            belief = innovated(belief, packed, z)
        sensors.append(packed)
        zs.append(np.frombuffer(z)[None])
    offsets = np.zeros((1, 0, 0))
    readings = _stacked(zs).reshape(1, len(zs), -1)
    models = Models(_stacked(moves), offsets, _stacked(sensors), readings, belief.angles)
    return models, belief.log_evidence


def run(
    priors: Sequence[Gaussian], models: Models, steps: int, smooth: bool
) -> tuple[Array, Array, Array]:
    """The means, the covariances and each track's log evidence. `steps` is T, or 0 to keep none."""
    states = [rows_of(prior) for prior in priors]
    n = layout_of(priors[0]).size
    count = len(models.zs)
    groups = _groups(states, models.zs)
    starts = np.broadcast_to(states, (count, *states[0].shape))
    means = np.empty((count, steps, n))
    covs = np.empty((count if len(groups) > 1 else 1, steps, n, n))
    evidence = np.empty(count)
    keep = NOTHING if not steps else ROOTS if smooth else COVARIANCES
    angles = flags(models.angles, n)[None, : n if models.angles else 0].copy()
    # None, unlike False, selects a version of the kernel that is quicker to compile.
    has_zero_noise = True if models.sensors[:, HEADER, ZERO_NOISE].any() else None

    def run_group(tracks: Indices, models: Models, body: Array, scores: Array) -> None:
        outputs = models.zs.shape[2]
        residuals = np.zeros((steps if smooth else 0, len(scores), outputs, *body.shape[2:]))
        kept = means, covs, residuals
        status, t = forward(*models[:4], tracks, angles, body, scores, keep, *kept, has_zero_noise)
        evidence[tracks] = scores[:, EVIDENCE].ravel()
        if status or not np.isfinite(scores).all():
            many = f" of one of the tracks {np.unique(tracks).tolist()}" if count > 1 else ""
            raise failure(status or NOT_FINITE, f" at step {t}{many}" if status else many)
        if smooth:
            backward(models.moves, models.sensors, models.zs, tracks, angles, *kept)

    # Tracks in small groups are batched: they run LANES at a time, one in each SIMD lane.
    lone = [track for tracks in groups if len(tracks) < LANES for track in tracks]
    if len(groups) > 1 and len(lone) >= LANES // 2 and n <= MAX_BATCHED and not has_zero_noise:
        groups = [tracks for tracks in groups if len(tracks) >= LANES]
        moves, sensors = (
            each[..., None].repeat(LANES, -1) for each in (models.moves, models.sensors)
        )
        batched = models._replace(moves=moves, sensors=sensors)
        for start in range(0, len(lone), LANES):
            tracks = np.resize(np.array(lone[start : start + LANES], dtype=np.intp), LANES)
            beliefs = starts[tracks].transpose(1, 2, 0).copy()
            run_group(tracks, batched, beliefs[BODY:], beliefs[SCORES:BODY])

    for group in groups:
        for start in range(0, len(group), GROUP):
            tracks = np.array(group[start : start + GROUP], dtype=np.intp)
            body = np.concatenate([starts[group[0], BODY:-1], starts[tracks, -1]])
            run_group(tracks, models, body, starts[tracks, SCORES])
    return means, covs, evidence


def _identity_move(prior: Gaussian) -> LinearMove:
    """The move that changes nothing."""
    size = layout_of(prior).size
    return LinearMove(np.eye(size), np.zeros((size, 1)))


def _groups(states: list[Array], zs: Array) -> list[list[int]]:
    """Tracks whose priors have one covariance, and whose readings are missing alike."""
    alike = defaultdict(list)
    for track, gaps in enumerate(np.packbits(np.isnan(zs).reshape(len(zs), -1), axis=1)):
        root = states[track][BODY:-1].tobytes() if len(states) > 1 else b""
        alike[root, gaps.tobytes()].append(track)
    return list(alike.values())


def _stacked(arrays: list[Array]) -> Array:
    """Matrices padded with zeros to one shape."""
    if len(arrays) == 1:
        return arrays[0][None].copy()
    result = np.zeros((len(arrays), *np.max([array.shape for array in arrays], axis=0)))
    for target, array in zip(result, arrays, strict=True):
        target[: len(array), : array.shape[1]] = array
    return result
