"""Beliefs, runs and maps on matplotlib axes."""

from bayesfilter.plot.maps import floor

__all__ = ["floor"]
