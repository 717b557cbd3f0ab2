"""A failure rate on a grid, from units that failed and units that are still running."""

import numpy as np

import bayesfilter as bf


def failure_rate(lifetimes, still_running):
    """Lifetimes are exponential, in years. The prior is flat up to 3 failures a year."""
    space = bf.Box([0.0005], [2.9995], cells=[3000])
    rate = space.states[:, 0]
    belief = bf.Grid.uniform(space)
    for years in lifetimes:
        belief = belief.innovate(bf.Likelihood(rate * np.exp(-rate * years)))
    for years in still_running:
        belief = belief.innovate(bf.Likelihood(np.exp(-rate * years)))
    return belief


if __name__ == "__main__":
    belief = failure_rate(lifetimes=[0.8, 2.1, 3.5, 4.4], still_running=[5.0, 5.0, 2.0])
    low, high = belief.interval(0.95)
    print(f"{belief.mean[0]:.3f} failures a year; 95% between {low:.3f} and {high:.3f}")
