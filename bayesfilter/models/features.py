"""Likelihoods fitted from labelled data. Naive Bayes is one `innovate` for each of them.

A feature's reading names its labels, so it suits a `Grid` over those `Labels` in any order.
"""

import math
from collections.abc import Hashable, Iterable, Mapping, Set
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.special import gammaln, xlogy

from bayesfilter._checks import arguments, labelled
from bayesfilter.models.tables import LogLikelihood
from bayesfilter.protocols import Array

MAX_TABLE = 100_000_000


class _Feature:
    """`labels` holds each label once, sorted if they can be; `prior` is each one's share."""

    def __init__(self, labels: Iterable[Hashable], examples: int) -> None:
        given = _names("labels", labels)
        if len(given) != examples or any(map(labelled.is_missing, given)):
            raise ValueError(f"labels must hold a label for each of the {examples} examples")
        self.labels = _distinct(given)
        position = {label: index for index, label in enumerate(self.labels)}
        self._classes = np.array([position[label] for label in given])
        self.prior = dict(
            zip(self.labels, (np.bincount(self._classes) / examples).tolist(), strict=True)
        )

    def _reading(self, log_likelihood: NDArray[Any]) -> LogLikelihood:
        return LogLikelihood(dict(zip(self.labels, log_likelihood.tolist(), strict=True)))

    def _require_examples(self, totals: Array) -> None:
        if not totals.all():
            raise ValueError(f"the label {self.labels[totals.argmin()]!r} has no data to fit")

    def _shares(self, counts: Array, smoothing: float) -> Array:
        """Each row of counts (labels, outcomes) as probabilities, with Lidstone smoothing."""
        smoothed = counts + arguments.number("smoothing", smoothing, low=0)
        totals = smoothed.sum(axis=1)
        self._require_examples(totals)
        shares: Array = smoothed / totals[:, None]
        return shares

    def _require_room(self, outcomes: int) -> None:
        arguments.count("labels times outcomes", len(self.labels) * outcomes, 1, MAX_TABLE)


class GaussianFeature(_Feature):
    """A number that is normal given the label, fitted to `values` (N,). NaN is missing.

    `smoothing` times the variance of all the values is added to each label's variance.
    """

    def __init__(
        self, values: ArrayLike, labels: Iterable[Hashable], smoothing: float = 1e-9
    ) -> None:
        labels = _beside(labels, values)
        values = arguments.vector("values", values, missing=True)
        super().__init__(labels, len(values))
        seen = ~np.isnan(values)
        values = values[seen]
        classes = self._classes[seen]
        sizes = np.bincount(classes, minlength=len(self.labels)).astype(np.float64)
        self._require_examples(sizes)
        self.means = np.bincount(classes, values) / sizes
        self.variances = np.bincount(classes, (values - self.means[classes]) ** 2) / sizes
        self.variances += arguments.number("smoothing", smoothing, low=0) * values.var()
        if values.min() == values.max():  # A constant feature favours no label.
            self.means[:] = values[0]
            self.variances[:] = 1.0
        if not self.variances.all():
            raise ValueError("smoothing must be above 0, since one label's values are all equal")

    def __call__(self, value: ArrayLike) -> LogLikelihood:
        number = arguments.vector("value", value, 1, missing=True)[0]
        if math.isnan(number):
            return self._reading(np.zeros(len(self.labels)))
        squares = (number - self.means) ** 2 / self.variances
        return self._reading(-0.5 * (squares + np.log(math.tau * self.variances)))


class CategoricalFeature(_Feature):
    """One of several categories, such as a word, fitted to `values` (N,). None or NaN is missing.

    `smoothing` is added to every count. `categories` adds any that the examples lack.
    """

    def __init__(
        self,
        values: Iterable[Hashable],
        labels: Iterable[Hashable],
        smoothing: float = 1.0,
        categories: Iterable[Hashable] = (),
    ) -> None:
        given = _names("values", values)
        super().__init__(_beside(labels, values), len(given))
        seen = [index for index, value in enumerate(given) if not labelled.is_missing(value)]
        categories = list(categories) if isinstance(categories, Set | Mapping) else categories
        self.categories = _distinct([given[i] for i in seen] + _names("categories", categories))
        self._require_room(len(self.categories))
        self._columns = {category: index for index, category in enumerate(self.categories)}
        counts = np.zeros((len(self.labels), len(self.categories)))
        columns = np.array([self._columns[given[i]] for i in seen], dtype=np.intp)
        np.add.at(counts, (self._classes[seen], columns), 1)
        self.probabilities = self._shares(counts, smoothing)

    def __call__(self, value: Hashable) -> LogLikelihood:
        [value] = _names("value", [value])
        if labelled.is_missing(value):
            return self._reading(np.zeros(len(self.labels)))
        if value not in self._columns:
            raise ValueError(
                f"value {value!r} is not a known category; list it in `categories` when fitting,"
                " or pass None to ignore it"
            )
        return self._reading(xlogy(1.0, self.probabilities[:, self._columns[value]]))


class MultinomialFeature(_Feature):
    """Counts of d outcomes, such as a text's words, fitted to `counts` (N, d), dense or sparse.

    `smoothing` is added to each label's total of each outcome.
    """

    def __init__(self, counts: Any, labels: Iterable[Hashable], smoothing: float = 1.0) -> None:
        table = _counts(counts if sparse.issparse(counts) else arguments.matrix("counts", counts))
        examples, outcomes = table.shape
        super().__init__(_beside(labels, counts), examples)
        self._outcomes = labelled.index_of(counts, -1)
        self._require_room(outcomes)
        members = sparse.csr_array((np.ones(examples), (self._classes, np.arange(examples))))
        self.probabilities = self._shares((members @ table).toarray(), smoothing)

    def __call__(self, counts: Any) -> LogLikelihood:
        counts = labelled.aligned("counts", counts, self._outcomes, axes=[-1])
        dense = counts.toarray() if hasattr(counts, "toarray") else counts
        row = arguments.vector("counts", dense, self.probabilities.shape[1])
        arguments.number("counts", float(row.min()), low=0)
        present = row.nonzero()[0]
        orderings = gammaln(row.sum() + 1) - gammaln(row[present] + 1).sum()
        return self._reading(xlogy(row[present], self.probabilities[:, present]).sum(1) + orderings)


def _beside(labels: Any, examples: Any) -> Any:
    return labelled.aligned("labels", labels, labelled.index_of(examples))


def _counts(counts: Any) -> Any:
    table = sparse.csr_array(counts, dtype=np.float64)
    if not np.all(np.isfinite(table.data) & (table.data >= 0)):
        raise ValueError("counts must be finite, and not negative")
    return table


def _names(name: str, values: Iterable[Hashable]) -> list[Hashable]:
    if isinstance(values, str | bytes | Set | Mapping) or not np.iterable(values):
        raise ValueError(f"{name} must be a list, but is {values!r}")
    names = [value.item() if isinstance(value, np.generic) else value for value in values]
    if not all(isinstance(value, Hashable) for value in names):
        raise ValueError(f"{name} must hold single values, such as strings or numbers")
    return names


def _distinct(values: list[Any]) -> tuple[Hashable, ...]:
    distinct = dict.fromkeys(values)
    try:
        return tuple(sorted(distinct))
    except TypeError:
        return tuple(distinct)
