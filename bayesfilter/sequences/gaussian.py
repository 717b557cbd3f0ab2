"""Running a `Gaussian` over a sequence in the compiled kernels."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesfilter._kalman.lanes import LANES
from bayesfilter._kalman.packing import ANGLES, BODY, EVIDENCE, NO_MODEL, SCORES
from bayesfilter._kalman.sequence import COVARIANCES, NOTHING, ROOTS, Indices, backward, forward
from bayesfilter._kalman.step import failure
from bayesfilter.beliefs.gaussian import Gaussian
from bayesfilter.models.linear import LinearMotion, LinearMove, LinearSensor
from bayesfilter.protocols import Array

# Tracks that share a covariance run this many at a time, which keeps their rows in the cache.
GROUP = 64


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
    move = _still(prior) if motion is None else motion()
    if not hasattr(move, "packed_move"):
        return None
    prior.predict(move)
    belief, packed, _ = prior._prepare_reading(sensor(np.zeros(zs.shape[2])))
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
    priors: Sequence[Gaussian], models: Models, means: Array, covs: Array, smooth: bool
) -> Array:
    """Fill means and covs (tracks, T, ...) unless they are empty, and return each log evidence."""
    states = [prior._packed() for prior in priors]
    n, evidence = priors[0]._size, np.empty(len(models.zs))
    angles = states[0][ANGLES].copy()
    angles[list(models.angles)] = 1.0
    keep = ROOTS if smooth else COVARIANCES if means.size else NOTHING
    for tracks in _groups(states, models.zs):
        own = [states[track] for track in tracks] if len(states) > 1 else states
        body = np.empty((n + len(tracks), len(angles)))
        body[:n], body[n:] = own[0][BODY:-1], [state[-1] for state in own]
        scores = np.empty((len(tracks), LANES))
        scores[:] = [state[SCORES, :LANES] for state in own]
        shared = (*models[:4], tracks, angles, means, covs)
        status, t = forward(*shared, body, scores, keep)
        if status:
            many = f" of one of the tracks {tracks.tolist()}" if len(evidence) > 1 else ""
            raise failure(status, f" at step {t}{many}")
        if smooth:
            backward(*shared)
        evidence[tracks] = scores[:, EVIDENCE]
    return evidence


def _still(prior: Gaussian) -> LinearMove:
    return LinearMove(np.eye(prior._size), np.zeros((prior._size, 1)))


def _groups(states: list[Array], zs: Array) -> Iterator[Indices]:
    """Tracks whose priors have one covariance, and whose readings are missing alike."""
    alike = defaultdict(list)
    for track, gaps in enumerate(np.packbits(np.isnan(zs).reshape(len(zs), -1), axis=1)):
        root = states[track][BODY:-1].tobytes() if len(states) > 1 else b""
        alike[root, gaps.tobytes()].append(track)
    for tracks in alike.values():
        for start in range(0, len(tracks), GROUP):
            yield np.array(tracks[start : start + GROUP], dtype=np.intp)


def _stacked(arrays: list[Array]) -> Array:
    """Matrices padded with zeros to one shape."""
    result = np.zeros((len(arrays), *np.max([array.shape for array in arrays], axis=0)))
    for target, array in zip(result, arrays, strict=True):
        target[: len(array), : array.shape[1]] = array
    return result
