"""Telling moves, readings and uncalled models apart, so that a mix-up gets a clear error."""

from typing import Any


def is_reading(given: Any) -> bool:
    """Whether `given` holds a measurement."""
    return hasattr(given, "log_likelihood") or hasattr(given, "value")


def require_move(belief: object, move: Any, capability: str) -> None:
    """Raise unless `move` is a move that has the attribute `capability`."""
    if not hasattr(move, capability) or callable(move) or is_reading(move):
        raise refusal(belief, "move", move, capability)


def require_reading(belief: object, reading: Any, capability: str) -> None:
    """Raise unless `reading` has the attribute `capability`, which no move has."""
    if not hasattr(reading, capability) or callable(reading):
        raise refusal(belief, "reading", reading, capability)


def with_angles(reading: Any, angles: tuple[int, ...]) -> Any:
    """`reading`, told which components of the state are angles if it has a use for that."""
    return reading.given_angles(angles) if angles and hasattr(reading, "given_angles") else reading


def with_space(given: Any, space: Any) -> Any:
    """A move or a reading, told which cells the states came from if it has a use for that."""
    return given.given_space(space) if space and hasattr(given, "given_space") else given


def refusal(belief: object, role: str, given: Any, capability: str) -> ValueError:
    """Why `belief` cannot use `given` as a "move" or as a "reading"."""
    name = type(given).__name__
    if callable(given):
        example = "predict(motion(u))" if role == "move" else "innovate(sensor(z))"
        cause = f"is an uncalled {name}; call the model with its data, as in {example}"
    elif role == "move" and is_reading(given):
        cause = f"is a reading ({name}); pass it to innovate"
    elif role == "reading" and hasattr(given, "sample") and not is_reading(given):
        cause = f"is a move ({name}); pass it to predict"
    else:
        cause = f"must offer `{capability}` for {type(belief).__name__}, and {name} does not"
    return ValueError(f"{role} {cause}")
