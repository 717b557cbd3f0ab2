"""A* over a grid of costs."""

import math

import numpy as np
from numpy.typing import NDArray

from bayesfilter.compiling import kernel

# Overestimating the distance left gives a slightly longer path from a far smaller search.
GREED = 1.2


@kernel()
def cheapest_path(
    costs: NDArray[np.float32], row: int, column: int, goal_row: int, goal_column: int
) -> NDArray[np.int32]:
    """The flat cells of a path through cells whose cost is above 0; empty if there is none."""
    rows, columns = costs.shape
    start, goal = row * columns + column, goal_row * columns + goal_column
    # Zero means unseen in both, so that memory is touched only where the search goes.
    spent, place = np.zeros(costs.size, np.float32), np.zeros(costs.size, np.int32)
    parent = np.empty(costs.size, np.int32)
    heap, keys = np.empty(costs.size + 1, np.int32), np.empty(costs.size + 1, np.float32)
    heap[1], place[start], size = start, 1, 1
    while size > 0 and place[goal] >= 0:
        cell = heap[1]
        size -= 1
        _sink(heap, keys, place, size)
        place[cell] = -1
        row, column = cell // columns, cell % columns
        for r in range(max(row - 1, 0), min(row + 2, rows)):
            for c in range(max(column - 1, 0), min(column + 2, columns)):
                other = r * columns + c
                if place[other] < 0 or costs[r, c] == 0:
                    continue
                diagonal = r != row and c != column
                if diagonal and (costs[r, column] == 0 or costs[row, c] == 0):
                    continue
                total = spent[cell] + costs[r, c] * (math.sqrt(2.0) if diagonal else 1.0)
                if place[other] == 0:
                    size += 1
                    place[other] = size
                elif total >= spent[other]:
                    continue
                spent[other], parent[other] = total, cell
                left = math.sqrt((r - goal_row) ** 2 + (c - goal_column) ** 2)
                _rise(heap, keys, place, other, total + GREED * left)
    if place[goal] >= 0:
        return heap[:0]
    first = costs.size
    heap[first] = goal
    while heap[first] != start:
        first -= 1
        heap[first] = parent[heap[first + 1]]
    return heap[first:]


@kernel(inline="always")
def _rise(
    heap: NDArray[np.int32],
    keys: NDArray[np.float32],
    place: NDArray[np.int32],
    cell: int,
    key: float,
) -> None:
    """Lower the key of a cell in a binary heap whose root is at index 1."""
    i = np.int64(place[cell])
    while i > 1 and keys[i // 2] > key:
        heap[i], keys[i] = heap[i // 2], keys[i // 2]
        place[heap[i]] = i
        i //= 2
    heap[i], keys[i], place[cell] = cell, key, i


@kernel(inline="always")
def _sink(
    heap: NDArray[np.int32], keys: NDArray[np.float32], place: NDArray[np.int32], size: int
) -> None:
    """Replace the root with the entry just past the end."""
    cell, key, i = heap[size + 1], keys[size + 1], 1
    while 2 * i <= size:
        child = 2 * i + 1 if 2 * i < size and keys[2 * i + 1] < keys[2 * i] else 2 * i
        if keys[child] >= key:
            break
        heap[i], keys[i] = heap[child], keys[child]
        place[heap[i]] = i
        i = child
    heap[i], keys[i], place[cell] = cell, key, i
