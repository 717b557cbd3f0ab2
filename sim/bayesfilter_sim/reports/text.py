"""Keeping a user's text as text: in terminals, XML, spreadsheets and file names."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence

# Characters that XML forbids, or that a terminal would treat as commands.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """`text` with control characters spelt out, such as ``\\x1b``."""
    return _UNPRINTABLE.sub(lambda match: ascii(match.group())[1:-1], text)


def file_stems(names: Iterable[str]) -> list[str]:
    """A safe file name for each, all different even where letter case is ignored."""
    stems: dict[str, str] = {}
    for name in names:
        stem = base = re.sub(r"[^\w.=+-]+", "_", name).strip("._-")[:50] or "scenario"
        copies = 1
        while stem.casefold() in stems:
            copies += 1
            stem = f"{base}~{copies}"
        stems[stem.casefold()] = stem
    return list(stems.values())


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """NaN and None are empty. Text that a spreadsheet would run as a formula gets an apostrophe."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.10g}"
    if isinstance(value, str):
        return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + printable(value)
    return value


def counted(count: int, noun: str) -> str:
    """Such as "1 seed" and "2 seeds"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def metres(value: float | None) -> str:
    return "-" if value is None else f"{value:.3g} m"
