"""How well a posterior predicts rows it has not seen.

Vehtari, Gelman and Gabry (2017), "Practical Bayesian model evaluation using leave-one-out cross-validation and WAIC".

Every row is scored by log p(y_i | the rows kept), in the cheapest way that is accurate for it:

1. by a mean over draws: reweighted draws of the posterior (``leave_one_out``), or those of a refit (``k_fold``);
2. by the same mean with the row's own group effects integrated out (``own_effects``, ``quadrature``);
3. by the ratio of the evidences of the fits with and without the row (``refits``).

Under ``weights()`` a row stands for several cases, and it is those that are held out (``held_out``).
"""
