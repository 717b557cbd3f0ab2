"""numba's cache of compiled kernels, made safe against upgrades, full disks and power cuts."""

import hashlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

from numba.core import caching

_FunctionCache: Any = caching.FunctionCache


class Cache(_FunctionCache):  # type: ignore[misc]
    """Whatever goes wrong with it costs a compile, and nothing else."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        # numba looks only at the kernel's own file, though it holds all the kernels that it calls.
        self._cache_file._source_stamp = self._cache_file._source_stamp, _library_digest()

    def load_overload(self, *key: Any) -> Any:
        try:
            return super().load_overload(*key)
        except (OSError, EOFError, UnpicklingError):
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *entry: Any) -> None:
        with suppress(OSError, EOFError, UnpicklingError):
            super().save_overload(*entry)


@cache
def _library_digest() -> str:
    files = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()
