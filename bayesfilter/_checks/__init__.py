"""Checks on what users pass in. Each gives a clean value or an error that names the cause."""
