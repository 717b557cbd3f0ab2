"""Complement naive Bayes (Rennie and others, 2003), for texts whose classes differ in size.

Each label is fitted to the texts of all the other labels, and the label that fits worst wins.
The result is a score to rank by, not a calibrated probability.
"""

import numpy as np

import bayesfilter as bf


def classifier(counts, labels):
    names = sorted(set(labels))
    counts, labels = np.asarray(counts), np.asarray(labels)
    others = bf.MultinomialFeature([counts[labels != name].sum(axis=0) for name in names], names)
    prior = bf.Grid.uniform(bf.Labels(others.labels))
    return lambda text: prior.innovate(bf.LogLikelihood(-np.log(others.probabilities) @ text))


if __name__ == "__main__":
    # How often each text says "goal", "vote", "bank" and "match".
    texts = [[3, 0, 0, 2], [2, 0, 1, 3], [4, 1, 0, 1], [0, 4, 1, 0], [1, 0, 5, 0]]
    classify = classifier(texts, ["sport", "sport", "sport", "politics", "money"])
    print(classify([0, 3, 1, 0]))
