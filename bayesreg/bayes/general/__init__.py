"""The general engine: the density of ``to_pymc()``, evaluated by NumPy.

It compiles nothing and shares no density with the kernel, so it runs where the kernel cannot, and checks it.
``evaluator`` and ``target`` serve any PyMC model; ``effects`` and ``problems`` know ours.
"""
