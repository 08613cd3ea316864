"""One fit's evidence, p(y), by bridge sampling. Bayes factors, cross-validation and mixture priors all stand on it.

``on_kernel`` is the usual way, and ``without_kernel`` the one in NumPy. Both end in ``bridge``.
"""
