"""The prior and the posterior: the PyMC model, its compiled kernel, preconditioning, and NUTS."""
