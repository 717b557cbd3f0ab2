"""Choosing the peaks among the cells that a search found."""

import numpy as np
import pytest

from bayesfilter._kernels.robot.cells import pack
from bayesfilter._kernels.robot.sweep import BIN_CELLS, suppress


@pytest.mark.parametrize("most", [5, 1000])
def test_a_peak_is_a_cell_with_no_better_peak_in_a_neighbouring_bin(most):
    turn, turns = 3, 6
    cells = np.random.default_rng(0).integers((0, -8, -8), (turn * turns, 8, 8), (300, 3))
    bins = cells // (turn, BIN_CELLS, BIN_CELLS)
    peaks = []
    for index, own in enumerate(bins):
        gaps = abs(bins[peaks] - own)
        gaps[:, 0] = np.minimum(gaps[:, 0], turns - gaps[:, 0])
        if (gaps.max(axis=1) > 1).all():
            peaks.append(index)
    keys = pack(*cells.T)
    assert suppress(keys, turn, turns, most).tolist() == keys[peaks[:most]].tolist()
