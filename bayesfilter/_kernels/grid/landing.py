"""Where a move towards a cell ends, given the edges of a box or the walls of a floor."""

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import kernel
from bayesfilter._kernels.grid.edges import DROP, STAY, WRAP


@kernel()
def land(
    goals: NDArray[np.int64], shape: NDArray[np.int64], edges: NDArray[np.int64]
) -> NDArray[np.int32]:
    """The flat cell for each of goals (N, d), array indices that may lie outside; -1 if dropped."""
    targets = np.empty(len(goals), np.int32)
    for i in range(len(goals)):
        flat = 0
        for axis in range(len(shape)):
            cell = goals[i, axis]
            size = shape[axis]
            if not 0 <= cell < size:
                if edges[axis] == DROP:
                    flat = -1
                    break
                cell = cell % size if edges[axis] == WRAP else 0 if cell < 0 else size - 1
            flat = flat * size + cell
        targets[i] = flat
    return targets


@kernel(inline="always")
def _is_free(free: NDArray[np.bool_], row: int, column: int) -> bool:
    return 0 <= row < free.shape[0] and 0 <= column < free.shape[1] and free[row, column]


@kernel()
def walk(
    free: NDArray[np.bool_], wall: int, sources: NDArray[np.int32], goals: NDArray[np.int64]
) -> NDArray[np.int32]:
    """The flat cell where each move towards goals (N, 2), as row and column, ends; -1 if dropped.

    A move visits every cell that the line between the two centres crosses. It may graze a corner,
    but not slip between two walls that touch at one.
    """
    targets = np.empty(len(sources), np.int32)
    for i in range(len(sources)):
        row, column = divmod(np.int64(sources[i]), free.shape[1])
        rows, columns = abs(goals[i, 0] - row), abs(goals[i, 1] - column)
        up, right = 1 if goals[i, 0] > row else -1, 1 if goals[i, 1] > column else -1
        # Positive when the line meets the next row before the next column.
        lead = rows - columns
        left = rows + columns
        while left > 0:
            next_row = row + up if lead >= 0 else row
            next_column = column + right if lead <= 0 else column
            if not _is_free(free, next_row, next_column):
                break
            if lead == 0 and not (free[next_row, column] or free[row, next_column]):
                break
            left -= 2 if lead == 0 else 1
            lead += (2 * rows if lead <= 0 else 0) - (2 * columns if lead >= 0 else 0)
            row, column = next_row, next_column
        targets[i] = row * free.shape[1] + column
        if left > 0 and wall == STAY:
            targets[i] = sources[i]
        elif left > 0 and wall == DROP:
            targets[i] = -1
    return targets
