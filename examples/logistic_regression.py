"""Logistic regression on a grid over (intercept, slope): the whole posterior, with no sampling."""

from scipy.special import expit, log_expit

import bayesfilter as bf


def regress(xs, outcomes, prior_std):
    space = bf.Box([-8, -8], [8, 8], cells=[321, 321])
    intercept, slope = space.states.T
    belief = bf.Grid.from_belief(bf.Gaussian([0, 0], prior_std**2), space)
    for x, outcome in zip(xs, outcomes, strict=True):
        log_odds = (intercept + slope * x).reshape(space.shape)
        belief = belief.innovate(bf.LogLikelihood(log_expit(log_odds if outcome else -log_odds)))
    return belief


def chance(belief, x):
    """Total probability: every line has a say, in proportion to its probability."""
    return belief.probabilities.ravel() @ expit(belief.space.states @ [1, x])


if __name__ == "__main__":
    doses = [-2.0, -1.5, -1.0, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0, 2.5]
    belief = regress(doses, [0, 0, 0, 1, 0, 1, 0, 1, 1, 1], prior_std=2.0)
    print(f"intercept and slope {belief.mean.round(2)}; chance at dose 1: {chance(belief, 1):.2f}")
