"""Running a `Gaussian` over a sequence in the compiled kernels."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesfilter._kalman import abreast
from bayesfilter._kalman.lanes import LANES
from bayesfilter._kalman.packing import (
    ANGLES,
    BODY,
    CIRCULAR,
    EVIDENCE,
    HEADER,
    NO_MODEL,
    PERFECT,
    SCORES,
)
from bayesfilter._kalman.sequence import COVARIANCES, NOTHING, ROOTS, backward, forward
from bayesfilter._kalman.step import NOT_FINITE, failure
from bayesfilter.beliefs.gaussian import Gaussian
from bayesfilter.models.linear import LinearMotion, LinearMove, LinearSensor
from bayesfilter.protocols import Array
from bayesfilter.sequences.inputs import move_of

# Tracks that share a covariance run this many at a time, which keeps their rows in the cache.
GROUP = 128


class Models(NamedTuple):
    """The first four arguments of the kernels, and the state's angles."""

    moves: Array
    pushes: Array
    sensors: Array
    zs: Array
    angles: tuple[int, ...]


def fixed_models(
    prior: Gaussian, motion: Any, sensor: Any, zs: Array, controls: Array | None
) -> Models | None:
    """The models packed once for all steps, or None unless they are linear and never change."""
    if type(sensor).__call__ is not LinearSensor.__call__:
        return None
    pushes = np.zeros((1, 0, 0))
    if controls is not None:
        if type(motion).__call__ is not LinearMotion.__call__:
            return None
        pushes = motion.pushes(controls)
    move = _still(prior) if motion is None else move_of(motion)
    if not hasattr(move, "packed_move"):
        return None
    belief, packed, _ = prior._prepare_move(move)[0]._prepare_reading(sensor(np.zeros(zs.shape[2])))
    return Models(move.packed_move[None], pushes, packed[None], zs, belief.angles)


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
    scores = starts[:, SCORES, :LANES].copy()
    keep = NOTHING if not steps else ROOTS if smooth else COVARIANCES

    lone = [track for tracks in groups if len(tracks) < LANES for track in tracks]
    if len(groups) > 1 and len(lone) >= LANES // 2 and n <= abreast.MAX_SIZE and _is_plain(models):
        groups = [tracks for tracks in groups if len(tracks) >= LANES]
        for start in range(0, len(lone), LANES):
            tracks = np.resize(np.array(lone[start : start + LANES], dtype=np.intp), LANES)
            evidence = abreast.run(*models[:4], tracks, starts[tracks], means, covs, keep)
            scores[tracks, EVIDENCE] = evidence
        if not np.isfinite(scores).all():
            raise failure(NOT_FINITE)

    angles = states[0][ANGLES].copy()
    angles[list(models.angles)] = 1.0
    for group in groups:
        for start in range(0, len(group), GROUP):
            tracks = np.array(group[start : start + GROUP], dtype=np.intp)
            body = np.concatenate([starts[group[0], BODY:-1], starts[tracks, -1]])
            own, size = scores[tracks], (steps if smooth else 0, len(tracks), models.zs.shape[2])
            kept = means, covs, np.zeros(size)
            status, t = forward(*models[:4], tracks, angles, body, own, keep, *kept)
            if status:
                many = f" of one of the tracks {tracks.tolist()}" if count > 1 else ""
                raise failure(status, f" at step {t}{many}")
            if smooth:
                backward(models.moves, models.sensors, models.zs, tracks, angles, *kept)
            scores[tracks] = own
    return means, covs, scores[:, EVIDENCE].copy()


def _is_plain(models: Models) -> bool:
    """Whether there are no angles and no perfect sensors, which need a branch for each track."""
    sensor = models.sensors[0]
    return not (models.angles or sensor[CIRCULAR].any() or sensor[HEADER, PERFECT])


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
    result = np.zeros((len(arrays), *np.max([array.shape for array in arrays], axis=0)))
    for target, array in zip(result, arrays, strict=True):
        target[: len(array), : array.shape[1]] = array
    return result
