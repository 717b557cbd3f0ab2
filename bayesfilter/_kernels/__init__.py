"""Compiled loops over arrays, and the means to compile and cache them."""
