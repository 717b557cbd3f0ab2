"""A* over a grid of costs."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import helper, kernel, variable
from bayesfilter.protocols import Array

Cells = NDArray[np.int32]
Costs = NDArray[np.float32]

# Weighted A*: overestimating the distance left gives a slightly longer path in far less time.
HEURISTIC_WEIGHT = 1.2
DIAGONAL = math.sqrt(2)
# A cell's place in the heap, from 1 up, or one of these. Zero is unseen, so that memory is touched
# only where the search goes.
UNSEEN, SETTLED = 0, -1

# A binary heap of the open cells: the cell at each place, each cell's place, and each cell's key.
# numba's `heapq` would take longer to compile than all of this file.
Heap = tuple[Cells, Cells, Array]


def cheapest_path(costs: Costs, row: int, column: int, goal_row: int, goal_column: int) -> Cells:
    """The flat cells of a path through cells whose cost is above 0; empty if there is none."""
    start = row * costs.shape[1] + column
    goal = goal_row * costs.shape[1] + goal_column
    queue, places, parent = np.zeros((3, costs.size + 1), np.int32)
    queue[1] = start
    heap = queue, places, np.zeros(costs.size)
    _search(costs, goal, heap, np.zeros(costs.size, np.float32), parent)
    cells = [goal] if places[goal] == SETTLED else []
    while cells and cells[-1] != start:
        cells.append(parent.item(cells[-1]))
    return np.array(cells[::-1], np.int32)


@helper(fastmath=False, forceinline=True)
def _precedes(keys: Array, cell: int, other: int) -> bool:
    key = keys[cell]
    other_key = keys[other]
    return bool((key < other_key) | ((key == other_key) & (cell < other)))


@helper(fastmath=False)
def _sift(heap: Heap, count: int, cell: int, place: int) -> None:
    """Put `cell` in a heap of `count` places, starting from the free one at `place`."""
    queue, places, keys = heap
    while True:
        target = place >> 1
        if target == 0 or _precedes(keys, queue[target], cell):
            target = 2 * place
            if target < count and _precedes(keys, queue[target + 1], queue[target]):
                target += 1
            if target > count or _precedes(keys, cell, queue[target]):
                break
        moved = queue[target]
        queue[place] = moved
        places[moved] = place
        place = target
    queue[place] = cell
    places[cell] = place


@kernel(_nrt=False)
def _search(costs: Costs, goal: int, heap: Heap, spent: Costs, parent: Cells) -> None:
    """Search from the one cell in the heap."""
    rows, columns = costs.shape
    queue, places, keys = heap
    top = count = variable(1)
    while count and places[goal] != SETTLED:
        cell = queue[top]
        count -= 1
        _sift(heap, count, queue[count + 1], top)
        places[cell] = SETTLED
        row, column = divmod(cell, columns)
        for k in range(9):
            r, c = row + k // 3 - 1, column + k % 3 - 1
            other: Any = np.int32(r * columns + c)  # as in `queue`, for one `_sift`
            diagonal = k % 2 == 0
            if r < 0 or r >= rows or c < 0 or c >= columns or places[other] == SETTLED:
                continue
            cost = costs[r, c]
            if cost == 0 or (diagonal and costs[r, column] * costs[row, c] == 0):
                continue
            total = spent[cell] + cost * (DIAGONAL if diagonal else 1.0)
            place = variable(places[other])
            if place == UNSEEN or total < spent[other]:
                spent[other] = total
                parent[other] = cell
                up, right = goal // columns - r, goal % columns - c
                key = total + HEURISTIC_WEIGHT * math.sqrt(up * up + right * right)
                if place == UNSEEN:
                    count += 1
                    place = count
                elif key >= keys[other]:  # `spent` was rounded up.
                    continue
                keys[other] = key
                _sift(heap, count, other, place)
