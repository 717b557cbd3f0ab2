"""What every table of a scenario file is built from: strict keys and bounded numbers."""

import difflib
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from bayesfilter_sim.config import limits

Key = tuple[str | int, ...]


class ConfigError(ValueError):
    """A key of a scenario cannot be used. `key` is its place in the table being checked."""

    def __init__(self, key: Key | str, cause: str) -> None:
        self.key: Key = (key,) if isinstance(key, str) else key
        self.cause = cause
        super().__init__(f"{dotted(self.key)}: {cause}")


@contextmanager
def within(*key: str | int) -> Iterator[None]:
    """Raise the block's `ValueError` or `OSError` as a `ConfigError` of a key under `key`."""
    try:
        yield
    except ConfigError as problem:
        raise ConfigError((*key, *problem.key), problem.cause) from None
    except ValueError as error:
        raise ConfigError(key, str(error)) from None
    except OSError as error:
        raise ConfigError(key, f"cannot read {error.filename}: {error.strerror}") from None


def dotted(key: Key) -> str:
    """A key as users type it: ``faults.0.at``."""
    return ".".join(map(str, key))


def suggest(word: object, choices: Iterable[str]) -> str:
    """The nearest of `choices` as a question, or else all of them."""
    names = list(choices)
    nearest = difflib.get_close_matches(str(word).lower(), names, n=1)
    if nearest:
        return f"did you mean {nearest[0]!r}?"
    return f"choose from {', '.join(names)}" if names else "there are none"


def require_names(key: str, names: Iterable[str], known: Iterable[str], kind: str) -> None:
    """Refuse `key` if it names a sensor or a filter that the scenario lacks."""
    for name in names:
        if name not in known:
            raise ConfigError(key, f"there is no {kind} called {name!r}; {suggest(name, known)}")


class Section(BaseModel):
    """A table of a scenario file. The docstring under each field is its entry in the reference."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        strict=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        for key in table if isinstance(table, dict) else ():
            if key not in cls.model_fields:
                raise ConfigError(key, f"unknown key; {suggest(key, cls.model_fields)}")
        return table


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def radians(most: float) -> BeforeValidator:
    """Refuses an angle above `most`, which was probably typed in degrees."""

    def check(value: Any) -> Any:
        if isinstance(value, int | float) and most < value <= 360:
            raise ValueError(
                f"is in radians; for {value:g} degrees, write {math.radians(value):.4g}"
            )
        return value

    return BeforeValidator(check)


WHOLE = BeforeValidator(_whole)
ANY_CASE = BeforeValidator(_lower)

Number = Annotated[float, Field(ge=-10 * limits.METRES, le=10 * limits.METRES)]
# Adding zero turns -0.0, which numpy refuses as a scale, into 0.0.
Amount = Annotated[float, Field(ge=0, le=limits.METRES), AfterValidator(lambda value: value + 0.0)]
Positive = Annotated[float, Field(ge=1e-6, le=limits.METRES)]
Seconds = Annotated[float, Field(ge=0, le=1e9)]
Probability = Annotated[float, Field(ge=0, le=1)]
Point = Annotated[list[Number], Field(min_length=2, max_length=2)]
Mount = Annotated[list[Number], Field(min_length=3, max_length=3)]
Place = Annotated[list[Number], Field(min_length=1, max_length=3)]
Names = Annotated[list[str], BeforeValidator(_listed, json_schema_input_type=list[str] | str)]
