"""Tracks that differ in length or in their models, split into batches that do not."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from operator import length_hint
from typing import Any, NamedTuple, TypeVar

import numpy as np

from bayesfilter._checks import arguments, labelled
from bayesfilter._checks.roles import is_model
from bayesfilter._compat import add_note
from bayesfilter.models.tables import Likelihood, LogLikelihood, TableSensor
from bayesfilter.sequences import columns, inputs

Result = TypeVar("Result")


class Batch(NamedTuple):
    """Tracks that run together. `tracks` is their places in `zs`, or empty if they are all."""

    tracks: list[int]
    prior: Any
    zs: Any
    controls: Any
    longest: int = 0  # the steps of the longest track in any batch

    def models(self, name: str, given: Any) -> Any:
        """This batch's share of `motion` or of `sensor`."""
        if not (self.tracks and inputs.is_listed(given)):
            return given
        if _is_nested(given):
            return given[self.tracks[0]]
        inputs.require_steps(name, given, self.longest)
        return given[: self.zs.shape[1]]

    def run(self, function: Callable[..., Result], motion: Any, sensor: Any) -> Result:
        """``function(prior, motion, sensor, zs, controls)`` for these tracks."""
        motion = self.models("motion", motion)
        sensor = self.models("sensor", sensor)
        try:
            return function(self.prior, motion, sensor, self.zs, self.controls)
        except ValueError as error:
            if self.tracks:
                add_note(error, f"That counts only the tracks {self.tracks} of zs.")
            raise


def split(prior: Any, motion: Any, sensor: Any, zs: Any, controls: Any) -> list[Batch]:
    """The arguments of a sequence as batches: just one, unless the tracks differ."""
    zs, controls = columns.matched(prior, motion, sensor, zs, controls)
    nested = {"motion": motion, "sensor": sensor}
    nested = {name: models for name, models in nested.items() if _is_nested(models)}
    if not (nested or _is_ragged(zs)):
        return [Batch([], prior, zs, controls)]
    inputs.require_each(motion, sensor, controls)
    if not (hasattr(zs, "__len__") and len(zs) and all(map(_is_track, zs))):
        raise ValueError("zs must list tracks, since there is a list of models for each track")
    for name, models in nested.items():
        if len(models) != len(zs) or not all(map(inputs.is_listed, models)):
            raise ValueError(f"{name} must hold a list of models for each of {len(zs)} tracks")

    tracks = [_rows(track, inputs.first_of(sensor)) for track in zs]
    lengths = list(map(len, tracks))
    priors = inputs.priors_of(prior, len(tracks))
    commands = None if controls is None else _controls(controls, lengths)
    groups = defaultdict(list)
    for track, rows in enumerate(tracks):
        groups[track if nested else rows.shape].append(track)
    stack = np.ma.stack if tracks[0].dtype == object else np.stack
    return [
        Batch(
            group,
            [priors[track] for track in group] if len(priors) > 1 else priors,
            stack([tracks[track] for track in group]),
            commands and [commands[track] for track in group],
            max(lengths),
        )
        for group in groups.values()
    ]


def gathered(batches: list[Batch], results: Iterable[Any]) -> Any:
    """Each batch's rows, in the order of the tracks: an array, or a list if they are ragged."""
    by_track: dict[int, Any] = {}
    for batch, rows in zip(batches, results, strict=True):
        by_track.update(zip(batch.tracks, rows, strict=True))
    ordered = [by_track[track] for track in range(len(by_track))]
    return ordered if len({np.shape(each) for each in ordered}) > 1 else np.array(ordered)


def steps_in(batches: list[Batch]) -> int:
    """The steps of all the tracks together."""
    return sum(batch.zs.shape[0] * batch.zs.shape[1] for batch in batches)


def _is_nested(models: Any) -> bool:
    return inputs.is_listed(models) and len(models) > 0 and inputs.is_listed(models[0])


def _is_track(entry: Any) -> bool:
    """A tuple is not one, as it may be a symbol."""
    return isinstance(entry, list) or getattr(entry, "ndim", 0) > 0


def _is_ragged(zs: Any) -> bool:
    holds_objects = getattr(zs, "ndim", 0) == 1 and getattr(zs, "dtype", None) == np.dtype(object)
    if not (inputs.is_listed(zs) or holds_objects) or not _is_track(next(iter(zs), None)):
        return False
    return len(set(map(length_hint, zs))) > 1 and all(map(_is_track, zs))


def _rows(track: Any, sensor: Any) -> Any:
    """One track as (T, m)."""
    rows: Any
    if isinstance(sensor, TableSensor):
        rows = np.ma.array(track.to_numpy() if labelled.is_pandas(track) else track, dtype=object)
    else:
        rows = arguments.floats("zs", track)
        if rows.ndim == 1 and len(rows) and is_model(sensor):
            _require_one_number(sensor)
    if rows.ndim > 2:
        raise ValueError(f"each track of zs must have shape (T, m), not {rows.shape}")
    return rows if rows.ndim == 2 else rows[:, None]


def _require_one_number(sensor: Any) -> None:
    """Flat lists of several lengths are tracks only if a reading is one number."""
    with suppress(ValueError):
        if sensor not in (Likelihood, LogLikelihood):
            sensor(np.ones(1))
            return
    raise ValueError("zs must have rows of one length, with NaN for what is missing")


def _controls(controls: Any, lengths: Sequence[int]) -> list[Any]:
    """Each track's controls (T, c), from a list of them or from one set for all."""
    if _is_ragged(controls):
        each = [_rows_of_controls(own) for own in controls]
    elif (given := _rows_of_controls(controls)).ndim == 3:
        each = list(given)
    else:
        each = [given[:steps] for steps in lengths] if len(given) == max(lengths) else []
    if list(map(len, each)) != lengths:
        raise ValueError("controls must have a row for each step of each track of zs")
    return each


def _rows_of_controls(controls: Any) -> Any:
    rows = arguments.floats("controls", controls)
    return rows if rows.ndim > 1 else rows.reshape(-1, 1)
