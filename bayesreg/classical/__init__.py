"""Least squares, maximum likelihood, resampling, and the tests built on them."""
