"""A Gaussian posterior with the coefficients integrated out, for when rows are few.

With about as many columns as rows, the joint posterior is a funnel in sigma and may have no mode.
Under normal priors, write the coefficients as prior mean + prior root @ V @ a, where U D V' is the SVD
of X @ prior root. Then U'(y - X mean) is normal with variances sigma^2 + d^2, whatever a is: NUTS
samples sigma alone, and a given sigma is drawn exactly.
"""

import numpy as np

from bayesreg.arguments import Array
from bayesreg.bayes.factors import prior_factors
from bayesreg.bayes.kernel import densities
from bayesreg.bayes.kernel.target import Factor, Target
from bayesreg.bayes.modes import peaks
from bayesreg.bayes.problem import Problem, start_at
from bayesreg.bayes.rows import ReducedRows
from bayesreg.spec import Spec


def few_rows_problem(spec: Spec, rows: ReducedRows) -> Problem:
    count, matrix = spec.coefficient_count, rows.encoded.mean.matrix
    center, whitener = spec.priors.normal_approximation
    root = np.linalg.inv(whitener)
    kept = min(count, len(rows.y))
    left, singular, right = np.linalg.svd(matrix[:kept] @ root)
    rotated = left.T @ (rows.y[:kept] - matrix[:kept] @ center)
    y = np.append(rotated, rows.y[kept:])
    variances = np.pad(singular**2, (0, len(y) - kept))

    sigma = spec.blocks.places("sigma").start
    likelihood = Factor(densities.marginal_normal(), [y, variances], [], counts=rows.counts, shared=[0])
    prior = prior_factors([each for each in spec.priors.factors if each.places == (sigma,)], {sigma: 0}, 1)
    target = Target([likelihood, *prior], *np.transpose([spec.priors.marginal(sigma).bounds]))

    def complete(values: Array, rng: np.random.Generator) -> Array:
        share = singular / (values**2 + singular**2)
        a = rng.standard_normal((*values.shape[:-1], count))
        a[..., :kept] = share * rotated + a[..., :kept] * values / np.hypot(values, singular)
        return np.concatenate([center + a @ (root @ right.T).T, values], axis=-1)

    sizes = (np.abs(y).max() or 1.0) * 2.0 ** np.arange(-45, 4)
    grid = [start_at(target, np.array([size]), np.array([[size / 2]])) for size in sizes]
    return Problem(target, [grid[k] for k in peaks(target, grid)], {sigma: 0}, complete)
