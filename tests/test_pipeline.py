"""The shortened compiler gives what Python gives."""

import itertools
import math

import numba
import numpy as np
import pytest
from numba.core.event import install_recorder

from bayesfilter._kernels.pipeline import Pipeline


def compiled(function, **options):
    return numba.njit(pipeline_class=Pipeline, **options)(function)


def extremes(a, b):
    return min(a, b), max(a, b)


def test_min_and_max_treat_nan_and_signed_zeros_as_python_does():
    kernel = compiled(extremes)
    for pair in itertools.product([math.nan, -math.inf, -0.0, 0.0, 1.5], repeat=2):
        assert repr(kernel(*pair)) == repr(extremes(*pair))


@pytest.mark.parametrize("pair", [(-3, 2), (2, 1.5), (np.uint64(2**63), np.uint64(1))])
def test_min_and_max_take_other_numbers_and_compile_nothing_else(pair):
    with install_recorder("numba:compile") as compiles:
        assert compiled(extremes)(*pair) == extremes(*pair)
    assert {event.data["dispatcher"].__name__ for _, event in compiles.buffer} == {"extremes"}


def test_closures_array_expressions_and_other_forms_of_max_still_compile():
    def mixed(values):
        squares = [each * each for each in 2 * values + 1]
        return max(squares) + max(values[0], values[1], 7.0) + min(values[0], 0)

    values = np.array([-1.0, 2.0])
    assert compiled(mixed)(values) == mixed(values) == 31


def test_a_remembered_operator_keeps_its_operands_apart():
    def halves(whole, single, double):
        return whole // 2, single / single, double // 2

    result = compiled(halves, _nrt=False)(7, np.float32(3), 7.0)
    assert repr(result) == "(3, 1.0, 3.0)"
