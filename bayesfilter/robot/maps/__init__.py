"""Occupancy maps: their files, their distance fields, and rays through them."""
