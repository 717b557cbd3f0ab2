"""Wrapping an angle, written so that Python and kernels can both call it. It needs no numba."""

import math
from typing import TypeVar

import numpy as np

from bayesfilter.protocols import Array

Angle = TypeVar("Angle", float, Array)


def wrap(angle: Angle, period: float = math.tau) -> Angle:
    """The same direction in (-period / 2, period / 2]. One that is there keeps every bit."""
    return angle - period * ceil(angle / period - 0.5)


def ceil(value: Angle) -> Angle:
    """`np.ceil`, except that a Python float stays one."""
    return np.ceil(value) if isinstance(value, np.ndarray) else -(-value // 1)
