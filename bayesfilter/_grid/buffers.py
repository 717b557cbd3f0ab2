"""Memory for large results, reused once nothing refers to it any more.

The allocator returns large blocks to the system, and faulting their pages in again costs more
than a whole step of the filter.
"""

import weakref
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

_LEAST_BYTES, _MOST_BYTES = 1 << 19, 1 << 27
_ALIGNMENT = 64
_spare: deque[NDArray[np.uint8]] = deque(maxlen=2)


def empty(count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """As `np.empty`, for a flat array."""
    size = count * dtype.itemsize
    if not _LEAST_BYTES <= size <= _MOST_BYTES:
        return np.empty(count, dtype)
    block = None
    with suppress(IndexError):
        block = _spare.pop()
    if block is None or len(block) != size:
        whole = np.empty(size + _ALIGNMENT, np.uint8)
        block = whole[-whole.ctypes.data % _ALIGNMENT :][:size]
    # Through a memoryview, so that every view of the array keeps this very array alive.
    array = np.frombuffer(block.data, dtype)
    weakref.finalize(array, _spare.append, block).atexit = False
    return array
