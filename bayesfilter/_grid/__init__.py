"""All that lies behind `Grid`: how probabilities are stored, and how models act on them.

filtering       the two steps of the filter; start here
capabilities    a move as a transition operator, and a reading as a likelihood for each cell
mass            storage that never underflows
operators       sparse and dense transition operators
separable       the operator that is a separable convolution, with `taps` and `banded`
noise           the operator of a move with Gaussian noise, with `lattice` and `angles`
tails           taking steps again with more of the noise's tails, after an outlier
quadrature      likelihoods that are sharper than a cell, with `spikes`
table           a user's array, dictionary or Series of numbers for each cell
markov          whole sequences with a dense transition matrix
moments         means, covariances and intervals
conversion      other beliefs as probabilities of cells
"""
