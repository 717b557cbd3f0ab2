"""Beliefs over (x, y, heading) on a floor."""
