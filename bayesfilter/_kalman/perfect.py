"""Telling a variance that is exactly zero from rounding, for models whose noise is singular.

Without this, a perfect sensor that repeats itself would divide one rounding error by another.
"""

import math

from bayesfilter._kalman.lanes import at, inner
from bayesfilter._kalman.packing import (
    HEADER,
    INPUTS,
    KIND,
    NOISE,
    OFFSET,
    OUTPUTS,
    PERFECT,
    ROUNDING,
    UNSCENTED,
)
from bayesfilter.compiling import variable
from bayesfilter.protocols import Array

# How closely a perfect reading of something known must agree: relatively, and near zero.
AGREEMENT, AGREEMENT_NEAR_ZERO = 1e-9, 1e-12


@inner
def variance(root: Array, j: int) -> float:
    total = 0.0
    for i in range(len(root)):
        total += at(root, i, j) * at(root, i, j)
    return total


@inner
def clear_if_below(root: Array, j: int, floor: float) -> None:
    if variance(root, j) < floor:
        for i in range(len(root)):
            root[i, j] = 0.0


@inner
def find_floors(model: Array, root: Array, joint: Array, floors: Array, stds: Array) -> None:
    """Set the variance that rounding alone could give each output, and the state's deviations.

    `joint` is the noise root above U J'. An output that is all rounding is cleared.
    """
    k, inputs = int(model[HEADER, OUTPUTS]), int(model[HEADER, INPUTS])
    for i in range(len(root)):
        stds[i] = math.sqrt(variance(root, i))
    for j in range(k):
        scale = math.sqrt(variance(joint, j))
        if model[HEADER, KIND] != UNSCENTED:
            for i in range(inputs):
                scale += abs(at(model, NOISE + k + i, j)) * stds[i]
        if joint[j, j] == 0.0:
            floors[j] = (ROUNDING * model[HEADER, PERFECT] * scale) ** 2
            clear_if_below(joint, j, floors[j])


@inner
def settle(model: Array, zs: Array, root: Array, stds: Array) -> None:
    """After a reading, clear what is only rounding beside the deviations `stds` from before it.

    For a row h with no noise, U h should be zero, but holds rounding of the old U's size, which a
    repeat would take for variance. So the column that had most to do with h is solved for anew.
    """
    k, inputs = int(model[HEADER, OUTPUTS]), int(model[HEADER, INPUTS])
    for j in range(k):
        if math.isnan(at(zs, 0, j)) or variance(model[NOISE : NOISE + k], j) != 0.0:
            continue
        best, largest = variable(0), 0.0
        for i in range(inputs):
            share = abs(at(model, NOISE + k + i, j)) * stds[i]
            best = i if share > largest else best
            largest = share if share > largest else largest
        if largest > 0.0 and model[HEADER, KIND] != UNSCENTED:
            for row in range(len(root)):
                rest = 0.0
                for i in range(inputs):
                    rest += 0.0 if i == best else at(model, NOISE + k + i, j) * at(root, row, i)
                root[row, best] = -rest / at(model, NOISE + k + best, j)
    for i in range(len(root)):
        clear_if_below(root, i, (ROUNDING * stds[i]) ** 2)


@inner
def agrees(model: Array, zs: Array, j: int, means: Array, residuals: Array) -> bool:
    """Whether output j, which has no variance, is missing or reads what each track knows."""
    k, inputs = int(model[HEADER, OUTPUTS]), int(model[HEADER, INPUTS])
    if math.isnan(at(zs, 0, j)):
        return True
    share = AGREEMENT + ROUNDING * model[HEADER, PERFECT]
    for track in range(len(means)):
        scale = abs(at(zs, track, j)) + abs(at(model, OFFSET, j))
        if model[HEADER, KIND] != UNSCENTED:
            for i in range(inputs):
                scale += abs(at(model, NOISE + k + i, j) * at(means, track, i))
        if abs(at(residuals, track, j)) > share * scale + AGREEMENT_NEAR_ZERO:
            return False
    return True
