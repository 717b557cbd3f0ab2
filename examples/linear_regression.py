"""Bayesian linear regression is a Kalman filter that never predicts.

The state is the coefficients, and each example is a reading whose H is its row of features.
"""

import numpy as np

import bayesfilter as bf


def regress(features, targets, noise_std, prior_std):
    size = len(features[0])
    belief = bf.Gaussian(np.zeros(size), prior_std**2)
    for row, target in zip(features, targets, strict=True):
        belief = belief.innovate(bf.LinearSensor([row], noise_std**2)(target))
    return belief


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    xs = rng.uniform(-2, 2, 60)
    ys = 1.0 - 2.0 * xs + 0.5 * xs**2 + rng.normal(0, 0.3, len(xs))
    # The evidence picks the degree, with no data held out.
    for degree in range(1, 5):
        fit = regress(np.vander(xs, degree + 1, increasing=True), ys, noise_std=0.3, prior_std=3.0)
        print(f"degree {degree}: log evidence {fit.log_evidence:7.1f}, mean {fit.mean.round(2)}")
