"""Turning pydantic's errors into one `ConfigError` that a user can act on."""

import reprlib
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from bayesfilter_sim.config.section import ConfigError, Key

Model = TypeVar("Model", bound=BaseModel)

_WORDING = {
    "missing": "is needed",
    "model_type": "must be a table such as {{ key = value }}",
    "dict_type": "must be a table",
    "list_type": "must be a list in square brackets",
    "float_type": "must be a number, without quotes or units",
    "int_type": "must be a whole number",
    "bool_type": "must be true or false",
    "string_type": "must be text in quotes",
    "finite_number": "must be finite",
    "greater_than": "must be above {gt:,.10g}",
    "greater_than_equal": "must be at least {ge:,.10g}",
    "less_than": "must be below {lt:,.10g}",
    "less_than_equal": "must be at most {le:,.10g}",
    "too_short": "must have at least {min_length:,} entries",
    "too_long": "may have at most {max_length:,} entries",
    "literal_error": "must be {expected}",
}


def validated(model: type[Model], table: Any, context: dict[str, Any] | None = None) -> Model:
    """`table` as a `model`, or a `ConfigError` of the first key that is wrong."""
    try:
        return model.model_validate(table, context=context)
    except ValidationError as failure:
        errors = [(_key(error, table), error) for error in failure.errors()]
    # A key that takes several forms fails once for each. The form that got furthest was meant.
    first = errors[0][0]
    key = max((key for key, _ in errors if key[: len(first)] == first), key=len)
    same = [error for other, error in errors if other == key]
    cause = same[0].get("ctx", {}).get("error")
    if isinstance(cause, ConfigError):
        raise ConfigError((*key, *cause.key), cause.cause)
    if cause is not None:
        raise ConfigError(key, str(cause))
    if too_long := [error for error in same if error["type"] == "too_long"]:
        raise ConfigError(key, f"{_wanted(too_long[0])}, but has {len(too_long[0]['input']):,}")
    wanted = " or ".join(dict.fromkeys(map(_wanted, same))).replace(" or must be ", " or ")
    if same[0]["type"] == "list_type" and isinstance(same[0]["input"], dict) and len(key) == 1:
        raise ConfigError(
            key, f"is a list, so write [[{key[0]}]], in double brackets, over each entry"
        )
    given = "" if same[0]["type"] == "missing" else f", but is {reprlib.repr(same[0]['input'])}"
    raise ConfigError(key, wanted + given)


def _wanted(error: ErrorDetails) -> str:
    wording = _WORDING.get(error["type"])
    return wording.format(**error.get("ctx", {})) if wording else error["msg"]


def _key(error: ErrorDetails, node: Any) -> Key:
    """The error's place, without the labels that pydantic gives to the members of a union."""
    key: list[str | int] = []
    for part in error["loc"]:
        if (isinstance(node, dict) and part in node) or (
            isinstance(node, list) and isinstance(part, int)
        ):
            key.append(part)
            node = node[part]  # type: ignore[index]
    return (*key, error["loc"][-1]) if error["type"] == "missing" else tuple(key)
