"""Telling moves, readings and uncalled models apart, so that a mix-up gets a clear error."""

from collections.abc import Callable, Sized
from numbers import Number
from typing import Any

from bayesfilter.protocols import (
    HasAngles,
    HasSpace,
    HasStateAngles,
    LimitsSmoothing,
    SampledMove,
    UsesAngles,
    UsesSpace,
    offers,
)


def is_reading(given: Any) -> bool:
    """Whether `given` is a `Reading` or a `NoisyReading`."""
    return hasattr(given, "log_likelihood") or hasattr(given, "value")


def is_belief(given: Any) -> bool:
    """Whether `given` is a belief, and not a class of them."""
    return hasattr(given, "innovate") and not isinstance(given, type)


def is_model(given: Any) -> bool:
    """Whether `given` is one of the library's models, which is called with its data."""
    kind = given if isinstance(given, type) else type(given)
    return callable(given) and any(c.__module__.startswith("bayesfilter.") for c in kind.__mro__)


def allows_smoothing(given: Any) -> bool:
    """Whether a belief may look between its cells or particles for this move or reading."""
    return not offers(given, LimitsSmoothing) or given.allows_smoothing


def angles_of(given: Any) -> tuple[int, ...]:
    """The angles among the components of a belief's state, or of a model's result."""
    return given.angles if offers(given, HasAngles) else ()


def space_of(belief: Any) -> Any:
    """The space of a belief over cells, or None."""
    return belief.space if offers(belief, HasSpace) else None


def state_angles_of(model: Any) -> tuple[int, ...]:
    """The components of the state that a move or a reading knows to be angles."""
    return model.state_angles if offers(model, HasStateAngles) else ()


def called(wanted: str, function: Callable[..., Any], /, *data: Any, **named: Any) -> Any:
    """Call a function. If the arguments do not fit it, raise a ValueError that says `wanted`."""
    try:
        return function(*data, **named)
    except TypeError as error:
        raise misfit(wanted, error) from None


def misfit(wanted: str, error: TypeError) -> ValueError:
    """The ValueError for a call whose arguments did not fit the function's signature.

    A TypeError from inside the function is the user's own, and is raised again unchanged.
    """
    if error.__traceback__ and error.__traceback__.tb_next:
        raise error
    return ValueError(f"{wanted}: {error}")


def require_move(belief: object, move: Any, capability: str) -> None:
    """Raise unless `move` is a move that has the attribute `capability`."""
    if not hasattr(move, capability) or callable(move) or is_reading(move) or is_belief(move):
        raise refusal(belief, "move", move, capability)


def require_reading(belief: object, reading: Any, capability: str) -> None:
    """Raise unless `reading` has the attribute `capability`, which no move has."""
    if not hasattr(reading, capability) or callable(reading):
        raise refusal(belief, "reading", reading, capability)


def with_angles(reading: Any, angles: tuple[int, ...]) -> Any:
    """`reading`, told which components of the state are angles if it has a use for that."""
    return reading.given_angles(angles) if angles and offers(reading, UsesAngles) else reading


def with_space(given: Any, space: Any) -> Any:
    """A move or a reading, told which cells the states came from if it has a use for that."""
    return given.given_space(space) if space and offers(given, UsesSpace) else given


def refusal(belief: object, role: str, given: Any, capability: str) -> ValueError:
    """Why `belief` cannot use `given` as a "move" or as a "reading"."""
    name = type(given).__name__
    if callable(given):
        example = "predict(motion(u))" if role == "move" else "innovate(sensor(z))"
        cause = f"is an uncalled {name}; call the model with its data, as in {example}"
    elif is_belief(given):
        cause = f"must come from a model, but is a belief ({name})"
    elif role == "move" and is_reading(given):
        cause = f"is a reading ({name}); pass it to innovate"
    elif role == "reading" and offers(given, SampledMove) and not is_reading(given):
        cause = f"is a move ({name}); pass it to predict"
    elif given is None or isinstance(given, Number | Sized):
        example = "motion(u)" if role == "move" else "sensor(z)"
        cause = f"must come from a model, but is {name}; call the model with it, as in {example}"
    else:
        cause = f"must offer `{capability}` for {type(belief).__name__}, and {name} does not"
        if capability == "noise_root":
            example = "Motion(function, cov)(u)" if role == "move" else "Sensor(function, cov)(z)"
            cause += f"; make it with a model that has Gaussian noise, as in {example}"
    return ValueError(f"{role} {cause}")
