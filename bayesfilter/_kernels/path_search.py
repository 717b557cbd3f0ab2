"""A* over a grid of costs."""

import math
from heapq import heappop, heappush

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import kernel

Cells = NDArray[np.int32]
Costs = NDArray[np.float32]

# Weighted A*: overestimating the distance left gives a slightly longer path in far less time.
HEURISTIC_WEIGHT = 1.2
DIAGONAL = math.sqrt(2)
# Zero is unseen, so that memory is touched only where the search goes.
UNSEEN, OPEN, SETTLED = range(3)


def cheapest_path(costs: Costs, row: int, column: int, goal_row: int, goal_column: int) -> Cells:
    """The flat cells of a path through cells whose cost is above 0; empty if there is none."""
    start = row * costs.shape[1] + column
    goal = goal_row * costs.shape[1] + goal_column
    state, parent = np.zeros((2, costs.size), np.int32)
    _search(costs, start, goal, state, np.zeros(costs.size, np.float32), parent)
    cells = [goal] if state[goal] == SETTLED else []
    while cells and cells[-1] != start:
        cells.append(parent.item(cells[-1]))
    return np.array(cells[::-1], np.int32)


@kernel()
def _search(costs: Costs, start: int, goal: int, state: Cells, spent: Costs, parent: Cells) -> None:
    rows, columns = costs.shape
    heap = [(0.0, start)]
    while heap and state[goal] != SETTLED:
        cell = heappop(heap)[1]
        if state[cell] == SETTLED:
            continue
        state[cell] = SETTLED
        row, column = cell // columns, cell % columns
        for k in range(9):
            r, c = row + k // 3 - 1, column + k % 3 - 1
            other = r * columns + c
            diagonal = k % 2 == 0
            if r < 0 or r >= rows or c < 0 or c >= columns or state[other] == SETTLED:
                continue
            if costs[r, c] == 0 or (diagonal and costs[r, column] * costs[row, c] == 0):
                continue
            total = spent[cell] + costs[r, c] * (DIAGONAL if diagonal else 1.0)
            if state[other] == UNSEEN or total < spent[other]:
                state[other] = OPEN
                spent[other] = total
                parent[other] = cell
                up, right = goal // columns - r, goal % columns - c
                heappush(
                    heap, (total + HEURISTIC_WEIGHT * math.sqrt(up * up + right * right), other)
                )
