"""The arguments that every sequence takes, whatever its belief."""

from typing import Any

from numpy.typing import NDArray

from bayesfilter import arguments
from bayesfilter.protocols import Array
from bayesfilter.roles import is_reading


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


def require_models(motion: Any, sensor: Any, controls: Array | None) -> None:
    if not callable(sensor):
        raise ValueError("sensor must be a model to call with each row of zs, not a reading")
    if controls is not None and not callable(motion):
        raise ValueError("controls cannot be used unless motion is a model to call with each row")
    if is_reading(motion):
        raise ValueError("motion must be a motion model, a move or None, not a reading")


def move_of(motion: Any, controls: Array | None = None, step: int = 0) -> Any:
    """One step's move, or None, for one track's controls (T, c). A lone control is a number."""
    if not callable(motion):
        return motion
    u = () if controls is None else (controls[step, 0 if controls.shape[1] == 1 else ...],)
    try:
        return motion(*u)
    except TypeError as error:
        if error.__traceback__ and error.__traceback__.tb_next:
            raise  # It came from inside the model, and not from the form of the call.
        given = "a row of controls" if u else "nothing, as there are no controls"
        raise ValueError(f"motion must be a model to call with {given}: {error}") from None
