"""Scenario files: their keys, reading and writing them, and the ones that ship with us."""
