"""Failures that are the machine's: too little memory, or a library that does not load."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress

# Address space for numpy, numba and scipy. With less, their C code hangs or crashes as it loads.
LEAST_MB = 550
M_ARENA_MAX = -8


def require_memory() -> None:
    """Refuse a memory cap that the libraries would not fit in. Call it before importing them."""
    if (cap := _cap_mb()) is None:
        return
    if cap < LEAST_MB:
        raise ValueError(f"not enough memory: {_limited(cap)}, and this needs {LEAST_MB} MB")
    import ctypes

    # glibc would set aside 64 MB for each thread, here and in workers, which counts against a cap.
    os.environ.setdefault("MALLOC_ARENA_MAX", "1")
    with suppress(AttributeError):
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, int(os.environ["MALLOC_ARENA_MAX"]))


def blame(error: Exception) -> str | None:
    """One line on what the machine lacks, or None if `error` looks like a fault of ours."""
    cap, chain = _cap_mb(), list(causes(error))
    if any(isinstance(each, MemoryError) for each in chain):
        limit = f" ({_limited(cap)})" if cap else ""
        return f"not enough memory{limit}; try a smaller map, a coarser grid or fewer particles"
    # numpy wraps the loader's one line in a page of advice.
    failed = [each for each in chain if isinstance(each, ImportError)]
    words = " ".join(str(failed[-1] if failed else error).split())
    if cap:  # C code reports a failed allocation as almost anything.
        kind = "a library cannot be loaded" if failed else type(error).__name__
        return f"{kind} ({words}), perhaps for lack of memory: {_limited(cap)}"
    if isinstance(error, ImportError):
        return f"a library cannot be loaded ({words}); install it, or reinstall bayesfilter-sim"
    return None


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """`error`, and each exception that led to it."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _cap_mb() -> int | None:
    """Only Linux enforces a limit on address space."""
    if sys.platform != "linux":
        return None
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return None if limit == resource.RLIM_INFINITY else limit >> 20


def _limited(cap: int) -> str:
    return f"`ulimit -v` allows {cap:,} MB"
