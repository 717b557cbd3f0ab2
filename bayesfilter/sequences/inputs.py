"""The arguments that every sequence takes, whatever its belief."""

from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

from bayesfilter._checks import arguments
from bayesfilter._checks.roles import is_belief, is_reading, misfit
from bayesfilter.protocols import (
    Array,
    CellMove,
    CellReading,
    HasGaussianNoise,
    SampledMove,
    offers,
)


def is_listed(given: Any) -> bool:
    """Whether `given` is a plain list or tuple. A named tuple may be a move of the user's."""
    return isinstance(given, list) or type(given) is tuple


def first_of(given: Any) -> Any:
    """The first of a list of beliefs or of models, however nested, or else the only one."""
    if not is_listed(given):
        return given
    return next((each for each in flattened(given) if each is not None), None)


def flattened(given: Any) -> Iterator[Any]:
    if is_listed(given):
        for each in given:
            yield from flattened(each)
    else:
        yield given


def at_step(models: Any, step: int) -> Any:
    """The model of one step, from a list with one for each or from one for all."""
    return models[step] if is_listed(models) else models


def by_track(rows: NDArray[Any]) -> NDArray[Any]:
    """(T,), (T, m) or (tracks, T, m), as (tracks, T, m)."""
    return rows if rows.ndim == 3 else rows[None] if rows.ndim == 2 else rows[None, :, None]


def readings_of(zs: NDArray[Any]) -> NDArray[Any]:
    """(tracks, T, m)."""
    if not 1 <= zs.ndim <= 3 or (zs.ndim > 1 and not zs.shape[-1]):
        raise ValueError(f"zs must have shape (T, m) or (tracks, T, m), not {zs.shape}")
    return by_track(zs)


def priors_of(prior: Any, tracks: int) -> list[Any]:
    """One belief for all the tracks, or one each."""
    priors = list(prior) if isinstance(prior, list | tuple) else [prior]
    if len(priors) not in (1, tracks) or not priors:
        raise ValueError(f"prior lists {len(priors)} beliefs, but zs has {tracks} tracks")
    return priors


def controls_of(controls: Any, tracks: int, steps: int) -> Array | None:
    """(tracks or 1, T, c)."""
    if controls is None:
        return None
    given = arguments.floats("controls", controls)
    if not 1 <= given.ndim <= 3 or by_track(given).shape[:2] not in ((1, steps), (tracks, steps)):
        raise ValueError(
            f"controls must have a row for each of the {steps} steps of zs,"
            f" but has shape {given.shape}"
        )
    return by_track(given)


def require_models(motion: Any, sensor: Any, controls: Array | None, steps: int) -> None:
    """Each is one model for all the steps, or a list with one for each."""
    require_steps("motion", motion, steps)
    require_steps("sensor", sensor, steps)
    for name, models in ("motion", motion), ("sensor", sensor):
        if is_listed(models) and any(map(is_listed, models)):
            raise ValueError(f"{name} must list one model for each step, and not lists of them")
    require_each(motion, sensor, controls)


def require_each(motion: Any, sensor: Any, controls: Any) -> None:
    for each in flattened(sensor):
        _require_sensor(each)
    for each in flattened(motion):
        _require_motion(each, controls)


def require_steps(name: str, models: Any, steps: int) -> None:
    if is_listed(models) and len(models) != steps:
        raise ValueError(f"{name} must list a model for each of {steps} steps, not {len(models)}")


def _require_sensor(sensor: Any) -> None:
    if not callable(sensor):
        raise ValueError(f"sensor must be a model to call with each row of zs, but is {sensor!r}")


def _require_motion(motion: Any, controls: Array | None) -> None:
    if controls is not None and not callable(motion):
        raise ValueError("controls cannot be used unless motion is a model to call with each row")
    if not (motion is None or callable(motion) or _is_move(motion)):
        raise ValueError(f"motion must be a motion model, a move or None, but is {motion!r}")


def move_of(motion: Any, controls: Array | None = None, step: int = 0) -> Any:
    """One step's move, or None, for one track's controls (T, c). A lone control is a number."""
    motion = at_step(motion, step)
    if not callable(motion):
        return motion
    try:
        if controls is None:
            move = motion()
        else:
            move = motion(controls[step, 0] if controls.shape[1] == 1 else controls[step])
    except TypeError as error:
        data = "nothing, as there are no controls" if controls is None else "a row of controls"
        raise misfit(f"motion must be a model to call with {data}", error) from None
    if not (move is None or _is_move(move)):
        raise ValueError(f"motion must give a move, but gave {type(move).__name__}")
    return move


def reading_of(sensor: Any, z: Any) -> Any:
    """One step's reading, or None."""
    try:
        reading = sensor(z)
    except TypeError as error:
        raise misfit("sensor must be a model to call with a row of zs", error) from None
    if not (reading is None or is_reading(reading) or isinstance(reading, CellReading)):
        raise ValueError(f"sensor must give a reading, but gave {type(reading).__name__}")
    return reading


def _is_move(given: Any) -> bool:
    if is_reading(given) or is_belief(given):
        return False
    return (
        offers(given, SampledMove) or offers(given, HasGaussianNoise) or isinstance(given, CellMove)
    )
