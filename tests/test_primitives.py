"""The stand-ins that kernels use for Python's and numpy's functions give the same results."""

import math
from itertools import product

import numba
import numpy as np

from bayesfilter._kernels import primitives
from bayesfilter._kernels.primitives import local_zeros, whole


def test_min_and_max_treat_nan_signed_zeros_and_mixed_types_as_python_does():
    @numba.njit
    def extremes(a, b, c):
        return primitives.min(a, b), primitives.max(a, b, c), primitives.min(a, b, 0, c)

    for a, b, c in product([-math.inf, -1.5, -0.0, 0.0, 2.0, math.nan], repeat=3):
        assert repr(extremes(a, b, c)) == repr((min(a, b), max(a, b, c), min(a, b, 0.0, c)))


def test_whole_numbers_keep_every_digit_and_fractions_round_towards_zero():
    @numba.njit
    def results(large, fraction):
        return primitives.max(large, -3), whole(fraction), whole(-fraction)

    assert results(2**60 + 1, 2.9) == (2**60 + 1, 2, -2)


def test_local_arrays_start_at_zero_in_each_call_and_do_not_overlap():
    @numba.njit
    def filled(rows):
        table, line = local_zeros((rows, 3), np.float32), local_zeros((5,))
        for i in range(rows):
            for j in range(3):
                table[i, j] += 3 * i + j
        line[4] += 0.1
        return table.copy(), line.copy()

    for rows in 7, 7, 0:
        table, line = filled(rows)
        assert table.dtype == np.float32
        assert table.tolist() == np.arange(3 * rows).reshape(-1, 3).tolist()
        assert line.tolist() == [0, 0, 0, 0, 0.1]
