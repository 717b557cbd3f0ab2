"""Filtering and smoothing whole sequences: each row of readings is predict, then innovate."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesfilter._checks import arguments
from bayesfilter._checks.roles import angles_of, is_belief
from bayesfilter._notebook import Drawable
from bayesfilter.beliefs.gaussian import Gaussian
from bayesfilter.protocols import Array, HasMean, HasSpace, offers
from bayesfilter.sequences import batches, gaussian, inputs

# The covariances of a result may hold this many numbers, which is 16 GB.
MAX_NUMBERS = 2_000_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(Drawable):
    """The belief at each step.

    With many tracks, the first three have one more axis, in front, and `covs` is read-only because
    the tracks may share its memory. For tracks of different lengths, `means` and `covs` are lists.
    """

    means: Any  # (T, n)
    covs: Any  # (T, n, n)
    log_evidence: Any  # of the last belief: a float, or (tracks,)
    angles: tuple[int, ...]

    def __repr__(self) -> str:
        ragged = isinstance(self.means, list)
        size = f"{len(self.means)} tracks" if ragged else f"means of shape {self.means.shape}"
        evidence = np.array2string(np.asarray(self.log_evidence), precision=6, threshold=6)
        return f"Estimates({size}, log_evidence={evidence})"


def filter_sequence(prior: Any, motion: Any, sensor: Any, zs: Any, controls: Any = None) -> Any:
    """The belief after each of ``predict(motion(controls[t])).innovate(sensor(zs[t]))``.

    `zs` is (T, m), or (T,) if m is 1, or (tracks, T, m); NaN or a masked entry is missing.
    `controls` is (T,), (T, c) or (tracks, T, c). With none, ``motion()`` is every step's move.
    `motion` may also be a ready move, or None if nothing moves. `prior` is one belief, or a list
    with one for each track. `motion` and `sensor` may be lists with a model for each step, or hold
    such a list for each track. Tracks of different lengths are a list, and so are their controls.

    Returns `Estimates`. For a `Grid`, the result also has `probabilities`.
    """
    return _sequence(prior, motion, sensor, zs, controls, smooth=False)


def smooth_sequence(prior: Any, motion: Any, sensor: Any, zs: Any, controls: Any = None) -> Any:
    """As `filter_sequence`, but each step's belief is given all the readings, later ones too.

    The prior is a `Gaussian`, an `Unscented` or a `Grid`.
    """
    return _sequence(prior, motion, sensor, zs, controls, smooth=True)


def _sequence(prior: Any, motion: Any, sensor: Any, zs: Any, controls: Any, smooth: bool) -> Any:
    parts = batches.split(prior, motion, sensor, zs, controls)
    first = inputs.first_of(prior)
    if offers(first, HasSpace):
        from bayesfilter.sequences.discrete import grid_sequence

        return grid_sequence(parts, motion, sensor, smooth)
    estimate = partial(_estimates, smooth=smooth)
    if not parts[0].tracks:
        return parts[0].run(estimate, motion, sensor)
    size = np.size(first.mean) if offers(first, HasMean) else 0
    _require_size_limit(batches.steps_in(parts), size)
    results = [part.run(estimate, motion, sensor) for part in parts]
    return Estimates(
        batches.gathered(parts, (result.means for result in results)),
        batches.gathered(parts, (result.covs for result in results)),
        batches.gathered(parts, (result.log_evidence for result in results)),
        tuple(sorted({axis for result in results for axis in result.angles})),
    )


def _require_size_limit(steps: int, size: int) -> None:
    arguments.count("the size of the covariances for zs", steps * size * size, 0, MAX_NUMBERS)


def _estimates(
    prior: Any, motion: Any, sensor: Any, zs: Any, controls: Any, smooth: bool
) -> Estimates:
    tracks = Tracks(prior, zs, controls)
    result = tracks.estimate(motion, sensor, smooth)
    if tracks.many:
        covs = np.broadcast_to(result.covs, (*result.means.shape, tracks.size))
        return Estimates(result.means, covs, result.log_evidence, result.angles)
    return Estimates(result.means[0], result.covs[0], float(result.log_evidence[0]), result.angles)


class Tracks:
    """Priors, readings (tracks, T, m) and controls (tracks or 1, T, c), checked."""

    def __init__(self, prior: Any, zs: ArrayLike, controls: ArrayLike | None) -> None:
        given = arguments.floats("zs", zs)
        self.many = given.ndim == 3
        self.zs = inputs.readings_of(given)
        self.priors = inputs.priors_of(prior, len(self.zs))
        self.controls = inputs.controls_of(controls, *self.zs.shape[:2])
        if not all(is_belief(each) and offers(each, HasMean) for each in self.priors):
            raise ValueError(f"prior must be a belief that has a mean, but is {prior!r}")
        forms = {(type(p), np.size(p.mean), angles_of(p)) for p in self.priors}
        if len(forms) > 1:
            raise ValueError("prior must list beliefs of one kind, one size and the same angles")
        _, self.size, self.angles = forms.pop()

    def estimate(self, motion: Any, sensor: Any, smooth: bool, keep: bool = True) -> Estimates:
        """Run every track. Without `keep`, the result holds only the evidence."""
        inputs.require_models(motion, sensor, self.controls, self.zs.shape[1])
        first = self.priors[0]
        n = self.size
        if smooth and not isinstance(first, Gaussian):
            raise ValueError(
                f"prior must be a Gaussian, an Unscented or a Grid, not {type(first).__name__}"
            )
        count = len(self.zs)
        steps = self.zs.shape[1] if keep else 0
        _require_size_limit(count * steps, n)

        if isinstance(first, Gaussian) and self.zs.size:
            models = gaussian.linear_models(first, motion, sensor, self.zs, self.controls)
            if models is not None:
                if np.isinf(self.zs).any():
                    raise ValueError("zs must be finite, or NaN where a reading is missing")
                return Estimates(*gaussian.run(self.priors, models, steps, smooth), models.angles)

        means = np.empty((count, steps, n))
        covs = np.empty((count, steps, n, n))
        evidence = np.empty(count)
        angles = self.angles
        for track in range(count):
            belief = self.priors[track % len(self.priors)]
            one = slice(track, track + 1)
            data = self._steps(track, motion, sensor)
            if smooth and steps:
                models, evidence[track] = gaussian.recorded_models(belief, data)
                means[one], covs[one], _ = gaussian.run([belief], models, steps, smooth)
                angles = models.angles
            else:
                belief = _loop(belief, data, means[track], covs[track])
                evidence[track] = belief.log_evidence
                angles = angles_of(belief)
        return Estimates(means, covs, evidence, angles)

    def _steps(self, track: int, motion: Any, sensor: Any) -> Iterator[tuple[Any, Any]]:
        """Each step's move and reading. Either may be None."""
        controls = None if self.controls is None else self.controls[track % len(self.controls)]
        varies = controls is not None or inputs.is_listed(motion)
        move = None if varies else inputs.move_of(motion)
        missing = np.isnan(self.zs[track]).all(axis=1).tolist()
        sensors = sensor if inputs.is_listed(sensor) else [sensor] * len(missing)
        for t, z in enumerate(self.zs[track]):
            if varies:
                move = inputs.move_of(motion, controls, t)
            yield move, None if missing[t] else inputs.reading_of(sensors[t], z)


def _loop(belief: Any, steps: Iterator[tuple[Any, Any]], means: Array, covs: Array) -> Any:
    for t, (move, reading) in enumerate(steps):
        belief = belief if move is None else belief.predict(move)
        belief = belief if reading is None else belief.innovate(reading)
        if len(means):
            means[t] = belief.mean
            covs[t] = belief.cov
    return belief
