"""Calling a student's function, and saying how its result differs from the textbook's."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesfilter.protocols import Array
from bayesfilter_sim.config.plugins import in_words

# Two arrays match if no entries differ by more than this share of the textbook's largest entry.
TOLERANCE = 1e-6

Arrays = dict[str, Array]


class Mistake(Exception):
    """What a student's function did wrong, as the rest of a sentence about it."""


def result_of(function: Callable[..., Any], arguments: list[Array], like: Arrays) -> Arrays:
    """The function's result, as finite arrays with the names and shapes of `like`."""
    try:
        with np.errstate(all="ignore"):
            # Copies, so that it may change its arguments in place.
            result = function(*(np.array(argument, dtype=float) for argument in arguments))
    except NotImplementedError:
        raise Mistake("is not written yet") from None
    except (Exception, SystemExit) as error:  # a student's code may raise anything
        raise Mistake(f"raised {in_words(error)}") from None
    wanted = " and ".join(like)
    if result is None:
        raise Mistake(f"returned nothing, but must return {wanted}")
    values = [result] if len(like) == 1 else result
    if not isinstance(values, tuple | list) or len(values) != len(like):
        raise Mistake(f"must return {len(like)} arrays: {wanted}")
    return {name: _array(name, value, like[name]) for name, value in zip(like, values, strict=True)}


def _array(name: str, value: Any, like: Array) -> Array:
    try:
        array = np.array(value, dtype=float)
    except (TypeError, ValueError, OverflowError):
        raise Mistake(f"returned {name} that is not one array of numbers") from None
    if array.shape != like.shape:
        raise Mistake(f"returned {name} of shape {array.shape}, not {like.shape}")
    if not np.isfinite(array).all():
        raise Mistake(f"returned NaN or infinity in {name}")
    return array


def require_match(name: str, given: Array, expected: Array, errors: Array) -> None:
    """Raise a `Mistake` that names the worst entry, if the `errors` are more than rounding."""
    if abs(errors).max() <= TOLERANCE * abs(expected).max() + 1e-15:
        return
    worst = np.unravel_index(abs(errors).argmax(), errors.shape)
    digits = next(n for n in range(3, 18) if f"{given[worst]:.{n}g}" != f"{expected[worst]:.{n}g}")
    raise Mistake(
        f"gave {name}[{', '.join(map(str, worst))}] = {given[worst]:.{digits}g},"
        f" where the textbook has {expected[worst]:.{digits}g}"
    )
