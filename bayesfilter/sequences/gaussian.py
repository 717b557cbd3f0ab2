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
    PERFECT,
    SCORES,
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
from bayesfilter.beliefs.gaussian import Gaussian
from bayesfilter.models.linear import LinearMotion, LinearMove, LinearSensor
from bayesfilter.protocols import Array
from bayesfilter.sequences.inputs import is_listed, move_of

# Tracks that share a covariance run this many at a time, which keeps their rows in the cache.
GROUP = 128
# Larger states fill the lanes by themselves, and eight of them abreast would not fit the cache.
MAX_ABREAST = 16


class Models(NamedTuple):
    """The first four arguments of the kernels, and the state's angles."""

    moves: Array
    pushes: Array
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
    pushes = np.zeros((1, 0, 0))
    if controls is not None:
        if any(type(each).__call__ is not LinearMotion.__call__ for each in motions):
            return None
        shares = np.split(controls, len(motions), axis=1)
        pushes = np.concatenate(list(map(LinearMotion.pushes, motions, shares)), axis=1)
    moves = [_still(prior) if each is None else move_of(each) for each in motions]
    if not all(hasattr(move, "packed_move") for move in moves):
        return None
    belief = prior
    for move in moves:
        belief = belief._prepare_move(move)[0]
    packed_sensors = []
    z = np.zeros(zs.shape[2])
    for each in sensors:
        belief, packed, _ = belief._prepare_reading(each(z))
        packed_sensors.append(packed)
    packed_moves = [move.packed_move for move in moves]
    return Models(_stacked(packed_moves), pushes, _stacked(packed_sensors), zs, belief.angles)


def recorded_models(prior: Gaussian, steps: Iterator[tuple[Any, Any]]) -> Models:
    """Filter one track step by step, and keep each model as it was linearized."""
    belief, moves, sensors, zs = prior, [], [], []
    still = _still(prior)
    for move, reading in steps:
        belief, packed = belief._prepare_move(still if move is None else move)
        belief = belief._advanced(packed, NO_MODEL, b"")
        moves.append(packed)
        packed, z = NO_MODEL, b""
        if reading is not None:
            belief, packed, z = belief._prepare_reading(reading)
            belief = belief._advanced(NO_MODEL, packed, z)
        sensors.append(packed)
        zs.append(np.frombuffer(z)[None])
    pushes, readings = np.zeros((1, 0, 0)), _stacked(zs).reshape(1, len(zs), -1)
    return Models(_stacked(moves), pushes, _stacked(sensors), readings, belief.angles)


def run(
    priors: Sequence[Gaussian], models: Models, steps: int, smooth: bool
) -> tuple[Array, Array, Array]:
    """The means, the covariances and each track's log evidence. `steps` is T, or 0 to keep none."""
    states, n, count = [prior._packed() for prior in priors], priors[0]._size, len(models.zs)
    groups = _groups(states, models.zs)
    starts = np.broadcast_to(states, (count, *states[0].shape))
    means, covs = np.empty((count, steps, n)), np.empty((count if groups[1:] else 1, steps, n, n))
    evidence = np.empty(count)
    keep = NOTHING if not steps else ROOTS if smooth else COVARIANCES
    angles = flags(models.angles, n)[None, : n if models.angles else 0].copy()
    careful = True if models.sensors[:, HEADER, PERFECT].any() else None

    def run_group(tracks: Indices, models: Models, body: Array, scores: Array) -> None:
        size = steps if smooth else 0, len(scores), models.zs.shape[2], *body.shape[2:]
        kept = means, covs, np.zeros(size)
        status, t = forward(*models[:4], tracks, angles, body, scores, keep, *kept, careful)
        evidence[tracks] = scores[:, EVIDENCE].ravel()
        if status or not np.isfinite(scores).all():
            many = f" of one of the tracks {np.unique(tracks).tolist()}" if count > 1 else ""
            raise failure(status or NOT_FINITE, f" at step {t}{many}" if status else many)
        if smooth:
            backward(models.moves, models.sensors, models.zs, tracks, angles, *kept)

    lone = [track for tracks in groups if len(tracks) < LANES for track in tracks]
    if len(groups) > 1 and len(lone) >= LANES // 2 and n <= MAX_ABREAST and not careful:
        groups = [tracks for tracks in groups if len(tracks) >= LANES]
        moves, sensors = (
            each[..., None].repeat(LANES, -1) for each in (models.moves, models.sensors)
        )
        abreast = models._replace(moves=moves, sensors=sensors)
        for start in range(0, len(lone), LANES):
            tracks = np.resize(np.array(lone[start : start + LANES], dtype=np.intp), LANES)
            beliefs = starts[tracks].transpose(1, 2, 0).copy()
            run_group(tracks, abreast, beliefs[BODY:], beliefs[SCORES:BODY])

    for group in groups:
        for start in range(0, len(group), GROUP):
            tracks = np.array(group[start : start + GROUP], dtype=np.intp)
            body = np.concatenate([starts[group[0], BODY:-1], starts[tracks, -1]])
            run_group(tracks, models, body, starts[tracks, SCORES])
    return means, covs, evidence


def _still(prior: Gaussian) -> LinearMove:
    return LinearMove(np.eye(prior._size), np.zeros((prior._size, 1)))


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
