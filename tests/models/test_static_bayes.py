import math

import numpy as np
import pytest
from scipy import sparse, stats
from sklearn import datasets, naive_bayes

import bayesfilter as bf

TRIALS = bf.Trials(successes=45, failures=29)


@pytest.mark.parametrize(("prior", "start"), [(bf.Beta.uniform(), 1), (bf.Beta.jeffreys(), 0.5)])
def test_beta_agrees_with_scipy_and_a_fine_grid(prior, start):
    belief, exact = prior.innovate(TRIALS), stats.beta(start + 45, start + 29)
    assert belief.interval(0.9) == pytest.approx(exact.interval(0.9), rel=1e-12)
    assert (belief.mean.item(), belief.cov.item()) == pytest.approx(exact.stats(), rel=1e-12)
    assert belief.log_evidence == pytest.approx(stats.betabinom.logpmf(45, 74, start, start))
    future = stats.betabinom.pmf(range(11), 10, start + 45, start + 29)
    np.testing.assert_allclose(belief.predictive(10), future)
    np.testing.assert_allclose(belief.log_density([-1, 0.6, 1]), exact.logpdf([-1, 0.6, 1]))

    grid = bf.Grid.from_belief(prior, bf.Box([5e-6], [1 - 5e-6], [100_000])).innovate(TRIALS)
    assert grid.interval(0.9) == pytest.approx(belief.interval(0.9), abs=1e-7)
    assert (grid.mean, grid.cov) == (pytest.approx(belief.mean), pytest.approx(belief.cov))
    assert grid.log_evidence == pytest.approx(belief.log_evidence, abs=0.002)
    particles = bf.Particles.from_belief(prior, 100_000).innovate(TRIALS)
    assert particles.mean == pytest.approx(belief.mean, abs=0.002)


def test_trials_one_at_a_time_lose_only_the_orderings():
    belief = bf.Beta.uniform()
    for success in [1] * 45 + [0] * 29:
        belief = belief.innovate(bf.Trials(success, 1 - success))
    assert (belief.alpha, belief.beta) == (46, 30)
    assert belief.log_evidence == pytest.approx(-math.log(75 * math.comb(74, 45)))


def test_trials_at_and_past_the_ends():
    chances = np.array([[-0.1], [0], [0.5], [1], [1.1]])
    assert np.exp(bf.Trials(2.0, 0).log_likelihood(chances)) == pytest.approx([0, 0, 0.25, 1, 0])


def test_labels_that_are_chances():
    urns = bf.Grid.uniform(bf.Labels([0.2, 0.1])).innovate(bf.Trials(3, 0))
    assert urns[0.2] == pytest.approx(8 / 9)


def classify(features, row, order=1):
    belief = bf.Grid(bf.Labels(features[0].labels[::order]), features[0].prior)
    for feature, value in zip(features, row, strict=True):
        belief = belief.innovate(feature(value))
    return belief.probabilities[::order]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("smoothing", "tolerance"), [(0, 1e-12), (1e-9, 1e-6)])
def test_gaussian_naive_bayes(order, smoothing, tolerance):
    iris = datasets.load_iris()
    table, labels = iris.data[20:], iris.target_names[::-1][iris.target[20:]]
    features = [bf.GaussianFeature(column, labels, smoothing) for column in table.T]
    expected = (
        naive_bayes.GaussianNB(var_smoothing=smoothing).fit(table, labels).predict_proba(table)
    )
    found = [classify(features, row, order) for row in table]
    np.testing.assert_allclose(found, expected, atol=tolerance)


@pytest.mark.parametrize("order", [1, -1])
def test_categorical_naive_bayes(order):
    rng = np.random.default_rng(0)
    codes, labels = rng.integers(0, 4, (60, 3)), rng.choice([7, 3, 5], 60)
    words = np.array(["red", "green", "blue", "black"])[codes]
    features = [bf.CategoricalFeature(column, labels, 0.5, ["white"]) for column in words.T]
    peer = naive_bayes.CategoricalNB(alpha=0.5, min_categories=5).fit(codes, labels)
    found = [classify(features, row, order) for row in [*words, ["white"] * 3]]
    np.testing.assert_allclose(found, peer.predict_proba([*codes, [4] * 3]))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_multinomial_naive_bayes(form):
    counts, labels = datasets.load_digits(return_X_y=True)
    feature = bf.MultinomialFeature(form(counts), labels)
    expected = naive_bayes.MultinomialNB().fit(counts, labels).predict_proba(counts[:50])
    found = [classify([feature], [row], -1) for row in form(counts[:50])]
    np.testing.assert_allclose(found, expected, atol=1e-11)


def test_the_evidence_of_counts_is_their_probability():
    feature = bf.MultinomialFeature([[1, 3, 0]], ["only"], smoothing=0)
    belief = bf.Grid.uniform(bf.Labels(["only"])).innovate(feature([2, 1, 0]))
    assert math.exp(belief.log_evidence) == pytest.approx(3 * 0.25**2 * 0.75)


def test_missing_and_constant_features_tell_nothing():
    labels = ["a", "a", "a", "b", "b"]
    height = bf.GaussianFeature([1, 3, np.nan, 5, 9], labels)
    colour = bf.CategoricalFeature(["red", None, "red", "blue", np.nan], labels)
    constant = bf.GaussianFeature([0.1] * 5, labels)
    np.testing.assert_allclose([height.means, height.variances], [[2, 7], [1, 4]])
    np.testing.assert_allclose(colour.probabilities, [[1 / 4, 3 / 4], [2 / 3, 1 / 3]])
    np.testing.assert_allclose(classify([height, colour, constant], [None, None, 4]), [0.6, 0.4])


HEIGHT = bf.GaussianFeature([1, 2, 3, 4], list("aabb"))


@pytest.mark.parametrize(
    "belief",
    [
        bf.Grid.uniform(bf.Labels(["a", "c"])),
        bf.Grid.uniform(bf.Labels(["a", "b", "c"])),
        bf.Grid.uniform(bf.Ring(2)),
        bf.Particles([0, 1]),
    ],
)
def test_other_labels_are_refused(belief):
    with pytest.raises(ValueError, match=r"(?i)label"):
        belief.innovate(HEIGHT(2))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bf.Beta(0, 1), "alpha"),
        (lambda: bf.Beta(1, 1).interval(95), "probability"),
        (lambda: bf.Beta(1, 1).predictive(-1), "trials"),
        (lambda: bf.Trials(1.5, 1), "successes"),
        (lambda: bf.Trials(1, -1), "failures"),
        (lambda: bf.Grid.uniform(bf.Labels(["fair", "bent"])).innovate(bf.Trials(3, 0)), "Labels"),
        (lambda: bf.GaussianFeature([1, 2, 3], ["a", "b"]), "labels"),
        (lambda: bf.GaussianFeature([1, 2, np.nan], ["a", "a", "b"]), "'b' has no data"),
        (lambda: bf.GaussianFeature([1, 1, 2, 3], list("aabb"), 0), "smoothing"),
        (lambda: bf.GaussianFeature(np.ones((2, 2)), ["a", "b"]), "values"),
        (lambda: bf.CategoricalFeature(["x"], ["a"])("y"), "'y' is not a known category"),
        (lambda: bf.MultinomialFeature([[1, -1]], ["a"]), "counts"),
        (lambda: bf.MultinomialFeature([[1, 1]], ["a"])([1, 2, 3]), "counts"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
