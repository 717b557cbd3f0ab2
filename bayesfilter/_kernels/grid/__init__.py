"""The compiled loops of the histogram filter and of hidden Markov models."""
