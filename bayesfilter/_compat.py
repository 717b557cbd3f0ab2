"""What Python 3.10 lacks, and typing_extensions does not supply."""

import dis
import sys
from enum import Enum
from types import CodeType


class StrEnum(str, Enum):
    """Members are strings, and print as their values."""

    def __str__(self) -> str:
        return str(self.value)


def add_note(error: BaseException, note: str) -> None:
    """``error.add_note(note)``. Tracebacks show notes from Python 3.11."""
    vars(error).setdefault("__notes__", []).append(note)


def has_handlers(code: CodeType) -> bool:
    """Whether the code has a `try` or a `with`."""
    if sys.version_info >= (3, 11):
        return bool(code.co_exceptiontable)
    opcodes = code.co_code[::2]
    return dis.opmap["SETUP_FINALLY"] in opcodes or dis.opmap["SETUP_WITH"] in opcodes
