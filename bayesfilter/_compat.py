"""What Python 3.10 lacks, and typing_extensions does not supply."""

from enum import Enum


class StrEnum(str, Enum):
    """Members are strings, and print as their values."""

    def __str__(self) -> str:
        return str(self.value)


def add_note(error: BaseException, note: str) -> None:
    """``error.add_note(note)``. Tracebacks show notes from Python 3.11."""
    vars(error).setdefault("__notes__", []).append(note)
