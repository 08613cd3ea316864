"""Refuse priors and posteriors that are not distributions."""

import numpy as np

from bayesreg.classical.maximum_likelihood import likelihood_of
from bayesreg.design.factorization import factorize
from bayesreg.errors import FitError, PriorError, counted, listing
from bayesreg.likelihood.maxima import best_maximum
from bayesreg.spec import Spec


def _flat(spec: Spec) -> list[int]:
    return [index for index, marginal in sorted(spec.priors.marginals.items()) if not marginal.distribution.proper]


def check_prior_is_proper(spec: Spec) -> None:
    if flat := _flat(spec):
        raise PriorError(
            f"There is nothing to draw from flat(), the prior for {listing(spec.priors.names[k] for k in flat)}. "
            "Give a proper prior, such as a wide normal, or leave it out for the default."
        )


def _separates(spec: Spec, columns: list[int]) -> bool:
    """Whether the likelihood never falls along some direction among these coefficients."""
    basis = np.linalg.qr(spec.priors.columns(spec.predictors.matrix)[:, columns])[0]
    return bool(best_maximum(likelihood_of(spec, basis))[0].separated[0])


def check_posterior_is_proper(spec: Spec) -> None:
    spec.require_outcome()
    count, flat = spec.coefficient_count, _flat(spec)
    unbounded = [index for index in flat if index < count]
    if unbounded and spec.factorization.rank < count:
        columns = spec.priors.columns(spec.factorization.raw_triangle[:, :-1])[:, unbounded]
        if factorize(columns, np.zeros(len(columns)), None, np.zeros(len(unbounded))).rank < len(unbounded):
            raise FitError(
                f"The posterior is improper: {spec.describe_aliases()}, and their priors are flat(). "
                "Drop a column, or give them proper priors."
            )
    if unbounded and spec.family.discrete and _separates(spec, unbounded):
        raise FitError(
            "The posterior is improper: the data show separation, and the priors that would have to bound it are "
            f"flat(). Give {listing(spec.priors.names[k] for k in unbounded)} proper priors, or leave them "
            "out for the defaults."
        )
    scales = [count + k for k, extra in enumerate(spec.family.extras) if extra.in_outcome_units]
    spare = len(spec) - spec.factorization.rank
    for index in scales:
        name, prior = spec.labels[index], spec.priors.marginal(index)
        if index in flat and len(spec) - len(unbounded) < 2:
            raise FitError(
                f"The posterior is improper: with flat() priors, {counted(len(spec), 'row')} cannot bound {name}. "
                f"Give {name} a proper prior."
            )
        # Near zero, the likelihood of a perfect fit grows like sigma ** -spare.
        if spec.factorization.fits_perfectly and spare >= 1 and prior.distribution.order_at_zero <= spare - 1:
            raise FitError(
                f"The model fits {spec.design.outcome_name} perfectly, so the posterior piles up at {name} = 0 and is "
                f"improper. Is the outcome constant, or computed from the predictors? If that is intended, give "
                f"{name} a prior that keeps it from zero, such as a lognormal."
            )
