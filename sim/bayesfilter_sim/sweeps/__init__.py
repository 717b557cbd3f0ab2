"""Varying the keys of a scenario over values and seeds, to find where each filter breaks."""
