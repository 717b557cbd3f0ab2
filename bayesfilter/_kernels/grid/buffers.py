"""Reused memory: each thread's scratch arrays, and a pool of large blocks for results.

The allocator returns large blocks to the system, and faulting their pages in again slows every
step. A block is reused once the array that was made on it has been garbage-collected.
"""

import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

FLOAT = np.dtype(np.float64)
_LEAST_ENTRIES = 1 << 14
_MOST_BYTES = 1 << 28
_MOST_BLOCKS = 10
_ALIGNMENT = 64
# Python cannot cache a lookup in numpy's namespace, as it does for other modules.
_empty = np.empty

Arrays = tuple[Any, ...]


class _Thread(threading.local):
    def __init__(self) -> None:
        # (bytes, the array on it, block). The latest is first, as it may still be cached.
        self.blocks: list[tuple[int, weakref.ref[Any], memoryview]] = []
        self.scratch: dict[Any, Arrays] = {}


_thread = _Thread()


def empty(count: int, dtype: np.dtype[Any] = FLOAT, shape: Any = None) -> NDArray[Any]:
    """As `np.empty`, for `count` entries that are flat unless `shape` is given."""
    if count < _LEAST_ENTRIES or (size := count * dtype.itemsize) > _MOST_BYTES:
        return _empty(shape or count, dtype)
    blocks = _thread.blocks
    for index, entry in enumerate(blocks):
        if entry[0] == size and entry[1]() is None:
            block = blocks.pop(index)[2]
            break
    else:
        block = _block(size)
        del blocks[min(_MOST_BLOCKS, _MOST_BYTES // size) - 1 :]
    # Not a view of another array, so that every view of it keeps this very array alive.
    array: NDArray[Any] = np.frombuffer(block, dtype)
    blocks.insert(0, (size, weakref.ref(array), block))
    return array.reshape(shape) if shape else array


def scratch(key: Any, make: Callable[[Any], Arrays]) -> Arrays:
    """The work arrays and whatever else `make(key)` gives, made once for each thread."""
    kept = _thread.scratch
    arrays = kept.get(key)
    if arrays is None:
        arrays = make(key)
        if len(kept) >= _MOST_BLOCKS:
            del kept[next(iter(kept))]
        size = sum(each.nbytes for each in arrays if isinstance(each, np.ndarray))
        if size <= _MOST_BYTES // 16:
            kept[key] = arrays
    return arrays


def aligned(count: int, dtype: np.dtype[Any] = FLOAT) -> NDArray[Any]:
    """A flat array of zeros that is aligned to a cache line."""
    array = np.frombuffer(_block(count * dtype.itemsize), dtype)
    array.fill(0)
    return array


def _block(size: int) -> memoryview:
    """Aligned memory. It comes from numpy, which asks the system for huge pages."""
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    offset = -memory.ctypes.data % _ALIGNMENT
    return memory[offset : offset + size].data
