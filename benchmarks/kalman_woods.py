"""A real robot among 17 landmarks (Barfoot's "Lost in the Woods"), as models and readings."""

from types import SimpleNamespace

import numpy as np
from scipy.io import loadmat

import bayesfilter as bf
from bayesfilter._math.angles import wrapped

DT = 0.1


def load(path):
    """The noise is the data set's own. It gives variances of speeds that are held for one step."""
    log = loadmat(path, squeeze_me=True)
    truth = np.column_stack([log["x_true"], log["y_true"], log["th_true"]])
    zs = np.stack([log["r"], log["b"]], axis=2)
    zs[log["r"] == 0] = np.nan
    stds = log["r_var"] ** 0.5, log["b_var"] ** 0.5
    return SimpleNamespace(
        start=(truth[0], np.diag([1.0, 1.0, 0.1])),
        motion=bf.Unicycle((log["v_var"] * DT) ** 0.5, (log["om_var"] * DT) ** 0.5, dt=DT),
        sensor=bf.RangeBearing(log["l"], *stds, mount=(log["d"], 0, 0)),
        controls=np.column_stack([log["v"], log["om"]])[1:],
        zs=zs[1:].reshape(len(zs) - 1, -1),
        truth=truth[1:],
        valid=log["true_valid"][1:] == 1,
    )


def errors(woods, means):
    """The RMS errors of position (m) and heading (rad), where the true pose is known."""
    squares = np.mean(wrapped(means - woods.truth, (2,))[woods.valid] ** 2, axis=0)
    return np.sqrt([squares[:2].sum(), squares[2]])
