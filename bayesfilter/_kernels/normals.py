"""Gaussian noise for many states at once: drawing it, and its density.

With numpy's generator, drawing takes most of a particle step. This is the ziggurat method
(Marsaglia and Tsang, 2000) on SplitMix64 bits (Steele, Lea and Flood, 2014). Each call takes one
number from the caller's generator as its seed.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.angles import wrap
from bayesfilter._kernels.compiling import REORDER, helper, kernel
from bayesfilter._kernels.factors import triangulate
from bayesfilter._kernels.primitives import min
from bayesfilter.protocols import Array

# States are handled this many at a time, so that the loops over them vectorize and stay in cache.
BLOCK = 256
LAYERS = 256
TAIL_FROM = 3.6541528853610088
GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def _widths() -> Array:
    """The half-widths of layers of equal area under exp(-x² / 2). Layer 0 includes the tail."""
    height = math.exp(-(TAIL_FROM**2) / 2)
    area = TAIL_FROM * height + math.sqrt(math.pi / 2) * math.erfc(TAIL_FROM / math.sqrt(2))
    widths = [area / height, TAIL_FROM]
    while len(widths) < LAYERS:
        height += area / widths[-1]
        widths.append(math.sqrt(-2 * math.log(height)))
    return np.array([*widths, 0.0])


WIDTHS = _widths()
HEIGHTS = np.exp(-(WIDTHS**2) / 2)


@helper(fastmath=REORDER)
def _bits(counter: Any) -> Any:
    bits = (counter ^ (counter >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@helper(fastmath=REORDER)
def _uniform(counter: Any) -> float:
    """In (0, 1]."""
    return float(np.int64(_bits(counter) >> np.uint64(11)) + 1) * 2.0**-53


@helper(fastmath=REORDER)
def _fill(normals: Array, row: int, count: int, counter: Any) -> Any:
    """Draw the first `count` entries of a row. Returns the counter after them."""
    for i in range(count):
        while True:
            counter += GOLDEN
            bits = _bits(counter)
            layer = bits & np.uint64(LAYERS - 1)
            above = layer + np.uint64(1)
            x = (np.int64(bits) >> 11) * 2.0**-52 * WIDTHS[layer]
            if abs(x) < WIDTHS[above]:
                break
            if layer == 0:
                beyond = 1.0
                height = 0.0
                while beyond * beyond > 2 * height:
                    beyond = -math.log(_uniform(counter + GOLDEN)) / TAIL_FROM
                    counter += GOLDEN + GOLDEN
                    height = -math.log(_uniform(counter))
                x = math.copysign(TAIL_FROM + beyond, x)
                break
            counter += GOLDEN
            height = HEIGHTS[layer] + _uniform(counter) * (HEIGHTS[above] - HEIGHTS[layer])
            if height < math.exp(-0.5 * x * x):
                break
        normals[row, i] = x
    return counter


@kernel(_nrt=False, fastmath=REORDER)
def add_noise(means: Array, root: Array, seed: float, work: Array, drawn: Array) -> None:
    """drawn = means + noise. For root (k, r), `work` is (r + 1, BLOCK): normals, and their sum."""
    size, sources = root.shape
    counter = _bits(np.uint64(seed * 2.0**53))
    noise = work[sources]
    for start in range(0, len(means), BLOCK):
        count = min(BLOCK, len(means) - start)
        for j in range(sources):
            counter = _fill(work, j, count, counter)
        for i in range(size):
            for s in range(count):
                noise[s] = 0.0
            for j in range(sources):
                factor = root[i, j]
                if factor != 0.0:
                    for s in range(count):
                        noise[s] += factor * work[j, s]
            for s in range(count):
                state = np.uint64(start + s)
                drawn[state, i] = means[state, i] + noise[s]


@kernel(_nrt=False, fastmath=REORDER)
def fill_log_normal(
    value: Array,
    means: Array,
    root: Array,
    circular: NDArray[np.bool_],
    seen: NDArray[np.int64],
    white: Array,
    result: Array,
) -> bool:
    """False if the noise is singular. `seen` (k,) and `white` (k, BLOCK) are scratch space."""
    size = 0
    for i in range(len(value)):
        if not math.isnan(value[i]):
            for j in range(root.shape[1]):
                root[size, j] = root[i, j]
            seen[size] = i
            size += 1
    if size > root.shape[1]:
        return False
    triangulate(root[:size])
    constant = -0.5 * size * math.log(math.tau)
    for i in range(size):
        for j in range(i + 1):
            if abs(root[i, i]) <= 1e-14 * abs(root[i, j]):
                return False
        constant -= math.log(abs(root[i, i]))

    # Solve L w = value - mean by forward substitution; the density is constant - w'w / 2.
    for start in range(0, len(means), BLOCK):
        block = means[start : start + BLOCK]
        total = result[start : start + BLOCK]
        for s in range(len(block)):
            total[s] = constant
        for i in range(size):
            row = white[i]
            axis = seen[i]
            measured = value[seen[i]]
            scale = 1.0 / root[i, i]
            for s in range(len(block)):
                row[s] = measured - block[s, axis]
            if circular[axis]:
                for s in range(len(block)):
                    row[s] = wrap(row[s])
            for j in range(i):
                factor = root[i, j]
                earlier = white[j]
                if factor != 0.0:
                    for s in range(len(block)):
                        row[s] -= factor * earlier[s]
            for s in range(len(block)):
                row[s] *= scale
                total[s] -= 0.5 * row[s] * row[s]
    return True
