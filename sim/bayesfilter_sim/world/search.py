"""A* over a grid of costs."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesfilter.compiling import kernel

Cells = NDArray[np.int32]
Costs = NDArray[np.float32]

# Overestimating the distance left gives a slightly longer path from a far smaller search.
GREED = 1.2
DIAGONAL = math.sqrt(2)


def cheapest_path(costs: Costs, row: int, column: int, goal_row: int, goal_column: int) -> Cells:
    """The flat cells of a path through cells whose cost is above 0; empty if there is none."""
    start, goal = row * costs.shape[1] + column, goal_row * costs.shape[1] + goal_column
    # Zero means unseen, so that memory is touched only where the search goes.
    heap, place, parent = np.zeros((3, costs.size + 1), np.int32)
    keys, spent = np.zeros((2, costs.size + 1), np.float32)
    first = _search(costs, start, goal, heap, keys, place, spent, parent)
    return np.array(heap[first:])


@kernel(_nrt=False)
def _search(
    costs: Costs,
    start: int,
    goal: int,
    heap: Cells,
    keys: Costs,
    place: Cells,
    spent: Costs,
    parent: Cells,
) -> int:
    """Leaves the path at the end of `heap`, and returns where it begins.

    `heap` and `keys` are a binary heap whose root is at 1. `place` is each cell's index in it,
    and -1 once the cell is settled.
    """
    rows, columns = costs.shape
    heap[1], place[start], size = start, 1, np.int64(1)
    while size > 0 and place[goal] >= 0:
        cell = heap[1]
        size -= 1
        last, key = np.int64(heap[size + 1]), np.float64(keys[size + 1])
        _settle(heap, keys, place, size, np.int64(1), last, key)
        place[cell] = -1
        row, column = cell // columns, cell % columns
        for k in range(9):
            r, c = row + k // 3 - 1, column + k % 3 - 1
            other = r * columns + c
            if r < 0 or r >= rows or c < 0 or c >= columns or place[other] < 0:
                continue
            diagonal = k % 2 == 0
            if costs[r, c] == 0 or (diagonal and costs[r, column] * costs[row, c] == 0):
                continue
            total = spent[cell] + costs[r, c] * (DIAGONAL if diagonal else 1.0)
            if place[other] == 0:
                size += 1
                place[other] = size
            elif total >= spent[other]:
                continue
            spent[other], parent[other] = total, cell
            up, right = goal // columns - r, goal % columns - c
            key = total + GREED * math.sqrt(up * up + right * right)
            _settle(heap, keys, place, size, np.int64(place[other]), other, key)
    first = len(heap)
    if place[goal] < 0:
        first -= 1
        heap[first] = goal
        while heap[first] != start:
            first -= 1
            heap[first] = parent[heap[first + 1]]
    return first


@kernel(_nrt=False, no_cpython_wrapper=True)
def _settle(
    heap: Cells, keys: Costs, place: Cells, size: np.int64, i: np.int64, cell: Any, key: float
) -> None:
    """Put a cell into the heap at index i, and move it up or down to where its key belongs."""
    while True:
        other = 2 * i + 1 if 2 * i < size and keys[2 * i + 1] < keys[2 * i] else 2 * i
        if i > 1 and keys[i // 2] > key:
            other = i // 2
        elif other > size or keys[other] >= key:
            break
        heap[i], keys[i] = heap[other], keys[other]
        place[heap[i]] = i
        i = other
    heap[i], keys[i], place[cell] = cell, key, i
