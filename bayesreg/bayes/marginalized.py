"""A Gaussian posterior with the coefficients integrated out, for when rows are few.

With about as many columns as rows, the joint posterior is a funnel in sigma and may have no mode.
Under normal priors, write the coefficients as prior mean + prior root @ V @ a, where U D V' is the SVD
of X @ prior root. Then U'(y - X mean) is normal with variances sigma^2 + d^2, whatever a is: NUTS
samples sigma alone, and a given sigma is drawn exactly.
"""

import numpy as np

from bayesreg.arguments import Array
from bayesreg.bayes.kernel import densities
from bayesreg.bayes.kernel.target import Factor, LinearInput, Target
from bayesreg.bayes.modes import peaks
from bayesreg.bayes.problem import Problem, marginal_factors, start_at
from bayesreg.bayes.rows import reduced_rows
from bayesreg.priors.distributions import Normal
from bayesreg.spec import Spec

_FEW_SPARE_ROWS = 10


def suits(spec: Spec) -> bool:
    count = spec.coefficient_count
    return (
        spec.family.least_squares
        and len(spec) - spec.factorization.rank < max(_FEW_SPARE_ROWS, count // 4)
        and all(isinstance(spec.priors.marginal(index).distribution, Normal) for index in range(count))
    )


def marginalized_problem(spec: Spec) -> Problem:
    rows, count = reduced_rows(spec), spec.coefficient_count
    center, whitener = spec.priors.normal_approximation(count)
    root = np.linalg.inv(whitener)
    kept = min(count, len(rows.y))
    left, singular, right = np.linalg.svd(rows.matrix[:kept] @ root)
    rotated = left.T @ (rows.y[:kept] - rows.matrix[:kept] @ center)
    y = np.append(rotated, rows.y[kept:])
    variances = np.pad(singular**2, (0, len(y) - kept))

    sigma = spec.priors.marginal(count)
    likelihood = Factor(
        densities.marginal_normal(),
        [y, variances],
        [LinearInput((), np.empty((len(y), 0)))],
        counts=rows.counts,
        shared=[0],
    )
    target = Target([likelihood, *marginal_factors({0: sigma})], *np.transpose([sigma.bounds]))

    def complete(values: Array, rng: np.random.Generator) -> Array:
        share = singular / (values**2 + singular**2)
        a = rng.standard_normal((*values.shape[:-1], count))
        a[..., :kept] = share * rotated + a[..., :kept] * values / np.hypot(values, singular)
        return np.concatenate([center + a @ (root @ right.T).T, values], axis=-1)

    sizes = (np.abs(y).max() or 1.0) * 2.0 ** np.arange(-45, 4)
    grid = [start_at(target, np.array([size]), np.array([[size / 2]])) for size in sizes]
    return Problem(target, [grid[k] for k in peaks(target, grid)], {count: 0}, complete)
