"""What a user who sets NUMBA_DISABLE_JIT, to step through the filter, gets."""

import os
import subprocess
import sys

PROGRAM = """
import numpy as np, pytest, bayesfilter as bf
from bayesfilter.textbook import HistogramFilter

ring = bf.Ring(3)
for make in (
    lambda: bf.Grid.uniform(ring),
    lambda: bf.Grid.from_logs(ring, [0, 0, 0]),
    lambda: bf.Grid.from_belief(bf.Beta(2, 2), ring),
):
    with pytest.raises(RuntimeError, match="bayesfilter.textbook"):
        make()
with pytest.raises(ValueError, match="not negative"):
    bf.Likelihood([0.5, -1, 0])

belief = HistogramFilter(ring, np.array([1.0, 0, 0])).predict(bf.Shift({0: 0.5, 1: 0.5})(1))
belief = belief.innovate(bf.TableSensor({"door": [0, 0.2, 0.6], "wall": [1, 0.8, 0.4]})("door"))
belief = belief.innovate(bf.LogLikelihood([-np.inf, np.log(2), 0]))
np.testing.assert_allclose(belief.probabilities, [0, 0.4, 0.6])
"""


def test_a_grid_points_to_the_textbook_filter_which_takes_the_same_models():
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    subprocess.run([sys.executable, "-c", PROGRAM], env=environment, check=True)
