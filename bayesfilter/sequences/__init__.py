"""Filtering, smoothing and fitting over whole sequences of readings."""
