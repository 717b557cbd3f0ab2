import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import ComplementNB

EXAMPLES = Path(__file__).parents[2] / "examples"


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")


def test_linear_regression_is_ridge_regression():
    found = example("linear_regression")
    features, targets = np.vander(found["xs"], 3), found["ys"]
    belief = found["regress"](features, targets, noise_std=0.3, prior_std=3.0)
    ridge = Ridge(alpha=0.01, fit_intercept=False).fit(features, targets)
    np.testing.assert_allclose(belief.mean, ridge.coef_)
    precision = features.T @ features / 0.09 + np.eye(3) / 9
    np.testing.assert_allclose(belief.cov, np.linalg.inv(precision))
    joint = stats.multivariate_normal(cov=9 * features @ features.T + 0.09 * np.eye(len(targets)))
    assert belief.log_evidence == pytest.approx(joint.logpdf(targets))


def test_failure_rate_is_a_gamma_distribution():
    belief, exact = example("failure_rate")["belief"], stats.gamma(5, scale=1 / 22.8)
    assert belief.mean[0] == pytest.approx(exact.mean())
    assert belief.interval(0.95) == pytest.approx(exact.interval(0.95), abs=1e-5)


def test_logistic_regression_peaks_at_the_penalized_fit():
    found, rng = example("logistic_regression"), np.random.default_rng(0)
    xs = rng.normal(size=60)
    outcomes = rng.random(60) < special.expit(0.5 + 1.5 * xs)
    belief = found["regress"](xs, outcomes, prior_std=2.0)
    fit = LogisticRegression(C=4.0, fit_intercept=False).fit(np.c_[np.ones(60), xs], outcomes)
    np.testing.assert_allclose(belief.mode, fit.coef_[0], atol=0.05)
    assert found["chance"](belief, 1) == pytest.approx(fit.predict_proba([[1, 1]])[0, 1], abs=0.03)


def test_complement_naive_bayes():
    rng = np.random.default_rng(0)
    counts, labels = rng.poisson(2, (40, 6)), rng.choice(list("cab"), 40, p=[0.7, 0.2, 0.1])
    classify = example("complement_naive_bayes")["classifier"](counts, labels)
    expected = ComplementNB().fit(counts, labels).predict_proba(counts)
    np.testing.assert_allclose([classify(row).probabilities for row in counts], expected)
