"""Priors as values: distributions, sets of them by name, defaults, matching to parameters, and files."""
