"""The log posterior and its gradient as machine code. docs/sampler.md explains the parts.

A posterior is a sum of factors, each a density summed over rows: the likelihood, and one for each kind
of prior. Each density is compiled once for all models, and one fixed driver adds them up.
"""
