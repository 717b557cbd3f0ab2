"""Immutable beliefs. Each asks a model for one capability in `bayesfilter.protocols`."""
