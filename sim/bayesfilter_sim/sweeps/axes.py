"""Reading ``--vary KEY=VALUES``, and the scenarios that the values make."""

import itertools
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import tomli
import tomli_w

from bayesfilter import BadFile
from bayesfilter_sim.batch.fingerprint import scenario_fingerprint
from bayesfilter_sim.config import tables
from bayesfilter_sim.results.cases import Case
from bayesfilter_sim.scenario.loading import Scenario

MAX_POINTS = 10_000
_NUMBER = r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*"
_RANGE = re.compile(rf"{_NUMBER}:{_NUMBER}:\s*(\d{{1,9}})\s*(:\s*log\s*)?", re.IGNORECASE)
_FORMS = "such as 0.1,0.2,0.4 or FIRST:LAST:COUNT or FIRST:LAST:COUNT:log"


class Axis(NamedTuple):
    """A dotted key and the values to give it. Numbers are in rising order."""

    key: str
    values: list[Any]

    @property
    def numeric(self) -> bool:
        return all(type(value) in (int, float) for value in self.values)


class Point(NamedTuple):
    """One value of each axis, and the scenario that has them."""

    values: dict[str, Any]
    case: Case


def read_axes(texts: Sequence[str]) -> list[Axis]:
    """One axis for each ``KEY=VALUES``."""
    axes = []
    for text in texts:
        try:
            axes.append(_axis(text))
        except ValueError as error:
            raise ValueError(f"--vary {text}: {error}") from None
    for one, other in itertools.permutations(axes, 2):
        if f"{other.key}.".startswith(f"{one.key}."):
            raise ValueError(f"--vary {other.key}: is already set by --vary {one.key}")
    if (points := math.prod(len(axis.values) for axis in axes)) > MAX_POINTS:
        raise ValueError(f"--vary: makes {points:,} combinations, and the most is {MAX_POINTS:,}")
    return axes


def _axis(text: str) -> Axis:
    key, _, values = text.partition("=")
    if not key.strip() or not values.strip(" ,"):
        raise ValueError(f"must be KEY=VALUES, with values {_FORMS}")
    axis = Axis(".".join(tables.split(key)), _values(values))
    if len(axis.values) > MAX_POINTS:
        raise ValueError(f"may have at most {MAX_POINTS:,} values")
    for index, value in enumerate(axis.values):
        if axis.values.index(value) < index:
            raise ValueError(
                f"has {value_text(value)} twice; commas separate values, as in 0.1,0.2"
            )
    return axis._replace(values=sorted(axis.values)) if axis.numeric else axis


def _values(text: str) -> list[Any]:
    if match := _RANGE.fullmatch(text):
        return _range(float(match[1]), float(match[2]), int(match[3]), bool(match[4]))
    if re.fullmatch(rf"{_NUMBER}(:.*|\.\..*|;.*)", text):
        raise ValueError(f"needs values {_FORMS}")
    with suppress(tomli.TOMLDecodeError, RecursionError):
        return list(tomli.loads(f"values = [{text}]")["values"])
    if re.search(r"[\[\]{}]", text):
        raise ValueError("has lists or tables, so all its values must be written as in TOML")
    return [_word(word.strip()) for word in text.split(",") if word.strip()]


def _word(word: str) -> Any:
    if re.fullmatch(_NUMBER, word):
        return int(word) if word.lstrip("+-").isdecimal() else float(word)
    return {"true": True, "false": False}.get(word.lower(), word.strip("\"'"))


def _range(first: float, last: float, count: int, log: bool) -> list[Any]:
    if not 2 <= count <= MAX_POINTS or not 1e-300 < abs(last - first) < math.inf:
        raise ValueError(
            f"needs two different, finite ends, and a COUNT of 2 to {MAX_POINTS:,} values"
        )
    if log and min(first, last) <= 0:
        raise ValueError("needs both ends above 0 for log spacing")
    values = (np.geomspace if log else np.linspace)(first, last, count)
    # Rounded to what one would type, so that a later sweep meets the same values again.
    places = 2 - math.floor(math.log10(abs(last - first) / (count - 1)))
    inner = [float(f"{v:.3g}") if log else round(v, places) for v in values[1:-1].tolist()]
    rounded = dict.fromkeys([first, *inner, last])
    return [int(value) if value.is_integer() else value for value in rounded]


def value_text(value: Any) -> str:
    """A value on one line, much as a scenario file has it."""
    if isinstance(value, list):
        return f"[{', '.join(map(value_text, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key} = {value_text(item)}' for key, item in value.items())}}}"
    return value if isinstance(value, str) else tomli_w.dumps({"v": value})[4:].strip()


def described(values: dict[str, Any]) -> str:
    return ", ".join(f"{key} = {value_text(value)}" for key, value in values.items())


def _misspelt(scenario: Scenario, axes: Sequence[Axis]) -> str:
    """A hint for a misspelt sensor or filter, which is otherwise reported as lacking a type."""
    names = {"sensors": [*scenario.settings.sensors], "filters": [*scenario.settings.filters]}
    for axis in axes:
        group, name, *_ = *axis.key.split("."), ""
        if name and group in names and name not in names[group]:
            return f". There is no {group}.{name}; the file has {', '.join(names[group]) or 'none'}"
    return ""


def make_points(scenario: Scenario, axes: Sequence[Axis], seeds: int) -> list[Point]:
    """Every combination, checked. The first axis changes fastest."""
    points = []
    for combination in itertools.product(*(axis.values for axis in reversed(axes))):
        values = {axis.key: value for axis, value in zip(axes, combination[::-1], strict=True)}
        try:
            variant = scenario.with_values(values)
        except BadFile as fault:
            raise BadFile(f"with {described(values)}: {fault}{_misspelt(scenario, axes)}") from None
        case = Case.of(described(values), variant, seeds, scenario_fingerprint(variant))
        points.append(Point(values, case))
    return points
