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
_LEAST_BYTES = 1 << 17
_MOST_BYTES = 1 << 28
_MOST_BLOCKS = 10
_ALIGNMENT = 64

Arrays = tuple[NDArray[Any], ...]


class _Thread(threading.local):
    def __init__(self) -> None:
        # (bytes, the array on it, block, offset). The latest is first, as it may still be cached.
        self.blocks: list[tuple[int, weakref.ref[Any], bytearray, int]] = []
        self.scratch: dict[Any, Arrays] = {}


_thread = _Thread()


def empty(count: int, dtype: np.dtype[Any] = FLOAT, shape: Any = None) -> NDArray[Any]:
    """As `np.empty`, for `count` entries that are flat unless `shape` is given."""
    size = count * dtype.itemsize
    if size < _LEAST_BYTES or size > _MOST_BYTES:
        return np.empty(shape or count, dtype)
    blocks = _thread.blocks
    for index, entry in enumerate(blocks):
        if entry[0] == size and entry[1]() is None:
            _, _, block, offset = blocks.pop(index)
            break
    else:
        block, offset = _block(size)
        del blocks[min(_MOST_BLOCKS, _MOST_BYTES // size) - 1 :]
    # Not a view of another array, so that every view of it keeps this very array alive.
    array: NDArray[Any] = np.ndarray(shape or count, dtype, block, offset)
    blocks.insert(0, (size, weakref.ref(array), block, offset))
    return array


def scratch(key: Any, make: Callable[[Any], Arrays]) -> Arrays:
    """The arrays from `make(key)`, made once for each thread."""
    kept = _thread.scratch
    arrays = kept.get(key)
    if arrays is None:
        arrays = make(key)
        if len(kept) >= _MOST_BLOCKS:
            del kept[next(iter(kept))]
        if sum(array.nbytes for array in arrays) <= _MOST_BYTES // 16:
            kept[key] = arrays
    return arrays


def aligned(count: int, dtype: np.dtype[Any] = FLOAT) -> NDArray[Any]:
    """A flat array that is aligned to a cache line."""
    return np.ndarray(count, dtype, *_block(count * dtype.itemsize))


def _block(size: int) -> tuple[bytearray, int]:
    block = bytearray(size + _ALIGNMENT)
    return block, -np.frombuffer(block, np.uint8).ctypes.data % _ALIGNMENT
