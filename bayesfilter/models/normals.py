"""Gaussian noise in bulk. With numpy's generator, drawing it takes most of a particle step.

This is the ziggurat method (Marsaglia and Tsang, 2000) on SplitMix64 bits (Steele, Lea and Flood,
2014). Each call takes one number from the caller's generator as its seed.
"""

import math
from typing import Any

import numpy as np

from bayesfilter._checks.arguments import generator
from bayesfilter._kernels.compiling import REORDER, kernel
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


def with_noise(means: Array, root: Array, rng: np.random.Generator) -> Array:
    """means (N, k) + noise of covariance root root', for root (k, r)."""
    if means.shape[1:] != root.shape[:1]:
        raise ValueError(f"noise has {len(root)} components, but the model gives {means.shape[1:]}")
    # One layout, so that the kernel is compiled for one set of types.
    means = np.ascontiguousarray(means, dtype=np.float64)
    drawn = np.empty(means.shape)
    _add_noise(means, root.astype(np.float64, order="C"), generator(rng).random(), drawn)
    return drawn


@kernel()
def _bits(counter: Any) -> Any:
    bits = (counter ^ (counter >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel()
def _uniform(counter: Any) -> float:
    """In (0, 1]."""
    return float(np.int64(_bits(counter) >> np.uint64(11)) + 1) * 2.0**-53


@kernel()
def _fill(normals: Array, counter: Any) -> Any:
    for i in range(len(normals)):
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
        normals[i] = x
    return counter


@kernel(fastmath=REORDER)
def _add_noise(means: Array, root: Array, seed: float, drawn: Array) -> None:
    counter = _bits(np.uint64(seed * 2.0**53))
    normals = np.empty((root.shape[1], BLOCK))
    noise = np.empty(BLOCK)
    for start in range(0, len(means), BLOCK):
        block = means[start : start + BLOCK]
        result = drawn[start : start + BLOCK]
        for j in range(root.shape[1]):
            counter = _fill(normals[j, : len(block)], counter)
        for i in range(len(root)):
            for s in range(len(block)):
                noise[s] = 0.0
            for j in range(root.shape[1]):
                factor = root[i, j]
                row = normals[j]
                if factor != 0.0:
                    for s in range(len(block)):
                        noise[s] += factor * row[s]
            for s in range(len(block)):
                result[s, i] = block[s, i] + noise[s]
