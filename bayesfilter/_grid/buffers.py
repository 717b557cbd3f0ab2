"""Memory that is used again: a thread's scratch, and large results that nothing refers to.

The allocator returns large blocks to the system, and faulting their pages in again costs more
than a whole step of the filter.
"""

import threading
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

_LEAST_BYTES, _MOST_BYTES, _MOST_BLOCKS = 1 << 17, 1 << 28, 10
_ALIGNMENT = 64

Work = tuple[NDArray[Any], NDArray[np.int64], NDArray[Any], NDArray[Any]]


class _Thread(threading.local):
    def __init__(self) -> None:
        # The latest first, as the likeliest to be in the cache; each with the array that uses it.
        self.blocks: list[tuple[memoryview, weakref.ref[Any]]] = []
        self.work: dict[int, tuple[int, int, Work]] = {}


_thread = _Thread()


def empty(count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """As `np.empty`, for a flat array."""
    size = count * dtype.itemsize
    if not _LEAST_BYTES <= size <= _MOST_BYTES:
        return np.empty(count, dtype)
    blocks = _thread.blocks
    for index, (block, user) in enumerate(blocks):
        if len(block) == size and user() is None:
            del blocks[index]
            break
    else:
        block = _aligned(size).data
        del blocks[min(_MOST_BLOCKS, _MOST_BYTES // size) - 1 :]
    # Through a memoryview, so that every view of the array keeps this very array alive.
    array = np.frombuffer(block, dtype)
    blocks.insert(0, (block, weakref.ref(array)))
    return array


def work(like: NDArray[Any], cells: int, terms: int) -> Work:
    """Scratch for values like these: at least so many cells, starts and weights; and no factor."""
    key = like.itemsize * like.ndim
    had_cells, had_terms, arrays = _thread.work.get(key, (-1, -1, None))
    if arrays is None or had_cells < cells or had_terms < terms:
        cells, terms = max(cells, had_cells), max(terms, had_terms)
        scratch = _aligned(cells * key).view(like.dtype).reshape(*like.shape[:-1], cells)
        weights = np.empty(terms, like.dtype)
        arrays = scratch, np.empty(terms, np.int64), weights, weights[:0]
        if cells * key <= _MOST_BYTES // 16:
            _thread.work[key] = cells, terms, arrays
    return arrays


def _aligned(size: int) -> NDArray[np.uint8]:
    whole = np.empty(size + _ALIGNMENT, np.uint8)
    return whole[-whole.ctypes.data % _ALIGNMENT :][:size]
